"""walkwise.evaluate, against plain loops, values worked by hand, and SciPy."""

import copy
import re
from pathlib import Path

import pytest
import torch
from scipy import stats
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import (
    BatchNorm,
    GCNConv,
    GINEConv,
    SGConv,
    global_add_pool,
    global_mean_pool,
)

import walkwise as ww
from walkwise import evaluate
from walkwise.evaluate import _logits

PAGE = Path(__file__).resolve().parents[1] / "docs" / "evaluation.md"


def graph(nodes=9, edges=24):
    return Data(
        x=torch.randn(nodes, 4, dtype=torch.float64),
        edge_index=torch.randint(nodes, (2, edges)),
        edge_attr=torch.randn(edges, 2, dtype=torch.float64),
        edge_weight=torch.rand(edges, dtype=torch.float64),
        y=torch.tensor([1]),
    )


class Net(nn.Module):
    def __init__(self, last=None):
        super().__init__()
        self.head = nn.Linear(6, 3)  # declared first, and run last
        self.gine = GINEConv(nn.Linear(4, 6), edge_dim=2)
        self.gcn, self.norm = GCNConv(6, 6), BatchNorm(6)
        self.last, self.calls = last or (lambda logits: logits), []
        self.double()

    def embed(self, x, edge_index, edge_attr, edge_weight):
        self.calls.append(len(x))
        x = nn.functional.dropout(self.gine(x, edge_index, edge_attr).relu(), 0.5, self.training)
        return self.norm(self.gcn(x, edge_index, edge_weight)).relu()

    def forward(self, x, edge_index, edge_attr, edge_weight, batch=None):
        x = self.embed(x, edge_index, edge_attr, edge_weight)
        return self.last(self.head(global_mean_pool(x, batch)))


class TakesData(Net):
    def forward(self, data):
        data.x = self.embed(data.x, data.edge_index, data.edge_attr, data.edge_weight)
        return self.head(global_add_pool(data.x, data.batch))


class TakesNoBatch(Net):
    def forward(self, x, edge_index, edge_attr, edge_weight):
        return self.head(self.embed(x, edge_index, edge_attr, edge_weight).sum(0))


class MixesGraphs(Net):
    def forward(self, x, edge_index, edge_attr, edge_weight, batch=None):
        return super().forward(x - x.mean(0), edge_index, edge_attr, edge_weight, batch)


class ByNode(Net):
    def forward(self, x, edge_index, edge_attr, edge_weight):
        return self.last(self.head(self.embed(x, edge_index, edge_attr, edge_weight)))


def logit(model, data, nodes, target, index=None):
    """The definition: one induced subgraph, cut edge by edge."""
    nodes = sorted({*nodes} if index is None else {*nodes, index})
    pairs = data.edge_index.T.tolist()
    kept = [at for at, pair in enumerate(pairs) if set(pair) <= set(nodes)]
    edges = torch.tensor([[nodes.index(n) for n in pairs[at]] for at in kept]).long().view(-1, 2)
    inputs = data.x[nodes], edges.T, data.edge_attr[kept], data.edge_weight[kept]
    with torch.no_grad():
        if isinstance(model, TakesData):
            out = model(Data(*inputs[:3], edge_weight=inputs[3]))
        else:
            out = model(*inputs)
    return out.view(-1, 3)[0 if index is None else nodes.index(index), target].item()


def plain_curves(model, data, order, removal, target, index=None):
    model, steps = copy.deepcopy(model).eval(), range(len(order))
    whole = logit(model, data, order, target, index)
    return (
        [logit(model, data, order[: k + 1], target, index) for k in steps],
        [abs(whole - logit(model, data, removal[k:], target, index)) for k in steps],
    )


def assert_curves(found, expected):
    assert found.activation.tolist() == pytest.approx(expected[0], abs=1e-9)
    assert found.pruning.tolist() == pytest.approx(expected[1], abs=1e-9)


@pytest.mark.parametrize("size", [(9, 24), (7, 7), (3, 0), (1, 1), (2, 1)], ids=str)
@pytest.mark.parametrize("kind", [Net, TakesData, TakesNoBatch, MixesGraphs, ByNode])
def test_curves_equal_a_loop_over_induced_subgraphs(kind, size):
    model, data = kind(), graph(*size)
    order, removal = (torch.randperm(size[0]).tolist() for _ in range(2))
    index = size[0] // 2 if kind is ByNode else None
    found = evaluate.curves(model, data, order, target=2, index=index)
    assert_curves(found, plain_curves(model, data, order, order[::-1], 2, index))
    found = evaluate.curves(model, data, order, target=2, index=index, pruning_order=removal)
    assert_curves(found, plain_curves(model, data, order, removal, 2, index))


def test_curves_by_hand():
    class Sum(nn.Module):
        def forward(self, x, edge_index, batch):
            return global_add_pool(x, batch).squeeze(-1)

    data = Data(torch.tensor([[1.0], [5.0], [-3.0], [2.0]]), torch.tensor([[0], [1]]))
    found = evaluate.curves(Sum(), data, evaluate.ranking(data.x))
    assert found.activation.tolist() == [5, 7, 8, 5]
    assert found.pruning.tolist() == [0, 3, 2, 0]
    assert (found.auac, found.aupc) == (6.25, 1.25)


@pytest.mark.parametrize("kind", [Net, ByNode])
@pytest.mark.parametrize(
    "last",
    [
        lambda z: z.softmax(-1),
        lambda z: z.log_softmax(-1),
        lambda z: z.sigmoid_().view(-1, 3),
        lambda z: z.softmax(-1).log(),
    ],
)
def test_a_final_squash_is_stripped_even_where_it_saturates(kind, last):
    model, data, order = kind(), graph(), list(range(9))
    model.head.weight.data *= 1e4
    index = 4 if kind is ByNode else None
    expected = plain_curves(model, data, order, order[::-1], 0, index)
    model.last = last
    assert_curves(evaluate.curves(model, data, order, target=0, index=index), expected)


def test_the_target_is_the_class_predicted_on_the_whole_graph():
    model, data, order = Net().eval(), graph(), list(range(9))
    target = max(range(3), key=lambda column: logit(model, data, order, column))
    expected = plain_curves(model, data, order, order[::-1], target)
    model.last = lambda logits: {"features": -logits, "logits": logits}
    found = evaluate.curves(model, data, order, output="logits")
    assert found.target == target
    assert_curves(found, expected)


@pytest.mark.parametrize(("kind", "index"), [(Net, None), (TakesData, None), (ByNode, 3)])
def test_subgraphs_run_in_batches_of_bounded_size(kind, index, monkeypatch):
    model, data = kind(), graph(40, 100)
    at_once = evaluate.curves(model, data, range(40), index=index)
    assert len(model.calls) == 2
    model.calls.clear()
    monkeypatch.setattr(_logits, "_BATCH_VALUES", 10 * 140 * 128)
    in_parts = evaluate.curves(model, data, range(40), index=index)
    assert len(model.calls) == 5
    assert max(model.calls) <= 11 * 40
    torch.testing.assert_close(in_parts.activation, at_once.activation)


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("layer", [GCNConv, SGConv])
def test_caches_are_neither_used_nor_changed(layer, warm):
    data, model = graph(), layer(4, 3, cached=True).double()
    plain = layer(4, 3).double()
    plain.load_state_dict(model.state_dict())
    if warm:
        model(data.x, data.edge_index)
    before = dict(vars(model))
    found, expected = (evaluate.curves(m, data, range(9), index=8) for m in (model, plain))
    assert torch.equal(found.activation, expected.activation)
    found, expected = (evaluate.sweep(m, data, alphas=[0.5], index=8) for m in (model, plain))
    assert torch.equal(found.mean("aupc"), expected.mean("aupc"))
    assert all(value is before[name] for name, value in vars(model).items())


def test_a_cache_of_the_users_own_is_refused():
    model = Net()
    model.gcn.hidden_cache = torch.ones(9, 6)
    with pytest.raises(ww.UnsupportedModelError, match="gcn keeps a cache"):
        evaluate.curves(model, graph(), range(9))


def test_the_model_and_the_data_are_left_as_they_were():
    model, data = TakesData(), graph()
    model.gcn.eval()
    state, x = copy.deepcopy(model.state_dict()), data.x.clone()
    modes = [module.training for module in model.modules()]
    evaluate.curves(model, data, range(9))
    evaluate.randomisation(model, data, lambda m, d: ww.explain(m, d, target=0).nodes())
    with pytest.raises(ww.InvalidArgumentError):
        evaluate.curves(model, data, range(9), target=7)
    assert [module.training for module in model.modules()] == modes
    assert not any(module._forward_hooks for module in model.modules())
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(data.x, x)


def test_an_error_of_the_model_passes_through():
    def last(logits):
        if model.calls[-1] != 9:
            raise KeyError("the model's own")
        return logits

    model = Net(last)
    with pytest.raises(KeyError, match="the model's own"):
        evaluate.curves(model, graph(), range(9))


def test_ranking_gives_ties_to_the_lowest_id():
    assert evaluate.ranking([0.0, 2.0, -1.0, 2.0, 0.0]).tolist() == [1, 3, 0, 4, 2]
    assert evaluate.ranking(torch.zeros(100, 1)).tolist() == list(range(100))


def test_accuracy_and_auroc_by_hand():
    order = [3, 0, 4, 1, 2]
    assert evaluate.accuracy(order, [3, 4]) == pytest.approx(3 / 5)
    assert evaluate.auroc(order, [3, 4]) == pytest.approx(5 / 6)
    assert evaluate.accuracy(order, {0, 3}) == evaluate.auroc(order, {0, 3}) == 1
    assert evaluate.auroc(order, [1, 2]) == 0


@pytest.mark.parametrize("true", [1, 7, 29])
def test_auroc_is_the_mann_whitney_statistic(true):
    scores, mask = torch.randn(30), torch.randperm(30) < true
    order = evaluate.ranking(scores)
    wins = stats.mannwhitneyu(scores[mask], scores[~mask]).statistic
    assert evaluate.auroc(order, mask) == pytest.approx(wins / (true * (30 - true)))
    marked = scores >= scores.topk(true).values[-1]
    assert evaluate.accuracy(order, mask) == pytest.approx((marked == mask).double().mean())


@pytest.mark.parametrize(("kind", "index"), [(Net, None), (ByNode, [1, 4])])
def test_a_sweep_scores_the_greedy_orders(kind, index):
    model, graphs, alphas = kind(), [graph(), graph(6, 14)], [0.0, 0.4, 1.0]
    targets, truth = torch.tensor([2, 0]), [[0, 1], [3]]
    options = {"alphas": alphas, "target": targets, "index": index, "rule": "gradient"}
    found = evaluate.sweep(model, graphs, truth=truth, **options)
    for number, data in enumerate(graphs):
        target, node = int(targets[number]), index and index[number]
        rel = ww.explain(model, data, target=target, index=node, rule="gradient")
        for at, alpha in enumerate(alphas):
            order, removal = (rel.order(alpha, mode).tolist() for mode in ("activation", "pruning"))
            added, pruned = plain_curves(model, data, order, removal, target, node)
            assert {name: v[number, at].item() for name, v in found.scores.items()} == (
                pytest.approx(
                    {
                        "auac": sum(added) / len(added),
                        "aupc": sum(pruned) / len(pruned),
                        "accuracy": evaluate.accuracy(order, truth[number]),
                        "auroc": evaluate.auroc(order, truth[number]),
                    }
                )
            )
    batched = evaluate.sweep(model, Batch.from_data_list(graphs), **options)
    assert list(batched.scores) == ["auac", "aupc"]
    assert torch.equal(batched.mean("auac"), found.mean("auac"))


def test_a_sweep_marks_the_highest_auac_and_the_lowest_aupc():
    scores = torch.tensor([[1.0, 5.0, 0.0], [1.0, 1.0, 4.0]])
    found = evaluate.Sweep((0.0, 0.5, 1.0), {"auac": scores, "aupc": scores})
    assert (found.best("auac"), found.best("aupc")) == (0.5, 0.0)
    assert [line.split() for line in repr(found).splitlines()[1:4]] == [
        ["0", "1.0000", "1.0000*"],
        ["0.5", "3.0000*", "3.0000"],
        ["1", "2.0000", "2.0000"],
    ]
    with pytest.raises(ww.InvalidArgumentError, match="'auroc'"):
        found.best("auroc")


def test_randomisation_gives_spearmans_correlation():
    seen = []

    def explainer(model, data):
        seen.append((ww.explain(model, data, target=0, rule="gradient").nodes() * 300).round())
        return seen[-1]

    model, data = Net(), graph(30, 80)
    found = evaluate.randomisation(model, data, explainer, layers="all", trials=3)
    assert 1 < len(seen[0].unique()) < 30  # so there are ties
    expected = [stats.spearmanr(seen[0], scores).statistic for scores in seen[1:]]
    assert found.tolist() == pytest.approx(expected)
    assert len(set(expected)) == 3
    for seed in (0, 1):
        again = evaluate.randomisation(model, data, explainer, layers="all", trials=3, seed=seed)
        assert torch.equal(again, found) == (seed == 0)


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ("head", {"head.weight"}),
        (["gcn"], {"gcn.lin.weight"}),
        ("all", {"head.weight", "gcn.lin.weight", "gine.nn.weight", "gine.lin.weight"}),
    ],
)
def test_randomisation_changes_only_the_chosen_layers(layers, expected):
    model, changed = Net(), []
    model.kept = model.head.weight * 2  # deepcopy refuses such a tensor

    def explainer(other, data):
        assert not other.training
        assert torch.is_grad_enabled()
        state = model.state_dict()
        changed.append({k for k, v in other.state_dict().items() if not torch.equal(v, state[k])})
        return torch.rand(data.num_nodes)

    data = graph()
    before = torch.get_rng_state()
    found = evaluate.randomisation(model, data, explainer, layers=layers, trials=1)
    assert changed == [set(), expected]
    assert found.item() == pytest.approx(1)  # An explainer that ignores the model fails the check.
    assert torch.equal(torch.get_rng_state(), before)


def degrees(model, data):
    return data.edge_index[0].bincount(minlength=data.num_nodes)


def changed(data, **attributes):
    return Data(**(data.to_dict() | attributes))


BAD = {
    "all 9 nodes; it has 2": lambda m, d: evaluate.curves(m, d, [0, 1]),
    "0 is there 9 times": lambda m, d: evaluate.curves(m, d, [0] * 9),
    "node 9 in order": lambda m, d: evaluate.curves(m, d, range(1, 10)),
    "turns scores into ids": lambda m, d: evaluate.curves(m, d, torch.rand(9)),
    "sequence of node ids": lambda m, d: evaluate.curves(m, d, set(range(9))),
    "pruning_order must": lambda m, d: evaluate.curves(m, d, range(9), pruning_order=[1]),
    "target 3 is out": lambda m, d: evaluate.curves(m, d, range(9), target=3),
    "target must be one": lambda m, d: evaluate.curves(m, d, range(9), target=[0, 1]),
    "index -1 is out": lambda m, d: evaluate.curves(ByNode(), d, range(9), index=-1),
    "pass index=": lambda m, d: evaluate.curves(ByNode(), d, range(9)),
    "one row for each node": lambda m, d: evaluate.curves(m, d, range(9), index=0),
    "several graphs": lambda m, d: evaluate.curves(m, Batch.from_data_list([d, d]), range(18)),
    "got a HeteroData": lambda m, d: evaluate.curves(m, HeteroData(), []),
    "needs an edge_index": lambda m, d: evaluate.curves(m, Data(x=d.x), range(9)),
    "edge_attr has 9 rows": lambda m, d: evaluate.curves(m, changed(d, edge_attr=d.x), range(9)),
    "there are 2 nodes": lambda m, d: evaluate.curves(m, changed(d, x=d.x[:2]), range(2)),
    "torch.nn.Module": lambda m, d: evaluate.curves(len, d, range(9)),
    "lazy parameters": lambda m, d: evaluate.curves(GCNConv(-1, 2), d, range(9), index=0),
    "node 1 has nan": lambda m, d: evaluate.ranking([0, float("nan")]),
    "sum over the features": lambda m, d: evaluate.ranking(d.x),
    "one number for each node": lambda m, d: evaluate.ranking("abc"),
    "it has 0 of 3": lambda m, d: evaluate.auroc(range(3), []),
    "it has 3 of 3": lambda m, d: evaluate.auroc(range(3), [True] * 3),
    ".bool()": lambda m, d: evaluate.accuracy(range(3), [0, 1, 1]),
    "has 2 entries": lambda m, d: evaluate.accuracy(range(3), [True, False]),
    "graphs is empty": lambda m, d: evaluate.sweep(m, []),
    "got 1.5": lambda m, d: evaluate.sweep(m, d, alphas=[1.5]),
    "alphas must be a list": lambda m, d: evaluate.sweep(m, d, alphas=0.5),
    "each of the 2 graphs": lambda m, d: evaluate.sweep(m, [d, d], target=[0]),
    "graph 1: target 5": lambda m, d: evaluate.sweep(m, [d, d], alphas=[0], target=[0, 5]),
    "no option 'alpha'": lambda m, d: evaluate.sweep(m, d, alpha=0.5),
    "got 'body'": lambda m, d: evaluate.randomisation(m, d, degrees, layers="body"),
    "names 'nowhere'": lambda m, d: evaluate.randomisation(m, d, degrees, layers=["nowhere"]),
    "no weight matrix": lambda m, d: evaluate.randomisation(GCNConv(4, 2).double(), d, degrees),
    "no MessagePassing": lambda m, d: evaluate.randomisation(m.head, d, degrees),
    "trials must be": lambda m, d: evaluate.randomisation(m, d, degrees, trials=0),
    "explainer must be": lambda m, d: evaluate.randomisation(m, d, d.x),
    "explainer's result": lambda m, d: evaluate.randomisation(m, d, lambda m, d: None),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_refused_with_its_reason(message):
    with pytest.raises(ww.InvalidArgumentError, match=re.escape(message)):
        BAD[message](Net(), graph())


def test_the_manual_runs_and_covers_every_public_name(capsys):
    text = PAGE.read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(compile("\n".join(blocks), PAGE.name, "exec"), {"__name__": "__main__"})
    assert "the best mean" in capsys.readouterr().out
    for name in evaluate.__all__:
        assert re.search(rf"`{name}\b", text), name
