"""`GNNLRP` inside PyG's `Explainer`.

The models have no biases, so under the gradient rule autograd gives every mask independently.
"""

import pickle

import matplotlib
import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.explain import Explainer, HeteroExplanation, fidelity, unfaithfulness

import walkwise as ww
from tests.checks import close, random_graph
from walkwise.pyg import GNNLRP

NODES, EDGES, HOPS = 8, 20, 2
BINARY, CLASSES = "binary_classification", "multiclass_classification"
ENDINGS = {
    (BINARY, "raw"): lambda out: out,
    (BINARY, "probs"): torch.sigmoid,
    (CLASSES, "raw"): lambda out: out,
    (CLASSES, "probs"): lambda out: out.softmax(-1),
    (CLASSES, "log_probs"): lambda out: out.log_softmax(-1),
    ("regression", "raw"): lambda out: out,
}


class Net(nn.Module):
    def __init__(self, columns, ending=lambda out: out):
        super().__init__()
        self.convs = nn.ModuleList(gnn.GraphConv(n, 8, bias=False) for n in (3, 8))
        self.head, self.ending = nn.Linear(8, columns, bias=False), ending
        self.double()

    def logits(self, x, edge_index, weight=None, batch=None, edge_label_index=None):
        for conv in self.convs:
            x = conv(x, edge_index, weight).relu()
        if batch is not None:
            x = gnn.global_add_pool(x, batch)
        if edge_label_index is not None:
            x = x[edge_label_index[0]] - x[edge_label_index[1]]
        return self.head(x)

    def forward(self, x, edge_index, batch=None, edge_label_index=None):
        return self.ending(self.logits(x, edge_index, None, batch, edge_label_index).squeeze(1))


def inputs(level):
    """Two graphs of four nodes each."""
    halves = [random_graph(NODES // 2, EDGES // 2, 3, seed)[:2] for seed in (1, 2)]
    x = torch.cat([x for x, _ in halves])
    edge_index = torch.cat([halves[0][1], halves[1][1] + NODES // 2], 1)
    further = {
        "node": {},
        "graph": {"batch": torch.arange(NODES) // (NODES // 2)},
        "edge": {"edge_label_index": torch.tensor([[0, 5, 2], [3, 6, 7]])},
    }
    return x, edge_index, further[level]


def explainer(model, algorithm, mode=CLASSES, level="node", returns="raw", kind="model", **masks):
    masks = {"node_mask_type": "object", "edge_mask_type": "object"} | masks
    config = {"mode": mode, "task_level": level, "return_type": returns}
    return Explainer(model, algorithm, kind, config, **masks)


@pytest.mark.parametrize("kind", ["model", "phenomenon"])
@pytest.mark.parametrize("level", ["node", "graph", "edge"])
@pytest.mark.parametrize(("mode", "returns"), ENDINGS)
def test_the_masks_match_autograd(mode, returns, level, kind):
    model = Net(3 if mode == CLASSES else 1, ENDINGS[mode, returns])
    x, edge_index, further = inputs(level)
    leaf, weight = x.clone().requires_grad_(), torch.ones(EDGES).double().requires_grad_()
    logits = model.logits(leaf, edge_index, weight, **further)
    # Out of order, and on two graphs as long as the target, which is still by row.
    index, labels = torch.tensor([1, 0]), torch.arange(len(logits)) % 2
    if mode == CLASSES:
        classes = logits.argmax(1) if kind == "model" else labels
        values = logits.gather(1, classes.unsqueeze(1)).squeeze(1)
        values = values - (logits.sum(1) - values) / 2 if kind == "model" else values
    elif mode == BINARY:
        values = logits[:, 0] * (2 * (logits[:, 0] > 0 if kind == "model" else labels) - 1)
        labels = labels.float()
    else:
        values, labels = logits[:, 0], torch.randn(len(logits))
    by_feature, by_edge = torch.autograd.grad(values[index].sum(), (leaf, weight))

    run = explainer(
        model, GNNLRP("gradient"), mode, level, returns, kind, node_mask_type="attributes"
    )
    found = run(x, edge_index, index=index, target=None if kind == "model" else labels, **further)
    assert found.validate()
    assert by_feature.any()
    close(found.node_mask, by_feature * x)
    close(found.edge_mask, by_edge / HOPS)
    close(found.edge_mask.sum() + found.stays.sum(), values[index].sum().detach())
    assert found.relevance.output == pytest.approx(values[index].sum().item())


def test_a_saturated_sigmoid_is_explained_for_class_0():
    x, edge_index, _ = inputs("node")
    model = Net(1, torch.sigmoid)
    with torch.no_grad():
        model.head.weight *= -1e6 / model.logits(x, edge_index)[2]
    found = explainer(model, GNNLRP(), BINARY, returns="probs")(x, edge_index, index=2)
    assert (found.prediction[2], found.target[2]) == (0, 0)
    assert float(found.node_mask.sum()) == pytest.approx(1e6)


@pytest.mark.parametrize(
    ("kind", "algorithm", "same"),
    [
        ("model", {}, {}),
        ("model", {"contrast": False, "rule": "paper"}, {"contrast": False, "rule": "paper"}),
        ("phenomenon", {}, {"target": 2}),
        ("phenomenon", {"contrast": True}, {"target": 2, "contrast": True}),
        ("model", {"freeze": "convs.1.lin_root"}, {"freeze": "convs.1.lin_root"}),
    ],
)
def test_each_kind_of_node_mask_is_that_of_the_library(kind, algorithm, same):
    model, (x, edge_index, _) = Net(3), inputs("node")
    rel = ww.explain(model, x, edge_index, index=1, **same)
    target = None if kind == "model" else torch.tensor([-1, 2, *[-1] * 6])  # −1: no label
    expected = {
        "object": rel.nodes().unsqueeze(1),
        "attributes": rel.features(),
        "common_attributes": rel.features().sum(0, keepdim=True),
    }
    for name, mask in expected.items():
        run = explainer(model, GNNLRP(**algorithm), kind=kind, node_mask_type=name)
        close(run(x, edge_index, index=1, target=target).node_mask, mask)


def test_a_regression_with_several_columns_takes_the_one_named():
    model, (x, edge_index, further) = Net(3), inputs("graph")
    found = explainer(model, GNNLRP(column=2), "regression", "graph")(x, edge_index, **further)
    close(found.node_mask.sum(), model(x, edge_index, **further)[:, 2].sum().detach())


def test_scaled_masks_serve_thresholds_metrics_and_pictures(tmp_path):
    matplotlib.use("agg")
    model, (x, edge_index, _) = Net(3), inputs("node")

    def found(masks, **config):
        run = explainer(
            model, GNNLRP("gradient", masks=masks), node_mask_type="attributes", **config
        )
        return run, run(x, edge_index, index=torch.tensor([0, 5]))

    signed = found("signed")[1]
    assert signed.edge_mask.min() < 0 < signed.edge_mask.max()
    for masks, keep in (("absolute", torch.abs), ("positive", torch.relu)):
        run, scaled = found(masks)
        for name in ("node_mask", "edge_mask"):
            close(scaled[name], keep(signed[name]) / keep(signed[name]).max())
        close(scaled.stays, signed.stays)
    assert all(0 <= score <= 1 for score in (*fidelity(run, scaled), unfaithfulness(run, scaled)))
    scaled.visualize_graph(str(tmp_path / "graph.png"), backend="networkx")
    scaled.visualize_feature_importance(str(tmp_path / "features.png"))
    assert all(path.stat().st_size for path in tmp_path.iterdir())

    top = found("absolute", threshold_config={"threshold_type": "topk_hard", "value": 4})[1]
    assert signed.edge_mask.abs()[top.edge_mask == 1].min() == signed.edge_mask.abs().topk(4)[0][3]
    hard = found("positive", threshold_config={"threshold_type": "hard", "value": 0.5})[1]
    assert torch.equal(hard.edge_mask == 1, signed.edge_mask > signed.edge_mask.max() / 2)


def test_masks_without_any_evidence_are_zero():
    x, edge_index, _ = inputs("node")
    found = explainer(Net(3), GNNLRP(masks="positive"))(0 * x, edge_index[:, :0], index=0)
    assert found.node_mask.tolist() == [[0]] * NODES
    assert found.edge_mask.shape == (0,)


def test_a_subgraph_keeps_the_walks_whole_when_nodes_and_edges_are_equally_many():
    x, _, _ = inputs("node")
    ring = torch.stack([torch.arange(NODES), torch.arange(NODES).roll(1)])
    found = explainer(Net(3), GNNLRP(masks="absolute"))(x, ring, index=3)
    part = found.get_explanation_subgraph()
    assert part.n_id.tolist() == [3, 4, 5]
    assert part.n_id[part.edge_index].t().tolist() == [[4, 3], [5, 4]]
    assert torch.equal(part.stays, found.stays[3:6])
    walks = found.relevance.top_walks(3).nodes
    for copy in (part, found.get_complement_subgraph(), found.clone().cpu()):
        assert torch.equal(copy.relevance.top_walks(3).nodes, walks)
    assert torch.equal(pickle.loads(pickle.dumps(found)).relevance.top_walks(3).nodes, walks)


class Typed(nn.Module):
    KEYS = (("a", "to", "b"), ("b", "to", "a"))

    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(
            gnn.HeteroConv({key: gnn.GraphConv((-1, -1), 4, bias=False) for key in self.KEYS})
            for _ in range(HOPS)
        )

    def forward(self, x_dict, edge_index_dict, edge_weight_dict):
        for conv in self.convs:
            x_dict = {
                k: h.relu() for k, h in conv(x_dict, edge_index_dict, edge_weight_dict).items()
            }
        return x_dict["a"]


def test_heterogeneous_masks_match_autograd_and_share_one_scale():
    x = {"a": torch.randn(4, 3).double(), "b": torch.randn(4, 5).double()}
    edges = {key: torch.randint(4, (2, 7)) for key in Typed.KEYS}
    weights = {key: torch.rand(7).double() for key in Typed.KEYS}
    model = Typed().double()
    leaves = [{k: v.clone().requires_grad_() for k, v in part.items()} for part in (x, weights)]
    out = model(leaves[0], edges, leaves[1])
    row, column = divmod(int(out.argmax()), 4)
    out[row, column].backward()

    def found(masks):
        algorithm = GNNLRP("gradient", masks=masks, contrast=False)
        run = explainer(model, algorithm, node_mask_type="attributes")
        return run(x, edges, index=row, edge_weight_dict=weights)

    signed, scaled = found("signed"), found("absolute")
    assert isinstance(signed, HeteroExplanation)
    largest = max(mask.abs().max() for mask in signed.node_mask_dict.values())
    for kind in x:
        close(signed[kind].node_mask, leaves[0][kind].grad * x[kind])
        close(scaled[kind].node_mask, signed[kind].node_mask.abs() / largest)
    for key in edges:
        close(signed[key].edge_mask, leaves[1][key].grad * weights[key] / HOPS)
    part = scaled.get_explanation_subgraph()
    kept = {kind: part[kind].n_id for kind in x}
    assert part.relevance.subgraph(kept, alpha=1) == pytest.approx(out.max().item())


@pytest.mark.parametrize(
    ("columns", "ending", "config", "call", "message"),
    [
        (3, None, {"mode": "regression"}, {}, r"GNNLRP\(column="),
        (2, None, {"mode": BINARY}, {}, "multiclass_classification"),
        (2, lambda o: o.softmax(1)[:, 1], {"mode": BINARY, "returns": "probs"}, {}, "sigmoid"),
        (3, lambda o: (o, o), {"kind": "phenomenon"}, {"target": torch.ones(8)}, "one tensor"),
        (3, None, {"kind": "phenomenon"}, {"target": torch.ones(3)}, "3 classes, but .* 8 rows"),
        (3, None, {"kind": "phenomenon"}, {"target": torch.rand(8)}, "class number"),
        (3, None, {"kind": "phenomenon"}, {"target": torch.eye(8, 3)}, "class number"),
        (3, None, {"kind": "phenomenon"}, {"target": torch.ones(8), "rule": 1}, "'rule'"),
        (3, None, {}, {"index": 8}, "8 rows"),
    ],
)
def test_what_is_unclear_is_refused(columns, ending, config, call, message):
    x, edge_index, _ = inputs("node")
    run = explainer(Net(columns, ending or (lambda out: out)), GNNLRP(), **config)
    with pytest.raises(ww.InvalidArgumentError, match=message):
        run(x, edge_index, **{"index": 0} | call)


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ({"rule": "best"}, CLASSES),
        ({"masks": "scaled"}, CLASSES),
        ({"column": 1}, CLASSES),
        ({"contrast": True}, BINARY),
    ],
)
def test_bad_options_are_refused_before_any_run(options, mode):
    with pytest.raises(ww.InvalidArgumentError, match=next(iter(options))):
        explainer(Net(3), GNNLRP(**options), mode)
