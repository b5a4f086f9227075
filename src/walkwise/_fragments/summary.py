"""From the matches to one line for each fragment, reading one part at a time."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray

from walkwise.batch._folder import tables

MOST_FRAGMENTS = 3000  # the most frequent ones
RESAMPLES = 1000
EXAMPLES = 3
_STEP = 0.25  # of the mean
_SCATTER = 2654435761  # 2³² / φ, which spreads neighbouring rows apart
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
    """One line of the summary.

    Attributes:
        effect: For each node: the walks inside, and half of those that only touch. By `inside`
            alone a single atom, which few walks stay on, could never rank.
    """

    kind: str
    name: str
    molecules: int
    matches: int
    size: float
    inside: Estimate
    touching: Estimate
    effect: Estimate
    examples: list[Example]

    @property
    def score(self) -> float:
        """The end of the effect's interval that is nearest to zero, and less if it is rare."""
        _, low, high = self.effect
        sure = low if low > 0 else high if high < 0 else 0.0
        return sure * self.molecules / (self.molecules + _DOUBT)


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
    for table in tables(folder, ["kind", "fragment", "row", "nodes", "relevance", "touching"]):
        tally.add(*numbered(table, keys))
    _weights.cache_clear()
    examples = _typical(folder, keys, tally.means())
    return [tally.fragment(at, key, examples[at]) for at, key in enumerate(keys)]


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
            cells = torch.from_numpy(np.stack([lines, np.tile(row[at] % _BLOCK, 3)]))
            entries = torch.from_numpy(sums[:3, at].ravel())
            shape = len(self._resampled), _BLOCK
            matrix = torch.sparse_coo_tensor(cells, entries, shape, check_invariants=True)
            self._resampled.addmm_(matrix, _weights(self._seed, block))

    def means(self) -> Floats:
        means: Floats = self._sums[1] / self._sums[0].clip(1)
        return means

    def fragment(self, at: int, key: Key, examples: list[Example]) -> Fragment:
        molecules, (matches, *sums) = int(self._molecules[at]), self._sums[:, at].tolist()
        inside, touching, size = (total / matches if matches else np.nan for total in sums)
        bounds = np.full((3, 2), np.nan)
        if molecules > 1:
            resampled = self._resampled[at :: len(self._molecules)].numpy()
            resampled = resampled[:, resampled[0] > 0]
            means = resampled[1:] / resampled[0]
            bounds = np.quantile([*means, means.mean(0) / size], [0.025, 0.975], axis=1).T
        return Fragment(
            *key,
            molecules,
            int(matches),
            size,
            Estimate(inside, *bounds[0].tolist()),
            Estimate(touching, *bounds[1].tolist()),
            Estimate((inside + touching) / 2 / size, *bounds[2].tolist()),
            examples,
        )


def _typical(folder: Path, keys: Sequence[Key], means: Floats) -> list[list[Example]]:
    """For each fragment, matches in different molecules whose relevance is near its mean.

    The strongest would be oddities. Nearness counts in steps, and a hash of the row decides within
    a step, so that rounding has no say.
    """
    kept: list[list[tuple[int, Example]]] = [[] for _ in keys]
    for table in tables(folder):
        table, fragment_of = numbered(table, keys)
        rows, mean = table["row"].to_numpy(), means[fragment_of]
        steps = np.abs(table["relevance"].to_numpy() - mean) / (_STEP * np.abs(mean) + 1e-30)
        ranks = steps.clip(0, 2**20).astype(np.int64) << 32 | (rows + 1) * _SCATTER % 2**32
        bars = np.array([k[-1][0] if len(k) == EXAMPLES else 2**62 for k in kept], np.int64)
        order = np.flatnonzero(ranks < bars[fragment_of])
        order = order[np.lexsort((ranks[order], fragment_of[order]))]
        _, first = np.unique(rows[order] * len(keys) + fragment_of[order], return_index=True)
        order = order[np.sort(first)]  # the best match in each molecule
        fragments = fragment_of[order]
        order = order[np.arange(len(order)) - np.searchsorted(fragments, fragments) < EXAMPLES]
        columns = table.select(list(Example._fields)).take(order).to_pydict().values()
        for at, rank, *fields in zip(fragment_of[order], ranks[order], *columns, strict=True):
            kept[at] = sorted([*kept[at], (rank, Example(*fields))])[:EXAMPLES]
    return [[example for _, example in ranked] for ranked in kept]
