"""The greedy activation and pruning orders (Xiong et al. 2022), from the table of walks."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from walkwise._engine.sets import Floats, Ints
from walkwise._queries.grouping import group


@njit(cache=True, nogil=True)
def choose(gain: Floats, noise: Floats, done: NDArray[np.bool_], lost: float, pruning: bool) -> int:
    """The best node that is not done. Scores within their rounding noise tie, to the lowest id.

    `gain` is how the set's relevance changes with each node, and `lost` how it has changed so far.
    """
    best, floor = -np.inf, -np.inf
    for node in range(len(gain)):
        score = -abs(lost + gain[node]) if pruning else gain[node]
        if not done[node] and score > best:
            best, floor = score, score - noise[node]
    for node in range(len(gain)):
        score = -abs(lost + gain[node]) if pruning else gain[node]
        if not done[node] and not score + noise[node] < floor:
            return node
    return -1


@njit(cache=True, nogil=True)
def _count(
    walk: Ints,
    relevance: float,
    sign: float,
    inside: NDArray[np.bool_],
    powers: Floats,
    gain: Floats,
    mass: Floats,
) -> None:
    """Adds, or takes back, what one walk gives to the gain of each of its nodes."""
    nodes, real, outside = len(inside), 0, 0
    for node in walk:
        if node < nodes:
            real += 1
            outside += not inside[node]
    now = powers[outside] if outside < real else 0.0
    for at in range(len(walk)):
        node, visits, is_first = walk[at], 0, True
        for other in range(len(walk)):
            if walk[other] == node:
                visits += 1
                is_first &= other >= at
        if is_first and node < nodes:
            then = outside + visits if inside[node] else outside - visits
            change = relevance * ((powers[then] if then < real else 0.0) - now)
            gain[node] += sign * change
            mass[node] += sign * abs(change)


@njit(cache=True, nogil=True)
def from_table(
    walks: Ints, relevance: Floats, nodes: int, alpha: float, pruning: bool, precision: float
) -> Ints:
    """Each step updates only the walks through the chosen node. Ids from `nodes` on are virtual."""
    length = walks.shape[1]
    powers, inside = np.ones(length + 1), np.full(nodes, pruning)
    for k in range(length):
        powers[k + 1] = powers[k] * alpha
    gain, mass, drift, noise = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    keys = np.empty(walks.size, np.int64)
    for at in range(len(walks)):
        _count(walks[at], relevance[at], 1.0, inside, powers, gain, mass)
        for k in range(length):
            node = keys[at * length + k] = min(walks[at, k], nodes)
            if node < nodes:
                drift[node] += 1e-15 * abs(relevance[at])
    through = group(keys, nodes + 1)
    order, done, lost = np.empty(nodes, np.int64), np.zeros(nodes, np.bool_), 0.0
    for step in range(nodes):
        for node in range(nodes):
            noise[node] = 4 * precision * abs(mass[node]) + drift[node]
        node = order[step] = choose(gain, noise, done, lost, pruning)
        done[node] = True
        lost += gain[node]
        for sign in (-1.0, 1.0):
            previous = -1
            for entry in range(through[node], through[node + 1]):
                at = through[nodes + 2 + entry] // length
                if at != previous:
                    _count(walks[at], relevance[at], sign, inside, powers, gain, mass)
                previous = at
            inside[node] = not pruning
    return order
