"""The part of a run that a `Relevance` shows: all of it, or one graph of a batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from walkwise._api.arguments import Types
from walkwise._api.solved import Solved
from walkwise._engine.native.engine import CompiledEngine
from walkwise._engine.sets import Floats, Ints
from walkwise._program.graph import EdgeSet


@dataclass(frozen=True, eq=False)
class View:
    """Translates between the ids of one graph, or of the whole if that is None, and the run's."""

    solved: Solved
    graph: int | None = None

    @cached_property
    def _mask(self) -> Tensor:
        """``[all nodes]``."""
        assert self.graph is not None
        return self.solved.membership.nodes == self.graph

    @cached_property
    def device_ids(self) -> Tensor | None:
        """The run's id of each node in view, virtual ones last; None if they are the same."""
        return None if self.graph is None else self._mask.nonzero().flatten()

    @cached_property
    def ids(self) -> Ints | None:
        return None if self.device_ids is None else self.device_ids.numpy(force=True)

    @cached_property
    def types(self) -> Types:
        if self.ids is None:
            return self.solved.graph.types
        return {
            kind: range(*np.searchsorted(self.ids, [ids.start, ids.stop]).tolist())
            for kind, ids in self.solved.graph.types.items()
        }

    @property
    def nodes(self) -> int:
        return sum(map(len, self.types.values()))

    @property
    def all_nodes(self) -> int:
        program = self.solved.program
        return program.nodes + program.virtual_nodes if self.ids is None else len(self.ids)

    def inward(self, nodes: list[int]) -> list[int]:
        return nodes if self.ids is None else self.ids[nodes].tolist()

    def outward(self, nodes: Tensor) -> Tensor:
        return nodes if self.graph is None else (self._mask.cumsum(0) - 1)[nodes]

    def keep(self, values: Tensor, nodes: Tensor | range) -> Tensor:
        """A copy of the rows of `values` whose node is in view."""
        if self.graph is None:
            return values.clone()
        return values[
            self._mask[slice(nodes.start, nodes.stop) if isinstance(nodes, range) else nodes]
        ]

    def per_node(self, values: Tensor) -> Any:
        """``[nodes]`` of the run, cut to the view, and by type if there are types."""
        parts = {
            kind: self.keep(values[ids.start : ids.stop], ids)
            for kind, ids in self.solved.graph.types.items()
        }
        return parts.get(None, parts)

    def of_edges(self, values: Tensor, edges: EdgeSet) -> Tensor:
        return self.keep(values, edges.index[1])

    def inward_array(self, nodes: Ints) -> Ints:
        return nodes if self.ids is None else self.ids[nodes]

    @cached_property
    def walk_counts(self) -> Tensor:
        """``[all nodes]``: how many walks end on each, with zero outside the view."""
        counts = self.solved.lister.counts
        return counts if self.graph is None else counts * self._mask.cpu()

    @cached_property
    def table(self) -> tuple[Ints, Floats]:
        """The walks that have relevance, in no order, for the searches."""
        engine, counts = self.solved.engine, self.walk_counts
        if isinstance(engine, CompiledEngine):
            nodes, relevance = engine.nonzero_walks(
                np.flatnonzero(counts.numpy()), int(counts.sum())
            )
        else:
            nodes, relevance = (part.numpy(force=True) for part in self.solved.lister.table(counts))
        nodes = nodes if self.ids is None else np.searchsorted(self.ids, nodes)
        return nodes, relevance.astype(np.float64, copy=False)

    def _undirected(self, parts: list[Ints]) -> Ints:
        pairs = np.concatenate(parts, 1)
        if self.ids is not None:
            pairs = np.searchsorted(self.ids, pairs[:, np.isin(pairs, self.ids).all(0)])
        pairs = pairs[:, pairs[0] != pairs[1]]
        keys = np.unique(np.concatenate([pairs, pairs[::-1]], 1).T @ [self.all_nodes, 1])
        return np.array(np.divmod(keys, self.all_nodes))

    @cached_property
    def moves(self) -> Ints:
        """``[2, pairs]``: the nodes that some walk goes between, in both directions."""
        return self._undirected(self.solved.lister.moves)

    @cached_property
    def links(self) -> Ints:
        """The same for the user's edges, or for the model's moves where there is no list."""
        lists = [edges.index.numpy(force=True) for edges in self.solved.graph.edge_sets]
        return self._undirected(lists) if lists else self.moves[:, (self.moves < self.nodes).all(0)]

    @property
    def output(self) -> Tensor:
        values = self.solved.program.output
        return values if self.graph is None else values[self.solved.membership.rows == self.graph]

    @property
    def rows(self) -> Tensor:
        """A mask of the explained rows that are in view."""
        index = self.solved.explained.index
        if self.graph is None:
            return torch.ones_like(index, dtype=torch.bool)
        program = self.solved.program
        rows = index // program.output.shape[1]
        if program.kept_rows is not None:
            rows = torch.searchsorted(program.kept_rows, rows)
        return self.solved.membership.rows[rows] == self.graph
