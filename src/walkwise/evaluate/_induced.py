"""Cuts induced subgraphs out of one graph, many at a time."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from walkwise._errors import InvalidArgumentError

_NODE_NAMES = ("x", "z", "pos", "n_id")
_BOOKKEEPING = ("batch", "ptr", "num_nodes")


class Cutter:
    """Node and edge attributes follow their nodes and edges; the rest is repeated."""

    def __init__(self, data: Any) -> None:
        if not isinstance(data, Data):
            raise InvalidArgumentError(
                f"data must be one homogeneous torch_geometric Data; got a {type(data).__name__}"
            )
        if data.batch is not None and data.batch.any():
            raise InvalidArgumentError(
                "data is a batch of several graphs; pass one at a time, as batch[i]"
            )
        if not isinstance(data.edge_index, Tensor) or data.edge_index.is_sparse:
            raise InvalidArgumentError(
                f"data needs an edge_index to cut subgraphs from; it has {sorted(data.keys())}"
            )
        self.nodes: int = data.num_nodes or 0
        if not self.nodes:
            raise InvalidArgumentError("the graph has no nodes")
        self.edge_index: Tensor = data.edge_index.as_subclass(Tensor).long()
        if self.edge_index.dim() != 2 or len(self.edge_index) != 2:
            raise InvalidArgumentError(
                f"edge_index must have the shape [2, E]; got {list(self.edge_index.shape)}"
            )
        for node in self.edge_index[(self.edge_index < 0) | (self.edge_index >= self.nodes)][:1]:
            raise InvalidArgumentError(
                f"edge_index names node {int(node)}, but there are {self.nodes} nodes"
            )
        self._on_nodes: dict[str, Tensor] = {}
        self._on_edges: dict[str, Tensor] = {}
        self._on_graph: dict[str, Any] = {}
        for name, value in data.items():
            # Other lists of node ids, and matrices, would describe the uncut graph.
            if name not in _BOOKKEEPING and not name.endswith("index") and name[:3] != "adj":
                self._kind(name, value)[name] = value

    def _kind(self, name: str, value: Any) -> dict[str, Any]:
        """By name first, as a graph can have as many edges as nodes."""
        if not isinstance(value, Tensor) or not value.dim():
            return self._on_graph
        edges = self.edge_index.shape[1]
        if name in _NODE_NAMES or name in ("edge_attr", "edge_weight"):
            count, noun = (self.nodes, "nodes") if name in _NODE_NAMES else (edges, "edges")
            if len(value) != count:
                raise InvalidArgumentError(
                    f"{name} has {len(value)} rows, but there are {count} {noun}"
                )
        if len(value) == edges and ("edge" in name or edges not in (1, self.nodes)):
            return self._on_edges
        return self._on_nodes if len(value) == self.nodes else self._on_graph

    @property
    def width(self) -> int:
        """The most values that a node or an edge has in one attribute."""
        attributes = (*self._on_nodes.values(), *self._on_edges.values())
        return max((value.shape[1:].numel() for value in attributes), default=1)

    def cut(self, masks: Tensor) -> Any:
        """A `Batch` of the subgraphs that masks ``[Q, N]`` induce. It shares no tensor."""
        graph, node = masks.nonzero(as_tuple=True)
        place = masks.flatten().cumsum(0).view_as(masks) - 1
        source, destination = self.edge_index
        owner, edge = (masks[:, source] & masks[:, destination]).nonzero(as_tuple=True)
        parts = {name: value[node] for name, value in self._on_nodes.items()}
        parts |= {name: value[edge] for name, value in self._on_edges.items()}
        for name, value in self._on_graph.items():
            repeats = isinstance(value, Tensor)
            parts[name] = torch.cat([torch.atleast_1d(value)] * len(masks)) if repeats else value
        return Batch(
            edge_index=place[owner, self.edge_index[:, edge]],
            batch=graph,
            ptr=torch.cat([graph.new_zeros(1), masks.sum(1).cumsum(0)]),
            **parts,
        )
