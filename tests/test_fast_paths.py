"""Paths that only large inputs take, forced on small ones and held against the oracle."""

import copy
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data

import walkwise as ww
from tests.checks import (
    ENGINES,
    Model,
    assert_matches,
    assert_same,
    close,
    random_graph,
    trained_like,
)
from tests.networks import Network, cases
from tests.oracle import Naive
from tests.test_oracle import chosen
from walkwise._capture import release
from walkwise._engine.batched import BatchedEngine
from walkwise._engine.native import engine as compiled
from walkwise._engine.native import threads, whole
from walkwise._program import receptive

fewer = settings(max_examples=settings().max_examples // 4)

FORCED = {
    "released tensors": lambda: mock.patch.object(release, "LARGE", 1),
    "the receptive field": lambda: mock.patch.object(receptive, "SMALLEST", 0),
    "matrix products": lambda: mock.patch.multiple(whole, LARGE_WEIGHT=0, MANY_ROWS=0),
    "threads": lambda: mock.patch.object(threads, "WORK_PER_THREAD", 1),
}


@pytest.mark.parametrize("path", FORCED)
@fewer
@given(data=cases(pools=("sum", "max", None, None)))
def test_the_path_meets_the_oracle(path, data):
    flow = data.model.mirror(*data.inputs)
    naive = Naive(flow, chosen(len(flow.bias), data.index, 1, False), data.rule, data.nodes)
    torch.set_num_threads(3 if path == "threads" else 1)
    with FORCED[path]():
        rel = ww.explain(data.model, *data.inputs, target=1, index=data.index, rule=data.rule)
        assert_matches(rel, naive, ([0], range(data.nodes), [0, data.nodes - 1]))
        scale = max(np.abs(naive.relevance).sum(), np.abs(naive.inputs[0]).max())
        close(rel.features(), naive.inputs[0], scale)
        pairs = np.diag(rel.stays())
        np.add.at(pairs, tuple(data.inputs[1].numpy()), rel.edges().numpy())
        close(pairs, naive.by_pair(), scale)


def problem(convs, nodes, edges, width=3, **options):
    x, edge_index = random_graph(nodes, edges, width)
    weight = torch.linspace(-1, 2, edges, dtype=torch.float64)
    return trained_like(Network(convs, width, **options)), x, edge_index, weight


def test_a_hub_is_searched():
    model, x, edges, weight = problem(["graph"], 12, 150)
    edges[1, :120] = 3  # in no order, and with repeats
    naive = Naive(model.mirror(x, edges, weight), [0, 1, 0], ww.Gamma(1.0), 12)
    rel = ww.explain(model, x, edges, weight, target=1, rule=ww.Gamma(1.0))
    assert_matches(rel, naive, ([3], [3, 0], [11, 3, 5], [0, 11]))


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_many_sets_take_the_table_and_agree_with_single_ones(alpha):
    rel = ww.explain(*problem(["gin", "sage"], 70, 140))  # more nodes than a word has bits
    sets = torch.randint(70, (4000, 12))
    sets = torch.cat([sets, sets[:100].flip(1)])
    with mock.patch.object(compiled.table, "look_up", wraps=compiled.table.look_up) as look_up:
        together = rel.subgraphs(sets, alpha)
        usual = ww.set_memory_budget(1000)
        try:
            frugal = rel.subgraphs(sets, alpha)
        finally:
            ww.set_memory_budget(usual)
    assert look_up.call_count == 1
    for answers in (together, frugal):
        close(answers, [rel.subgraph(nodes, alpha) for nodes in sets])


@pytest.mark.parametrize("size", [0, -1, "1 GB", True, float("nan"), None])
def test_a_bad_memory_budget_is_refused(size):
    with pytest.raises(ww.InvalidArgumentError, match="number of bytes"):
        ww.set_memory_budget(size)


@pytest.mark.parametrize(("heads", "each"), [(3, 7), (2, 16), (5, 13)])
def test_heads_and_joined_columns_on_each_side_of_a_vector_boundary(heads, each):
    body = gnn.GAT(3, heads * each, 2, heads=heads, jk="cat", out_channels=2)
    inputs = trained_like(body), *random_graph(6, 12)
    assert_same(*(ww.explain(*inputs, index=2, engine=engine) for engine in ENGINES))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_long_readout_keeps_its_precision(engine):
    model = Model(lambda m, x, _: m.head(gnn.global_add_pool(x, None)), head=nn.Linear(1, 1))
    x, edges = torch.full((1_000_000, 1), 0.1), torch.zeros(2, 0, dtype=torch.long)
    rel = ww.explain(model.float(), x, edges, engine=engine)
    assert rel.subgraph([5]) == pytest.approx(rel.output / len(x), rel=1e-5)


def test_messages_are_freed_while_the_model_runs():
    messages, alive = [], []

    def forward(m, x, edges):
        for _ in range(2):
            x = m.conv(x, edges).relu()
        alive.extend(not storage.expired() for storage in messages)
        return x.sum(0, keepdim=True)

    model = Model(forward, conv=gnn.GCNConv(3, 3))
    model.conv.register_message_forward_hook(
        lambda _, __, out: messages.append(release.StorageWeakRef(out.untyped_storage()))
    )
    inputs = random_graph()
    usual = ww.explain(model, *inputs)
    assert alive == [True, True]
    messages.clear()
    with mock.patch.object(release, "LARGE", 1):
        assert_same(ww.explain(copy.deepcopy(model), *inputs), usual)
    assert alive[2:] == [False, False]


AGAIN = {
    "as it is": lambda h: h,
    "through a view": lambda h: h.view(-1).view_as(h),
    "as a second object": lambda h: h.as_subclass(torch.Tensor),
    "written in place": lambda h: h.mul_(3),
    "as a factor": lambda h: h * h,
}


@pytest.mark.parametrize("way", AGAIN)
def test_a_released_tensor_may_be_used_again(way):
    def forward(m, x, edges):
        h = m.linear(x)
        return (m.conv(h, edges) + AGAIN[way](h)).relu().sum(0, keepdim=True)

    model = Model(forward, linear=nn.Linear(3, 3), conv=gnn.GraphConv(3, 3))
    with mock.patch.object(release, "LARGE", 1):
        released = ww.explain(copy.deepcopy(model), *random_graph())
    assert_same(released, ww.explain(model, *random_graph()))


def test_a_released_tensor_cannot_leave_torch_unseen():
    def forward(m, x, edges):
        h = m.linear(x)
        return (m.conv(h, edges) + torch.from_numpy(h.numpy().copy())).sum(0, keepdim=True)

    model = Model(forward, linear=nn.Linear(3, 3), conv=gnn.GraphConv(3, 3))
    with mock.patch.object(release, "LARGE", 1), pytest.raises(ww.UnsupportedModelError):
        ww.explain(model, *random_graph())


def test_one_node_of_a_large_graph_keeps_only_its_receptive_field():
    nodes = 50_000
    x, ring = random_graph(nodes, 0)[0], torch.arange(nodes)
    edges = torch.stack([ring, ring.roll(-1)])
    model = trained_like(gnn.GraphSAGE(3, 8, 2, act="tanh"))
    rel = ww.explain(model, x, edges, index=7)
    assert max(step.rows for step in rel._solved.program.steps) == 3
    near = ww.explain(model, x[:9], edges[:, :8], index=7)
    assert_same(rel, near)
    close(rel.features()[:9], near.features())
    close(rel.edges()[:8], near.edges())


@pytest.mark.parametrize("pool", ["sum", None])
def test_a_cut_batch_keeps_its_graphs(pool):
    graphs = [Data(*random_graph(4, 6, seed=seed), edge_weight=torch.ones(6)) for seed in range(5)]
    inputs = trained_like(Network(["gin", "gcn"], pool=pool)), Batch.from_data_list(graphs)
    index = [3, 1] if pool else [13, 5, 13]
    whole_batch = ww.explain(*inputs, index=index)
    with mock.patch.object(receptive, "SMALLEST", 0):
        cut = ww.explain(*inputs, index=index)
    assert cut.program != whole_batch.program
    close(cut.outputs(), whole_batch.outputs())
    for ours, theirs in zip(cut, whole_batch, strict=True):
        assert repr(ours) == repr(theirs)
        assert_same(ours, theirs)


@pytest.mark.parametrize("engine", ENGINES)
def test_several_threads_can_query_one_result(engine):
    inputs, sets = problem(["gin", "sage"], 12, 30), torch.randint(12, (300, 4))
    queries = [
        lambda rel: rel.subgraphs(sets),
        lambda rel: rel.subgraphs(sets[:40], 0.5),
        lambda rel: [rel.subgraph(nodes, 0.3) for nodes in sets[:10]],
        lambda rel: rel.top_walks(3).relevance,
        ww.Relevance.edges,
    ] * 4
    expected = [query(ww.explain(*inputs, engine=engine)) for query in queries[:5]] * 4
    rel, interval = ww.explain(*inputs, engine=engine), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda query: query(rel), queries))
    finally:
        sys.setswitchinterval(interval)
    for pair in zip(answers, expected, strict=True):
        close(*pair)


@pytest.mark.parametrize("dumps", [pickle.dumps, ForkingPickler.dumps])
def test_a_pickled_result_stands_alone(dumps):
    rel = ww.explain(*problem(["gin", "sage"], 12, 30))
    expected, address = rel.subgraph([0, 1, 2], 0.5), rel._solved.program.output.data_ptr()
    again = pickle.loads(dumps(rel))
    assert rel._solved.program.output.data_ptr() == address
    original = weakref.ref(rel._solved)
    del rel
    assert original() is None
    assert again.subgraph([0, 1, 2], 0.5) == pytest.approx(expected)


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_the_torch_engine_takes_tensors_of_sets_where_they_are(alpha):
    graphs = [Data(*random_graph(6, 9, seed=seed), edge_weight=torch.ones(9)) for seed in (0, 1)]
    batch = ww.explain(trained_like(Network(["gin"])), Batch.from_data_list(graphs), engine="torch")
    ids = torch.tensor([[0, 2, 2], [5, 4, 1], [3, 3, 3]])
    masks = torch.zeros(4, 6, dtype=torch.bool).scatter_(1, ids, True)
    expected = batch[1].subgraphs([*ids.tolist(), []], alpha)
    with mock.patch.object(BatchedEngine, "subgraphs", side_effect=AssertionError):
        close(batch[1].subgraphs(ids, alpha), expected[:3])
        close(batch[1].subgraphs(masks, alpha), expected)


@pytest.mark.parametrize("large", [1, release.LARGE])
def test_tensors_that_the_user_holds_are_not_part_of_the_result(large):
    kept, (x, edges) = [], random_graph()

    def forward(m, x, edges):
        kept.append(m.conv(x.tanh(), edges).relu())
        return kept[-1].sum(0, keepdim=True)

    with mock.patch.object(release, "LARGE", large):
        rel = ww.explain(Model(forward, conv=gnn.GraphConv(3, 3)), x, edges)
    expected = copy.deepcopy(rel)
    for tensor in (x, *kept):
        tensor.share_memory_().sub_(1)
    assert_same(rel, expected)
    assert_same(copy.deepcopy(rel), expected)


def test_large_activations_that_nobody_holds_are_not_copied():
    addresses = []

    def forward(m, x, edges):
        for _ in range(2):
            x = m.conv(x, edges).relu()
            addresses.append(x.data_ptr())
        return x.sum(0, keepdim=True)

    with mock.patch.object(release, "LARGE", 1):
        rel = ww.explain(Model(forward, conv=gnn.GCNConv(3, 3)), *random_graph())
    assert set(addresses) <= {t.data_ptr() for t in rel._solved.program.run_values(1)}


def test_an_added_edge_is_not_credited_to_one_that_was_cut_away():
    added = torch.tensor([[1], [0]])
    model = Model(lambda m, x, e: m.conv(x, torch.cat([e, added], 1)), conv=gnn.SAGEConv(3, 3))
    with mock.patch.object(receptive, "SMALLEST", 0):
        rel = ww.explain(model, random_graph()[0], torch.tensor([[0, 2], [1, 0]]), index=0)
    assert rel.edges().ne(0).tolist() == [False, True]
