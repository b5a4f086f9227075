"""Models and calls as people write them."""

import copy
from collections import namedtuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import EdgeIndex
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import (
    scatter,
    to_dense_adj,
    to_dense_batch,
    to_torch_coo_tensor,
    to_torch_csr_tensor,
)

import walkwise as ww
from tests.checks import (
    Model,
    assert_same,
    assert_walks_add_up,
    close,
    gradient_times_input,
    random_graph,
    trained_like,
)

X, EDGES = random_graph(6, 12, 4, seed=4)
DISTINCT = EDGES[:, EDGES[0] != EDGES[1]].unique(dim=1)


def pooled(function, **parts):
    """A linear head on the sum of `function`'s node rows; the same weights on each call."""
    parts = {"conv": gnn.SAGEConv(4, 4), "head": nn.Linear(4, 3), **parts}
    return Model(lambda m, *inputs: m.head(function(m, *inputs).sum(0, keepdim=True)), **parts)


def plain(m, x, edges):
    return m.conv(x, edges).relu()


@pytest.mark.parametrize("cls", [gnn.GCN, gnn.GIN, gnn.GraphSAGE])
@pytest.mark.parametrize(
    "options", [{}, {"norm": "batch_norm", "jk": "cat", "dropout": 0.5}, {"jk": "max"}], ids=str
)
def test_stock_models(cls, options):
    model = Model(
        lambda m, x, edges: m.head(gnn.global_mean_pool(m.body(x, edges), None)),
        body=cls(4, 5, 3, **options),
        head=gnn.MLP([5, 6, 2]),
    )
    rel = ww.explain(model, X, EDGES, target=1, rule="gradient")
    assert rel.depth == 3
    close(rel.features(), gradient_times_input(lambda x: model(x, EDGES)[0, 1], X))
    assert_walks_add_up(ww.explain(model, X, EDGES))


def _in_halves(m, x, edges):
    h = m.conv(x, edges)
    out = h.new_zeros(h.shape)
    out[:, :2], out[:, 2:] = h[:, :2], h[:, 2:]
    out[:3].relu_()
    out[3:].clamp_(min=0)
    return out


def _by_hand(m, x, edges):
    sender, receiver = edges
    count = torch.bincount(receiver, minlength=len(x)).clamp(min=1)
    mean = torch.zeros_like(x).index_add_(0, receiver, x[sender]) / count[:, None]
    return (
        torch.einsum("nf,of->no", mean, m.conv.lin_l.weight)
        .add(m.conv.lin_l.bias)
        .add_((m.conv.lin_r.weight @ x.T).T)
        .relu()
    )


SPELLINGS = {
    "functional": lambda m, x, e: F.relu(m.conv(x, e)),
    "in place": lambda m, x, e: F.relu(m.conv(x, e), inplace=True),
    "clamp": lambda m, x, e: m.conv(x, e).clamp(min=0),
    "maximum": lambda m, x, e: torch.maximum(m.conv(x, e), x.new_zeros(())),
    "dropout": lambda m, x, e: F.dropout(plain(m, x, e), 0.5, m.training),
    "views": lambda m, x, e: (
        plain(m, x, e).view(-1, 2, 2).transpose(1, 2).flip(1).flip(1).mT.flatten(1)
    ),
    "written through views": _in_halves,
    "index_add and einsum": _by_hand,
    "dense batch": lambda m, x, e: to_dense_batch(plain(m, x, e), max_num_nodes=9)[0].sum(1),
    "deepcopy": lambda m, x, e: copy.deepcopy(plain(m, x, e)),
    "wrapped again": lambda m, x, e: nn.Parameter(plain(m, x, e)),
    "pointwise convolution": lambda m, x, e: F.conv1d(
        plain(m, x, e).t()[None], torch.eye(4).double()[..., None]
    )[0].t(),
    "hooks for Grad-CAM": lambda m, x, e: (
        h := plain(m, x, e),
        h.register_hook(print),
        h.retain_grad(),
    )[0],
    "an unused sort": lambda m, x, e: (x.sort(), plain(m, x, e))[1],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_of_one_function_give_one_result(name):
    assert_same(ww.explain(pooled(SPELLINGS[name]), X, EDGES), ww.explain(pooled(plain), X, EDGES))


def _message(m, x, edges):
    return (m.conv.lin_l(x[edges[0]]) + m.conv.lin_r(x[edges[1]])).relu()


def _sent(messages, receivers):
    return scatter(messages, receivers, 0, 6)


def _filtered(m, x, edges):
    keep = torch.arange(edges.shape[1]) % 3 > 0
    messages = _message(m, x, edges)
    return _sent(messages[keep], edges[1, keep]) + _sent(messages[~keep], edges[1, ~keep])


def _sorted(m, x, edges):
    order = edges[1].argsort()
    lengths = torch.bincount(edges[1], minlength=6)
    return torch.segment_reduce(_message(m, x, edges)[order], "sum", lengths=lengths)


def _written_by_type(m, x, edges):
    messages, first = x.new_zeros(edges.shape[1], 4), torch.arange(edges.shape[1]) < 6
    for mask in (first, ~first):  # as many rows as there are nodes
        messages[mask] = _message(m, x, edges[:, mask])
    return _sent(messages, edges[1])


def _in_pairs(m, x, edges):
    weight = torch.cat([m.conv.lin_l.weight, m.conv.lin_r.weight], 1)
    return _sent(F.linear(x[edges.t()].reshape(-1, 8), weight, m.conv.lin_l.bias).relu(), edges[1])


def _node_by_node(m, x, edges):
    return torch.stack([_message(m, x, edges[:, edges[1] == node]).sum(0) for node in range(6)])


def _between_diagonals(m, x, edges):
    return torch.eye(6).double() @ _sent(
        _message(m, torch.diag(x.new_ones(6)) @ x, edges), edges[1]
    )


@pytest.mark.parametrize(
    "edges", [EDGES, EDGES[:, :6]], ids=["more edges", "as many edges as nodes"]
)
@pytest.mark.parametrize(
    "layer", [_filtered, _sorted, _written_by_type, _in_pairs, _node_by_node, _between_diagonals]
)
def test_ways_to_send_one_message_give_one_result(layer, edges):
    def explain(layer):
        return ww.explain(pooled(lambda m, x, e: m.conv(layer(m, x, e).tanh(), e)), X, edges)

    assert_same(explain(layer), explain(lambda m, x, e: _sent(_message(m, x, e), e[1])))


def test_a_message_to_both_ends_is_one_hop():
    def shared(m, x, edges):
        messages = _message(m, x, edges)
        return _sent(messages, edges[1]) + _sent(messages, edges[0])

    def apart(m, x, edges):
        return _sent(_message(m, x, edges), edges[1]) + _sent(_message(m, x, edges), edges[0])

    rel = ww.explain(pooled(shared), X, EDGES)
    assert rel.depth == 1
    assert_same(rel, ww.explain(pooled(apart), X, EDGES))


def test_a_dense_link_decoder_adds_no_hop():
    model = Model(plain, conv=gnn.SAGEConv(4, 4))
    dense = ww.explain(model, X, EDGES, output=lambda z: z @ z.t(), index=1, target=3)
    single = ww.explain(model, X, EDGES, output=lambda z: (z[1] * z[3]).sum())
    assert dense.depth == 1
    close(dense.nodes(), single.nodes())


def test_a_model_that_uses_no_edges_gets_a_warning():
    with pytest.warns(ww.WalkwiseWarning, match="single node"):
        assert ww.explain(pooled(lambda m, x, e: x.relu()), X, EDGES).depth == 0


def test_a_deep_model_needs_no_deep_recursion():
    def forward(m, x, edges):
        for _ in range(300):
            x = x + m.conv(x, edges).tanh() / 100
        return x

    rel = ww.explain(pooled(forward), X, EDGES)
    assert rel.depth == 300
    close(rel.subgraph(range(6)), rel.output)


class TakesData(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = pooled(plain)

    def forward(self, data):
        data.x = data.x * 1
        return self.inner(data.x, data.edge_index)


def test_data_is_passed_whole_or_unpacked_and_left_alone():
    data, expected = Data(X, EDGES, y=torch.ones(1)), ww.explain(pooled(plain), X, EDGES)
    assert_same(ww.explain(TakesData(), data), expected)
    assert_same(ww.explain(pooled(plain), data), expected)
    assert_same(ww.explain(pooled(plain), x=X, edge_index=EDGES), expected)
    assert_same(ww.explain(pooled(plain).forward, X, EDGES), expected)
    assert data.x is X


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_calls_without_gradients(mode):
    expected = ww.explain(pooled(plain), X, EDGES)
    with mode():
        rel = ww.explain(pooled(plain), X.clone(), EDGES.clone())
        close(rel.nodes(), expected.nodes())
    assert_same(rel, expected)
    assert rel.nodes().add_(1).sum() == pytest.approx(rel.total + 6)


class Scriptable(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = gnn.GCNConv(4, 4), gnn.GraphNorm(4), nn.Linear(4, 3)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        return self.head(self.norm(self.conv(x, edge_index)).relu().sum(0, keepdim=True))


@pytest.mark.parametrize("wrap", [torch.jit.script, torch.compile])
def test_scripted_and_compiled_models(wrap):
    model = trained_like(Scriptable())
    expected, wrapped = ww.explain(model, X, EDGES), wrap(model).train()
    assert_same(ww.explain(wrapped, Data(X, EDGES)), expected)
    assert all(module.training for module in wrapped.modules())


@pytest.mark.parametrize("conv", [gnn.GCNConv, gnn.GraphConv, gnn.GATConv])
@pytest.mark.parametrize("form", ["EdgeIndex", "coo", "csr"])
def test_the_adjacency_formats_agree(conv, form, request):
    torch.set_default_dtype(torch.float64)  # for the weights that PyG gives an EdgeIndex
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    edges = DISTINCT.flip(0)  # sorted by receiver, which is the order of a sparse matrix
    ones = torch.ones(edges.shape[1], dtype=torch.float64)
    adjacency = {
        "EdgeIndex": lambda: EdgeIndex(edges.contiguous(), sparse_size=(6, 6), sort_order="col"),
        "coo": lambda: to_torch_coo_tensor(DISTINCT, ones, 6),
        "csr": lambda: to_torch_csr_tensor(DISTINCT, ones, 6),
    }[form]()
    model = pooled(plain, conv=conv(4, 4))
    rel, expected = ww.explain(model, X, adjacency), ww.explain(model, X, edges)
    assert_same(rel, expected)
    close(rel.edges(), expected.edges())


def test_a_dense_batch_equals_the_sparse_layer():
    sparse = pooled(plain, conv=gnn.GraphConv(4, 4))
    dense = Model(
        lambda m, x, adj: m.head(plain(m, x, adj).sum(1)),
        conv=gnn.DenseGraphConv(4, 4),
        head=nn.Linear(4, 3),
    )
    dense.load_state_dict(sparse.state_dict())
    adjacency = to_dense_adj(DISTINCT, max_num_nodes=6).double().expand(2, 6, 6)
    rel, expected = (
        ww.explain(dense, torch.stack([-X, X]), adjacency),
        ww.explain(sparse, X, DISTINCT.flip(0)),
    )
    assert_same(rel[1], expected)
    close(rel[1].edges(), expected.edges())
    close(rel[1].features(), expected.features())


CHANGES = {
    "as given": lambda e: (e, torch.arange(e.shape[1])),
    "shuffled": lambda e: (e.flip(1), torch.arange(e.shape[1]).flip(0)),
    "dropped": lambda e: (e[:, ::2], torch.arange(0, e.shape[1], 2)),
    "reversed": lambda e: (e.flip(0), torch.arange(e.shape[1])),
    "doubled": lambda e: (torch.cat([e, e.flip(0)], 1), torch.arange(e.shape[1]).repeat(2)),
    "loops added": lambda e: (
        torch.cat([e, torch.arange(6).expand(2, -1)], 1),
        F.pad(torch.arange(e.shape[1]), (0, 6), value=-1),
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_edges_line_up_with_the_users_own(change):
    """With one hop, an edge's relevance is its weight times the gradient by that weight."""
    edges = torch.cat([EDGES, EDGES[:, :2], torch.tensor([[3], [3]])], 1)
    weight = random_graph(edges.shape[1] + 1, 1, 1)[0].flatten()

    def forward(m, x, edges, weight):
        used, origin = CHANGES[change](edges)
        return m.conv(x, used, weight[origin]).relu()

    model = pooled(forward, conv=gnn.GraphConv(4, 4))
    rel = ww.explain(model, X, edges, weight, target=0, rule="gradient")
    close(rel.edges(), gradient_times_input(lambda w: model(X, edges, w)[0, 0], weight)[:-1])
    close(rel.edges().sum() + rel.stays().sum(), rel.total)


def test_a_sampled_mini_batch_equals_the_whole_graph():
    model = trained_like(gnn.GraphSAGE(4, 4, 2, 3))
    edges = torch.tensor([[1, 2, 3, 4, 5], [0, 0, 1, 1, 2]])  # by hop from the seed, node 0
    whole = ww.explain(model, X, edges, index=0)
    counts = {"num_sampled_nodes_per_hop": [1, 2, 3], "num_sampled_edges_per_hop": [2, 3]}
    trimmed = ww.explain(model, X, edges, index=0, **counts)

    def in_blocks(m, x, edges):
        h = m.body.convs[0]((x, x[:3]), edges).relu()
        return m.body.convs[1]((h, h[:1]), edges[:, :2])

    blocks = Model(in_blocks)
    blocks.body = model
    for rel in (trimmed, ww.explain(blocks, X, edges, index=0)):
        assert_same(rel, whole)
        close(rel.edges(), whole.edges())


@pytest.mark.parametrize("encode", ["embedding", "table", "one-hot", "float cells"])
def test_integer_features_get_the_relevance_of_their_embeddings(encode):
    codes = torch.randint(3, (6, 2))
    look_up = {
        "embedding": lambda table, column: table(column),
        "table": lambda table, column: table.weight[column],
        "one-hot": lambda table, column: F.one_hot(column, 3).double() @ table.weight,
        "float cells": lambda table, column: table(column.long()),
    }[encode]
    model = pooled(
        lambda m, x, edges: plain(
            m, sum(look_up(t, x[:, at]) for at, t in enumerate(m.tables)), edges
        ),
        tables=nn.ModuleList(nn.Embedding(3, 4) for _ in range(2)),
    )
    vectors = torch.stack([table(codes[:, at]) for at, table in enumerate(model.tables)], 1)
    expected = gradient_times_input(
        lambda v: model.head(plain(model, v.sum(1), EDGES).sum(0))[1], vectors
    )
    rel = ww.explain(
        model,
        codes.double() if encode == "float cells" else codes,
        EDGES,
        target=1,
        rule="gradient",
    )
    close(rel.features(), expected.sum(2))
    assert_walks_add_up(rel)


def test_edge_features_receive_relevance_on_request():
    model, bonds = (
        pooled(
            lambda m, *inputs: m.conv(*inputs),
            conv=gnn.GINEConv(nn.Sequential(nn.Linear(4, 4)), edge_dim=2),
        ),
        random_graph(12, 1, 2)[0],
    )
    model.forward = lambda x, edge_index, edge_attr: Model.forward(model, x, edge_index, edge_attr)
    rel = ww.explain(model, X, EDGES, bonds, target=0, rule="gradient", edge_features=True)
    close(rel.features(), gradient_times_input(lambda x: model(x, EDGES, bonds)[0, 0], X))
    close(rel.edge_features(), gradient_times_input(lambda b: model(X, EDGES, b)[0, 0], bonds))
    close(rel.features().sum() + rel.edge_features().sum(), rel.total)
    assert_walks_add_up(rel)


def test_attentive_fp():
    model = trained_like(gnn.AttentiveFP(4, 4, 1, edge_dim=2, num_layers=2, num_timesteps=2))
    graph = Data(X, EDGES, random_graph(12, 1, 2)[0])
    rel = ww.explain(model, graph)
    assert rel.depth == 2
    assert_walks_add_up(rel)
    other = Data(*random_graph(3, 4, 4), random_graph(4, 1, 2)[0])
    assert_same(ww.explain(model, Batch.from_data_list([other, graph]))[1], rel)


def test_schnet_with_a_given_neighbour_list():
    def neighbours(pos, batch):
        return DISTINCT, (pos[DISTINCT[0]] - pos[DISTINCT[1]]).norm(dim=1)

    model = trained_like(gnn.SchNet(4, 4, 2, 5, interaction_graph=neighbours))
    rel = ww.explain(
        model, Data(z=torch.tensor([1, 6, 6, 8, 7, 1]), pos=X[:, :3], edge_index=DISTINCT)
    )
    assert rel.depth == 2
    assert rel.features().shape == (6,)
    assert_walks_add_up(rel)


@pytest.mark.parametrize(
    ("finish", "name"),
    [
        (lambda out: out.log_softmax(1), "log_softmax"),
        (lambda out: out - out.logsumexp(1, keepdim=True), "log_softmax"),
        (lambda out: out.softmax(1).log(), "softmax"),
        (lambda out: out.sigmoid().view(-1), "sigmoid"),
    ],
)
def test_a_final_squashing_function_is_stripped(finish, name):
    model = pooled(plain)
    rel = ww.explain(model, X, EDGES, target=1, output=finish)
    assert_same(rel, ww.explain(model, X, EDGES, target=1))
    assert f"before the final {name}" in str(rel)


def test_one_part_of_the_result_is_picked():
    pair, inner = namedtuple("Pair", "hidden logits"), pooled(plain)
    expected = ww.explain(inner, X, EDGES)
    for pack, pick in (
        (lambda *both: both, 1),
        (pair, "logits"),
        (lambda _, b: {"a": 1, "b": b}, "b"),
    ):
        model = Model(lambda m, x, e, pack=pack: pack(x, m.inner(x, e)), inner=inner)
        assert_same(ww.explain(model, X, EDGES, output=pick), expected)
        with pytest.raises(ww.InvalidArgumentError, match="output="):
            ww.explain(model, X, EDGES)


def test_target_index_and_contrast_choose_the_value():
    model = trained_like(gnn.GCN(4, 4, 2, 3))
    out = model(X, EDGES).detach()
    best = out.argmax(1)
    for options, expected in (
        ({"index": 2, "target": 1}, out[2, 1]),
        ({"index": [2, 4], "target": torch.tensor([0, 1])}, out[2, 0] + out[4, 1]),
        ({"index": torch.arange(6) == 4, "target": best}, out[4].max()),
        ({"index": 2}, 1.5 * out[2].max() - out[2].sum() / 2),
        ({"index": 2, "contrast": False}, out[2].max()),
        ({"index": 2, "target": 0, "contrast": True}, out[2, 0] - out[2, 1:].mean()),
    ):
        close(ww.explain(model, X, EDGES, **options).output, expected)
    assert set(ww.explain(model, X, EDGES, index=[2, 4]).walks().nodes[:, -1].tolist()) == {2, 4}
    with pytest.warns(ww.WalkwiseWarning, match="index="):
        assert torch.equal(ww.explain(model, X, EDGES).target, best)


def test_a_vector_of_scores_has_one_row_for_each_link():
    def forward(m, x, edges):
        z = plain(m, x, edges)
        return (z[edges[0]] * z[edges[1]]).sum(-1)

    model = Model(forward, conv=gnn.SAGEConv(4, 4))
    edges = EDGES[:, :6]  # as many links as nodes
    rel = ww.explain(model, X, edges, index=1, rule="gradient")
    assert rel.depth == 1
    close(rel.output, model(X, edges)[1])
    close(rel.features(), gradient_times_input(lambda x: model(x, edges)[1], X) / 2)


@pytest.mark.parametrize(("nodes", "edges"), [(1, 0), (1, 2), (4, 0)])
def test_graphs_with_one_node_or_no_edges(nodes, edges):
    model = pooled(lambda m, x, e: m.conv(x, e), conv=gnn.GAT(4, 4, 2, heads=2))
    rel = ww.explain(model, *random_graph(nodes, edges, 4))
    assert rel.walks().nodes.tolist() == [[node] * 3 for node in range(nodes)]
    assert rel.edges().shape == (edges,)
    assert_walks_add_up(rel, nodes=[0])


def test_the_result_and_its_program_print():
    rel = ww.explain(pooled(plain), X, EDGES, target=2, rule="paper")
    for part in ("6 nodes, 1 hop", "column 2", "'paper'", f"{rel.total / rel.output:.1%}"):
        assert part in str(rel)
    for part in ("hop(%0, 12 entries)", "readout", "conv.lin_l (test_models.py:"):
        assert part in rel.program
