"""A model that was seen before must get what a new one would, whatever has changed since."""

import copy
import gc
import weakref

import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data

import walkwise as ww
from tests.checks import Model, assert_matches, assert_same, close, random_graph, trained_like
from tests.networks import Network
from tests.oracle import Naive
from walkwise._plans import reuse


@pytest.fixture
def lowerings(monkeypatch):
    """Grows by one for each run that was lowered anew."""
    made = []
    for name in ("lower_run", "trace"):
        function = getattr(reuse, name)
        monkeypatch.setattr(reuse, name, lambda *a, f=function: made.append(1) or f(*a))
    return made


class Pooled(nn.Module):
    def __init__(self, body, pool=gnn.global_add_pool):
        super().__init__()
        self.body, self.pool, self.head = body, pool, nn.Linear(8, 2)
        trained_like(self)

    def forward(self, x, edge_index, batch=None):
        return self.head(self.pool(self.body(x, edge_index).relu(), batch))


MODELS = {
    "gin": lambda: Pooled(gnn.GIN(3, 8, 2, norm="batch_norm", jk="cat", out_channels=8)),
    "gcn": lambda: Pooled(gnn.GCN(3, 8, 2), gnn.global_mean_pool),
    "sage": lambda: Pooled(gnn.GraphSAGE(3, 8, 2, norm="layer_norm"), gnn.global_max_pool),
    "gat": lambda: Pooled(gnn.GAT(3, 8, 2, heads=2)),
}


def graph(nodes, seed=0):
    x, edges = random_graph(nodes, 2 * nodes + 3, seed=seed)
    return x, torch.stack([edges[0], (edges[0] + 1 + edges[1] % (nodes - 1)) % nodes])


def seen(model, **options):
    """Explains until the model has a plan for two sizes."""
    for nodes in (10, 11, 13):
        ww.explain(model, *graph(nodes), **options)
    return model


def as_new(model, *inputs, **options):
    rel = ww.explain(model, *inputs, **options)
    new = ww.explain(copy.deepcopy(model), *inputs, **options)
    assert rel.program == new.program
    assert_same(rel, new)
    close(rel.edges(), new.edges())
    return rel


@pytest.mark.parametrize("name", MODELS)
def test_one_plan_serves_other_graphs_and_targets(name, lowerings):
    model, runs = seen(MODELS[name](), target=0), []
    model.head.register_forward_hook(lambda *_: runs.append(1))
    lowerings.clear()
    for nodes in (5, 9, 17):
        as_new(model, *graph(nodes, nodes), target=nodes % 2)
    assert (len(lowerings), len(runs)) == (3, 6)  # those of the copies alone; no run repeated


def test_a_planned_run_meets_the_oracle(lowerings):
    model = trained_like(Network(["gin", "gcn"], 3))
    for nodes in (10, 11, 13, 5):
        lowerings.clear()
        x, edges = graph(nodes)
        inputs = x, edges, torch.ones(edges.shape[1], dtype=x.dtype)
        rel = ww.explain(model, *inputs, target=0)
    assert not lowerings
    assert_matches(rel, Naive(model.mirror(*inputs), [1, 0, 0], rel.rule, 5))


@pytest.mark.parametrize("name", MODELS)
def test_unusual_graphs(name):
    model, loop = seen(MODELS[name]()), torch.tensor([[0, 1, 2, 3, 4], [0, 1, 2, 3, 4]])
    x, edges = graph(8)  # as many nodes as the width
    for inputs in ((x, edges), (x[:5], loop), (x[:5], loop.flip(1).roll(1, 1)), (x, edges[:, :0])):
        as_new(model, *inputs)
    batch = Batch.from_data_list([Data(*graph(nodes)) for nodes in (4, 5, 6)])
    for _ in range(3):
        assert len(as_new(model, batch)) == 3


def test_changed_weights_are_read_again():
    model = seen(MODELS["gin"]())
    before = as_new(model, *graph(6))
    total = before.subgraph(range(6))
    model.head.weight.data.neg_()  # which no version counter notices
    model.body.convs[0].nn.lins[0].weight = nn.Parameter(torch.randn(8, 3, dtype=torch.float64))
    model.body.norms[0].module.running_var.mul_(3)
    assert as_new(model, *graph(6)).total != pytest.approx(total)
    model.body.convs[0].eps.fill_(0.5)  # which adds a step
    as_new(model, *graph(6))
    assert before.subgraph(range(6)) == total


def through_numpy(h):
    return torch.from_numpy(h.detach().numpy().copy())


CHANGES = {
    "another operation": lambda m, h, x: h.tanh() * 2 + x,
    "another number": lambda m, h, x: h.relu() * 3 + x,
    "other wiring": lambda m, h, x: x.relu() * 2 + h,
    "another weight": lambda m, h, x: h.relu() * m.scale + x,
    "fewer operations": lambda m, h, x: h.relu() * 2,
    "more operations": lambda m, h, x: (h.relu() * 2 + x).relu(),
    "frozen": lambda m, h, x: h.relu() * 2 + ww.frozen(x),
    "a write to the input": lambda m, h, x: h.relu() * 2 + x.mul_(2),
}


def switchable():
    def forward(m, x, edges):
        return m.rest(m, m.conv(x, edges), x).sum(0, keepdim=True)

    scale = nn.Parameter(torch.tensor(2.0))
    return Model(
        forward, conv=gnn.GCNConv(3, 3), scale=scale, rest=lambda m, h, x: h.relu() * 2 + x
    )


@pytest.mark.parametrize("change", CHANGES)
def test_changed_control_flow_is_noticed(change, lowerings):
    model, (x, edges) = seen(switchable()), graph(6)
    lowerings.clear()
    ww.explain(model, x, edges)
    assert not lowerings
    model.rest, kept = CHANGES[change], x.clone()
    as_new(model, x, edges)
    assert len(lowerings) == 2
    assert torch.equal(x, kept)


def test_a_new_trip_through_numpy_is_refused():
    model = seen(switchable())
    model.rest = lambda m, h, x: through_numpy(h).relu() * 2 + x
    with pytest.raises(ww.UnsupportedModelError, match="NumPy"):
        ww.explain(model, *graph(6))


def test_bad_arguments_keep_their_messages():
    model = seen(MODELS["gcn"](), target=0)
    with pytest.raises(ww.InvalidArgumentError, match="target 5 is out of range"):
        ww.explain(model, *graph(6), target=5)


def test_a_gradient_hook_works_every_time():
    def rest(m, h, x):
        h.register_hook(print)
        return h.relu()

    model = switchable()
    model.rest = rest
    as_new(seen(model), *graph(6))


def test_a_model_that_keeps_changing_is_seldom_run_twice():
    model, runs = switchable(), []
    model.conv.register_forward_hook(lambda *_: runs.append(1))
    for turn in range(60):
        model.rest = lambda m, h, x, turn=turn: h.relu() * (2 + turn)
        ww.explain(model, *graph(6))
    assert len(runs) <= 66


def test_a_plan_keeps_neither_the_model_nor_its_inputs_alive():
    model, (x, edges) = MODELS["gcn"](), graph(6)
    for _ in range(3):
        ww.explain(model, x, edges)
    held = [weakref.ref(thing) for thing in (x, model, model.head.weight)]
    del x
    gc.collect()
    assert held[0]() is None
    del model
    gc.collect()
    assert [thing() for thing in held] == [None] * 3


def test_a_plan_does_not_outlast_a_change_of_the_frozen_module():
    model = switchable()
    model.first, model.second = nn.Tanh(), nn.Tanh()
    model.rest = lambda m, h, x: h * m.first(x)
    seen(model, freeze="first")
    model.rest = lambda m, h, x: h * m.second(x)
    as_new(model, *graph(6), freeze="first")


def test_a_plan_compares_sizes_again():
    model = switchable()
    model.rest = lambda m, h, x: h[:, :1].sigmoid() * m.wide(h.mean(0, keepdim=True)).sigmoid()
    model.wide = nn.Linear(3, 16).double()
    as_new(seen(model), *graph(20))


def test_a_batch_norm_that_starts_to_train_is_undone():
    model = switchable()
    model.norm, model.adapts = nn.BatchNorm1d(3).double(), False
    model.rest = lambda m, h, x: nn.functional.batch_norm(
        h, m.norm.running_mean, m.norm.running_var, training=m.adapts
    )
    seen(model).adapts = True
    ww.explain(model, *graph(6))
    assert not model.norm.running_mean.any()
