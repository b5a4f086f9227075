"""Turns a placed draft into steps: assigns depth, pads with stays, and fuses hops."""

from graphlib import TopologicalSorter

import torch
from torch import Tensor

from walkwise._lowering.draft import How, Move, Value
from walkwise._lowering.placement import Placement
from walkwise._program.operations import Hop, Operation, Readout, Rows, Scale, Stay, scaled
from walkwise._program.program import Step

_STAY = Stay()


def reachable(values: list[Value], output: Value) -> list[Value]:
    """The values that lead to `output`, in order."""
    needed = {output}
    for value in reversed(values):
        if value in needed:
            needed.update(value.sources)
    return [value for value in values if value in needed]


def _ancestors(output: Value) -> list[Value]:
    found, seen = [output], {output}
    for value in found:
        fresh = [source for source in dict.fromkeys(value.sources) if source not in seen]
        found += fresh
        seen.update(fresh)
    return found


def assemble(values: list[Value], placement: Placement) -> tuple[tuple[Step, ...], int]:
    """The steps, and the number of hops."""
    if placement.has_copies:
        graph = {value: value.sources for value in _ancestors(values[-1])}
        values = list(TopologicalSorter(graph).static_order())
    for value in values:
        _fuse(value, placement)
    return _Assembly(placement).run(reachable(values, values[-1]))


def _fuse(value: Value, placement: Placement) -> None:
    """Makes one sparse map of a gather, its scales and a scatter, with no rows for the edges."""
    scatter = value.operation
    if not isinstance(scatter, Move) or scatter.how in (How.GATHER, How.MATRIX):
        return
    if value.owner is None or value in placement.hops:
        return
    edges, factors = value.sources[0], []
    while isinstance(edges.operation, Scale):
        factors.append(edges.operation.factor)
        edges = edges.sources[0]
    gather = edges.operation
    if not isinstance(gather, Move) or gather.how is not How.GATHER or gather.target is not None:
        return
    if edges.owner is not value.sources[0].owner:
        return
    weight = None
    for factor in sorted(factors, key=lambda factor: -factor.shape[1]):
        if weight is not None and weight.shape[1] % factor.shape[1]:
            return
        weight = factor.expand(edges.rows, -1) if weight is None else scaled(weight, factor)
    value.operation = Move(How.MATRIX, gather.source, scatter.target, weight)
    value.sources = edges.sources
    if edges in placement.hops:
        placement.hops[value] = placement.hops[edges]


def _elsewhere(source: Value, value: Value) -> bool:
    """Whether a row-wise operation finds its source's rows on other nodes than its own."""
    before, after = source.owner, value.owner
    if before is after or before is None or after is None or isinstance(value.operation, Move):
        return False
    return not torch.equal(before, after)


class _Assembly:
    def __init__(self, placement: Placement) -> None:
        self._hops, self._arange = placement.hops, placement.cx.arange
        self._steps: list[Step] = []
        self._padded: dict[int, int] = {}

    def run(self, values: list[Value]) -> tuple[tuple[Step, ...], int]:
        depths: dict[Value, int] = {}
        for value in values:
            depth = 0
            for source in value.sources:
                depth = max(depth, depths[source] + _elsewhere(source, value))
            depths[value] = depth + (value in self._hops)
        hops = depths[values[-1]]
        at: dict[Value, int] = {}
        for value in values:
            operation = value.operation
            depth = hops if value.owner is None else depths[value]
            is_hop = value in self._hops
            sources = []
            for source in value.sources:
                step = at[source]
                if _elsewhere(source, value):
                    step = self._identity(Hop, step, value.owner)
                step = self._pad(step, depth - is_hop)
                if value.owner is None and source.owner is not None and type(operation) is not Move:
                    step = self._identity(Readout, step, None)
                sources.append(step)
            if isinstance(operation, Move):
                operation = self._rows(value, operation)
            at[value] = len(self._steps)
            site = value.node.site
            self._steps.append(
                Step(operation, tuple(sources), value.rows, value.width, depth, value.owner, site)
            )
        return tuple(self._steps), hops

    def _rows(self, value: Value, move: Move) -> Operation:
        source = value.sources[0]
        target = self._arange(value.rows) if move.target is None else move.target
        fields = move.source, target, move.weight, source.rows, value.rows
        if value in self._hops:
            return Hop(*fields, self._hops[value])
        return (Readout if value.owner is None and source.owner is not None else Rows)(*fields)

    def _after(self, at: int, operation: Operation, hops: int, owner: Tensor | None) -> int:
        step = self._steps[at]
        self._steps.append(
            Step(operation, (at,), step.rows, step.width, step.depth + hops, owner, step.site)
        )
        return len(self._steps) - 1

    def _identity(self, kind: type[Rows], at: int, owner: Tensor | None) -> int:
        rows = self._steps[at].rows
        every = self._arange(rows)
        return self._after(at, kind(every, every, None, rows, rows), kind is Hop, owner)

    def _pad(self, at: int, depth: int) -> int:
        while self._steps[at].depth < depth:
            if at not in self._padded:
                self._padded[at] = self._after(at, _STAY, 1, self._steps[at].owner)
            at = self._padded[at]
        return at
