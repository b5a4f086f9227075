"""Numbers as people write them."""

import math
import re
from collections.abc import Iterable

from walkwise._errors import InvalidArgumentError

_MISSING = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "<na>", "nd", "n.d.", "-", "--", "?"}
_MISSING |= {"\u2013", "\u2014"}
_SIGNS = {0xFF00 + i: chr(0x20 + i) for i in range(1, 0x5F)}  # the full-width forms
_SIGNS |= dict.fromkeys(map(ord, "\u2212\u2013"), "-")
_SIGNS |= dict.fromkeys(map(ord, "\xa0\u202f\u2009\u2019'"), " ")  # between thousands
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


class Stored(str):
    """A cell that the file holds as a number, so that its point is a decimal point."""


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def number(cell: str, mark: str) -> float | None:
    """The finite number in a cell, where `mark` is the decimal mark."""
    if isinstance(cell, Stored):
        mark = "."
    cell = cell.translate(_SIGNS)
    if cell.endswith("-"):  # as ledgers write negative amounts
        cell = f"-{cell[:-1]}"
    elif cell.startswith("(") and cell.endswith(")"):
        cell = f"-{cell[1:-1]}"
    if not _FORMS[mark].fullmatch(cell):
        return None
    digits = cell.replace(" ", "").replace("," if mark == "." else ".", "")
    value = float(digits.replace(",", "."))
    return value if math.isfinite(value) else None


def decimal_mark(
    cells: Iterable[tuple[int, str]], given: str | None, delimiter: str | None, where: object
) -> str:
    """The mark that these cells use. Each comes with its line."""
    if given is not None:
        return given
    proofs: dict[str, str] = {}
    doubt = None
    for line, cell in cells:
        if not ("," in cell or ("." not in proofs and "." in cell)) or isinstance(cell, Stored):
            continue
        marks = [mark for mark in ".," if number(cell, mark) is not None]
        if len(marks) == 1:
            proofs.setdefault(marks[0], f"{cell!r} on line {line}")
        elif marks and doubt is None and ("," in cell or delimiter == ";"):
            doubt = f"{where}, line {line}: {cell!r} may have a decimal mark or a thousands mark"
    advice = "settle it with --decimal . or --decimal ,"
    if len(proofs) == 2:
        raise InvalidArgumentError(
            f"{where} has decimal points ({proofs['.']}) and commas ({proofs[',']}); {advice}"
        )
    if doubt and not proofs:
        raise InvalidArgumentError(f"{doubt}; {advice}")
    return next(iter(proofs), ".")
