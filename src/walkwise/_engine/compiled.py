"""The CPU engine: drives the Numba kernels."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from walkwise._engine import kernels
from walkwise._engine.kernels import Floats, Ints
from walkwise._engine.listing import list_walks
from walkwise._engine.packing import Packed, pack, with_seeds
from walkwise._engine.prepare import Channels, Prepared
from walkwise._engine.schedule import Link, SharedMessages, schedule
from walkwise._engine.sets import Sets
from walkwise._engine.simd import SLACK

# Starting a thread costs about as much as answering this many sets.
SETS_PER_THREAD = 128


class _Scratch:
    """What one thread needs to answer a question. The kernel leaves it clean."""

    def __init__(self, packed: Packed) -> None:
        self.marks = np.zeros(packed.marks, np.int64)
        nodes, all_nodes = packed.ints[kernels.NODES], packed.ints[kernels.ALL_NODES]
        self.marks[kernels.STATUS + nodes : kernels.STATUS + all_nodes] = kernels.VIRTUAL
        self.arena = np.empty(
            16 * len(packed.code) * packed.widest + 2 * SLACK, packed.floats.dtype
        )

    def grow(self) -> None:
        self.arena = np.empty(4 * len(self.arena), self.arena.dtype)


class _Plan:
    """A packed schedule with its seeds."""

    def __init__(self, packed: Packed, links: list[Link], messages: dict[int, Channels]) -> None:
        self.packed, self.links, self.messages = packed, links, messages
        code, seeds = with_seeds(packed, links, messages)
        self.arrays = code, packed.ints, packed.floats, seeds
        self._idle: list[_Scratch] = []

    def run(
        self,
        sets: NDArray[np.int64],
        out: NDArray[Any],
        first: int,
        last: int,
        alpha: float,
        base: float,
        as_walks: bool = False,
    ) -> None:
        try:
            scratch = self._idle.pop()
        except IndexError:
            scratch = _Scratch(self.packed)
        while True:
            first = kernels.answer(
                *self.arrays, scratch.marks, scratch.arena,
                sets, out, first, last, alpha, base, as_walks,
            )  # fmt: skip
            if first == last:
                break
            scratch.grow()
        self._idle.append(scratch)


class CompiledEngine:
    """Answers each set on its own, so that its cost follows the rows that it reaches."""

    def __init__(self, prepared: Prepared, shared: SharedMessages) -> None:
        self._prepared, self._shared = prepared, shared
        self._plans: dict[str, _Plan] = {}

    def _plan(self, purpose: str, messages: dict[int, Channels]) -> _Plan:
        plan = self._plans.get(purpose)
        if plan is None:
            program = self._prepared.program
            links = schedule(program, every_visit=purpose != "inside" or program.virtual_nodes > 0)
            plan = self._plans[purpose] = _Plan(pack(self._prepared, links), links, messages)
        elif plan.messages is not messages:
            plan = self._plans[purpose] = _Plan(plan.packed, plan.links, messages)
        return plan

    def subgraph(self, nodes: list[int], alpha: float) -> float:
        messages, base = self._shared.seeds(alpha)
        out = np.empty(1)
        sets = np.array([2, 2 + len(nodes), *nodes], np.int64)
        self._plan("around" if alpha else "inside", messages).run(sets, out, 0, 1, alpha, base)
        return out.item()

    def subgraphs(self, sets: Sets, alpha: float) -> Tensor:
        messages, base = self._shared.seeds(alpha)
        plan = self._plan("around" if alpha else "inside", messages)
        count = len(sets.starts) - 1
        flat = np.concatenate([sets.starts + len(sets.starts), sets.members])
        out = np.empty(count)
        threads = min(torch.get_num_threads(), count // SETS_PER_THREAD)
        if threads > 1:
            parts = pairwise(np.linspace(0, count, 4 * threads + 1).astype(int).tolist())
            with ThreadPoolExecutor(threads) as pool:
                list(
                    pool.map(lambda ends: plan.run(flat, out, ends[0], ends[1], alpha, base), parts)
                )
        else:
            plan.run(flat, out, 0, count, alpha, base)
        return torch.from_numpy(out).to(self._prepared.program.output.dtype)

    def nonzero_walks(self, ends: Ints, most: int) -> tuple[Ints, Floats]:
        """The nodes and relevance of the walks, at most `most`, that end on these nodes."""
        plan = self._plan("walk", self._shared.last)
        nodes, relevance = (
            np.empty((most, self._prepared.program.depth + 1), np.int64),
            np.empty(most),
        )
        scratch = _Scratch(plan.packed)
        scratch.marks[kernels.STATUS :][: plan.packed.ints[kernels.ALL_NODES]] = kernels.INSIDE
        while (
            found := list_walks(*plan.arrays, scratch.marks, scratch.arena, ends, nodes, relevance)
        ) < 0:
            scratch.grow()
        return nodes[:found], relevance[:found]

    def walk(self, nodes: list[int]) -> float:
        out = np.empty(1)
        sets = np.array([2, 2 + len(nodes), *nodes], np.int64)
        self._plan("walk", self._shared.last).run(sets, out, 0, 1, 0.0, 0.0, as_walks=True)
        return out.item()
