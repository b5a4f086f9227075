"""Opens a data set of any kind, and picks one graph from it."""

import re
from itertools import islice
from pathlib import Path

from walkwise._errors import InvalidArgumentError
from walkwise._io import sdf, text
from walkwise._io.items import Item, Row, Skipped, Source
from walkwise._io.npz import open_npz
from walkwise._io.options import Reading
from walkwise._io.smiles import open_smiles
from walkwise._io.tu import open_tu

_AS_IT_IS = Reading()


def open_source(data: str | Path, reading: Reading = _AS_IT_IS, *, labels: bool = False) -> Source:
    path = Path(data).expanduser()
    if not path.exists():
        raise InvalidArgumentError(f"there is no file or folder {path}")
    if path.is_dir():
        return open_tu(path, reading, labels)
    if text.kind(path) == ".npz":
        return open_npz(path, reading, labels)
    if text.kind(path) in sdf.SUFFIXES:
        return sdf.open_sdf(path, reading, labels)
    return open_smiles(path, reading, labels)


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
