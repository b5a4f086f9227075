"""What a picture shows, before anything has a place."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from walkwise._drawing.names import Names

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_PEAKS = 5


class Walk(NamedTuple):
    nodes: list[int]
    relevance: float


@dataclass(frozen=True, eq=False)
class Scene:
    """Everything is in the graph's own ids.

    Attributes:
        drawn: The nodes to draw, in ascending order. Those of the walks are among them.
        values: ``[N]``, the relevance of every node.
        edges: Each pair of drawn nodes that is linked, once, and whether it goes only that way.
        chosen: The subgraph to mark.
        ends: The nodes on which all walks end, if they are few.
        limit: The end of the colour scale.
        notes: Sentences on what is left out.
    """

    names: Names
    drawn: list[int]
    values: Floats
    edges: list[tuple[int, int, bool]]
    walks: list[Walk]
    chosen: frozenset[int]
    ends: frozenset[int]
    limit: float
    notes: list[str]

    @property
    def virtual(self) -> list[int]:
        """The virtual nodes that the walks pass."""
        return sorted({n for walk in self.walks for n in walk.nodes if n >= len(self.values)})


def neighbourhood(links: Ints, values: Floats, wanted: Iterable[int], count: int) -> list[int]:
    """At most `count` nodes: `wanted` in their order, the peaks, and the best neighbours of those.

    Args:
        links: ``[2, pairs]``, in both directions and sorted by the first row.
    """
    if len(values) <= count:
        return list(range(len(values)))
    weight = np.nan_to_num(np.abs(values))
    ranked = np.argsort(-weight, kind="stable")[: max(1, min(count, np.count_nonzero(weight)))]
    kept: set[int] = set()
    frontier: list[tuple[float, int]] = []

    def keep(node: int) -> None:
        if node not in kept and len(kept) < count:
            kept.add(node)
            around = links[1, slice(*np.searchsorted(links[0], [node, node + 1]))]
            if weight[ranked[0]]:  # With no relevance anywhere, the bare neighbours are shown.
                around = around[weight[around] > 0]
            for best in around[np.argsort(-weight[around], kind="stable")[:count]].tolist():
                heapq.heappush(frontier, (-weight[best], best))

    for node in (*wanted, *ranked[:_PEAKS].tolist()):
        keep(node)
    for node in ranked.tolist():  # A new start, whenever the frontier has run out.
        keep(node)
        while frontier and len(kept) < count:
            keep(heapq.heappop(frontier)[1])
    return sorted(kept)
