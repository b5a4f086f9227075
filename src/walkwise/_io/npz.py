"""Graphs in NumPy's .npz: one, or a collection with `node_ptr` and `edge_ptr`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from walkwise._errors import InvalidArgumentError
from walkwise._io import limits
from walkwise._io.columns import listed
from walkwise._io.fingerprints import fingerprint
from walkwise._io.items import Source
from walkwise._io.options import Reading
from walkwise._io.stacked import Array, Stacked, one_hot_labels

_BY_NODE = ("train_mask", "val_mask", "test_mask")
_BY_EDGE = ("edge_attr", "edge_weight")
_TEXTS = ("tokens", "node_names")
_READ = ("x", "edge_index", "node_ptr", "edge_ptr", "y", *_BY_NODE, *_BY_EDGE, *_TEXTS)


def open_npz(path: Path, reading: Reading, labels: bool) -> Source:
    arrays = _arrays(path, ("x", "edge_index", "y") if labels else ("x", "edge_index"))

    def expect(holds: object, name: str, form: str) -> None:
        if not holds:
            found = f"{arrays[name].dtype} {list(arrays[name].shape)}"
            raise InvalidArgumentError(f"{path}: {name} must be {form}; it is {found}")

    for name, array in arrays.items():
        kinds, form = ("US", "text") if name in _TEXTS else ("biuf", "numbers")
        if name == "edge_index" or name.endswith("_ptr"):
            kinds, form = "iu", "whole numbers"
        expect(array.dtype.kind in kinds, name, form)
    x, edge_index = arrays["x"], arrays["edge_index"].astype(np.int64)
    expect(x.ndim == 2 and x.size, "x", "[nodes, features]")
    expect(edge_index.ndim == 2 and len(edge_index) == 2, "edge_index", "[2, edges]")
    sizes = {"node_ptr": len(x), "edge_ptr": edge_index.shape[1]}
    for name, size in sizes.items():
        ptr = arrays[name] = arrays.get(name, np.array([0, size])).astype(np.int64)
        rising = ptr.ndim == 1 and len(ptr) > 1 and (np.diff(ptr) >= 0).all()
        expect(rising and ptr[0] == 0 and ptr[-1] == size, name, f"a list rising from 0 to {size}")
    node_ptr, edge_ptr = arrays["node_ptr"], arrays["edge_ptr"]
    expect(len(edge_ptr) == len(node_ptr), "edge_ptr", f"as long as node_ptr ({len(node_ptr)})")
    inside = (edge_index >= 0) & (edge_index < np.diff(node_ptr).repeat(np.diff(edge_ptr)))
    expect(inside.all(), "edge_index", "ids of nodes, counted from 0 in each graph")
    for name in arrays.keys() & {*_BY_NODE, *_BY_EDGE, *_TEXTS}:
        size = sizes["edge_ptr" if name in _BY_EDGE else "node_ptr"]
        expect(arrays[name].shape[:1] == (size,), name, f"{size} long")

    limits.check_size(f"x in {path}", 4 * x.size, limits.IN_MEMORY)
    nodes = {"x": x.astype(np.float32)} | {n: arrays[n] != 0 for n in _BY_NODE if n in arrays}
    graphs: dict[str, Array] = {}
    classes = None
    if "y" in arrays:
        y, classes = _targets(np.atleast_1d(arrays["y"]), reading, path)
        expect(len(y) in (len(node_ptr) - 1, len(x)), "y", "a label for each graph or each node")
        (graphs if len(y) == len(node_ptr) - 1 else nodes)["y"] = y
    names = arrays.get("tokens", arrays.get("node_names"))
    if names is not None and names.dtype.kind == "S":
        names = np.char.decode(names, "utf-8", "replace")
    stacked = Stacked(
        node_ptr,
        edge_ptr,
        edge_index,
        nodes,
        {name: arrays[name].astype(np.float32) for name in _BY_EDGE if name in arrays},
        graphs,
        names,
        one_hot_labels(x, reading.node_labels, path),
        sentence="tokens" in arrays,
    )
    return stacked.source(partial(fingerprint, [path], reading), classes)


def _arrays(path: Path, needed: Sequence[str]) -> dict[str, Array]:
    limits.check_archive(path, limits.IN_MEMORY)
    arrays = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if missing := [name for name in needed if name not in archive]:
            raise InvalidArgumentError(
                f"{path} has no array {missing[0]!r}; it has {listed(archive.files)}"
            )
        for name in filter(archive.__contains__, _READ):
            try:
                arrays[name] = np.asarray(archive[name])
            except Exception as error:  # from zipfile, zlib, or a header that claims terabytes
                pickled = "it holds Python objects; save it with a dtype, such as str or float"
                cause = pickled if "allow_pickle" in str(error) else error
                raise InvalidArgumentError(f"cannot read {name} in {path}: {cause}") from error
    return arrays


def _targets(y: Array, reading: Reading, path: Path) -> tuple[Array, Sequence[str] | None]:
    """Whole numbers are the classes themselves, as a model was trained on them."""
    if reading.task == "regression" or (reading.task is None and y.dtype.kind == "f"):
        return y.astype(np.float32), None
    if not ((y % 1 == 0) & (y >= -1) & (y < limits.CLASSES)).all():
        raise InvalidArgumentError(
            f"{path}: classes in y run from 0 to {limits.CLASSES - 1}, with -1 for none; for other "
            "values pass --task regression"
        )
    return y.astype(np.int64), tuple(map(str, range(int(y.max(initial=1)) + 1)))
