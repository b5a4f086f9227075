"""Scores the greedy orders over a range of α."""

import reprlib
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, Dataset

from walkwise._api.arguments import checked_alphas, checked_choice
from walkwise._api.calling import Pick
from walkwise._api.explain import explain
from walkwise._api.relevance import Relevance
from walkwise._errors import InvalidArgumentError
from walkwise._rules import Gamma
from walkwise.evaluate._curves import pruning_curve
from walkwise.evaluate._logits import Logits
from walkwise.evaluate._running import Model, without_caches
from walkwise.evaluate._truth import Truth, accuracy, auroc

_ALPHAS = tuple(step / 20 for step in range(21))


@dataclass(frozen=True, eq=False)
class Sweep:
    """Printing it gives a table of the means, with each optimum marked.

    Attributes:
        alphas: The A values of α.
        scores: ``[graphs, A]`` under ``"auac"`` and ``"aupc"``, and with ground truth also under
            ``"accuracy"`` and ``"auroc"``.
    """

    alphas: tuple[float, ...]
    scores: Mapping[str, Tensor]

    def mean(self, metric: str) -> Tensor:
        """``[A]``: the mean over the graphs."""
        return self.scores[checked_choice("metric", metric, tuple(self.scores))].mean(0)

    def best(self, metric: str) -> float:
        """The α with the lowest mean AUPC, or the highest mean of another metric; first on ties."""
        mean = self.mean(metric)
        return self.alphas[int(mean.argmin() if metric == "aupc" else mean.argmax())]

    def __repr__(self) -> str:
        columns = [["alpha", *(f"{alpha:5.3g}" for alpha in self.alphas)]]
        for metric in self.scores:
            best, means = self.best(metric), self.mean(metric).tolist()
            marks = ("*" if alpha == best else " " for alpha in self.alphas)
            cells = (f"{mean:11.4f}{mark}" for mean, mark in zip(means, marks, strict=True))
            columns.append([f"{metric:>11} ", *cells])
        lines = ["".join(row).rstrip() for row in zip(*columns, strict=True)]
        count = len(self.scores["auac"])
        return "\n".join([*lines, f"* the best mean over {count} graph{'s' * (count != 1)}"])


def sweep(
    model: Model,
    graphs: Data | Iterable[Data],
    *,
    alphas: Iterable[float] = _ALPHAS,
    target: int | Iterable[int] | Tensor | None = None,
    index: int | Iterable[int] | Tensor | None = None,
    truth: Iterable[Truth] | None = None,
    rule: Gamma | Literal["paper", "gradient"] | None = None,
    output: Pick = None,
    **options: Any,
) -> Sweep:
    """Explains each graph once, and scores its greedy orders at each α.

    AUAC, accuracy and AUROC take the activation order, and AUPC takes the pruning order.

    Args:
        model: A trained module, or one of its methods.
        graphs: One graph, a `Batch`, or a list or data set of graphs.
        alphas: By default the 21 values 0, 0.05, … 1.
        target: An output column, or one for each graph. None takes each predicted class.
        index: For a node-level model, the explained node, or one for each graph.
        truth: For each graph, the nodes that matter, as ids or a boolean mask.
        rule, output: As in `explain`.
        options: `contrast`, `freeze`, `edge_features` or `engine`, for `explain`.
    """
    for name in options.keys() - {"contrast", "freeze", "edge_features", "engine"}:
        raise InvalidArgumentError(
            f"sweep has no option {name!r}; inputs of the model belong in each graph's Data"
        )
    listed, values = _listed(graphs), checked_alphas(alphas, at_least=1)
    if truth is not None and not isinstance(truth, Iterable):
        raise InvalidArgumentError(f"truth must be one set of nodes for each graph; got {truth!r}")
    questions = zip(
        listed,
        _for_each(target, len(listed), "target"),
        _for_each(index, len(listed), "index"),
        _for_each(truth, len(listed), "truth"),
        strict=True,
    )
    rows = []
    for number, (data, column, node, true) in enumerate(questions):
        try:
            logits = Logits(model, data, column, node, output)
            with without_caches(model):
                rel = explain(
                    model, data, target=column, index=node, rule=rule, output=output, **options
                )
            rows.append(_scores(rel, logits, values, true))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"graph {number}: {error}") from None
    return Sweep(values, {metric: torch.stack([row[metric] for row in rows]) for metric in rows[0]})


def _scores(
    rel: Relevance, logits: Logits, alphas: tuple[float, ...], truth: Any
) -> dict[str, Tensor]:
    """``[A]`` for each metric."""
    activation = [rel.order(alpha, "activation") for alpha in alphas]
    pruning = [rel.order(alpha, "pruning").flip(0) for alpha in alphas]
    # Neighbouring values of α often give the same order.
    orders, which = torch.stack(activation + pruning).unique(dim=0, return_inverse=True)
    added, kept = logits.growing(orders)[which].cpu().double().chunk(2)
    scores = {"auac": added.mean(1), "aupc": pruning_curve(kept).mean(1)}
    if truth is not None:
        truth = truth if isinstance(truth, Sized) or not isinstance(truth, Iterable) else [*truth]
        for measure in accuracy, auroc:
            found = [measure(order, truth) for order in activation]
            scores[measure.__name__] = torch.tensor(found, dtype=torch.float64)
    return scores


def _listed(graphs: Any) -> list[Any]:
    if isinstance(graphs, Batch):
        graphs = graphs.to_data_list()
    elif hasattr(graphs, "stores") or not isinstance(graphs, Iterable | Dataset):
        graphs = [graphs]
    if not (listed := list(graphs)):
        raise InvalidArgumentError("graphs is empty")
    return listed


def _for_each(given: Any, count: int, name: str) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(given, Iterable):
        return [given] * count
    if len(values := list(given)) != count:
        raise InvalidArgumentError(
            f"{name} must have one entry for each of the {count} graphs; "
            f"got {len(values)}: {reprlib.repr(values)}"
        )
    return values
