"""Bad arguments get an error that quotes them, and nothing is changed or lost."""

import copy
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data

import walkwise as ww
from tests.checks import ENGINES, Model, assert_same, close, random_graph

X, EDGES = random_graph(6, 12, 4, seed=4)


def make_model(finish=lambda h: h):
    def forward(m, x, edges):
        m.calls += 1
        m.latest = m.norm(m.conv(x.mul_(2), edges)).relu()
        return m.head(m.drop(finish(m.latest)).sum(0, keepdim=True))

    parts = {"conv": gnn.GCNConv(4, 4, cached=True), "norm": nn.BatchNorm1d(4)}
    model = Model(forward, **parts, drop=nn.Dropout(), head=nn.Linear(4, 3))
    model.register_buffer("calls", torch.zeros(()))
    return model


def refused(message):
    return pytest.raises(ww.InvalidArgumentError, match=re.escape(message))


def changed(tensor, where, value):
    tensor = tensor.clone()
    tensor[where] = value
    return tensor


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda rel: rel.subgraph([0, 6]), "node 6 is out of range"),
        (lambda rel: rel.subgraph(torch.tensor([-1])), "node -1 is out of range"),
        (lambda rel: rel.subgraph([2**70]), "out of range"),
        (lambda rel: rel.subgraph([0.5]), "0.5"),
        (lambda rel: rel.subgraph([1, True]), "True"),
        (lambda rel: rel.subgraph(3), "got 3"),
        (lambda rel: rel.subgraph([[0, 1]]), "[0, 1]"),
        (lambda rel: rel.subgraph([True, False]), "2 entries"),
        (lambda rel: rel.subgraphs([[0], [1, 6]]), "node 6 in set 1"),
        (lambda rel: rel.subgraphs([[0], [-2]]), "node -2 in set 1"),
        (lambda rel: rel.subgraphs(torch.tensor([[0, 1], [2, -1]])), "node -1 in set 1"),
        (lambda rel: rel.subgraphs(np.array([[2**63]], np.uint64)), "out of range"),
        (lambda rel: rel.subgraphs(torch.ones(2, 5, dtype=torch.bool)), "5 entries"),
        (lambda rel: rel.subgraphs(torch.ones(2, 5)), "float32"),
        (lambda rel: rel.subgraphs([0, 1]), "in set 0"),
        (lambda rel: rel.subgraph([0], 1.5), "1.5"),
        (lambda rel: rel.subgraph([0], float("nan")), "nan"),
        (lambda rel: rel.subgraphs([[0]], -0.1), "-0.1"),
        (lambda rel: rel.subgraph([0], "a"), "'a'"),
        (lambda rel: rel.walk([0, 1, 2]), "a walk has 2 nodes"),
        (lambda rel: rel.walk([0, 6]), "node 6"),
        (lambda rel: rel.walks(limit=3), "the limit is 3"),
        (lambda rel: rel.nodes("end"), "'end'"),
        (lambda rel: rel[1], "graph 1"),
        (lambda rel: rel[0].subgraph([6]), "node 6"),
        (lambda rel: rel.edge_features(), "edge_features=True"),
    ],
)
def test_a_bad_query(query, message, engine):
    rel = ww.explain(make_model(), X, EDGES, engine=engine)
    with refused(message):
        query(rel)
    close(rel.subgraph(range(6)), rel.total)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ((changed(X, (2, 1), torch.nan), EDGES), {}, "x[2, 1] is nan"),
        ((changed(X, (0, 0), -torch.inf), EDGES), {}, "is -inf"),
        ((X, changed(EDGES, (1, 3), 6)), {}, "edge 3 of edge_index names node 6"),
        ((X, changed(EDGES, (0, 0), -1)), {}, "node -1"),
        ((X, EDGES.t()), {}, "shape [12, 2]"),
        ((Data(X, EDGES), 1), {}, "place of its edge_index"),
        ((X[:0], EDGES[:, :0]), {}, "no nodes"),
        ((X.numpy(), EDGES), {}, "ndarray"),
        ((), {}, "node features first"),
        ((Data(edge_index=EDGES),), {}, "no node features"),
        ((Data(X),), {}, "'edge_index'"),
        ((X, EDGES), {"target": 3}, "target 3 is out of range"),
        ((X, EDGES), {"target": -1}, "target -1"),
        ((X, EDGES), {"target": 1.0}, "1.0"),
        ((X, EDGES), {"target": "a"}, "'a'"),
        ((X, EDGES), {"target": [0, 1]}, "2 entries"),
        ((X, EDGES), {"index": 1}, "index 1"),
        ((X, EDGES), {"index": []}, "selects nothing"),
        ((X, EDGES), {"rule": "lrp"}, "'lrp'"),
        ((X, EDGES), {"rule": ww.Gamma([1, 2])}, "2 values"),
        ((X, EDGES), {"engine": "c"}, "'c'"),
        ((X, EDGES), {"freeze": "nowhere"}, "'nowhere'"),
        ((X, EDGES), {"output": 0}, "output=0"),
        ((X, EDGES), {"output": lambda out: out.argmax()}, "int64"),
        ((X, EDGES), {"output": lambda out: out[:, :1], "contrast": True}, "only one"),
        ((X, EDGES), {"edge_features": True}, "edge_attr"),
    ],
)
def test_a_bad_call(inputs, options, message):
    with refused(message) as caught:
        ww.explain(make_model(), *inputs, **options)
    assert isinstance(caught.value, ww.WalkwiseError)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    "arguments", [(-1,), (float("inf"),), ("a",), ([],), ([1, None],), (1, "keep")]
)
def test_a_bad_gamma(arguments):
    with refused(repr(arguments[-1])):
        ww.Gamma(*arguments)


def test_a_model_must_be_a_module_with_weights():
    with refused("torch.nn.Module"):
        ww.explain(lambda x, edges: x, X, EDGES)
    with refused("lazy"):
        ww.explain(gnn.GCNConv(-1, 2), X, EDGES)


def test_walks_are_counted_before_they_are_listed():
    model, edges = gnn.APPNP(K=12, alpha=0.1), torch.cartesian_prod(*[torch.arange(6)] * 2).t()
    with refused(f"{6**12:,} walks"):
        ww.explain(model, X, edges, index=0).walks()


def test_every_form_of_a_set_gives_the_same():
    rel, mask = ww.explain(make_model(), X, EDGES), torch.tensor([1, 0, 1, 1, 0, 0]).bool()
    expected = rel.subgraph([0, 2, 3], 0.5)
    ids = mask.nonzero().flatten()
    for nodes in (
        (3, 0, 2, 2),
        {0, 2, 3},
        iter([0, 2, 3]),
        ids,
        list(ids),
        ids.numpy(),
        list(ids.numpy()),
        mask,
        mask.tolist(),
    ):
        close(rel.subgraph(nodes, 0.5), expected)
    for sets in ([ids], [mask], ids[None].int(), mask[None], mask[None].numpy(), iter([[0, 2, 3]])):
        close(rel.subgraphs(sets, 0.5), [expected])
    assert rel.subgraph([], 0.5) == 0
    assert rel.subgraphs([[], []], 1).tolist() == [0, 0]
    assert rel.subgraphs([]).shape == (0,)


def test_an_integer_mask_gets_a_warning():
    rel = ww.explain(make_model(), X, EDGES)
    with pytest.warns(ww.WalkwiseWarning, match="must be boolean"):
        assert rel.subgraph(torch.tensor([1, 0, 0, 1, 0, 1])) == rel.subgraph([0, 1])


def _crash(h):
    raise KeyError("the model's own error")


@pytest.mark.parametrize(
    ("finish", "error"),
    [
        (lambda h: h, None),
        (lambda h: h.sort().values, ww.UnsupportedModelError),
        (_crash, KeyError),
    ],
)
def test_the_model_and_its_inputs_are_left_as_they_were(finish, error):
    model, x = make_model(finish).train(), X.clone()
    model.norm.eval()
    model.head.weight.grad = torch.ones_like(model.head.weight)
    state = copy.deepcopy(model.state_dict())
    attributes = [dict(vars(module)) for module in model.modules()]
    switches = torch.backends.mkldnn.enabled, torch.backends.cuda.flash_sdp_enabled()
    if error:
        with pytest.raises(error):
            ww.explain(model, x, EDGES)
    else:
        assert_same(ww.explain(model, x, EDGES), ww.explain(make_model(), x, EDGES))
    assert torch.equal(x, X)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    for module, before in zip(model.modules(), attributes, strict=True):
        assert vars(module).keys() == before.keys()
        assert all(vars(module)[name] is value for name, value in before.items())
        assert not module._forward_hooks
    assert [p.grad is not None for p in model.parameters()].count(True) == 1
    assert switches == (torch.backends.mkldnn.enabled, torch.backends.cuda.flash_sdp_enabled())
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("engine", ENGINES)
def test_the_result_is_a_snapshot(engine):
    model = Model(lambda m, x, e, w: m.conv(x, e, w).sum(0, keepdim=True), conv=gnn.GraphConv(4, 2))
    inputs = X.clone(), EDGES.clone(), torch.rand(12, dtype=torch.float64)
    expected = ww.explain(copy.deepcopy(model), *copy.deepcopy(inputs), engine=engine)
    rel = ww.explain(model, *inputs, engine=engine)
    for tensor in (*model.parameters(), *inputs, rel.features(), rel.edges(), rel.nodes("start")):
        tensor.detach().zero_()
    assert_same(rel, expected)
    close(rel.features(), expected.features())
    close(rel.edges(), expected.edges())
    close(rel.total, expected.total)
