"""SDF, cut into records here so that RDKit can parse them elsewhere and lines are known."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from walkwise._errors import InvalidArgumentError
from walkwise._io import limits, text
from walkwise._io.columns import Columns, key
from walkwise._io.items import Source
from walkwise._io.molecules import NAMES, Entry, label_column, molecule_source
from walkwise._io.options import Reading

SUFFIXES = (".sdf", ".sd", ".mol")
_FIELD = re.compile(r"^>[^<\n]*<(.+)>.*\n(?!>\s+<)(.*)", re.MULTILINE)
_FIELDS_SEEN_IN = 1_000  # records


def open_sdf(path: Path, reading: Reading, labels: bool) -> Source:
    encoding = text.encoding_of(path, reading.encoding)
    if next(_blocks(path, encoding), None) is None:
        raise InvalidArgumentError(f"{path} is empty")
    headers = {
        key(name): name
        for _, block in islice(_blocks(path, encoding), _FIELDS_SEEN_IN)
        for name, _ in _FIELD.findall(block)
    }
    columns, keys = Columns(str(path), list(headers.values())), list(headers)
    name = columns.find(reading.name_column, NAMES, "--name-column")
    label = label_column(columns, reading, {name}, labels)

    def entries() -> Iterator[Entry]:
        for line, block in _blocks(path, encoding):
            fields = {}
            if name is not None or label is not None:
                fields = {key(field): value.strip() for field, value in _FIELD.findall(block)}
            title = block.partition("\n")[0].strip()
            field = "" if name is None else fields.get(keys[name], "")
            called = title or field if reading.name_column is None else field or title
            yield Entry(line, block, called, "" if label is None else fields.get(keys[label], ""))

    labelled = None if label is None else f"{path}, field {columns.names[label]!r}"
    return molecule_source(
        path, reading, entries, labelled=labelled, needs_label=labels, blocks=True
    )


def _blocks(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    start, size = 1, 0
    lines: list[str] = []
    for number, line in text.lines(path, encoding):
        if line.startswith("$$$$"):
            yield from _block(start, lines)
            start, size, lines = number + 1, 0, []
            continue
        lines.append(line)
        if (size := size + len(line) + 1) > limits.RECORD:
            raise InvalidArgumentError(
                f"{path}, line {start}: no $$$$ ends this record in {limits.RECORD:,} characters"
            )
    yield from _block(start, lines)


def _block(start: int, lines: list[str]) -> Iterator[tuple[int, str]]:
    """Three lines come before the counts. Editors add blank ones, and drop a blank title."""
    if not any(map(str.strip, lines)):
        return
    counts = next(
        (i for i, line in enumerate(lines) if line.rstrip()[-5:] in ("V2000", "V3000")), 3
    )
    extra = counts - 3 if counts > 3 and not "".join(lines[: counts - 3]).strip() else 0
    yield start + extra, "\n" * (3 - counts) + "\n".join(lines[extra:]) + "\n"
