"""Where the elements of an index tensor came from: which cell of the features, or which edge."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from walkwise._capture.tape import Node
from walkwise._lowering.families import COPIES, ELEMENTWISE, RESHAPES
from walkwise._lowering.layout import compact
from walkwise._program.graph import EdgeSet, Graph

_INDEX_TYPES = (torch.long, torch.int)


@dataclass(frozen=True)
class Inputs:
    """The tape's nodes for the parts of the user's graph."""

    graph: Graph
    features: dict[Node, int]
    edge_lists: dict[Node, EdgeSet]
    batches: set[Node]


def _copied(node: Node) -> Iterator[Node]:
    """The arguments whose elements an operation copies."""
    if node.op.name in COPIES:
        first = node.args[0]
        yield from first if isinstance(first, list) else [first]


class _Numbers:
    """Numbers the elements of some tensors from 1, and follows them through copies."""

    def __init__(self, start: Callable[[Node], Tensor | None], *, elementwise: bool) -> None:
        self._start, self._elementwise = start, elementwise
        self._known: dict[Node, Tensor | None] = {}

    def __call__(self, node: Node) -> Tensor | None:
        if node not in self._known:
            self._known[node] = self._follow(node)
        return self._known[node]

    def _follow(self, node: Node) -> Tensor | None:
        if node.value.layout is not torch.strided:
            return None
        if not node.args:
            return self._start(node)
        copied = {parent: self(parent) for parent in _copied(node)}
        if any(numbers is not None for numbers in copied.values()):
            if node.op.name in RESHAPES:
                numbers = copied[node.args[0]]
                return None if numbers is None else numbers.reshape(node.value.shape)
            blank = {
                parent: torch.zeros_like(parent.value, dtype=torch.long)
                for parent in copied
                if copied[parent] is None
            }
            filled = {p: blank[p] if n is None else n for p, n in copied.items()}
            return node.replay(lambda parent: filled.get(parent, parent.value))
        if not self._elementwise:
            return None
        traced = [parent for parent in node.parents() if parent.trace]
        found = [self(parent) for parent in traced]
        if not found or any(n is None or not torch.equal(n, found[0]) for n in found):  # type: ignore[arg-type]
            return None
        numbers = found[0]
        assert numbers is not None
        if node.op.name in ELEMENTWISE or (node.op.name == "scatter" and _is_one_hot(node)):
            return numbers.expand(node.value.shape)
        if node.op.name in ("embedding", "index", "index_select") and _is_lookup(node):
            extra = (1,) * (node.value.dim() - numbers.dim())
            return numbers.reshape(*numbers.shape, *extra).expand(node.value.shape)
        return None


def _is_one_hot(node: Node) -> bool:
    base, dim, index = node.args[:3]
    return not base.trace and index.value.shape[dim] == 1


def _is_lookup(node: Node) -> bool:
    """Whether rows of a table are looked up by a traced index."""
    if node.op.name == "index":
        return len(node.args[1]) == 1 and node.args[1][0].value.dtype is not torch.bool
    return node.op.name == "embedding" or node.args[1] in (0, -node.args[0].value.dim())


class Origins:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._cells = _Numbers(self._number_cells, elementwise=True)
        self._ends = _Numbers(self._number_ends, elementwise=False)
        self._edges: dict[Hashable, Tensor | None] = {}
        self._rows: dict[Hashable, Tensor | None] = {}
        self._roots: dict[Node, Node | None] = {}

    def _number_cells(self, node: Node) -> Tensor | None:
        if node not in self.inputs.features:
            return None
        cells = torch.arange(node.value.numel(), device=node.value.device).view(node.value.shape)
        return cells * len(self.inputs.features) + self.inputs.features[node] + 1

    def _number_ends(self, node: Node) -> Tensor | None:
        edges = self.inputs.edge_lists.get(node)
        if edges is None or node.value.is_floating_point() or node.value.shape != edges.index.shape:
            return None
        first, count = 2 * edges.first + 1, 2 * edges.index.shape[1]
        return torch.arange(first, first + count, device=node.value.device).view(-1, 2).t()

    def cells(self, node: Node) -> tuple[int, Tensor] | None:
        """Which features, and for each element the flat cell of them that it is a function of."""
        numbers = self._cells(node)
        if numbers is None or not numbers.numel() or (few := compact(numbers) - 1).min() < 0:
            return None
        count = len(self.inputs.features)
        first, last = map(int, (few % count).aminmax())
        return (first, (few // count).expand(numbers.shape)) if first == last else None

    def key(self, index: Node) -> Hashable:
        """Equal for the same index. Comparing values would not tell `x_i` from `x_j` on loops."""
        while index.op.name in RESHAPES or index.op.name == "expand":
            index = index.args[0]
        if index.op.name == "select" and index.args[1] == 0:
            return self.key(index.args[0]), index.args[2] % index.args[0].value.shape[0]
        if index.op.name == "unbind":
            return self.key(index.args[0]), index.result
        return index

    def root(self, node: Node) -> Node | None:
        """The edge list or batch vector whose elements were copied to make this."""
        if node not in self._roots:
            is_root = node in self.inputs.edge_lists or node in self.inputs.batches
            self._roots[node] = (
                node if is_root else next(filter(None, map(self.root, _copied(node))), None)
            )
        return self._roots[node]

    def _direct(self, key: Hashable) -> EdgeSet | None:
        """The edges, if the index with this key is a row of the user's own list."""
        return self.inputs.edge_lists.get(key[0]) if isinstance(key, tuple) else None

    def edge_row(self, index: Node) -> Tensor | None:
        """The senders or the receivers of the graph's edges, if `index` has just their values."""
        key: Any = self.key(index)
        edges = self._direct(key)
        if edges is None or index.value.dtype not in _INDEX_TYPES:
            return None
        if key not in self._rows:
            given, end = key[0].value, key[1]
            is_list = given.dtype in _INDEX_TYPES and given.shape == edges.index.shape
            self._rows[key] = edges.index[end] if is_list and not edges.ends[end].start else None
        return self._rows[key]

    def edges(self, index: Node, dim_size: int, arange: Callable[[int], Tensor]) -> Tensor | None:
        """The user's edge behind each entry of a scatter's index, or −1."""
        while index.op.name == "expand" or index.op.name in RESHAPES:
            index = index.args[0]
        key = self.key(index)
        if direct := self._direct(key):
            return (
                arange(direct.first + dim_size)[direct.first :]
                if direct.first
                else arange(dim_size)
            )
        if key not in self._edges:
            ends = self._ends(index)
            fits = ends is not None and ends.shape == (dim_size,)
            self._edges[key] = (ends - 1) >> 1 if ends is not None and fits else None
        return self._edges[key]

    def receivers(self, index: Node) -> range | None:
        """The ids of the node type that a scatter's index, or an adjacency matrix, sends to."""
        key = self.key(index)
        end = key[1] if isinstance(key, tuple) and key[1] in (0, 1) else 1
        if direct := self._direct(key):
            return direct.ends[end]
        seen, queue = {index}, [self.root(index) or index]
        for node in queue:
            if node in self.inputs.edge_lists:
                ends = self._ends(index)
                if ends is not None and ends.any():
                    end = int(ends.max() - 1) % 2
                return self.inputs.edge_lists[node].ends[end]
            fresh = [parent for parent in node.parents() if parent not in seen and not parent.trace]
            seen.update(fresh)
            queue.extend(fresh)
        return None
