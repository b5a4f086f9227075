"""Answers questions on the CPU, by the route that is estimated to be cheapest."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from walkwise._budget import memory_budget
from walkwise._engine.batched import BatchedEngine
from walkwise._engine.native import fields as f
from walkwise._engine.native import table
from walkwise._engine.native.answering import answer, lay_out
from walkwise._engine.native.listing import list_walks
from walkwise._engine.native.repeats import distinct
from walkwise._engine.native.threads import in_rounds, threads_for
from walkwise._engine.native.vectors import LANES
from walkwise._engine.native.whole import PackedMessages, needs_matrix_products, packed_with_shares
from walkwise._engine.prepare import Channels, Prepared
from walkwise._engine.sets import Floats, Ints, Sets

# Fewer sets are answered one by one without a thought.
MANY_SETS = 256
# In multiply-adds: folding one position of a walk, and reading one of an entry.
_FOLD_WORK, _LOOK_UP_WORK = 200, 20
# About 2 ms. Saving less would not repay the seconds that the table's kernels take to compile.
_LEAST_SAVING = 60_000_000


class _Scratch:
    """What one thread needs to answer a question. The kernel leaves it clean."""

    def __init__(self, prepared: Prepared, marks: int, arena: Floats) -> None:
        program, self.arena = prepared.program, arena
        nodes, all_nodes = program.nodes, program.nodes + program.virtual_nodes
        self.marks = np.zeros(marks, np.int64)
        header = nodes, all_nodes, program.depth, prepared.rule.absolute_inputs
        self.marks[f.NODES : f.STATUS] = header
        if all_nodes > nodes:
            self.marks[f.STATUS + nodes : f.STATUS + all_nodes] = f.VIRTUAL

    def grow(self) -> None:
        self.arena = np.empty(4 * len(self.arena), self.arena.dtype)


class _Schedule:
    """The links of a question, and the scratch of the threads that are not asking now."""

    def __init__(self, prepared: Prepared, steps: Ints, links: Ints, like: Floats) -> None:
        self._prepared, self._steps, self._dtype = prepared, steps, like.dtype
        program = prepared.program
        self.code, self._marks, widest = lay_out(
            steps, links, program.nodes + program.virtual_nodes
        )
        self._arena = 16 * len(links) * widest + 2 * LANES
        self._idle: list[_Scratch] = []

    def scratch(self) -> _Scratch:
        return _Scratch(self._prepared, self._marks, np.empty(self._arena, self._dtype))

    def run(
        self, seeds: Any, starts: Ints, members: Ints, out: Floats, first: int, last: int,
        alpha: float, base: float, as_walks: bool = False,
    ) -> None:  # fmt: skip
        try:
            scratch = self._idle.pop()
        except IndexError:
            scratch = self.scratch()
        while True:
            first = answer(
                self._steps, self.code, seeds.addresses, scratch.marks, scratch.arena,
                starts, members, out, first, last, alpha, base, as_walks,
            )  # fmt: skip
            if first == last:
                break
            scratch.grow()
        self._idle.append(scratch)


class CompiledEngine:
    """A set on its own costs what the rows that it reaches cost.

    Many sets may share the table of walks instead, or with very wide layers, matrix products.
    """

    def __init__(self, prepared: Prepared) -> None:
        self._prepared, self._program = prepared, prepared.program
        self._packed = packed_with_shares(prepared)
        self.shared = PackedMessages(prepared, self._packed)
        self._tables: dict[bool, table.Table] = {}

    @cached_property
    def _around(self) -> _Schedule:
        steps, layouts, like, _ = self._packed
        return _Schedule(self._prepared, steps, layouts.around, like)

    @cached_property
    def _inside(self) -> _Schedule:
        steps, layouts, like, _ = self._packed
        if self._program.virtual_nodes:
            return self._around
        return _Schedule(self._prepared, steps, layouts.inside, like)

    def _one(
        self, schedule: _Schedule, seeds: Mapping[int, Channels], nodes: list[int], *how: Any
    ) -> float:
        out, both = np.empty(1), np.array([2, 2 + len(nodes), *nodes], np.int64)
        schedule.run(seeds, both, both, out, 0, 1, *how)
        return out.item()

    def subgraph(self, nodes: list[int], alpha: float) -> float:
        seeds, base = self.shared.seeds(alpha)
        return self._one(self._around if alpha else self._inside, seeds, nodes, alpha, base)

    def walk(self, nodes: list[int]) -> float:
        return self._one(self._around, self.shared.last, nodes, 0.0, 0.0, True)

    def subgraphs(self, sets: Sets, alpha: float) -> Tensor:
        starts, members = (np.ascontiguousarray(part, np.int64) for part in sets)
        numbers: Ints | slice = slice(None)
        if len(starts) > MANY_SETS:
            starts, members, numbers = distinct(starts, members, self._program.nodes)
        count = len(starts) - 1
        out = np.empty(count)
        by_table, work = self._route(count, len(members), alpha)
        if not by_table and needs_matrix_products(self._program, len(members)):
            return self._batched.subgraphs(Sets(starts, members), alpha)[numbers]
        run: Callable[[int, int], None]
        if by_table:
            lists = self._table(as_sets=not alpha)
            run = partial(table.look_up, *lists, starts, members, out, alpha=alpha)
        else:
            seeds, base = self.shared.seeds(alpha)
            schedule = self._around if alpha else self._inside
            run = partial(schedule.run, seeds, starts, members, out, alpha=alpha, base=base)
        if (threads := threads_for(work)) > 1:
            parts = pairwise(np.linspace(0, count, 16 * threads + 1).astype(int).tolist())
            in_rounds(threads, lambda ends: run(*ends), [parts])
        else:
            run(0, count)
        return torch.from_numpy(out[numbers]).to(self._program.output.dtype)

    @cached_property
    def _batched(self) -> BatchedEngine:
        return BatchedEngine(self._prepared, self.shared)

    @cached_property
    def _estimate(self) -> tuple[float, float, float]:
        return table.estimate(self._packed.steps, self._around.code)

    def _route(self, count: int, members: int, alpha: float) -> tuple[bool, float]:
        """Whether to use the table, and the work then. Earlier questions have no say in that."""
        if count < MANY_SETS:
            return False, 0
        (walks, listing, passing), nodes = self._estimate, self._program.nodes
        length = self._program.depth + 1
        # At α > 0 a member reaches about as many rows as walks end on it, and has two states.
        reach = 2 * min(members / count * walks / nodes / length, nodes) if alpha else 0
        by_rows = max(members, count * reach) * passing / nodes
        reading = members * walks / nodes * length * _LOOK_UP_WORK * (1 if alpha else 1 / length**3)
        fits = walks * 8 * (length + 3) * (length + 1) <= memory_budget()
        if fits and listing + walks * length * _FOLD_WORK + reading + _LEAST_SAVING < by_rows:
            return True, reading
        return False, by_rows

    def _table(self, *, as_sets: bool) -> table.Table:
        if as_sets not in self._tables:
            nodes = self._program.nodes
            ends = np.arange(nodes + self._program.virtual_nodes)
            walks = self.nonzero_walks(ends, int(self._estimate[0]))
            self._tables[as_sets] = table.fold(*walks, nodes, as_sets)
        return self._tables[as_sets]

    def nonzero_walks(self, ends: Ints, most: int) -> tuple[Ints, Floats]:
        """The nodes and relevance of the walks, at most `most`, that end on these nodes."""
        program, schedule = self._program, self._around
        nodes, relevance = np.empty((most, program.depth + 1), np.int64), np.empty(most)
        seeds: Any = self.shared.last
        scratch = schedule.scratch()
        scratch.marks[f.STATUS :][: program.nodes + program.virtual_nodes] = f.INSIDE
        tables = self._packed.steps, schedule.code, seeds.addresses, scratch.marks
        while (found := list_walks(*tables, scratch.arena, ends, nodes, relevance)) < 0:
            scratch.grow()
        return nodes[:found], relevance[:found]
