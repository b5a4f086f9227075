"""Numbers as people write them."""

import math
import re
from collections.abc import Iterable

from walkwise._errors import InvalidArgumentError

_MISSING = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "<na>", "nd", "n.d.", "-", "--", "?"}
_MISSING |= {"\u2013", "\u2014"}
_SIGNS = str.maketrans(
    {"\u2212": "-", "\u2013": "-"} | dict.fromkeys("\xa0\u202f\u2009\u2019'", " ")
)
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
        if isinstance(cell, Stored) or not ("," in cell or ("." in cell and "." not in proofs)):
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
