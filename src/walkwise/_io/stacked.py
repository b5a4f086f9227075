"""A collection of graphs that lies in memory, one after the other in shared arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data

from walkwise._errors import InvalidArgumentError
from walkwise._io.items import Item, Row, Skipped, Source

Array = np.ndarray[Any, Any]


class Graph(NamedTuple):
    """The content of a row. A slice of an array pickles without the rest, unlike a tensor's."""

    fields: Mapping[str, Any]
    node_names: Sequence[str] | None = None
    node_labels: Sequence[str] | None = None
    sentence: bool = False


def build(row: Row) -> Item | Skipped:
    graph: Graph = row.content
    name = row.name or str(row.index)
    if not len(graph.fields["x"]):
        return Skipped(row.index, row.line, name, "the graph has no nodes")
    data = Data(**{field: _tensor(value) for field, value in graph.fields.items()})
    return Item(row.index, name, data, graph.node_names, graph.node_labels, sentence=graph.sentence)


def _tensor(value: Any) -> Any:
    return torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class Stacked:
    """Graph i has the nodes `node_ptr[i]:node_ptr[i + 1]`, and likewise edges.

    Attributes:
        edge_index: `[2, E]`, with each graph's own node ids.
        nodes: `x`, and other arrays with a row for each node.
    """

    node_ptr: Array
    edge_ptr: Array
    edge_index: Array
    nodes: Mapping[str, Array]
    edges: Mapping[str, Array] = field(default_factory=dict)
    graphs: Mapping[str, Array] = field(default_factory=dict)
    node_names: Array | None = None
    node_labels: Array | None = None
    sentence: bool = False

    def rows(self) -> Iterator[Row]:
        for i in range(len(self.node_ptr) - 1):
            nodes, edges = slice(*self.node_ptr[i : i + 2]), slice(*self.edge_ptr[i : i + 2])
            fields = {name: array[nodes] for name, array in self.nodes.items()}
            fields["edge_index"] = self.edge_index[:, edges]
            fields |= {name: array[edges] for name, array in self.edges.items()}
            fields |= {name: array[i : i + 1] for name, array in self.graphs.items()}
            names = None if self.node_names is None else self.node_names[nodes].tolist()
            labels = None if self.node_labels is None else self.node_labels[nodes].tolist()
            yield Row(i, None, Graph(fields, names, labels, self.sentence))

    def source(self, fingerprint: Callable[[], str], classes: Sequence[str] | None) -> Source:
        count = len(self.node_ptr) - 1
        return Source(self.rows, build, cache(fingerprint), False, count, lambda: classes)


def category_names(given: str | None, defaults: Sequence[object], where: object) -> Array:
    """The name of each node category: from --node-labels, or else its number."""
    names = list(map(str, defaults)) if given is None else [n.strip() for n in given.split(",")]
    if len(names) != len(defaults):
        raise InvalidArgumentError(
            f"--node-labels has {len(names)} names, but {where} has {len(defaults)} node labels "
            f"({defaults[0]} to {defaults[-1]}); give one name for each, in order"
        )
    return np.array(names, dtype=object)


def one_hot_labels(x: Array, given: str | None, where: object) -> Array | None:
    """Each node's category, if that is all that `x` says."""
    if (
        x.ndim == 2
        and x.shape[1] > 1
        and (np.count_nonzero(x, axis=1) == 1).all()
        and (x.sum(1) == 1).all()
    ):
        labels: Array = category_names(given, range(x.shape[1]), where)[x.argmax(1)]
        return labels
    if given is not None:
        raise InvalidArgumentError(f"--node-labels names one-hot features, and {where} has others")
    return None
