"""What SMILES tables and SDF share: their names, their labels, and the step to a graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from walkwise._errors import InvalidArgumentError
from walkwise._io.code import load_object, split_spec
from walkwise._io.columns import LABELS, NOTES, Columns, key, listed
from walkwise._io.fingerprints import fingerprint
from walkwise._io.items import Item, Row, Skipped, Source
from walkwise._io.labels import Labels, learn_labels
from walkwise._io.numbers import is_missing
from walkwise._io.options import Reading
from walkwise.chem._graphs import Featuriser, featurised
from walkwise.chem._parsing import (
    MoleculeError,
    element_symbols,
    from_block,
    from_smiles,
    shortened,
    toolkit,
)

_THINGS = ("compound", "molecule", "mol", "drug", "chemical", "cmpd", "chembl", "zinc")
NAMES = ("name", *(f"{thing}name" for thing in _THINGS), "title", "id")
NAMES += (*(f"{thing}id" for thing in _THINGS), "moleculechemblid", "identifier", "cid", "compound")
_COUNTERS = ("", "#", "num", "no", "nr", "number", "index", "idx", "row", "unnamed0")


class Entry(NamedTuple):
    """The text of one molecule: a SMILES or a mol block."""

    line: int
    text: str
    name: str = ""
    label: str = ""
    fault: str = ""


def label_column(
    columns: Columns, reading: Reading, taken: set[int | None], needed: bool
) -> int | None:
    """The column that was asked for, or has a usual header, or is the only one left."""
    if reading.label_column is None and not needed:
        return None
    found = columns.find(reading.label_column, LABELS, "--label-column", taken)
    if found is not None:
        return found
    left = [
        i
        for i, name in enumerate(map(key, columns.names))
        if i not in taken and name not in NAMES + NOTES + _COUNTERS and "smiles" not in name
    ]
    if not left:
        raise InvalidArgumentError(
            f"{columns.where} has no column of labels; it has {listed(columns.names)} "
            "(--label-column chooses one)"
        )
    return columns.only(left, "may hold the labels", "--label-column")


@dataclass(frozen=True)
class _Builder:
    """A featuriser from a file travels to other processes by its name."""

    given: str | Callable[[Any], Any] | None
    blocks: bool
    labels: Labels | None
    needs_label: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _Builder, (self.given, self.blocks, self.labels, self.needs_label)

    @cached_property
    def featuriser(self) -> Featuriser | None:
        if isinstance(self.given, str):
            return Featuriser(load_object(self.given, "--featuriser"))
        return None if self.given is None else Featuriser(self.given)

    def __call__(self, row: Row) -> Item | Skipped:
        entry: Entry = row.content
        try:
            return self._item(row.index, entry)
        except MoleculeError as error:
            shown = entry.name if self.blocks else entry.text
            return Skipped(row.index, row.line, shortened(shown), error.reason)

    def _item(self, index: int, entry: Entry) -> Item:
        if entry.fault:
            raise MoleculeError(entry.fault)
        mol = from_block(entry.text) if self.blocks else from_smiles(entry.text)
        label = None if self.labels is None else self.labels(entry.label)
        if label is None and self.needs_label:
            odd = f"the label {shortened(entry.label)!r} is not a number"
            raise MoleculeError("no label" if is_missing(entry.label) else odd)
        smiles = toolkit().MolToSmiles(mol) if self.blocks else entry.text
        mol, data = featurised(mol, None if self.blocks else smiles, self.featuriser)
        if label is not None:
            data.y = torch.tensor([label])
        if self.featuriser is None:
            numbers = data.x.numpy()[:, 0].tolist()
        else:
            numbers = [mol.GetAtomWithIdx(i).GetAtomicNum() for i in range(mol.GetNumAtoms())]
        elements = list(map(element_symbols().__getitem__, numbers))
        return Item(index, entry.name or smiles, data, node_labels=elements, mol=mol, smiles=smiles)


def molecule_source(
    path: Path,
    reading: Reading,
    entries: Callable[[], Iterator[Entry]],
    *,
    labelled: str | None,
    needs_label: bool,
    delimiter: str | None = None,
    blocks: bool = False,
) -> Source:
    """`labelled` names the column of labels in messages, if there is one."""
    toolkit()
    if next(entries(), None) is None:
        raise InvalidArgumentError(f"{path} has no molecules")
    labels = None
    if labelled is not None:
        labels = learn_labels(
            lambda: ((entry.line, entry.label) for entry in entries()), reading, delimiter, labelled
        )
    given = reading.featuriser
    if isinstance(given, str):
        file, name = split_spec(given, "--featuriser")
        given = f"{file.resolve()}:{name}"
    build = _Builder(given, blocks, labels, needs_label)
    _ = build.featuriser  # a wrong one is refused now, not at each row

    def rows() -> Iterator[Row]:
        for index, entry in enumerate(entries()):
            yield Row(index, entry.line, entry, entry.name or (None if blocks else entry.text))

    return Source(
        rows,
        build,
        cache(partial(fingerprint, [path], reading, needs_label)),
        molecules=True,
        classes=lambda: None if labels is None else labels.classes,
    )
