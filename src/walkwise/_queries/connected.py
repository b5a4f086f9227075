"""The most relevant connected sets of one size."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from walkwise._engine.sets import Floats, Ints
from walkwise._queries.grouping import group

Score = Callable[[Ints], Floats]


def best_apart(
    pairs: Ints, nodes: int, size: int, count: int, score: Score, budget: int
) -> tuple[Ints, bool]:
    """The best set, then the best that shares no node with it, and so on; and whether it is proven.

    Args:
        pairs: ``[2, edges]``, in both directions.
        score: Takes sets ``[Q, k]``; higher is better.
    """
    found: list[Ints] = []
    free, proven = np.ones(nodes, np.bool_), True
    while len(found) < count:
        sets, complete = _grow(pairs[:, free[pairs].all(0)], free, size, score, budget)
        proven &= complete
        if not len(sets):
            break
        sets = sets[np.argsort(-score(sets), kind="stable")]
        while len(sets) and len(found) < count:
            found.append(sets[0])
            free[sets[0]] = False
            # A beam gathers around its best set, so the next one needs a search of its own.
            sets = sets[free[sets].all(1)] if complete else sets[:0]
        if complete:
            break
    sets = np.array(found, np.int64).reshape(-1, size)
    return sets[np.argsort(-score(sets), kind="stable")], proven


def _grow(
    pairs: Ints, free: NDArray[np.bool_], size: int, score: Score, budget: int
) -> tuple[Ints, bool]:
    """Adds one neighbour at a time. Where that would pass the budget, only the best sets grow."""
    grouped = group(np.ascontiguousarray(pairs[0]), len(free))
    starts, neighbours = grouped[: len(free) + 1], pairs[1, grouped[len(free) + 1 :]]
    degree = np.diff(starts)
    sets, complete = np.flatnonzero(free)[:, None], True
    for length in range(1, size):
        cost = degree[sets].sum(1)
        if length > 1 and cost.sum() > budget:
            order = np.argsort(-score(sets), kind="stable")
            kept = max(1, int(np.searchsorted(cost[order].cumsum(), budget, "right")))
            sets, complete = sets[order[:kept]], False
        counts = degree[sets].ravel()
        member = np.repeat(np.arange(sets.size), counts)
        within = np.arange(len(member)) - (counts.cumsum() - counts)[member]
        old, new = sets[member // length], neighbours[starts[sets.ravel()[member]] + within]
        grown = np.sort(np.c_[old, new][(old != new[:, None]).all(1)], 1)
        grown = grown[np.lexsort(grown.T[::-1])]
        sets = grown[np.r_[True, (grown[1:] != grown[:-1]).any(1)][: len(grown)]]
    return sets, complete
