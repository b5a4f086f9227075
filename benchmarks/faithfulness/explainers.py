"""The explainers. Each takes a `Question` about a batch, and scores all of its nodes."""

from dataclasses import dataclass
from functools import partial

import torch
from captum.attr import IntegratedGradients, Saliency
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.utils import scatter

import walkwise as ww


class Contrast(nn.Module):
    """Each logit minus the mean of the others: what `ww.explain` explains by default."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x, edge_index, batch=None):
        logits = self.model(x, edge_index, batch)
        return logits - (logits.sum(1, keepdim=True) - logits) / (logits.shape[1] - 1)


class Rows(nn.Module):
    """One output row for each example, whether the model is node-level or not."""

    def __init__(self, model, centres):
        super().__init__()
        self.model, self.rows = model, slice(None) if centres is None else centres

    def forward(self, x, edge_index, batch):
        return self.model(x, edge_index, batch)[self.rows]


@dataclass(frozen=True)
class Question:
    """Why `model` gives each example of `batch` its column of `target`."""

    model: nn.Module
    batch: Batch
    target: Tensor
    contrast: bool = True

    @property
    def centres(self):
        return self.batch.get("centre_index")

    @property
    def function(self):
        return Contrast(self.model).eval() if self.contrast else self.model

    def values(self, x=None):
        """``[examples]``: the explained quantity, for other features if they are given."""
        x, rows = self.batch.x if x is None else x, Rows(self.function, self.centres)
        logits = rows(x, self.batch.edge_index, self.batch.batch)
        return logits.gather(1, self.target[:, None])[:, 0]

    def split(self, values):
        return values.detach().split(self.batch.ptr.diff().tolist())


@dataclass(frozen=True)
class Answer:
    """``[nodes]`` each.

    Attributes:
        scores: Activation adds the highest first.
        importance: Pruning removes the lowest first.
        shares: The parts of the output, if the explainer claims to split it.
    """

    scores: Tensor
    importance: Tensor
    shares: Tensor | None = None


def _relevance(question, rule):
    return ww.explain(
        question.model,
        question.batch,
        target=question.target,
        index=question.centres,
        contrast=question.contrast,
        rule=rule,
    )


def nodes(question, rule, mode):
    relevance = _relevance(question, rule)
    scores = relevance.nodes(mode)
    return Answer(scores, scores.abs(), relevance.nodes("mean") if mode == "touch" else scores)


def difference(question, rule, mode):
    """The explanation of the target's raw logit, minus the mean of those of the others."""
    model, batch, classes = question.model, question.batch, question.model.head[-1].out_features
    own, *others = (
        nodes(Question(model, batch, (question.target + shift) % classes, False), rule, mode)
        for shift in range(classes)
    )
    scores = own.scores - sum(other.scores for other in others) / len(others)
    shares = own.shares - sum(other.shares for other in others) / len(others)
    return Answer(scores, scores.abs(), shares)


def greedy(question, rule, alpha):
    relevance = _relevance(question, rule)
    graphs = [relevance[at] for at in range(len(question.target))]

    def places(mode):
        return torch.cat([g.order(alpha, mode, progress=False).argsort() for g in graphs]).float()

    return Answer(-places("activation"), places("pruning"))


def _summed(question):
    """The examples do not meet, so the gradient of their sum holds the gradient of each."""
    return lambda x: question.values(x[0]).sum()[None]


def saliency(question, times_input):
    x = question.batch.x[None].clone().requires_grad_()
    gradient = Saliency(_summed(question)).attribute(x, abs=not times_input)
    scores = (gradient * x if times_input else gradient)[0].sum(1)
    return Answer(scores, scores, scores if times_input else None)


def integrated_gradients(question):
    method = IntegratedGradients(_summed(question))
    scores = method.attribute(question.batch.x[None], internal_batch_size=1)[0].sum(1).float()
    return Answer(scores, scores, scores)


def gnn_explainer(question, on_edges):
    batch = question.batch
    torch.manual_seed(0)
    # The loss is a mean over the batch and the edge penalty a sum; this restores one graph's ratio.
    size = GNNExplainer.default_coeffs["edge_size"] / len(batch)
    explanation = Explainer(
        Rows(question.model, question.centres).eval(),
        GNNExplainer(edge_size=size),
        "phenomenon",
        {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"},
        **{"edge_mask_type" if on_edges else "node_mask_type": "object"},
    )(batch.x, batch.edge_index, target=question.target, batch=batch.batch)
    if on_edges:
        ends, mask = batch.edge_index.flatten(), explanation.edge_mask.repeat(2)
        scores = scatter(mask, ends, dim_size=batch.num_nodes, reduce="mean")
    else:
        scores = explanation.node_mask[:, 0]
    return Answer(scores, scores)


def _without_each_node(function, graph, delete):
    """``[N, classes]``. The explained node of a node-level model can only lose its features."""
    count, centre = graph.num_nodes, graph.get("centre_index")
    hidden = torch.eye(count, dtype=torch.bool)
    kept = ~hidden if delete else torch.ones_like(hidden)
    if centre is not None:
        kept[:, centre] = True
    copy, node = kept.nonzero(as_tuple=True)
    new_id = kept.flatten().cumsum(0).view_as(kept) - 1
    owner, edge = kept[:, graph.edge_index].all(1).nonzero(as_tuple=True)
    x = graph.x[node] * (copy != node)[:, None]
    logits = function(x, new_id[owner, graph.edge_index[:, edge]], copy)
    return logits if centre is None else logits[node == centre]


def occlusion(question, delete):
    examples = zip(question.batch.to_data_list(), question.target, question.values(), strict=True)
    function = question.function
    scores = torch.cat(
        [whole - _without_each_node(function, g, delete)[:, at] for g, at, whole in examples]
    )
    return Answer(scores, scores, scores)


def random_order(question):
    generator = torch.Generator().manual_seed(question.batch.num_nodes)
    scores = torch.rand(question.batch.num_nodes, generator=generator)
    return Answer(scores, scores)


def elements(question, columns):
    scores = question.batch.x[:, columns].sum(1)
    return Answer(scores, scores)


def peers(task):
    """By peer, its settings. Those with signed scores are also judged by their magnitudes."""
    found = {
        "GNNExplainer": {
            "node mask": partial(gnn_explainer, on_edges=False),
            "edge mask": partial(gnn_explainer, on_edges=True),
        },
        "Saliency": {
            "absolute gradient": partial(saliency, times_input=False),
            "gradient × input": partial(saliency, times_input=True),
        },
        "IntegratedGradients": {"zero baseline": integrated_gradients},
        "Occlusion": {
            "delete": partial(occlusion, delete=True),
            "zero": partial(occlusion, delete=False),
        },
        "Random": {"uniform": random_order},
    }
    if task.nitrogen_oxygen:
        found["N or O"] = {"indicator": partial(elements, columns=task.nitrogen_oxygen)}
    return found
