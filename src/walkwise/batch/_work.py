"""From some rows of the input to one part of the output. It is the same on every machine."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from walkwise._api.arguments import checked_count
from walkwise._errors import InvalidArgumentError, WalkwiseError, WalkwiseWarning
from walkwise._io.items import Item, Row, Skipped
from walkwise.batch._explainer import Explained, Explainer
from walkwise.batch._jobs import OWN_COLUMNS, Job

BATCH_SIZE = 128
_MOST_NODES = 20_000  # in a batch
_TRIED, _PROBED = 200, 8  # rows, and graphs among them that work


class Chunk(NamedTuple):
    number: int
    rows: Sequence[Row]


class Part(NamedTuple):
    """What became of a `Chunk` of `size` rows."""

    number: int
    size: int
    table: pa.Table
    skipped: list[Skipped]
    doubts: list[str]


@dataclass(frozen=True)
class Work:
    build: Callable[[Row], Item | Skipped]
    explainer: Explainer
    job: Job
    batch_size: int

    def __post_init__(self) -> None:
        checked_count("batch_size", self.batch_size)

    def __call__(self, chunk: Chunk) -> Part:
        lines = {row.index: row.line for row in chunk.rows}
        skipped: list[Skipped] = []

        def skip(item: Item, error: Exception) -> None:
            kind = "" if isinstance(error, WalkwiseError) else f"{type(error).__name__}: "
            text = item.smiles or item.name
            skipped.append(Skipped(item.index, lines[item.index], text, f"{kind}{error}"))

        with doubts() as warned:
            tables = [
                self.job.rows(explained, skip)
                for items in self._batches(chunk.rows, skipped)
                for explained in self.explainer.each(items, skip)
            ]
        skipped.sort(key=lambda row: row.index)
        return Part(chunk.number, len(chunk.rows), joined(tables), skipped, warned)

    def _batches(self, rows: Sequence[Row], skipped: list[Skipped]) -> Iterator[list[Item]]:
        items: list[Item] = []
        nodes = 0
        for item in map(self.build, rows):
            if isinstance(item, Skipped):
                skipped.append(item)
                continue
            items.append(item)
            nodes += item.data.num_nodes or 0
            if len(items) == self.batch_size or nodes >= _MOST_NODES:
                yield items
                items, nodes = [], 0
        if items:
            yield items

    def probe(self, rows: Iterable[Row]) -> list[tuple[Item, float]]:
        """The first graphs that work, with their outputs.

        If none does, the fault is not the rows', and the first error is raised.
        """
        good: list[tuple[Item, float]] = []
        errors: list[Exception] = []
        unread: list[Skipped] = []
        with doubts():  # The run itself meets them again.
            for item in map(self.build, islice(rows, _TRIED)):
                if isinstance(item, Skipped):
                    unread.append(item)
                    continue
                known = len(errors)
                try:
                    rel = self.explainer.alone(item)
                except Exception as error:
                    errors.append(error)
                    continue
                self.job.rows(Explained(rel, [item]), lambda _, error: errors.append(error))
                if len(errors) == known:
                    good.append((item, rel.output))
                if len(good) == _PROBED:
                    break
            if not good:
                raise errors[0] if errors else _no_graphs(unread)
            if not math.isclose(self.explainer.alone(good[0][0]).output, good[0][1], rel_tol=1e-3):
                raise InvalidArgumentError(
                    "the model gives another output each time, also in eval mode; if it calls "
                    "F.dropout, pass training=self.training"
                )
        return good

    def choose_batches(self, items: Sequence[Item]) -> None:
        """`items` each work alone. If they fail together, halving would only waste time."""
        with doubts():
            works = self.batch_size == 1 or self.explainer.works_together(items)
        if not works:
            self.explainer.give_up_batches()


def _no_graphs(unread: Sequence[Skipped]) -> InvalidArgumentError:
    if not unread:
        return InvalidArgumentError("the data has no graphs")
    return InvalidArgumentError(f"none of the first {len(unread)} rows gives a graph; {unread[0]}")


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """One table, with every column at its widest type."""
    try:
        return pa.concat_tables([OWN_COLUMNS.empty_table(), *tables], promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidArgumentError(f"a column must keep one type in all rows: {error}") from None


@contextmanager
def doubts() -> Iterator[list[str]]:
    """Collects warnings, so that each reaches the user once in a run, also from Ray."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", WalkwiseWarning)
        yield messages
    messages += dict.fromkeys(str(warning.message) for warning in caught)
