"""What a run writes about each graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa
import torch

from walkwise._api.relevance import Relevance
from walkwise._errors import InvalidArgumentError
from walkwise._io.items import Item
from walkwise.batch._explainer import FATAL, Explained, Skip
from walkwise.batch._identity import describe

Function = Callable[[Relevance, Item], Mapping[str, Any] | Iterable[Mapping[str, Any]] | None]

OWN_COLUMNS = pa.schema([("row", pa.int64()), ("name", pa.string())])


class Job(Protocol):
    def identity(self) -> Any:
        """JSON that differs whenever the rows would."""

    def rows(self, batch: Explained, skip: Skip) -> pa.Table:
        """The rows of the graphs, in their order. They start with `OWN_COLUMNS`."""


def table_of(items: Sequence[Item], columns: Mapping[str, Any]) -> pa.Table:
    """One row for each entry of `items`."""
    table = pa.table([[item.index for item in items], [item.name for item in items]], OWN_COLUMNS)
    for name, values in columns.items():
        try:
            table = table.append_column(name, pa.array(values))
        except (pa.ArrowException, OverflowError) as error:
            raise InvalidArgumentError(
                f"the column {name!r} cannot be stored as Parquet: {error}"
            ) from None
    return table


class Overview:
    """Each graph's output, and the relevance of its nodes."""

    def identity(self) -> Any:
        return "overview"

    def rows(self, batch: Explained, skip: Skip) -> pa.Table:
        rel = batch.rel
        nodes = rel.nodes()
        if isinstance(nodes, Mapping):  # A batch is ordered by type, and the rows by graph.
            nodes = torch.cat([part for at in range(len(rel)) for part in rel[at].nodes().values()])
        numbers = {"output": rel.outputs(), "total": rel.totals(), "nodes": nodes}
        columns = {name: value.numpy(force=True) for name, value in numbers.items()}
        columns["nodes"] = pa.ListArray.from_arrays(batch.starts, columns["nodes"])
        return table_of(batch.items, {"target": rel.target.tolist(), **columns})


@dataclass(frozen=True)
class EachGraph:
    """The user's function."""

    function: Function

    def identity(self) -> Any:
        return describe(self.function)

    def rows(self, batch: Explained, skip: Skip) -> pa.Table:
        items: list[Item] = []
        records: list[Mapping[str, Any]] = []
        for at, item in enumerate(batch.items):
            try:
                found = _records(self.function(batch.rel[at], item))
            except FATAL:
                raise
            except Exception as error:
                skip(item, error)
            else:
                items += [item] * len(found)
                records += found
        names = dict.fromkeys(name for record in records for name in record)
        return table_of(items, {name: [_plain(r.get(name)) for r in records] for name in names})


def _records(result: Any) -> list[Mapping[str, Any]]:
    if result is None:
        return []
    many = isinstance(result, Iterable) and not isinstance(result, Mapping | torch.Tensor)
    records = list(result) if many else [result]
    for record in records:
        if not isinstance(record, Mapping) or not all(isinstance(name, str) for name in record):
            raise InvalidArgumentError(
                "function must return a dictionary of values by column name, several of them, "
                f"or None; got {record!r}"
            )
        for name in record.keys() & set(OWN_COLUMNS.names):
            raise InvalidArgumentError(
                f"function returned the column {name!r}, which every table has already; rename it"
            )
    return records


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value
