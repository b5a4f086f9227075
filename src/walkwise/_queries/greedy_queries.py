"""The greedy orders without a table of walks, in memory that grows with the edges.

A step changes only the gains of nodes that share a walk with the chosen one. Those are asked again,
once for each class of twins, on the part of the set that their walks can reach.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from walkwise._engine.sets import Engine, Floats, Ints, Sets
from walkwise._queries.greedy import choose
from walkwise._queries.twins import Twins

Mask = NDArray[np.bool_]

# One batch of candidate sets has about this many node ids, and at most this many sets.
BATCH_MEMBERS, BATCH_SETS = 1 << 20, 1024


@dataclass(frozen=True)
class Greedy:
    """A set is held as the count of each class of twins in it.

    Attributes:
        engine: Of the program with the twins folded.
        ids: The engine's id of each node to order.
        pairs: ``[2, moves]``, the moves among them in both directions. Further ids are virtual.
    """

    engine: Engine
    twins: Twins
    ids: Ints
    pairs: Ints
    depth: int
    alpha: float
    pruning: bool
    precision: float

    @property
    def _change(self) -> int:
        return -1 if self.pruning else 1

    def order(self) -> Iterator[int]:
        label, sizes = self.twins.label, self.twins.sizes
        counts, left = sizes * self.pruning, sizes.copy()
        done, lost = np.zeros(len(label), np.bool_), 0.0
        gains = self._gains(counts, np.arange(len(sizes)))
        # Twins are never neighbours, so a walk enters their class at most this often.
        degree = self.depth // 2 + 1
        latest, streak = -1, 0
        ahead: Iterator[Floats] = iter(())
        for _ in label:
            node = choose(gains[0, label], gains[1, label], done, lost, self.pruning)
            yield node
            chosen = label[node]
            done[node], lost = True, lost + gains[0, chosen]
            counts[chosen] += self._change
            left[chosen] -= 1
            near = self._around(label == chosen, counts[label] > 0)
            stale = np.unique(label[near & (left[label] > 0)])
            streak, latest = streak + 1 if chosen == latest else 1, chosen
            if streak == degree and left[chosen] > 4 * degree:
                ahead = self._run(counts, stale, chosen, left[chosen], degree)
            elif streak < degree:
                ahead = iter(())
            known = next(ahead, None)
            gains[:, stale] = self._gains(counts, stale) if known is None else known

    def _run(
        self, counts: Ints, classes: Ints, twin: int, left: int, degree: int
    ) -> Iterator[Floats]:
        """The gains for as long as one class keeps winning: they are polynomials in its count."""
        steps = np.unique(((1 - chebyshev.chebpts2(degree + 1)) / 2 * (left - 1)).round())
        if len(steps) <= degree:
            return
        unit = (np.arange(len(counts)) == twin) * self._change
        samples = np.array([self._gains(counts + unit * int(step), classes) for step in steps])
        fitted = chebyshev.chebfit(2 * steps / left - 1, samples[:, 0], degree)
        for step in range(left):
            yield np.stack([chebyshev.chebval(2 * step / left - 1, fitted), samples[:, 1].max(0)])

    def _around(self, start: Mask, inside: Mask) -> Mask:
        """The nodes that share a walk that counts with one of `start`."""
        virtual = (0, max(0, int(self.pairs.max(initial=0)) + 1 - len(start)))
        # At α = 0 a walk counts only while it is inside the set.
        passable = np.pad(inside | start | (self.alpha > 0), virtual, constant_values=True)
        reached = np.pad(start, virtual)
        for _ in range(self.depth):
            reached[self.pairs[1, (reached & passable)[self.pairs[0]]]] = True
        return reached[: len(start)]

    def _gains(self, counts: Ints, classes: Ints) -> Floats:
        """``[2, classes]``: what one more or one fewer of each changes, and its rounding noise."""
        twins, label = self.twins, self.twins.label
        inside, stands = counts[label] > 0, twins.copies > 0
        base = self._around(np.isin(label, classes), inside) & inside & stands
        found, size = [np.zeros((2, 0))], min(BATCH_SETS, BATCH_MEMBERS // (base.sum() + 1) + 1)
        for start in range(0, len(classes), size):
            part = np.r_[-1, classes[start : start + size]]  # The first set is the present one.
            nodes = np.flatnonzero(base | (np.isin(label, part) & stands))
            changed = counts[label[nodes]] + self._change * (label[nodes] == part[:, None])
            chosen = twins.chosen(nodes, changed)
            sets = Sets(np.r_[0, chosen.sum(1).cumsum()], self.ids[nodes[chosen.nonzero()[1]]])
            values = self.engine.subgraphs(sets, self.alpha).double().numpy(force=True)
            noise = self.precision * (np.abs(values[1:]) + abs(values[0]))
            found.append(np.stack([values[1:] - values[0], noise]))
        return np.concatenate(found, 1)
