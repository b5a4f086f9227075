"""Turns a column of labels into classes or regression values."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from walkwise._errors import InvalidArgumentError
from walkwise._io import limits
from walkwise._io.numbers import decimal_mark, is_missing, number
from walkwise._io.options import Reading

_WHOLE_CLASSES = 20  # more whole numbers than this are counts or measurements


def _folded(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")


@dataclass(frozen=True)
class Labels:
    """How the cells of one column are read.

    Attributes:
        classes: Their names; None for regression.
        codes: The class of each number, or of each text in lower case.
    """

    mark: str
    classes: tuple[str, ...] | None = None
    codes: dict[float | str, int] = field(default_factory=dict)

    def __call__(self, cell: str) -> float | int | None:
        """None where the cell has no label."""
        value = number(cell, self.mark)
        if self.classes is None:
            return value
        return self.codes.get(_folded(cell) if value is None else value)


def learn_labels(
    cells: Callable[[], Iterable[tuple[int, str]]],
    reading: Reading,
    delimiter: str | None,
    where: str,
) -> Labels:
    """Looks at the whole column, and keeps no more of it than the classes."""
    mark = decimal_mark(cells(), reading.decimal, delimiter, where)
    values: set[float] = set()
    words: dict[str, str] = {}
    lead = 0  # of numbers over words
    for _, cell in cells():
        if (value := number(cell, mark)) is not None:
            lead += 1
            if len(values) <= limits.CLASSES:
                values.add(value)
        elif not is_missing(cell):
            lead -= 1
            if len(words) <= limits.CLASSES:
                words.setdefault(_folded(cell), cell)
    if not values and (not words or reading.task == "regression"):
        missing = "numbers" if words else "labels"
        raise InvalidArgumentError(f"{where} has no {missing}; choose another with --label-column")
    if lead > 0:
        words = {}  # such as ">10" among measurements: those rows have no label
    few = len(values) <= _WHOLE_CLASSES and all(value.is_integer() for value in values)
    if reading.task == "regression" or (reading.task is None and not few):
        return Labels(mark)
    if not words and values <= {0, 1}:
        values = {0.0, 1.0}  # a file of actives only is still class 1
    if len(values) + len(words) > limits.CLASSES:
        raise InvalidArgumentError(
            f"{where} has more than {limits.CLASSES:,} classes; choose another with --label-column"
        )
    names: dict[float | str, str] = {value: f"{value:.15g}" for value in sorted(values)}
    names.update(sorted(words.items()))
    return Labels(mark, tuple(names.values()), {label: i for i, label in enumerate(names)})
