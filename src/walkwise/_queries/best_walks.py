"""The most relevant walks, by branch and bound from the output side.

Relevance is signed, so following the largest products is not exact. Here each suffix has a bound
on all walks that end in it, and the result is proven if no suffix that was dropped could beat it.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from walkwise._budget import chunk_rows
from walkwise._engine.tagged import Groups, Message, combine
from walkwise._queries.bounds import product
from walkwise._queries.walks import Lister, merged

# From bounds [M, (low, high)] to the best score that a walk within them can have.
SCORES: dict[str, Callable[[Tensor], Tensor]] = {
    "positive": lambda bounds: bounds[:, 1],
    "negative": lambda bounds: -bounds[:, 0],
    "absolute": lambda bounds: bounds.abs().amax(1),
}


class _Beam:
    """Keeps the `width` most promising suffixes of each length, and none that is below `floor`."""

    def __init__(
        self, bounds: dict[int, Message], lister: Lister, by: str, width: int, floor: float
    ) -> None:
        self._bounds, self._program = bounds, lister.program
        self._by, self._width, self._floor = by, width, floor
        self.best_dropped = -math.inf

    def __call__(self, messages: dict[int, Message], suffixes: int) -> Tensor:
        """Bounds each suffix for each previous node, over all branches, and takes the best."""
        parts = []
        for at, (tags, rows, values) in messages.items():
            bounds = self._bounds[at]
            pairs = Groups(bounds.rows, self._program.steps[at].rows).find(rows)
            chunk = chunk_rows(4 * values.shape[-1] * values.itemsize)
            for asker, entry in zip(*(half.split(chunk) for half in pairs), strict=True):
                ends = product(bounds.values[entry], values[asker, 0]).sum(2)
                parts.append(Message(tags[asker], bounds.tags[entry], ends))
        summed = combine(parts, self._program.nodes + self._program.virtual_nodes)
        each = SCORES[self._by](summed.values).nan_to_num(math.inf, math.inf)
        scores = each.new_full((suffixes,), math.nan)  # for a suffix that no walk has
        scores.scatter_reduce_(0, summed.tags, each, "amax", include_self=False)
        keep = scores >= self._floor
        if int(keep.sum()) > self._width:
            order = scores.where(keep, -math.inf).argsort(descending=True, stable=True)
            keep[order[self._width :]] = False
            self.best_dropped = max(self.best_dropped, float(scores[order[self._width]]))
        return keep


def search(
    lister: Lister, bounds: dict[int, Message], ends: Tensor, count: int, by: str, budget: int
) -> tuple[Tensor, Tensor, bool]:
    """The nodes and relevance of the best walks, and whether they are proven to be that."""
    precision = 16 * torch.finfo(lister.program.output.dtype).eps
    width, floor = min(4 * count, budget), -math.inf
    nodes, relevance = lister.nothing()
    while True:
        beam = _Beam(bounds, lister, by, max(width, count), floor)
        new_nodes, new_relevance = merged([lister.nothing(), *lister.ending_on(ends, beam)])
        nodes, first = _distinct(torch.cat([new_nodes, nodes]))
        relevance = torch.cat([new_relevance, relevance])[first]
        scores = SCORES[by](relevance.unsqueeze(1).expand(-1, 2))
        best = scores.argsort(descending=True, stable=True)[:count]
        nodes, relevance = nodes[best], relevance[best]
        worst = float(scores[best[-1]]) if len(best) == count else -math.inf
        slack = precision * abs(worst) if len(best) == count else 0.0
        proven = beam.best_dropped <= worst + slack
        if proven or width >= budget:
            return nodes, relevance, proven
        width, floor = min(8 * width, budget), worst - slack


def _distinct(nodes: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows in order, and where each first stands."""
    distinct, place = nodes.unique(dim=0, return_inverse=True)
    every = torch.arange(len(nodes), device=nodes.device)
    return distinct, every.new_full((len(distinct),), len(nodes)).scatter_reduce_(
        0, place, every, "amin"
    )
