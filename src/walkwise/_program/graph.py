"""The user's graph: how its nodes, edges and feature cells are numbered."""

from dataclasses import dataclass

from torch import Tensor

EdgeType = tuple[str, str, str]


@dataclass(frozen=True, eq=False, slots=True)
class EdgeSet:
    """One list of the user's edges.

    Attributes:
        key: The edge type, or None in a homogeneous graph.
        index: ``[2, edges]``, senders and receivers as graph-wide node ids.
        first: The graph-wide id of the first edge.
        ends: The node ids that the senders and the receivers can have.
    """

    key: EdgeType | None
    index: Tensor
    first: int
    ends: tuple[range, range]


@dataclass(frozen=True, eq=False, slots=True)
class Features:
    """A tensor of the user's that receives relevance.

    Attributes:
        key: Its node or edge type, or None in a homogeneous graph.
        ids: The graph-wide ids of the nodes, or the edges, that its rows describe.
    """

    key: str | EdgeType | None
    shape: tuple[int, ...]
    ids: range
    on_edges: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Graph:
    """Nodes and edges are numbered across their types, in the order of the user's inputs.

    Attributes:
        types: The node ids of each type. A homogeneous graph has the one type None.
        batch: ``[nodes]``, the graph of each node, if the inputs say so.
    """

    types: dict[str | None, range]
    edge_sets: tuple[EdgeSet, ...]
    features: tuple[Features, ...]
    batch: Tensor | None

    @property
    def nodes(self) -> int:
        return sum(map(len, self.types.values()))

    @property
    def heterogeneous(self) -> bool:
        return None not in self.types
