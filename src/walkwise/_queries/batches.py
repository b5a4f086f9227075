"""Which graph of a batch each node and each explained row belongs to."""

from typing import NamedTuple

import torch
from torch import Tensor

from walkwise._program.graph import Graph
from walkwise._program.operations import Hop, Readout, Rows
from walkwise._program.program import Program


class Membership(NamedTuple):
    """The graph of each node, virtual ones included, and of each row of the last step.

    A row has −1 if it draws on no graph. `mixed` says that some row draws on several.
    """

    graphs: int
    nodes: Tensor
    rows: Tensor
    mixed: bool


def membership(program: Program, graph: Graph) -> Membership:
    batch = graph.batch if graph.batch is not None else _pooled_batch(program)
    graphs = int(batch.max()) + 1
    nodes = torch.cat([batch, batch.new_zeros(program.virtual_nodes)])
    # For each row, the lowest and the highest graph that it draws on.
    spans: list[tuple[Tensor, Tensor]] = []
    mixed = False
    for step in program.steps:
        operation = step.operation
        if isinstance(operation, Rows):
            low, high = (end[operation.source] for end in spans[step.sources[0]])
            low = low.new_full((step.rows,), graphs).scatter_reduce_(
                0, operation.target, low, "amin"
            )
            high = high.new_full((step.rows,), -1).scatter_reduce_(
                0, operation.target, high, "amax"
            )
        elif step.sources:
            low = torch.stack([spans[source][0] for source in step.sources]).amin(0)
            high = torch.stack([spans[source][1] for source in step.sources]).amax(0)
        if step.owner is not None:
            if isinstance(operation, Hop):
                virtual = (step.owner >= program.nodes) & (high >= 0)
                nodes[step.owner[virtual]] = high[virtual]
                mixed |= bool(((low < nodes[step.owner]) | (high > nodes[step.owner])).any())
            low = high = nodes[step.owner]
        spans.append((low, high))
    low, high = spans[-1]
    return Membership(graphs, nodes, high, mixed or bool((low < high).any()))


def _pooled_batch(program: Program) -> Tensor:
    """With no batch vector among the inputs: the groups in which a readout pools all nodes."""
    for step in program.steps:
        if isinstance(readout := step.operation, Readout) and readout.rows_out < program.nodes:
            owner = program.steps[step.sources[0]].owner
            assert owner is not None
            nodes, order = owner[readout.source].sort()
            if torch.equal(nodes, torch.arange(program.nodes, device=nodes.device)):
                return readout.target[order]
    return program.explained.new_zeros(program.nodes)
