"""Tables that are safe to open in a spreadsheet."""

import csv
import os
from collections.abc import Mapping, Sequence
from typing import Any

from walkwise._atomic import replacing

_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # with their full-width forms


def _cell(value: Any) -> Any:
    if hasattr(value, "tolist"):  # from NumPy or torch
        value = value.tolist()
    if value is None or isinstance(value, int | float):
        return value if value == value else None
    text = str(value)
    return (
        f"'{text}" if text.lstrip().startswith(_FORMULA) or text.startswith(("\t", "\r")) else text
    )


def write_csv(path: str | os.PathLike[str], columns: Mapping[str, Sequence[Any]]) -> None:
    """UTF-8, whole or not at all. Text that would start a formula gets a leading apostrophe."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, row) for row in zip(*columns.values(), strict=True))
