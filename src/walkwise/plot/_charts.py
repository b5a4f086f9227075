"""Charts of the α curve and of the measures in `walkwise.evaluate`."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from walkwise._api.relevance import NodeSet, Relevance
from walkwise._api.scenes import floats
from walkwise._errors import InvalidArgumentError
from walkwise._extras import require
from walkwise.evaluate import Curves, Sweep
from walkwise.plot import _checks
from walkwise.plot._pictures import Texts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NodeSets = Iterable[NodeSet] | Mapping[str, NodeSet] | Tensor

_METRICS = {"auac": "AUAC", "aupc": "AUPC", "accuracy": "Accuracy", "auroc": "AUROC"}


def alpha_curve(rel: Relevance, sets: NodeSets, *, names: Texts | None = None) -> "Figure":
    """The relevance of each set against α. `sets` is a list, or a dictionary by name."""
    require("Drawing a chart", "matplotlib")
    from walkwise._drawing.charts import Panel, chart

    _checks.checked_kind("rel", rel, Relevance, "ww.explain")
    called, alphas = _checks.names_of(rel, names), np.linspace(0, 1, 51)
    series = [
        (
            name or called.listed(nodes),
            alphas,
            floats(rel.alpha_curve(torch.tensor(nodes, dtype=torch.long), alphas)),
        )
        for name, nodes in _checks.named_sets(rel, sets)
    ]
    if not series:
        raise InvalidArgumentError("sets is empty; give at least one set of nodes")
    x = "α (0: walks inside the set; 1: all that touch it)"
    return chart([Panel("Relevance against α", x, "relevance", series)])


def curves(curves: Curves | Mapping[str, Curves]) -> "Figure":
    """The activation and pruning curves of one ranking, or of several by name."""
    require("Drawing a chart", "matplotlib")
    from walkwise._drawing.charts import Panel, chart

    named = curves.items() if isinstance(curves, Mapping) and curves else [("", curves)]
    added, removed = [], []
    for name, each in named:
        _checks.checked_kind("curves", each, Curves, "ww.evaluate.curves")
        assert isinstance(each, Curves)
        steps, prefix = np.arange(len(each.activation), dtype=float), f"{name}: " * (name != "")
        added.append((f"{prefix}AUAC {each.auac:.3g}", steps + 1, floats(each.activation)))
        removed.append((f"{prefix}AUPC {each.aupc:.3g}", steps, floats(each.pruning)))
    activation = "Activation (higher is better)", "most important nodes kept", "logit"
    pruning = "Pruning (lower is better)", "least important nodes removed", "change of the logit"
    return chart([Panel(*activation, added, counts=True), Panel(*pruning, removed, counts=True)])


def sweep(sweep: Sweep, *, random: Mapping[str, float] | None = None) -> "Figure":
    """The mean of each score against α, with the best α ringed.

    Args:
        random: The scores of a random order, such as ``{"auac": 0.4}``, to draw as level lines.
    """
    require("Drawing a chart", "matplotlib")
    from walkwise._drawing.charts import Panel, chart

    _checks.checked_kind("sweep", sweep, Sweep, "ww.evaluate.sweep")
    random = {} if random is None else random
    if not isinstance(random, Mapping) or not all(
        metric in sweep.scores and isinstance(score, Real) for metric, score in random.items()
    ):
        raise InvalidArgumentError(
            f"random must be a dictionary with a number for any of {list(sweep.scores)}; "
            f"got {random!r}"
        )
    alphas, order, panels = np.array(sweep.alphas), np.argsort(sweep.alphas), []
    for metric, scores in sweep.scores.items():
        name, mean, best = _METRICS[metric], floats(sweep.mean(metric)), sweep.best(metric)
        title = f"{name} ({'lower' if metric == 'aupc' else 'higher'} is better)"
        over = f"mean over {len(scores):,} graph{'s' * (len(scores) != 1)}"
        ring = f"best at α = {best:g}", best, float(mean[sweep.alphas.index(best)])
        series = [(over, alphas[order], mean[order])]
        level = ("random order", float(random[metric])) if metric in random else None
        panels.append(Panel(title, "α", name, series, zero=False, best=ring, level=level))
    return chart(panels)
