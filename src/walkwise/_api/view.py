"""The part of a run that a `Relevance` shows: all of it, or one graph of a batch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from walkwise._api.arguments import Types
from walkwise._api.solved import Solved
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
    def ids(self) -> NDArray[np.int64] | None:
        """The run's id of each node in view, virtual ones last; None if they are the same."""
        return None if self.graph is None else self._mask.nonzero().flatten().numpy(force=True)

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

    def only(self, values: Tensor) -> Tensor:
        """``[all nodes]``, with zero outside the view."""
        return values if self.graph is None else values * self._mask.to(values.device)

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
        rows, width = self.solved.membership.rows, self.solved.program.output.shape[1]
        return rows[index // width] == self.graph
