"""Cuts a program down to the rows from which a path leads to an explained row."""

from dataclasses import replace

import torch
from torch import Tensor

from walkwise._program.graph import Graph
from walkwise._program.operations import (
    Activation,
    Bias,
    Hop,
    Input,
    Operation,
    Readout,
    Rows,
    Scale,
)
from walkwise._program.program import Program, Step

# In the elements of all steps. A smaller program is prepared in less time than it is cut.
SMALLEST = 1 << 20


def receptive_field(program: Program, graph: Graph) -> Program:
    """A program with the same walks. It is the given one where little could be cut."""
    steps = program.steps
    if (
        2 * len(program.explained) > steps[-1].rows
        or program.virtual_nodes
        or sum(step.rows * step.width for step in steps) < SMALLEST
        or (graph.batch is None and any(_pools_graphs(step, program.nodes) for step in steps))
    ):
        return program
    rows, entries = _reached(program)
    cut = _Cut()
    places: list[int] = []
    for at, step in enumerate(steps):
        operation, sources = step.operation, [places[source] for source in step.sources]
        if isinstance(operation, Rows):
            operation = _sparse(operation, entries[at], rows[step.sources[0]], rows[at])
        else:
            operation = _dense(operation, rows[at])
            sources = [
                cut.narrowed(place, rows[source], rows[at], steps[source].owner)
                for place, source in zip(sources, step.sources, strict=True)
            ]
        places.append(cut.add(step._replace(operation=operation, sources=tuple(sources)), rows[at]))
    return replace(
        program,
        steps=tuple(cut.steps),
        explained=torch.arange(len(rows[-1]), device=rows[-1].device),
        whole_rows=steps[-1].rows,
        kept_rows=rows[-1],
    )


def _pools_graphs(step: Step, nodes: int) -> bool:
    """Such a readout is all that tells the graphs of a batch apart, if no input does."""
    readout = step.operation
    return isinstance(readout, Readout) and readout.rows_out < nodes <= len(readout.source)


def _reached(program: Program) -> tuple[list[Tensor], dict[int, Tensor]]:
    """The rows that matter in each step, in order, and the entries of each sparse map."""
    steps = program.steps
    asked: list[list[Tensor]] = [[] for _ in steps]
    asked[-1].append(program.explained.unique())
    rows, entries = [program.explained] * len(steps), {}
    for at, step in reversed(list(enumerate(steps))):
        wanted = rows[at] = asked[at][0] if len(asked[at]) == 1 else torch.cat(asked[at]).unique()
        if isinstance(sparse := step.operation, Rows):
            # The one scan of all entries, as an edge list is in no order.
            mask = torch.zeros(step.rows, dtype=torch.bool, device=wanted.device)
            found = mask.index_fill_(0, wanted, True).index_select(0, sparse.target)
            entries[at] = found.nonzero().flatten()
            wanted = sparse.source[entries[at]].unique()
        for source in step.sources:
            asked[source].append(wanted)
    return rows, entries


def _sparse(sparse: Rows, entries: Tensor, rows_in: Tensor, rows_out: Tensor) -> Rows:
    if isinstance(sparse, Hop) and sparse.edges is not None:
        sparse = replace(sparse, edges=sparse.edges[entries], all_edges=sparse.edges)
    return replace(
        sparse,
        source=torch.searchsorted(rows_in, sparse.source[entries]),
        target=torch.searchsorted(rows_out, sparse.target[entries]),
        weight=None if sparse.weight is None else sparse.weight[entries],
        rows_in=len(rows_in),
        rows_out=len(rows_out),
    )


def _dense(operation: Operation, rows: Tensor) -> Operation:
    if isinstance(operation, Input):
        width = operation.value.shape[1]
        cells = (
            rows.unsqueeze(1) * width + torch.arange(width, device=rows.device)
            if operation.cells is None
            else operation.cells[rows]
        )
        return Input(operation.value[rows], operation.feature, cells)
    if isinstance(operation, Activation):
        return Activation(operation.name, operation.before[rows], operation.after[rows])
    if isinstance(operation, Bias) and len(operation.value) > 1:
        return replace(operation, value=operation.value[rows])
    if isinstance(operation, Scale) and len(operation.factor) > 1:
        return Scale(operation.factor[rows])
    return operation


class _Cut:
    """The new steps. Those on the same rows of the same nodes share one tensor of owners."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._owners: dict[tuple[int, int], Tensor] = {}

    def add(self, step: Step, rows: Tensor) -> int:
        owner, key = step.owner, (id(step.owner), id(rows))
        if owner is not None and key not in self._owners:
            self._owners[key] = owner[rows]
        self.steps.append(step._replace(rows=len(rows), owner=self._owners.get(key)))
        return len(self.steps) - 1

    def narrowed(self, at: int, rows: Tensor, wanted: Tensor, owner: Tensor | None) -> int:
        """A step with just the wanted rows of one that has more, for its other readers."""
        if len(wanted) == len(rows):
            return at
        every = torch.arange(len(wanted), device=wanted.device)
        taking = Rows(torch.searchsorted(rows, wanted), every, None, len(rows), len(wanted))
        return self.add(
            self.steps[at]._replace(operation=taking, sources=(at,), owner=owner), wanted
        )
