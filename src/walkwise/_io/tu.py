"""Folders in the TU format, read as PyG's `TUDataset` reads them, with nothing written."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from walkwise._errors import InvalidArgumentError
from walkwise._io import limits, text
from walkwise._io.columns import listed
from walkwise._io.fingerprints import fingerprint
from walkwise._io.items import CONSTANT, Feature, Source
from walkwise._io.options import Reading
from walkwise._io.stacked import Array, Stacked, category_names


class _Files:
    """The files NAME_part.txt of one data set."""

    def __init__(self, folder: Path, encoding: str | None) -> None:
        found = sorted(folder.glob("[!.]*_A.txt")) or sorted(folder.glob("raw/[!.]*_A.txt"))
        if len(found) != 1:
            what = f"several: {listed([file.name for file in found])}" if found else "none"
            raise InvalidArgumentError(
                f"a folder is read in the TU format, which has one file NAME_A.txt in it or in "
                f"raw/, but {folder} has {what}. PyG's other data sets go by name, such as "
                "pyg:Planetoid/Cora with --root"
            )
        self.prefix = str(found[0]).removesuffix("A.txt")
        self.encoding = encoding
        self.used: list[Path] = []

    def path(self, part: str) -> Path:
        return Path(f"{self.prefix}{part}.txt")

    def has(self, part: str) -> bool:
        return self.path(part).is_file()

    def read(
        self, part: str, dtype: Any, rows: int | None = None, width: int | None = None
    ) -> Array:
        path = self.path(part)
        encoding = text.encoding_of(path, self.encoding)
        limits.check_size(path, path.stat().st_size, limits.IN_MEMORY)
        self.used.append(path)
        place = (0, "")

        def lines() -> Iterator[str]:
            nonlocal place
            for place in text.lines(path, encoding):
                if place[1].strip():
                    yield place[1]

        if next(lines(), None) is None:
            raise InvalidArgumentError(f"{path} is empty")
        try:
            array = np.loadtxt(lines(), dtype, delimiter=",", comments=None, ndmin=2)
        except InvalidArgumentError:
            raise
        except ValueError:
            kind = "whole numbers" if dtype is np.int64 else "numbers"
            raise InvalidArgumentError(
                f"{path}, line {place[0]}: expected {kind} separated by commas, as many on each "
                f"line, got {place[1][:80]!r}"
            ) from None
        if width is not None and array.shape[1] != width:
            raise InvalidArgumentError(f"{path} has {array.shape[1]} numbers a line, not {width}")
        if rows is not None and len(array) != rows:
            raise InvalidArgumentError(
                f"{path} has {len(array):,} lines, but there are {rows:,} {part.split('_')[0]}s"
            )
        return array

    def refuse(self, part: str, bad: Array | np.bool_, cause: str) -> None:
        """Names the first line for which `bad` holds, if there is one."""
        if bad.any():
            path = self.path(part)
            lines = text.lines(path, text.encoding_of(path, self.encoding))
            filled = (numbered for numbered in lines if numbered[1].strip())
            first = int(bad.argmax())
            number, line = next(numbered for i, numbered in enumerate(filled) if i == first)
            raise InvalidArgumentError(f"{path}, line {number}: {cause}: {line[:80]!r}")


def open_tu(folder: Path, reading: Reading, labels: bool) -> Source:
    files = _Files(folder, reading.encoding)
    graph = files.read("graph_indicator", np.int64, width=1)[:, 0] - 1
    steps = np.diff(graph, prepend=-1)
    order = "graph ids must start at 1 and rise in steps of 1"
    files.refuse("graph_indicator", (steps < 0) | (steps > 1) | (graph < 0), order)
    node_ptr = np.searchsorted(graph, np.arange(graph[-1] + 2))

    pairs = files.read("A", np.int64, width=2) - 1
    outside = ((pairs < 0) | (pairs >= len(graph))).any(1)
    files.refuse("A", outside, f"node ids run from 1 to {len(graph):,}")
    files.refuse("A", graph[pairs[:, 0]] != graph[pairs[:, 1]], "the edge joins two graphs")
    # PyG drops self-loops, sorts the edges, and adds up the features of repeated ones.
    kept = pairs[:, 0] != pairs[:, 1]
    keys, merged = np.unique(pairs[kept, 0] * len(graph) + pairs[kept, 1], return_inverse=True)
    edge_index = np.stack(np.divmod(keys, len(graph)))
    edges = {}
    if files.has("edge_labels"):
        codes = _one_hot(files, "edge_labels", files.read("edge_labels", np.int64, len(pairs)))
        edges["edge_attr"] = np.zeros((len(keys), codes.shape[1]), np.float32)
        np.add.at(edges["edge_attr"], merged, codes[kept])

    x, node_labels, features = _nodes(files, reading, len(graph))
    y, classes = _targets(files, len(node_ptr) - 1, reading.task)
    if y is None and labels:
        raise InvalidArgumentError(f"there are no labels: {files.path('graph_labels')} is missing")
    stacked = Stacked(
        node_ptr,
        np.searchsorted(edge_index[0], node_ptr),
        edge_index - node_ptr[graph[edge_index[0]]],
        {"x": x},
        edges,
        {} if y is None else {"y": y},
        node_labels=node_labels,
    )
    source = stacked.source(partial(fingerprint, files.used, reading), classes)
    return replace(source, features=features)


def _one_hot(files: _Files, part: str, labels: Array) -> Array:
    far = (labels.astype(float) - labels.min(0) >= limits.CATEGORIES).any(1)
    files.refuse(part, far, f"the labels span more than {limits.CATEGORIES:,} values")
    labels = labels - labels.min(0)
    widths = labels.max(0) + 1
    size = 4 * len(labels) * int(widths.sum())
    limits.check_size(f"the one-hot code of {files.path(part)}", size, limits.IN_MEMORY)
    codes = np.zeros((len(labels), widths.sum()), np.float32)
    np.put_along_axis(codes, labels + widths.cumsum() - widths, 1, axis=1)
    return codes


def _nodes(
    files: _Files, reading: Reading, count: int
) -> tuple[Array, Array | None, list[Feature]]:
    present = [part for part in ("labels", "attributes") if files.has(f"node_{part}")]
    parts, columns, names = {}, {}, None
    if "labels" in present:
        labels = files.read("node_labels", np.int64, count)
        parts["labels"] = _one_hot(files, "node_labels", labels)
        first = labels[:, 0]
        span = range(first.min(), first.max() + 1)
        called = category_names(reading.node_labels, span, files.path("node_labels"))
        names = called[first - span[0]]
        columns["labels"] = [
            Feature.of_label(value, name if reading.node_labels else None)
            for value, name in zip(span, called, strict=True)
        ] + [
            Feature.of_label(f"{value} in column {at}")
            for at, column in enumerate(labels.T[1:], 2)
            for value in range(column.min(), column.max() + 1)
        ]
    elif reading.node_labels is not None:
        raise InvalidArgumentError(f"--node-labels needs the file {files.path('node_labels')}")
    wanted = present[:1]
    if reading.feature_columns is not None:
        wanted = [part.strip().lower() for part in reading.feature_columns.split(",")]
        if not set(wanted) <= set(present):
            raise InvalidArgumentError(
                f"--feature-columns chooses among this TU folder's node files ({listed(present)}), "
                f"got {reading.feature_columns!r}"
            )
    if "attributes" in wanted:
        parts["attributes"] = files.read("node_attributes", np.float32, count)
        files.refuse("node_attributes", ~np.isfinite(parts["attributes"]).all(1), "not finite")
        width = parts["attributes"].shape[1]
        columns["attributes"] = [Feature(f"node attribute {at + 1}") for at in range(width)]
    x = np.hstack([parts[part] for part in wanted] or [np.ones((count, 1), np.float32)])
    return x, names, [feature for part in wanted for feature in columns[part]] or [CONSTANT]


def _targets(
    files: _Files, count: int, task: str | None
) -> tuple[Array | None, Sequence[str] | None]:
    """Like PyG, it prefers the graphs' attributes to their labels."""
    present = [part for part in ("graph_attributes", "graph_labels") if files.has(part)]
    if not present:
        return None, None
    part = present[-1 if task == "classification" else 0]
    classes = None
    if task == "regression" or (task is None and part == "graph_attributes"):
        y = files.read(part, np.float32, count)
    else:
        names, y = np.unique(files.read(part, np.int64, count), return_inverse=True)
        y, classes = y.reshape(count, -1), tuple(map(str, names))
    return y[:, 0] if y.shape[1] == 1 else y, classes
