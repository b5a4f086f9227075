"""The rows of a delimited file or of a worksheet, each with its line."""

import csv
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from walkwise._errors import InvalidArgumentError
from walkwise._extras import require
from walkwise._io import limits, text
from walkwise._io.numbers import Stored

_LINES_IN_A_CELL = 200
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"


class Record(NamedTuple):
    """A row that is not empty. With a `fault`, its only cell is its text."""

    line: int
    cells: list[str]
    fault: str = ""


def _trimmed(cell: str) -> str:
    return cell.strip() if cell.isascii() else cell.strip().strip(_INVISIBLE).strip()


def delimited(path: Path, encoding: str, delimiter: str) -> Iterator[Record]:
    """One `csv.reader` for the whole file would let a stray quote swallow the rows after it."""
    lines = text.lines(path, encoding)
    ahead: deque[tuple[int, str]] = deque()
    while numbered := (ahead.popleft() if ahead else next(lines, None)):
        number, line = numbered
        cells: list[str] | None
        if '"' not in line:
            cells = line.split(None if delimiter == " " else delimiter)
        elif (cells := _quoted([line], delimiter)[0]) is None:
            ahead.extend(islice(lines, _LINES_IN_A_CELL - len(ahead)))
            cells, used = _quoted([line, *(later for _, later in ahead)], delimiter)
            for _ in range(used - 1):
                ahead.popleft()
        if cells is None:
            yield Record(number, [line], "a quote is not closed")
        elif any(cells := list(map(_trimmed, cells))):
            yield Record(number, cells)


def _quoted(lines: list[str], delimiter: str) -> tuple[list[str] | None, int]:
    """The first record of these lines, and how many it takes."""
    closed = len(lines) == 1 and lines[0].count('"') % 2 == 0
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=not closed)
    try:
        cells = next(reader)
    except csv.Error:
        return None, 1
    if closed and cells[-1].endswith("\n"):
        return None, 1
    return cells, reader.line_num


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    require("Reading a workbook", "openpyxl")
    import openpyxl

    limits.check_archive(path, limits.WORKBOOK)
    try:
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):  # of styles, which are not read
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield book
    except InvalidArgumentError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile and the XML parser raise
        raise InvalidArgumentError(f"cannot read the workbook {path}: {error}") from error


def sheet_names(path: Path) -> dict[str, bool]:
    """Each sheet's name, and whether it is visible."""
    with _workbook(path) as book:
        return {sheet.title: sheet.sheet_state == "visible" for sheet in book.worksheets}


def worksheet(path: Path, name: str) -> Iterator[Record]:
    with _workbook(path) as book:
        sheet = book[name]
        sheet.reset_dimensions()  # some writers declare too few rows
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > limits.SHEET_ROWS:
                raise InvalidArgumentError(f"{path} has more than {limits.SHEET_ROWS:,} rows")
            if any(cells := list(map(_shown, row))):
                yield Record(number, cells)


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else _trimmed(str(value))
    if value % 1 or abs(value) >= 1e16:
        return Stored(value)
    digits = cell.number_format  # "000" shows the id 7 as 007
    return Stored(str(int(value)).zfill(0 if digits.strip("0") else len(digits)))
