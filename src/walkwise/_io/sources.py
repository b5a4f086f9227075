"""Opens a data set of any kind, and picks one graph from it."""

import os
import re
import warnings
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from walkwise._errors import InvalidArgumentError, WalkwiseWarning
from walkwise._io import named, sdf, text
from walkwise._io.edges import open_edges
from walkwise._io.graphml import open_graphml
from walkwise._io.items import Item, Row, Skipped, Source
from walkwise._io.npz import open_npz
from walkwise._io.options import Reading
from walkwise._io.smiles import open_smiles
from walkwise._io.tu import open_tu

_AS_IT_IS = Reading()
_Reader = Callable[[Path, Reading, bool], Source]
# Ignoring one of these would give other graphs than the user asked for.
_ONLY_FOR: dict[str, tuple[str, tuple[_Reader, ...]]] = {
    "featuriser": ("SMILES tables and SDF", (open_smiles, sdf.open_sdf)),
    "features": ("edge lists and GraphML", (open_edges, open_graphml)),
    "directed": ("edge lists and GraphML", (open_edges, open_graphml)),
    "edge_columns": ("edge lists", (open_edges,)),
    "feature_columns": ("edge lists, GraphML and TU", (open_edges, open_graphml, open_tu)),
}
_UNREAD = {
    ".xls": "save it as .xlsx or CSV",
    ".ods": "save it as .xlsx or CSV",
    ".numbers": "export it as .xlsx or CSV",
    ".parquet": "save it as CSV",
    ".zip": "unpack it first",
    ".bz2": "unpack it, or pack it with gzip",
    ".xz": "unpack it, or pack it with gzip",
    ".pt": "save its arrays as .npz",
    ".pkl": "save its arrays as .npz",
    ".mol2": "convert it to SDF",
    ".gml": "convert it to GraphML",
    ".gexf": "convert it to GraphML",
}


def open_source(data: str | Path, reading: Reading = _AS_IT_IS, *, labels: bool = False) -> Source:
    """The data set in a file or folder, or the one that "pyg:CLASS/NAME" names.

    With `labels`, it must have labels, and a molecule without one is skipped.
    """
    for name, allowed in (("decimal", (".", ",")), ("task", ("classification", "regression"))):
        if (value := getattr(reading, name)) not in (None, *allowed):
            raise InvalidArgumentError(f"--{name} takes {' or '.join(allowed)}, got {value!r}")
    path = Path(data).expanduser()
    reader = None if str(data).startswith(named.PREFIX) else _reader(path, reading)
    for name, (kinds, readers) in _ONLY_FOR.items():
        if getattr(reading, name) and reader not in readers:
            message = f"--{name.replace('_', '-')} is ignored for {data}: it is for {kinds}"
            warnings.warn(message, WalkwiseWarning, stacklevel=2)
    if reader is None:
        return named.open_named(str(data), reading, labels)
    try:
        return reader(path, reading, labels)
    except OSError as error:
        raise InvalidArgumentError(
            f"cannot read {error.filename or path}: {error.strerror or error}"
        ) from error


def _reader(path: Path, reading: Reading) -> _Reader:
    kind = text.kind(path)
    if os.path.isdir(path):
        return open_tu
    if not os.path.exists(path):
        hint = "" if kind else "; PyG's data sets are written pyg:TUDataset/MUTAG"
        raise InvalidArgumentError(f"there is no file or folder {path}{hint}")
    if not path.is_file():
        raise InvalidArgumentError(f"{path} is read more than once, so save it as a file first")
    if kind in _UNREAD:
        raise InvalidArgumentError(f"cannot read {path}: {_UNREAD[kind]}")
    if kind == ".npz":
        return open_npz
    if kind in sdf.SUFFIXES:
        return sdf.open_sdf
    if kind in (".graphml", ".graphmlz", ".xml"):
        return open_graphml
    return open_smiles if reading.features is None else open_edges


def pick(source: Source, graph: str | int) -> Item:
    """One graph, by its index from 0 or by its name.

    A whole number is an index if the data set is that long. "name:7" is always a name.
    """
    wanted, row = str(graph).strip(), None
    if re.fullmatch("0|[1-9][0-9]{0,17}", wanted):
        row = next(islice(source.rows(), int(wanted), None), None)
    item = source.build(row or _named(source, wanted))
    if isinstance(item, Skipped):
        raise InvalidArgumentError(f"graph {graph} cannot be read: {item}")
    return item


def _named(source: Source, wanted: str) -> Row:
    name = wanted.removeprefix("name:")
    exact: list[Row] = []
    loose: list[Row] = []
    count, folded = 0, name.casefold()
    for row in source.rows():
        count += 1
        if row.name == name and len(exact) < 10:
            exact.append(row)
        elif row.name and row.name.casefold() == folded and len(loose) < 10:
            loose.append(row)
    if len(exact) == 1:
        return exact[0]
    if exact:
        indices = ", ".join(str(row.index) for row in exact)
        raise InvalidArgumentError(
            f"several graphs are called {name!r}; choose one by its index: {indices}"
        )
    # Not taken for it: C1CCCCC1 and c1ccccc1 are different molecules.
    hint = f"; did you mean {loose[0].name!r}?" if loose else ""
    raise InvalidArgumentError(
        f"there is no graph {name!r}: give a name, or an index from 0 to {count - 1}{hint}"
    )
