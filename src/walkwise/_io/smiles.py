"""Tables of SMILES, and .smi files."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from walkwise._errors import InvalidArgumentError
from walkwise._io import text
from walkwise._io.columns import Columns, key, listed
from walkwise._io.items import Source
from walkwise._io.molecules import NAMES, Entry, label_column, molecule_source
from walkwise._io.options import Reading
from walkwise._io.records import Record
from walkwise._io.tables import Table, open_table
from walkwise.chem._parsing import MoleculeError, from_smiles

LISTS = (".smi", ".smiles", ".ism", ".cxsmiles")
_USUAL = ("smiles", "canonicalsmiles", "isomericsmiles")
_POSSIBLE = ("smi", "smile", "mol", "molecule", "structure", "drug", "compound")
# Gives a line's SMILES, with its extension in bars if it has one, and the rest.
_LINE = re.compile(r"(\S+(?: \|[^|]*\|)?)\s*(.*)")


def open_smiles(path: Path, reading: Reading, labels: bool) -> Source:
    if text.kind(path) in LISTS and reading.delimiter is None:
        table = _listing(path, reading)
    else:
        table = open_table(path, reading, partial(_is_header, reading.smiles_column))
    table, smiles = _with_smiles(table, reading.smiles_column)
    columns = table.columns
    asked = None if reading.label_column is None else label_column(columns, reading, set(), True)
    name = columns.find(reading.name_column, NAMES, "--name-column", {smiles, asked})
    label = label_column(columns, reading, {smiles, name}, labels)

    def entries() -> Iterator[Entry]:
        for line, cells, fault in table:
            if fault:
                yield Entry(line, cells[0], fault=fault)
            elif cells != columns.names:  # joined files repeat their header
                called = "" if name is None else str(cells[name])
                yield Entry(line, cells[smiles], called, "" if label is None else cells[label])

    labelled = None if label is None else f"{columns.where}, column {columns.names[label]!r}"
    return molecule_source(
        path, reading, entries, labelled=labelled, needs_label=labels, delimiter=table.delimiter
    )


def _is_header(wanted: str | None, cells: Sequence[str]) -> bool:
    if wanted is not None and not wanted.isdigit():
        return key(wanted) in map(key, cells)
    return any(key(cell) in _USUAL + _POSSIBLE for cell in cells)


def _parses(cell: str) -> bool:
    try:
        from_smiles(cell)
    except MoleculeError:
        return False
    return True


def _with_smiles(table: Table, wanted: str | None) -> tuple[Table, int]:
    """The column of SMILES, and the table, which may turn out to have no header."""
    columns, flag = table.columns, "--smiles-column"
    found = columns.find(wanted, ("smiles",), flag)
    if found is None:
        held = [i for i in range(len(columns.names)) if _holds_smiles(table, i)]
        named = [i for i, name in enumerate(columns.names) if "smiles" in key(name)]
        named = [i for i in named if i in held] or [
            i for i in named if key(columns.names[i]) in _USUAL
        ]
        likely = named or [
            i for i in held if key(columns.names[i]) in _POSSIBLE or _parses(columns.names[i])
        ]
        if not likely:
            raise InvalidArgumentError(_no_smiles(table, held))
        found = columns.only(likely, "hold SMILES", flag)
    unnamed = wanted is None or wanted.isdigit()
    return table.without_header() if unnamed and _parses(columns.names[found]) else table, found


def _holds_smiles(table: Table, column: int) -> bool:
    rows = [row.cells for row in table.sample[:20]] or [list(table.columns.names)]
    cells = [row[column] for row in rows if column < len(row) and row[column]]
    return 2 * sum(map(_parses, cells)) >= len(cells) > 0


def _no_smiles(table: Table, held: Sequence[int]) -> str:
    columns = table.columns
    start = f"{columns.where} has no column called 'smiles': line {table.start} has "
    start += listed(columns.names)
    if held:
        return (
            f"{start}. Column {held[0] + 1} seems to hold them: pass --smiles-column {held[0] + 1}"
        )
    split = " (and --delimiter, if the cells are split wrongly)" if table.delimiter else ""
    return (
        f"{start}. Name it with --smiles-column{split}; or, if this is an edge list, give its "
        "feature table with --features"
    )


def _listing(path: Path, reading: Reading) -> Table:
    """A SMILES and a name on each line, or the columns that a header gives."""
    encoding = text.encoding_of(path, reading.encoding)

    def read(width: int) -> Iterator[Record]:
        for number, line in text.lines(path, encoding):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            if "\t" in line.strip():
                cells = [cell.strip() for cell in line.split("\t")]
            else:
                first, rest = _LINE.findall(line.strip())[0]
                cells = [first, *rest.split(None, width - 2)]
            yield Record(number, cells)

    sample = list(islice(read(0), 100))
    if sample and _is_header(reading.smiles_column, sample[0].cells[:1]):
        start, names = sample[0].line, sample[0].cells
    else:
        tabbed = max((len(row.cells) for row in islice(read(2), 100)), default=2)
        start, names = 0, ["smiles", "name", *map(str, range(3, tabbed + 1))]
    columns = Columns(str(path), names)
    return Table(columns, partial(read, len(names)), None, start, True, sample[bool(start) :])
