"""Finds the table in a file: its sheet or delimiter, and its header."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path

from walkwise._errors import InvalidArgumentError
from walkwise._io import records, text
from walkwise._io.columns import Columns, key, listed
from walkwise._io.options import Reading
from walkwise._io.records import Record

WORKBOOKS = (".xlsx", ".xlsm")
_SAMPLE = 100
_DELIMITERS = "\t;,| "  # the first wins a tie: commas are in numbers too, and spaces in names
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}

HeaderTest = Callable[[Sequence[str]], bool]


@dataclass(frozen=True)
class Table:
    """A header and the rows below it.

    Attributes:
        start: Rows come after this line.
        known: Whether the header has the names that were looked for.
        sample: The first rows.
    """

    columns: Columns
    read: Callable[[], Iterator[Record]]
    delimiter: str | None
    start: int
    known: bool
    sample: Sequence[Record]

    def __iter__(self) -> Iterator[Record]:
        """Each row has a cell for each column, or else a fault."""
        width = len(self.columns.names)
        for record in self.read():
            line, cells, fault = record
            if line <= self.start:
                continue
            if len(cells) == width or fault:
                yield record
            elif self.delimiter is not None and any(cells[width:]):
                fault = (
                    f"{len(cells)} cells for {width} columns (is a {self.delimiter!r} unquoted?)"
                )
                yield Record(line, [self.delimiter.join(cells)], fault)
            else:
                yield Record(line, (cells + [""] * width)[:width])

    def without_header(self) -> "Table":
        """The same table, where what was taken for the header is the first row."""
        first = Record(self.start, list(self.columns.names))
        numbered = Columns(self.columns.where, [str(i + 1) for i in range(len(first.cells))])
        return replace(self, columns=numbered, start=self.start - 1, sample=[first, *self.sample])


def open_table(path: Path, reading: Reading, is_header: HeaderTest) -> Table:
    """The header is the first full row that passes `is_header`, or else the first full row."""
    if path.suffix.lower() in WORKBOOKS:
        tables = _sheets(path, reading.sheet, is_header)
    else:
        encoding = text.encoding_of(path, reading.encoding)
        options = [
            _headed(str(path), partial(records.delimited, path, encoding, mark), mark, is_header)
            for mark in _delimiters(path, encoding, reading.delimiter)
        ]
        tables = sorted(filter(None, options), key=_fit, reverse=True)
    if not tables:
        raise InvalidArgumentError(f"{path} is empty")
    return tables[0]


def _delimiters(path: Path, encoding: str, given: str | None) -> str:
    if given is not None:
        mark = _SPELLED.get(given.lower(), given)
        if len(mark) != 1 or mark in '"\r\n':
            raise InvalidArgumentError(
                f"--delimiter must be one character, 'tab' or 'space', got {given!r}"
            )
        return mark
    first = next(text.lines(path, encoding), (1, ""))[1]
    return hint[1] if (hint := re.fullmatch('"?sep=([^"])"?', first)) else _DELIMITERS  # Excel's


def _fit(table: Table) -> tuple[bool, bool, float, bool]:
    """How well its delimiter explains the file."""
    width = len(table.columns.names)
    even = sum(len(row.cells) == width for row in table.sample) / max(len(table.sample), 1)
    # One column is what any absent delimiter gives, and spaces split almost any text.
    split = width > 1 and (table.delimiter != " " or even > 0.9)
    return table.known, split and table.delimiter != " ", even * split, width == 1


def _sheets(path: Path, wanted: str | None, is_header: HeaderTest) -> list[Table]:
    visible = records.sheet_names(path)
    names = [name for name in visible if visible[name]]
    if wanted is not None:
        names = [wanted] if wanted in visible else [n for n in visible if key(n) == key(wanted)]
        if not names:
            raise InvalidArgumentError(
                f"{path} has no sheet {wanted!r} (--sheet); it has {listed(visible)}"
            )
    tables = {}
    for name in names:
        read = partial(records.worksheet, path, name)
        if table := _headed(f"{path}, sheet {name!r}", read, None, is_header):
            tables[name] = table
    tables = {name: table for name, table in tables.items() if table.known} or tables
    if len(tables) > 1:
        raise InvalidArgumentError(
            f"{path} has a table on each of the sheets {listed(tables)}; choose one with --sheet"
        )
    return list(tables.values())


def _is_comment(row: Record) -> bool:
    return " ".join(row.cells).startswith(("# ", "% ")) or row.cells == ["#"]


def _extent(row: Record) -> int:
    return max(i for i, cell in enumerate(row.cells, 1) if cell)


def _headed(
    where: str, read: Callable[[], Iterator[Record]], delimiter: str | None, is_header: HeaderTest
) -> Table | None:
    rows = [row for row in islice(read(), _SAMPLE) if not row.fault]
    rows = list(dropwhile(lambda row: _is_comment(row) and not is_header(row.cells), rows))
    if not rows:
        return None
    extents = Counter(_extent(row) for row in rows[len(rows) // 2 :])
    usual = max(extents, key=lambda extent: (extents[extent], extent))
    # A title fills fewer cells than the rows below it.
    full = [row for row in rows if _extent(row) >= usual]
    named = [row for row in rows if is_header(row.cells) and _extent(row) >= min(usual, 2)]
    header = ([row for row in named if row in full] or named or full)[0]
    below = [row for row in rows if row.line > header.line]
    return Table(Columns(where, header.cells), read, delimiter, header.line, bool(named), below)
