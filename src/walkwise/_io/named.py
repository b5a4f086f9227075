"""PyG's own data sets, as pyg:CLASS or pyg:CLASS/NAME."""

import difflib
import inspect
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch_geometric.data import Data, Dataset

from walkwise._errors import InvalidArgumentError
from walkwise._io import limits
from walkwise._io.fingerprints import fingerprint
from walkwise._io.items import Item, Row, Skipped, Source
from walkwise._io.options import Reading
from walkwise._io.stacked import Graph, build, one_hot_labels
from walkwise.chem._parsing import MoleculeError, element_symbols, from_smiles

PREFIX = "pyg:"


def open_named(spec: str, reading: Reading, labels: bool) -> Source:
    dataset = _dataset(spec, reading.root)
    first = dataset[0] if len(dataset) else None
    if not isinstance(first, Data) or first.edge_index is None:
        raise InvalidArgumentError(
            f"{spec} holds {type(first).__name__} without one edge_index, and commands read plain "
            "graphs only; call walkwise.explain on it from Python"
        )
    if labels and first.y is None:
        raise InvalidArgumentError(f"{spec} has no labels")
    molecules = type(dataset).__name__ == "MoleculeNet"  # the others' atoms may be in any order
    targets = None if first.y is None else _targets(dataset)
    classes = None if targets is None else _classes(targets, reading.task, molecules, spec)
    categorical = not molecules and first.x is not None
    categorical = (
        categorical and one_hot_labels(first.x.numpy(), reading.node_labels, spec) is not None
    )

    def rows() -> Iterator[Row]:
        for index in range(len(dataset)):
            data = dataset[index]
            fields = {n: v.numpy() if torch.is_tensor(v) else v for n, v in data.to_dict().items()}
            fields.setdefault("x", torch.ones(data.num_nodes, 1).numpy())
            if targets is not None:
                y = data.y.squeeze(1) if data.y.dim() == 2 else data.y
                fields["y"] = (y.float() if classes is None else y.nan_to_num(-1).long()).numpy()
            names = one_hot_labels(fields["x"], reading.node_labels, spec) if categorical else None
            graph = Graph(fields, None, None if names is None else names.tolist())
            yield Row(index, None, graph, data.smiles if molecules else None)

    def digest() -> str:
        raw = sorted(Path(dataset.raw_dir).glob("*")) if dataset.root else []
        return fingerprint(filter(Path.is_file, raw), reading, spec)

    builder = _build_molecule if molecules else build
    return Source(rows, builder, cache(digest), molecules, len(dataset), lambda: classes)


def _dataset(spec: str, root: Path | None) -> Any:
    import torch_geometric.datasets as datasets

    kind, *arguments = spec.removeprefix(PREFIX).split("/")
    known = {
        name: value
        for name, value in vars(datasets).items()
        if inspect.isclass(value) and issubclass(value, Dataset)
    }
    if kind not in known:
        close = "".join(f"did you mean {n}? " for n in difflib.get_close_matches(kind, known, 1))
        raise InvalidArgumentError(
            f"torch_geometric.datasets has no class {kind!r}; {close}Write pyg:CLASS/NAME, such as "
            "pyg:TUDataset/MUTAG or pyg:Planetoid/Cora"
        )
    signature = inspect.signature(known[kind])
    if "root" in signature.parameters:
        if root is None:
            raise InvalidArgumentError(
                f"{spec} needs --root FOLDER: where PyG finds the data set, or downloads it to"
            )
        arguments.insert(0, str(Path(root).expanduser()))
    try:
        signature.bind(*arguments)
    except TypeError as error:
        raise InvalidArgumentError(f"{spec}: {error}; write pyg:{kind}/NAME") from None
    try:
        with redirect_stdout(sys.stderr):
            return known[kind](*arguments)
    except Exception as error:  # of the network, the disk, or a name that PyG does not know
        raise InvalidArgumentError(
            f"PyG could not load {spec}: {type(error).__name__}: {error}"
        ) from error


def _targets(dataset: Any) -> torch.Tensor:
    stored = getattr(dataset, "y", None)  # at hand if the data set is in memory
    return stored if stored is not None else torch.cat([data.y.flatten() for data in dataset])


def _classes(y: torch.Tensor, task: str | None, molecules: bool, spec: str) -> Sequence[str] | None:
    known = y[y == y].double()
    whole = bool(((known % 1 == 0) & (known >= -1) & (known < limits.CLASSES)).all())
    # MoleculeNet keeps its classes as floats.
    meant = not y.is_floating_point() or (molecules and bool((known <= 1).all()))
    if task == "classification" and not whole:
        raise InvalidArgumentError(f"the labels of {spec} are not classes")
    if task == "regression" or not whole or not (meant or task):
        return None
    return tuple(map(str, range(max(int(known.max()) + 1, 2))))


def _build_molecule(row: Row) -> Item | Skipped:
    item = build(row)
    if isinstance(item, Skipped):
        return item
    try:
        mol = from_smiles(item.name.strip())
    except MoleculeError as error:
        return Skipped(row.index, None, item.name, error.reason)
    numbers = [atom.GetAtomicNum() for atom in mol.GetAtoms()]
    if numbers != item.data.x[:, 0].tolist():
        cause = "the stored graph's atoms are not RDKit's; delete PyG's processed folder"
        return Skipped(row.index, None, item.name, cause)
    elements = [element_symbols()[number] for number in numbers]
    return Item(row.index, item.name, item.data, None, elements, mol, item.name.strip())
