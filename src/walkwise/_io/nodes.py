"""A table with a row for each node: its name, its features, and maybe its label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from walkwise._errors import InvalidArgumentError
from walkwise._io import limits
from walkwise._io.columns import LABELS, NOTES, Columns, key, listed
from walkwise._io.items import CONSTANT, Feature
from walkwise._io.labels import learn_labels
from walkwise._io.numbers import decimal_mark, is_missing, number
from walkwise._io.options import Reading
from walkwise._io.records import Record
from walkwise._io.stacked import Array
from walkwise._io.tables import Table, open_table

_NAMES = ("id", "nodeid", "node", "accountid", "account", "name", "nodename")
CATEGORIES = ("type", "nodetype", "kind", "category", "element")


@dataclass(frozen=True)
class Nodes:
    """`ids` gives each name's row. `y` is -1 or NaN where a node has no label."""

    ids: dict[str, int]
    x: Array
    y: Array | None
    classes: Sequence[str] | None
    categories: list[str] | None
    features: tuple[Feature, ...] | None


def read_nodes(path: Path, reading: Reading, labels: bool) -> Nodes:
    table = open_table(path, reading, partial(_is_header, reading.name_column))
    names, has_header = table.columns.names, True
    numeric = sum(any(number(name, mark) is not None for mark in ".,") for name in names[1:])
    if not table.known and names[0] and numeric and 2 * numeric >= len(names) - 1:
        if reading.name_column is None:
            raise InvalidArgumentError(
                f"{table.columns.where}, line {table.start}: {listed(names)} may be a header or a "
                f"node; pass --name-column {names[0]!r} if it is a header, or --name-column 1 if "
                "there is none"
            )
        table, has_header = table.without_header(), False
    name = table.columns.find(reading.name_column, _NAMES, "--name-column")
    nodes = nodes_from(table, name or 0, reading, labels)
    return nodes if has_header else replace(nodes, features=None)


def _is_header(wanted: str | None, cells: Sequence[str]) -> bool:
    usual = _NAMES if wanted is None or wanted.isdigit() else (key(wanted),)
    return any(key(cell) in usual for cell in cells)


def _label_column(columns: Columns, name: int, reading: Reading, needed: bool) -> int | None:
    beside_x = "x" in map(key, columns.names)  # then y is a coordinate
    usual = [label for label in LABELS if not (label == "y" and beside_x)]
    label = columns.find(reading.label_column, usual, "--label-column", {name})
    if label is None and needed:
        raise InvalidArgumentError(
            f"{columns.where} has no column called 'label'; it has {listed(columns.names)} "
            "(--label-column chooses one)"
        )
    return label


def nodes_from(table: Table, name: int, reading: Reading, labels: bool) -> Nodes:
    columns = table.columns
    label = _label_column(columns, name, reading, labels)
    category = columns.find(None, CATEGORIES, "--feature-columns", {name, label})
    if category is not None and any(
        number(row.cells[category], ".") is not None
        for row in table.sample
        if category < len(row.cells)
    ):
        category = None
    if reading.feature_columns is not None:
        wanted = reading.feature_columns.split(",")
        features = [columns.named(column, "--feature-columns") for column in wanted]
    else:
        features = [  # a column without a header is pandas' index, or an empty one
            i
            for i, header in enumerate(columns.names)
            if key(header) not in ("", *NOTES) and i not in (name, label, category)
        ]

    ids: dict[str, int] = {}
    lines: list[int] = []
    for line, cells, fault in table:
        if fault or not cells[name]:
            raise InvalidArgumentError(f"{columns.where}, line {line}: {fault or 'no node name'}")
        if ids.setdefault(str(cells[name]), len(lines)) != len(lines):
            raise InvalidArgumentError(
                f"{columns.where}, line {line}: the node {cells[name]!r} is on line "
                f"{lines[ids[cells[name]]]} too; if the names are in another column, pass "
                "--name-column"
            )
        lines.append(line)
    if not ids:
        raise InvalidArgumentError(f"{columns.where} has no nodes")
    limits.check_size(f"x in {columns.where}", 4 * len(ids) * len(features), limits.IN_MEMORY)
    x = np.ones((len(ids), len(features) or 1), np.float32)
    mark = decimal_mark(
        ((row.line, row.cells[i]) for row in table for i in features),
        reading.decimal,
        table.delimiter,
        columns.where,
    )
    targets, categories = [], []
    for node, row in enumerate(table):
        if features:
            x[node] = numbers_in(row, features, mark, columns, _NOT_A_FEATURE, row.cells[name])
        if label is not None:
            targets.append((row.line, row.cells[label]))
        if category is not None:
            categories.append(row.cells[category])
    named = tuple(Feature(columns.names[i]) for i in features) or (CONSTANT,)
    if label is None or (not labels and all(is_missing(cell) for _, cell in targets)):
        return Nodes(ids, x, None, None, categories or None, named)
    where = f"{columns.where}, column {columns.names[label]!r}"
    read = learn_labels(lambda: targets, reading, table.delimiter, where)
    none, dtype = (np.nan, np.float32) if read.classes is None else (-1, np.int64)
    y = np.array([none if (value := read(cell)) is None else value for _, cell in targets], dtype)
    return Nodes(ids, x, y, read.classes, categories or None, named)


_NOT_A_FEATURE = "fill it in, or choose the features with --feature-columns"
_TRUTH = {"true": 1.0, "false": 0.0}
_LARGEST = float(np.finfo(np.float32).max)


def numbers_in(
    row: Record, chosen: Sequence[int], mark: str, columns: Columns, advice: str, owner: str
) -> list[float]:
    """The numbers in some cells of a row. `owner` is the node or edge that it describes."""
    cells = [row.cells[i] for i in chosen]
    if mark == "." and "_" not in "".join(cells):  # `float` reads 1_0
        try:
            values = list(map(float, cells))
            if sum(map(abs, values)) <= _LARGEST:
                return values
        except ValueError:
            pass
    values = []
    for i, cell in zip(chosen, cells, strict=True):
        value = _TRUTH.get(cell.lower(), number(cell, mark))
        if value is None or abs(value) > _LARGEST:
            place = f"{columns.where}, line {row.line}"
            found = f"{cell[:80]!r}, which is not a finite number" if cell else "no value"
            raise InvalidArgumentError(
                f"{place}: {columns.names[i]!r} of {owner[:80]!r} has {found}; {advice}"
            )
        values.append(value)
    return values
