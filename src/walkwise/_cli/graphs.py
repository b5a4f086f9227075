"""Takes the graphs that a command needs from a data set."""

import heapq
import random
from collections.abc import Iterable
from itertools import islice

from walkwise._cli.running import note, tracked
from walkwise._errors import InvalidArgumentError
from walkwise._io.items import Item, Row, Skipped, Source
from walkwise._io.sources import pick

SKIPS_SHOWN = 20


def read_all(source: Source, rows: Iterable[Row] | None = None) -> tuple[list[Item], int]:
    """The graphs, and how many rows gave none. Those are reported."""
    items, skipped = [], 0
    count = source.count if rows is None else None
    for row in tracked(source.rows() if rows is None else rows, "Reading", count):
        if not isinstance(item := source.build(row), Skipped):
            items.append(item)
        elif (skipped := skipped + 1) <= SKIPS_SHOWN:
            note(f"Skipped {item}")
    if skipped > SKIPS_SHOWN:
        note(f"Skipped {skipped - SKIPS_SHOWN:,} more rows")
    if not items:
        raise InvalidArgumentError("the data set has no graph that can be read")
    return items, skipped


def one_graph(source: Source, graph: str | None) -> Item:
    if graph is None and len(list(islice(source.rows(), 2))) > 1:
        raise InvalidArgumentError(
            "the data set has several graphs; choose one with --graph, by its name or its "
            "position from 0"
        )
    return pick(source, 0 if graph is None else graph)


def first_graph(source: Source) -> Item:
    """The first that can be read."""
    for item in islice(source, 1000):
        if isinstance(item, Item):
            return item
    return pick(source, 0)  # which says why it cannot


def drawn(source: Source, count: int, seed: int) -> list[Row]:
    """A random sample, in the order of the file. Only the sample is ever in memory."""
    generator = random.Random(seed)
    rows = heapq.nsmallest(count, source.rows(), key=lambda _: generator.random())
    return sorted(rows, key=lambda row: row.index)
