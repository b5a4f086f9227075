"""An edge list with its feature table."""

import warnings
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unicodedata import normalize

import numpy as np

from walkwise._errors import InvalidArgumentError, WalkwiseWarning
from walkwise._io import limits, text
from walkwise._io.columns import key, listed
from walkwise._io.fingerprints import fingerprint
from walkwise._io.items import Row, Source
from walkwise._io.nodes import Nodes, numbers_in, read_nodes
from walkwise._io.numbers import decimal_mark
from walkwise._io.options import Reading
from walkwise._io.stacked import Array, Graph, build
from walkwise._io.tables import WORKBOOKS, Table, open_table

_ENDS = [
    ("source", "target"),
    ("source", "destination"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("sender", "receiver"),
    ("payer", "payee"),
]
WEIGHTS = ("weight", "edgeweight")
_NO_WEIGHT = "fill it in, or leave the weights out with --edge-columns SOURCE,TARGET"
_SUMS = ("total", "totals", "grandtotal", "sum")


def open_edges(path: Path, reading: Reading, labels: bool) -> Source:
    assert reading.features is not None
    features = Path(reading.features).expanduser()
    if not features.is_file():
        raise InvalidArgumentError(f"there is no file {features} (--features)")
    for file in (path, features):
        limits.check_size(file, file.stat().st_size, limits.IN_MEMORY)
    for_nodes = for_edges = reading
    if (
        reading.sheet is not None
        and "," in reading.sheet
        and text.kind(path) == text.kind(features) in WORKBOOKS
    ):
        first, _, second = reading.sheet.partition(",")
        for_edges, for_nodes = replace(reading, sheet=first), replace(reading, sheet=second)
    nodes = read_nodes(features, for_nodes, labels)
    table = open_table(path, for_edges, partial(_is_header, reading.edge_columns))
    table, ends, weight = _columns(table, reading.edge_columns, nodes)

    edge_index, given = _read(table, ends, weight, nodes, reading)
    last = next(reversed(nodes.ids))
    if key(last) in _SUMS and not (edge_index == nodes.ids[last]).any():
        message = (
            f"the last row of {features} is read as a node, {last!r}; delete it if it is a sum"
        )
        warnings.warn(message, WalkwiseWarning, stacklevel=3)
    graph = joined(nodes, edge_index, given, bool(reading.directed), table.columns.where)

    def rows() -> Iterator[Row]:
        yield Row(0, None, graph, path.name)

    digest = cache(partial(fingerprint, [path], replace(reading, features=features)))
    return Source(rows, build, digest, False, 1, lambda: nodes.classes, nodes.features)


def _read(
    table: Table, ends: Sequence[int], weight: int | None, nodes: Nodes, reading: Reading
) -> tuple[Array, Array | None]:
    columns, mark = table.columns, "."
    if weight is not None:
        cells = ((row.line, row.cells[weight]) for row in table if not row.fault)
        mark = decimal_mark(cells, reading.decimal, table.delimiter, columns.where)
    # macOS writes an accent apart from its letter, and the two files may differ in that.
    ids = {
        normalize(form, name): i
        for name, i in nodes.ids.items()
        if not name.isascii()
        for form in ("NFC", "NFD")
    } | nodes.ids
    pairs, weights = array("q"), array("f")
    for row in table:
        if row.fault:
            raise InvalidArgumentError(f"{columns.where}, line {row.line}: {row.fault}")
        names = row.cells[ends[0]], row.cells[ends[1]]
        try:
            pairs.extend((ids[names[0]], ids[names[1]]))
        except KeyError as error:
            raise InvalidArgumentError(
                f"{columns.where}, line {row.line}: the node {error.args[0][:80]!r} is not in "
                f"{reading.features}, which has {listed(nodes.ids)}; add it there, or choose the "
                "columns with --edge-columns and --name-column"
            ) from None
        if weight is not None:
            weights.extend(numbers_in(row, [weight], mark, columns, _NO_WEIGHT, " to ".join(names)))
    if not pairs:
        raise InvalidArgumentError(f"{columns.where} has no edges")
    edge_index = np.array(pairs, np.int64).reshape(-1, 2).T
    return edge_index, None if weight is None else np.array(weights, np.float32)


def _usual_ends(cells: Sequence[str]) -> list[int] | None:
    """Finds "from" and "to", or else "from_account" and "to_account"."""
    keys = [key(cell) for cell in cells]
    pairs = [
        [i, keys.index(other)]
        for source, target in _ENDS
        for i, name in enumerate(keys)
        if name.startswith(source) and (other := target + name.removeprefix(source)) in keys
    ]
    plain = [pair for pair in pairs if (keys[pair[0]], keys[pair[1]]) in _ENDS]
    return plain[0] if plain else pairs[0] if len(pairs) == 1 else None


def _is_header(wanted: str | None, cells: Sequence[str]) -> bool:
    if wanted is None or wanted[:1].isdigit():
        return _usual_ends(cells) is not None
    return {key(name) for name in wanted.split(",")} <= set(map(key, cells))


def _columns(table: Table, wanted: str | None, nodes: Nodes) -> tuple[Table, list[int], int | None]:
    """The columns of the two ends and of the weight, and the table, which may have no header."""
    columns = table.columns
    if wanted is not None:
        chosen = [columns.named(name, "--edge-columns") for name in wanted.split(",")]
        if len(set(chosen)) != len(chosen) or len(chosen) not in (2, 3):
            raise InvalidArgumentError(
                f"--edge-columns takes SOURCE,TARGET or SOURCE,TARGET,WEIGHT, got {wanted!r}"
            )
        ends, weight = chosen[:2], chosen[2] if len(chosen) == 3 else None
    else:
        first = int(not columns.names[0])  # pandas writes its index there
        ends = _usual_ends(columns.names) or [first, first + 1]
        weight = columns.find(None, WEIGHTS, "--edge-columns", ends)
        if ends[1] >= len(columns.names):
            raise InvalidArgumentError(
                f"{columns.where} needs two columns of nodes, but line {table.start} has "
                f"{listed(columns.names)}; if the cells are split wrongly, pass --delimiter"
            )
    if table.known or not columns.names[0] or not any(columns.names[i] in nodes.ids for i in ends):
        return table, ends, weight
    if wanted is None and len(columns.names) > 2:
        raise InvalidArgumentError(
            f"{columns.where} has no header, so its third column may or may not be the weight; "
            "pass --edge-columns 1,2,3 or --edge-columns 1,2"
        )
    return table.without_header(), ends, weight


def joined(
    nodes: Nodes, edge_index: Array, weights: Array | None, directed: bool, where: str
) -> Graph:
    names = list(nodes.ids)
    if not directed:
        edge_index, weights = _both_ways(edge_index, weights, names, where)
    fields = {"x": nodes.x, "edge_index": edge_index, "edge_weight": weights, "y": nodes.y}
    present = {name: value for name, value in fields.items() if value is not None}
    return Graph(present, names, nodes.categories)


def _both_ways(
    edge_index: Array, weights: Array | None, names: Sequence[str], where: str
) -> tuple[Array, Array | None]:
    """Sorted and merged like PyG's `to_undirected`, which would double a weight given both ways."""
    count = len(names)
    keys, merged = np.unique(edge_index[0] * count + edge_index[1], return_inverse=True)
    both = np.concatenate([keys, keys % count * count + keys // count])
    keys, first, back = np.unique(both, return_index=True, return_inverse=True)
    if weights is not None:
        sums = np.tile(np.bincount(merged, weights), 2)
        if (unequal := ~np.isclose(sums, sums[first][back], rtol=1e-6, atol=0)).any():
            i, j = divmod(int(both[unequal.argmax()]), count)
            raise InvalidArgumentError(
                f"{where}: the edge between {names[i]!r} and {names[j]!r} has another weight each "
                "way; pass --directed to keep the edges as they are listed"
            )
        weights = sums[first].astype(np.float32)
    return np.stack(np.divmod(keys, count)), weights
