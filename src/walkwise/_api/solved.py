"""One explained run, with the results that all of its views share."""

import copy
from functools import cached_property
from typing import Any

from torch import Tensor

from walkwise._engine.batched import BatchedEngine
from walkwise._engine.native import whole as native
from walkwise._engine.native.compiling import AVAILABLE
from walkwise._engine.native.engine import CompiledEngine
from walkwise._engine.prepare import prepare
from walkwise._engine.sets import Engine
from walkwise._engine.tagged import Message
from walkwise._errors import InvalidArgumentError
from walkwise._lowering.output import Explained
from walkwise._program.graph import Graph
from walkwise._program.program import Program
from walkwise._queries import batches, bounds, marginals, walks
from walkwise._rules import Rule


class Solved:
    """Everything here is in graph-wide ids, and is computed when first asked for."""

    def __init__(
        self, program: Program, rule: Rule, graph: Graph, explained: Explained, engine: str | None
    ) -> None:
        self.program, self.graph, self.explained = program, graph, explained
        device = program.output.device
        if engine == "numba" and device.type != "cpu":
            raise InvalidArgumentError(
                f"engine='numba' needs the CPU, but the model is on {device}"
            )
        compiled = engine != "torch" and device.type == "cpu" and AVAILABLE
        self.prepared = native.prepare(program, rule) if compiled else prepare(program, rule)
        self.engine_class = CompiledEngine if compiled else BatchedEngine
        self.engine: Engine = self.engine_class(self.prepared)
        self.shared = self.engine.shared

    def __reduce__(self) -> tuple[Any, ...]:
        # The kernels hold addresses. So a copy is prepared anew, and multiprocessing, which moves
        # the tensors that it sends to shared memory, gets none of those in use here.
        program, graph, explained = copy.deepcopy((self.program, self.graph, self.explained))
        engine = None if self.engine_class is CompiledEngine else "torch"
        return Solved, (program, self.prepared.rule, graph, explained, engine)

    @cached_property
    def features(self) -> list[Tensor]:
        return marginals.by_feature(self.prepared, self.shared, self.graph)

    @cached_property
    def starts(self) -> Tensor:
        return marginals.by_start(self.prepared, self.shared)

    @cached_property
    def positions(self) -> Tensor:
        return marginals.by_position(self.prepared, self.shared)

    @cached_property
    def edges(self) -> tuple[Tensor, Tensor]:
        return marginals.by_edge(self.prepared, self.shared, self.graph)

    @cached_property
    def lister(self) -> walks.Lister:
        return walks.Lister(self.prepared, self.shared)

    @cached_property
    def bounds(self) -> dict[int, Message]:
        return bounds.at_positions(self.prepared, self.lister.moves)

    @cached_property
    def membership(self) -> batches.Membership:
        return batches.membership(self.program, self.graph)

    def without_virtual(self, values: Tensor) -> Tensor:
        """``[nodes]`` from ``[all nodes]``: a graph's nodes share what its virtual nodes hold."""
        nodes = self.program.nodes
        if not self.program.virtual_nodes:
            return values
        graphs, graph_of = self.membership.graphs, self.membership.nodes
        held = values.new_zeros(graphs).index_add_(0, graph_of[nodes:], values[nodes:])
        return values[:nodes] + (held / graph_of[:nodes].bincount())[graph_of[:nodes]]
