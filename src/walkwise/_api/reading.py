"""Finds the graph among the model's inputs, and checks it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from walkwise._api.calling import Call
from walkwise._errors import InvalidArgumentError
from walkwise._program.graph import EdgeSet, Features, Graph


@dataclass(frozen=True)
class Reading:
    """A graph, and the user's tensors behind its features, and its edge sets and its batch."""

    graph: Graph
    features: list[Tensor]
    structure: list[Tensor]


def _by_type(value: Any) -> dict[Any, Any]:
    return {None: value} if type(value) is Tensor or not isinstance(value, Mapping) else dict(value)


def _label(name: str, key: Any) -> str:
    return name if key is None else f"{name}[{key!r}]"


def _check_features(label: str, x: Any) -> None:
    if not isinstance(x, Tensor) or not x.dim() or x.layout is not torch.strided:
        kind = (
            f"a {x.layout} tensor of shape {list(x.shape)}"
            if isinstance(x, Tensor)
            else repr(type(x).__name__)
        )
        raise InvalidArgumentError(
            f"{label} must be a dense tensor, a dictionary of them, or a Data; got {kind}"
        )
    if x.is_floating_point() and not math.isfinite(x.sum()) and not x.isfinite().all():
        cell = (~x.isfinite()).nonzero()[0].tolist()
        raise InvalidArgumentError(
            f"{label} has NaN or infinite features: {label}{cell} is {x[tuple(cell)].item()}"
        )


def _is_edge_index(value: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and value.layout is torch.strided
        and value.dtype in (torch.long, torch.int)
        and value.dim() == 2
        and len(value) == 2
    )


def _structure(named: dict[str, Any], x: Any) -> tuple[str, Any] | None:
    """The input that holds the edges: by its name, or else the first that looks like it."""

    def is_adjacency(value: Any) -> bool:
        if not isinstance(value, Tensor) or value.dim() < 2:
            return False
        dense = isinstance(x, Tensor) and value.shape[-2:] == (x.shape[max(x.dim() - 2, 0)],) * 2
        return value.layout is not torch.strided or dense

    others = list(named.items())[1:]
    if others and others[0][0] == "edge_index" and _is_edge_index(others[0][1]):
        return others[0]
    for fits in (_is_edge_index, is_adjacency):
        found = [
            (name, value)
            for name, value in others
            if not any(word in name for word in ("label", "hyper", "attr"))
            and (parts := _by_type(value).values())
            and all(map(fits, parts))
        ]
        by_name = [item for item in found if item[0].startswith(("edge_index", "adj"))]
        if by_name or (
            found and not any(n.startswith("adj") and is_adjacency(v) for n, v in others)
        ):
            return (by_name or found)[0]
    return None


def _edges(label: str, tensor: Tensor, ends: tuple[range, range], dense_batch: int) -> Tensor:
    """``[2, edges]`` in graph-wide ids. Entry (i, j) of an adjacency matrix sends from j to i."""
    if _is_edge_index(tensor):
        plain = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor
        index: Tensor = plain.clone() if plain.dtype is torch.long else plain.long()
    elif tensor.layout is torch.strided:
        size = tensor.shape[-1]
        graph, receiver, sender = tensor.expand(dense_batch, size, size).nonzero().unbind(1)
        index = torch.stack([sender, receiver]) + graph * size
    else:
        index = (tensor if tensor.is_sparse else tensor.to_sparse_coo())._indices().flip(0)
    if index.numel():
        low, high = index.aminmax()
        if int(low) < 0 or int(high) >= min(map(len, ends)):
            for row, ids in zip(index, ends, strict=True):
                for edge in ((row < 0) | (row >= len(ids))).nonzero()[:1].flatten().tolist():
                    raise InvalidArgumentError(
                        f"edge {edge} of {label} names node {int(row[edge])}, but there are "
                        f"{len(ids)} nodes on the features' first axis, numbered from 0"
                    )
    if ends[0].start or ends[1].start:
        index += index.new_tensor([[ends[0].start], [ends[1].start]])
    return index


def _edge_sets(
    name: str, value: Any, types: dict[str | None, range], dense_batch: int
) -> Iterator[EdgeSet]:
    first = 0
    for key, tensor in _by_type(value).items():
        kinds = (key[0], key[-1]) if isinstance(key, tuple) and None not in types else (None, None)
        for kind in kinds:
            if kind not in types:
                raise InvalidArgumentError(
                    f"{_label(name, key)} joins nodes of type {kind!r}, which has no features; "
                    "pass a HeteroData, which knows how many there are"
                )
        ends = types[kinds[0]], types[kinds[1]]
        index = _edges(_label(name, key), tensor, ends, dense_batch)
        yield EdgeSet(key, index, first, ends)
        first += index.shape[1]


def read(call: Call, *, edge_features: bool) -> Reading:
    named = call.named
    name, x = next(iter(named.items()))
    if name.startswith(("edge_index", "adj")):
        raise InvalidArgumentError(
            f"the first input must be the node features, but it is {name}; wrap the model in a "
            "module whose forward takes them first (node ids will do for an embedding table)"
        )
    parts = _by_type(x)
    for key, part in parts.items():
        _check_features(_label(name, key), part)
    structure = _structure(named, x)
    edges = named.get("edge_index")
    if structure is None and isinstance(edges, Tensor):
        raise InvalidArgumentError(
            "edge_index must be integers of shape [2, edges], or an adjacency matrix; "
            f"got {edges.dtype} of shape {list(edges.shape)}"
        )
    counts = {key: len(part) for key, part in parts.items()}
    dense_batch = 1
    if isinstance(x, Tensor) and x.dim() == 3:  # [graphs, nodes, features], or [nodes, ...]
        if structure is None or not _is_edge_index(structure[1]) or len(x) == 1:
            dense_batch, counts[None] = len(x), x.shape[0] * x.shape[1]
    elif None not in counts and call.data is not None:
        counts = {
            kind: counts.get(kind) or call.data[kind].num_nodes for kind in call.data.node_types
        }
    if not sum(counts.values()):
        raise InvalidArgumentError(f"the graph has no nodes: {name} is empty")
    types, first = {}, 0
    for key, count in counts.items():
        types[key] = range(first, first + count)
        first += count

    edge_sets = tuple(_edge_sets(*structure, types, dense_batch)) if structure else ()
    features = [Features(key, tuple(part.shape), types[key]) for key, part in parts.items()]
    tensors = list(parts.values())
    if edge_features:
        for edges, tensor in _edge_features(named, edge_sets):
            ids = range(edges.first, edges.first + len(tensor))
            features.append(Features(edges.key, tuple(tensor.shape), ids, on_edges=True))
            tensors.append(tensor)
    batches = _batches(named, types)
    batch = torch.cat(batches).long() if batches else None
    if dense_batch > 1:
        batch = torch.arange(first, device=tensors[0].device) // (first // dense_batch)
    edge_lists = list(_by_type(structure[1]).values()) if structure else []
    return Reading(Graph(types, edge_sets, tuple(features), batch), tensors, edge_lists + batches)


def _edge_features(
    named: dict[str, Any], edge_sets: tuple[EdgeSet, ...]
) -> Iterator[tuple[EdgeSet, Tensor]]:
    given = next((v for n, v in named.items() if n.startswith(("edge_attr", "edge_feat"))), None)
    if given is None or not edge_sets:
        raise InvalidArgumentError(
            "edge_features=True needs an edge list and an input named edge_attr; the inputs are "
            + ", ".join(named)
        )
    for edges in edge_sets:
        if (tensor := _by_type(given).get(edges.key)) is not None:
            label = _label("edge_attr", edges.key)
            _check_features(label, tensor)
            if len(tensor) != edges.index.shape[1]:
                raise InvalidArgumentError(
                    f"{label} has {len(tensor)} rows for {edges.index.shape[1]} edges"
                )
            yield edges, tensor


def _batches(named: dict[str, Any], types: dict[str | None, range]) -> list[Tensor]:
    """The batch vector of each node type, if the inputs have them all."""
    for name, value in named.items():
        if name.startswith("batch") or name.endswith("batch"):
            parts = _by_type(value)
            vectors = [
                part
                for key, ids in types.items()
                if isinstance(part := parts.get(key), Tensor)
                and part.shape == (len(ids),)
                and not part.is_floating_point()
            ]
            if len(vectors) == len(types):
                return vectors
    return []
