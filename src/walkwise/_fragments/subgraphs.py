"""Finds the small connected subgraphs of any graph, and names them by shape and node labels."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations
from typing import Any

from torch_geometric.data import Data

from walkwise._errors import InvalidArgumentError
from walkwise._fragments.job import Match
from walkwise._io.items import Item

MOST_SUBGRAPHS = 50_000  # in one graph
UNLABELLED = "o"

Links = tuple[bool, ...]  # whether each pair is joined, in the order of `combinations`


def neighbours_of(data: Data) -> list[set[int]]:
    """Without direction or loops."""
    if getattr(data, "edge_index", None) is None:
        raise InvalidArgumentError("fragments need a graph with one edge_index")
    neighbours: list[set[int]] = [set() for _ in range(data.num_nodes)]
    for a, b in zip(*data.edge_index.tolist(), strict=True):
        if a != b:
            neighbours[a].add(b)
            neighbours[b].add(a)
    return neighbours


@dataclass(frozen=True)
class Connected:
    """Every connected set of 1 to `size` nodes, with all the edges among them."""

    size: int

    def identity(self) -> Any:
        return f"connected subgraphs of up to {self.size} nodes"

    def __call__(self, item: Item) -> Iterator[Match]:
        neighbours = neighbours_of(item.data)
        tokens = item.node_names if item.sentence else None
        labels = item.node_labels or tokens or [UNLABELLED] * len(neighbours)
        for nodes in self._sets(neighbours):
            links = tuple([b in neighbours[a] for a, b in combinations(nodes, 2)])
            yield "subgraph", _name(tuple([labels[node] for node in nodes]), links), nodes

    def _sets(self, neighbours: list[set[int]]) -> list[tuple[int, ...]]:
        """Each once, by Wernicke's ESU: a set grows by nodes that only its newest one reaches."""
        found: list[tuple[int, ...]] = []

        def grow(nodes: tuple[int, ...], candidates: list[int], seen: set[int]) -> None:
            found.append(nodes)
            if len(found) > MOST_SUBGRAPHS:
                raise InvalidArgumentError(
                    f"the graph has more than {MOST_SUBGRAPHS:,} connected subgraphs of up to "
                    f"{self.size} nodes; choose a smaller --size"
                )
            if len(nodes) == self.size - 1:
                found.extend([(*nodes, node) for node in candidates])
            elif len(nodes) < self.size:
                for at, node in enumerate(candidates):
                    new = sorted(other for other in neighbours[node] - seen if other > nodes[0])
                    grow((*nodes, node), candidates[at + 1 :] + new, seen.union(new))

        for first, around in enumerate(neighbours):
            grow((first,), sorted(node for node in around if node > first), around)
        return found


@lru_cache(maxsize=2**16)
def _name(labels: tuple[str, ...], links: Links) -> str:
    """Like SMILES: O-N(-C)-O has a branch, and C@1-C-O@1 a ring. The plainest spelling wins."""
    nodes = range(len(labels))
    pairs = [pair for pair, linked in zip(combinations(nodes, 2), links, strict=True) if linked]
    edges = {*pairs, *(pair[::-1] for pair in pairs)}
    words = [
        label if re.fullmatch(r"\w+", label) else json.dumps(label, ensure_ascii=False)
        for label in map(str, labels)
    ]
    orders = (order for order in permutations(nodes) if _stays_joined(order, edges))
    spellings = (_spelled(words, edges, order) for order in orders)
    return min(spellings, key=lambda text: (len(text), text))


def _stays_joined(order: tuple[int, ...], edges: set[tuple[int, int]]) -> bool:
    """A depth-first search visits the nodes in such an order, so no other needs a try."""
    return all(any((order[at], b) in edges for b in order[:at]) for at in range(1, len(order)))


def _spelled(words: list[str], edges: set[tuple[int, int]], order: tuple[int, ...]) -> str:
    """Depth first, taking neighbours in `order`."""
    children: dict[int, list[int]] = {}

    def visit(node: int) -> None:
        children[node] = []
        for other in order:
            if (node, other) in edges and other not in children:
                children[node].append(other)
                visit(other)

    visit(order[0])
    rings = [
        (a, b) for a, b in combinations(children, 2) if (a, b) in edges and b not in children[a]
    ]

    def write(node: int) -> str:
        marks = "".join(f"@{number}" for number, ring in enumerate(rings, 1) if node in ring)
        tails = [f"-{write(child)}" for child in children[node]]
        return "".join([words[node], marks, *(f"({tail})" for tail in tails[:-1]), *tails[-1:]])

    return write(order[0])
