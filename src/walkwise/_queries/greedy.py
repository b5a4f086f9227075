"""The greedy activation and pruning orders (Xiong et al. 2022)."""

from collections.abc import Iterator

import numpy as np
from numba import njit
from numpy.typing import NDArray

from walkwise._engine.kernels import Floats, Ints, group
from walkwise._engine.sets import Engine, Sets

# The most node ids that one batch of candidate sets may hold.
BATCH_MEMBERS = 1 << 20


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


def from_queries(
    engine: Engine,
    ids: Ints,
    pairs: Ints,
    depth: int,
    alpha: float,
    pruning: bool,
    precision: float,
) -> Iterator[int]:
    """The same order without a table of walks, in memory that grows with the edges.

    A step changes only the gains of nodes that share a walk with the chosen one. Those are asked
    again, on the part of the set that their walks can reach.

    Args:
        ids: The engine's id of each node to order.
        pairs: ``[2, moves]``, the moves among them in both directions. Further ids are virtual.
    """
    nodes = len(ids)
    size = max(nodes, int(pairs.max(initial=0)) + 1)
    inside, done = np.full(size, pruning), np.zeros(nodes, np.bool_)
    inside[nodes:] = True
    gain, noise, lost = np.zeros(nodes), np.zeros(nodes), 0.0

    def around(start: NDArray[np.bool_]) -> NDArray[np.bool_]:
        reached = start.copy()
        for _ in range(depth):  # At α = 0, a walk that counts goes on only from inside the set.
            passable = reached if alpha else reached & (inside | start)
            reached[pairs[1, passable[pairs[0]]]] = True
        return reached

    changed = np.ones(size, np.bool_)
    for _ in range(nodes):
        stale = around(changed)
        stale[nodes:] = False
        stale[:nodes] &= ~done
        base = np.flatnonzero((around(stale) & inside)[:nodes])
        candidates = np.flatnonzero(stale)
        before = engine.subgraph(ids[base].tolist(), alpha) if len(candidates) else 0.0
        chunk = max(1, BATCH_MEMBERS // (len(base) + 1))
        for start in range(0, len(candidates), chunk):
            part = candidates[start : start + chunk]
            rows = np.broadcast_to(base, (len(part), len(base)))
            members = rows[rows != part[:, None]] if pruning else np.c_[rows, part].ravel()
            starts = np.arange(len(part) + 1) * (len(members) // len(part))
            after = engine.subgraphs(Sets(starts, ids[members]), alpha).double().numpy(force=True)
            gain[part], noise[part] = after - before, precision * (np.abs(after) + abs(before))
        node = choose(gain, noise, done, lost, pruning)
        done[node], inside[node] = True, not pruning
        lost += gain[node]
        changed = np.arange(size) == node
        yield node
