"""A path, or graphs in memory, as a `Source`."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from walkwise._errors import InvalidArgumentError
from walkwise._io.items import Item, Row, Skipped, Source
from walkwise._io.options import Reading
from walkwise._io.sources import open_source


def source_of(data: Any, reading: Mapping[str, Any] | None) -> Source:
    if isinstance(data, str | os.PathLike):
        known = [field.name for field in dataclasses.fields(Reading)]
        if not isinstance(reading, Mapping | None) or set(reading or ()) - set(known):
            raise InvalidArgumentError(
                f"reading must be a dictionary with some of {', '.join(known)}; got {reading!r}"
            )
        return open_source(os.fspath(data), Reading(**(reading or {})))
    if reading:
        raise InvalidArgumentError(f"reading={reading!r} is for a path, and data is none")
    if hasattr(data, "to_data_list"):
        data = data.to_data_list()
    indexed = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    if not indexed or isinstance(data, Data | HeteroData | Mapping):
        raise InvalidArgumentError(
            "data must be a path, a PyG data set or a sequence of Data, which can be read again "
            f"to resume; got a {type(data).__name__}"
        )

    def rows() -> Iterator[Row]:
        for index in range(len(data)):
            yield Row(index, None, data[index])

    return Source(rows, _build, lambda: _fingerprint(rows()), molecules=False, count=len(data))


def _build(row: Row) -> Item | Skipped:
    graph = row.content
    if not isinstance(graph, Data | HeteroData):
        return Skipped(row.index, None, repr(graph)[:200], f"a {type(graph).__name__} is no Data")
    name, smiles = (getattr(graph, key, None) for key in ("name", "smiles"))
    smiles = smiles if isinstance(smiles, str) else None
    name = name if isinstance(name, str) else smiles or str(row.index)
    return Item(row.index, name, graph, smiles=smiles)


def _fingerprint(rows: Iterator[Row]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(b"graph")
        for store in getattr(row.content, "stores", ()):
            for key, value in sorted(store.items()):
                digest.update(repr((store._key, key)).encode())
                for piece in _pieces(value):
                    digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[bytes]:
    if isinstance(value, Tensor):
        yield repr((value.dtype, value.shape)).encode()
        if value.layout is not torch.strided:
            entries = value.to_sparse_coo().coalesce()
            yield from _pieces(entries.indices())
            value = entries.values()
        flat = value.detach().cpu().flatten()
        yield flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _pieces(part)
    elif isinstance(value, str | int | float):
        yield repr(value).encode()
    elif hasattr(value, "tobytes"):
        yield value.tobytes()
