"""Which graph of a batch each node and each explained row belongs to."""

from typing import NamedTuple

import torch
from torch import Tensor

from walkwise._program.graph import Graph
from walkwise._program.operations import Hop, Readout, Rows, Scale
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
    # For each row, the lowest and the highest graph whose features reach it.
    spans: list[Tensor] = []
    nothing, mixed = batch.new_tensor([[-graphs], [-1]]), False  # the lowest is kept negated
    for step in program.steps:
        operation = step.operation
        if not step.sources:
            span = torch.stack([-nodes[step.owner], nodes[step.owner]])
        elif isinstance(operation, Rows):
            sent = spans[step.sources[0]][:, operation.source]
            if operation.weight is not None:
                sent = sent.where(operation.weight.any(1), nothing)
            target = operation.target.expand(2, -1)
            span = nothing.repeat(1, step.rows).scatter_reduce_(1, target, sent, "amax")
        else:
            span = torch.stack([spans[source] for source in step.sources]).amax(0)
        if isinstance(operation, Scale):  # Masks cut padding off.
            span = span.where(operation.factor.any(1), nothing)
        if isinstance(operation, Hop):
            assert step.owner is not None
            reached = span[1] >= 0
            virtual = reached & (step.owner >= program.nodes)
            nodes[step.owner[virtual]] = span[1, virtual]
            mixed |= bool((reached & (span.abs() != nodes[step.owner]).any(0)).any())
        spans.append(span)
    (low, rows), last = spans[-1], program.steps[-1]
    mixed |= bool((-low < rows).any())
    if last.owner is not None:
        rows = nodes[last.owner]
    elif (program.whole_rows or last.rows) == graphs:
        # A graph that gives nothing to its row still has it.
        own = program.kept_rows
        rows = rows.where(
            rows >= 0, torch.arange(graphs, device=rows.device) if own is None else own
        )
    return Membership(graphs, nodes, rows.clamp(min=0) if graphs == 1 else rows, mixed)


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
