"""From the matches to one line for each fragment, reading one part at a time."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray

from walkwise.batch._folder import tables

MOST_FRAGMENTS = 3000  # the most frequent ones
RESAMPLES = 1000
EXAMPLES = 3
_BLOCK = 512  # rows that draw their weights from one generator
_DOUBT = 10  # A fragment in this many molecules gets half of its score.

Key = tuple[str, str]  # the kind of fragment, and its name
Floats = NDArray[np.float64]


class Example(NamedTuple):
    row: int
    name: str
    nodes: list[int]
    node_names: list[str] | None
    relevance: float


class Estimate(NamedTuple):
    """A mean over matches, with its 95% interval. NaN where there are too few."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Fragment:
    kind: str
    name: str
    molecules: int
    matches: int
    size: float
    inside: Estimate
    touching: Estimate
    examples: list[Example]

    @property
    def score(self) -> float:
        """The end of the interval nearest to zero, for each node, and less for a rare fragment."""
        _, low, high = self.inside
        sure = low if low > 0 else high if high < 0 else 0.0
        return sure and sure / self.size * self.molecules / (self.molecules + _DOUBT)


def count_molecules(folder: Path) -> Counter[Key]:
    counts: Counter[Key] = Counter()
    for table in tables(folder, ["kind", "fragment", "row"]):
        grouped = table.group_by(["kind", "fragment"], use_threads=False)
        found = grouped.aggregate([("row", "count_distinct")]).to_pydict()
        keys = zip(found["kind"], found["fragment"], strict=True)
        counts.update(dict(zip(keys, found["row_count_distinct"], strict=True)))
    return counts


def frequent(counts: Counter[Key], at_least: int) -> list[Key]:
    keys = (key for key, count in counts.items() if count >= at_least)
    return heapq.nsmallest(MOST_FRAGMENTS, keys, key=lambda key: (-counts[key], key))


def numbered(table: pa.Table, keys: Sequence[Key]) -> tuple[pa.Table, NDArray[np.int64]]:
    """The matches of the fragments in `keys`, and the position there of each one's."""
    joined = pc.binary_join_element_wise(table["kind"], table["fragment"], " ")
    positions = pc.index_in(joined, pa.array([" ".join(key) for key in keys], pa.string()))
    return table.filter(positions.is_valid()), positions.drop_null().to_numpy().astype(np.int64)


def summarise(folder: Path, keys: Sequence[Key], seed: int) -> list[Fragment]:
    """In the order of `keys`."""
    tally = _Tally(len(keys), seed)
    for table in tables(folder):
        tally.add(*numbered(table, keys))
    _weights.cache_clear()
    return [tally.fragment(at, key) for at, key in enumerate(keys)]


@lru_cache(maxsize=1)
def _weights(seed: int, block: int) -> torch.Tensor:
    """``[rows, resamples]``: how often each resample takes each molecule of a block.

    Poisson counts stand in for drawing with replacement. They depend on the seed and the row
    alone, so parts and batches cannot change them, and no molecule has to be kept.
    """
    counts = np.random.default_rng([seed, block]).poisson(1.0, (_BLOCK, RESAMPLES))
    return torch.from_numpy(counts).double()


class _Tally:
    def __init__(self, fragments: int, seed: int) -> None:
        self._seed = seed
        self._molecules = np.zeros(fragments, np.int64)
        self._sums = np.zeros((4, fragments))  # of matches, inside, touching and nodes
        self._resampled = torch.zeros(3 * fragments, RESAMPLES, dtype=torch.float64)
        # The highest and the lowest match of different molecules, best first.
        self._extremes: dict[int, list[list[Example]]] = {
            sign: [[] for _ in range(fragments)] for sign in (1, -1)
        }

    def add(self, table: pa.Table, fragment_of: NDArray[np.int64]) -> None:
        count = len(self._molecules)
        rows, inside, touching = (table[c].to_numpy() for c in ("row", "relevance", "touching"))
        sizes = pc.list_value_length(table["nodes"]).to_numpy()
        pairs, pair_of = np.unique(rows * count + fragment_of, return_inverse=True)
        row, fragment = np.divmod(pairs, count)
        sums = np.stack([np.bincount(pair_of, v) for v in (None, inside, touching, sizes)])
        self._molecules += np.bincount(fragment, minlength=count)
        self._sums += [np.bincount(fragment, values, count) for values in sums]
        for block in np.unique(row // _BLOCK).tolist():
            at = row // _BLOCK == block
            lines = (np.arange(3)[:, None] * count + fragment[at]).ravel()
            cells = np.stack([lines, np.tile(row[at] % _BLOCK, 3)])
            shape = len(self._resampled), _BLOCK
            matrix = torch.sparse_coo_tensor(
                cells, sums[:3, at].ravel(), shape, check_invariants=True
            )
            self._resampled.addmm_(matrix, _weights(self._seed, block))
        for sign in self._extremes:
            self._note_extremes(sign, table, fragment_of, pair_of, sign * inside)

    def _note_extremes(
        self, sign: int, table: pa.Table, fragment_of: Any, pair_of: Any, values: Floats
    ) -> None:
        kept = self._extremes[sign]
        bars = np.array([sign * e[-1].relevance if len(e) == EXAMPLES else -np.inf for e in kept])
        order = np.flatnonzero(values > bars[fragment_of])
        order = order[np.lexsort((-values[order], fragment_of[order]))]
        order = order[np.sort(np.unique(pair_of[order], return_index=True)[1])]
        fragments = fragment_of[order]
        order = order[np.arange(len(order)) - np.searchsorted(fragments, fragments) < EXAMPLES]
        columns = table.select(list(Example._fields)).take(order).to_pydict().values()
        for fragment, *fields in zip(fragment_of[order].tolist(), *columns, strict=True):
            candidates = [*kept[fragment], Example(*fields)]
            kept[fragment] = sorted(candidates, key=lambda e: -sign * e.relevance)[:EXAMPLES]

    def fragment(self, at: int, key: Key) -> Fragment:
        molecules, (matches, *sums) = int(self._molecules[at]), self._sums[:, at].tolist()
        inside, touching, size = (total / matches if matches else np.nan for total in sums)
        bounds = np.full((2, 2), np.nan)
        if molecules > 1:
            resampled = self._resampled[at :: len(self._molecules)].numpy()
            resampled = resampled[:, resampled[0] > 0]
            bounds = np.quantile(resampled[1:] / resampled[0], [0.025, 0.975], axis=1).T
        return Fragment(
            *key,
            molecules,
            int(matches),
            size,
            Estimate(inside, *bounds[0].tolist()),
            Estimate(touching, *bounds[1].tolist()),
            self._extremes[-1 if inside < 0 else 1][at],
        )
