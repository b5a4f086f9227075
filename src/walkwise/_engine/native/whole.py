"""Drives the passes over the whole graph. Their torch forms are the reference."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from walkwise._engine import prepare as reference
from walkwise._engine.native import fields as f
from walkwise._engine.native import passes
from walkwise._engine.native.indexing import measure, place
from walkwise._engine.native.packing import Buffers, Packed, pack
from walkwise._engine.native.threads import in_rounds, threads_for
from walkwise._engine.native.vectors import LANES
from walkwise._engine.prepare import Channels, Prepared
from walkwise._engine.sets import Floats, Ints
from walkwise._engine.whole import SharedMessages
from walkwise._program.operations import Linear
from walkwise._program.program import Program
from walkwise._rules import Gamma, Rule, Shares

# Measured: the two draw level between widths of 512 and 1,024.
LARGE_WEIGHT, MANY_ROWS = 2 << 20, 256


@dataclass(frozen=True, eq=False)
class _Prepared(Prepared):
    packed: Packed


class _Pass:
    """The links of a pass, with memory for their buffers. NumPy asks for huge pages for it."""

    def __init__(self, packed: Packed, links: Ints) -> None:
        self.code, self.private, temporary, kept, self.widest, work = measure(packed.steps, links)
        self.threads, dtype = threads_for(work), packed.like.dtype
        self.kept: Floats = np.empty(kept + LANES, dtype)
        self._memory = (
            np.empty(self.threads * self.private + LANES, dtype),
            np.empty(temporary + LANES, dtype),
        )
        self.addresses = place(packed.steps, self.code, *self._memory, self.kept)

    def run(self, part: Callable[[int, int, int], None]) -> None:
        """`part` takes the first link, the one after the last, and the number of its thread."""
        if self.threads == 1:
            part(0, len(self.code), 0)
            return
        stages = pairwise([0, *np.unique(self.code[:, f.END]).tolist()])
        rounds = ([(*ends, thread) for thread in range(self.threads)] for ends in stages)
        in_rounds(self.threads, lambda job: part(*job), rounds)


def needs_matrix_products(program: Program, rows: int) -> bool:
    """The kernels read a weight once for each row, which is slow where it outgrows the cache."""
    return rows >= MANY_ROWS and any(
        isinstance(step.operation, Linear) and step.operation.weight.nbytes > LARGE_WEIGHT
        for step in program.steps
        if step.owner is not None
    )


def prepare(program: Program, rule: Rule) -> Prepared:
    """As the torch form, which is also asked wherever a layer's check is in doubt."""
    if needs_matrix_products(program, program.nodes):
        return reference.prepare(program, rule)
    packed = pack(program)
    steps, layouts, like, _ = packed
    forward = _Pass(packed, layouts.forward(not rule.counts_batch_norm_shift))
    weights = passes.transpose(steps, forward.code, like)
    tilts = np.zeros((forward.threads, len(steps), passes.TILT_FIELDS))
    for at in layouts.activations:
        gamma = rule.gamma(program.steps[at], is_output=at == len(steps) - 1)
        tilts[0, at, passes.TILT] = gamma / (2 + gamma)
    if forward.threads > 1:
        tilts[1:] = tilts[0]
    by_sign = isinstance(rule.given, Gamma)
    absorbs = not (by_sign and rule.counts_batch_norm_shift)

    def part(first: int, last: int, thread: int) -> None:
        passes.forward(
            steps, forward.code, first, last, thread, forward.threads, forward.private,
            np.empty(8 * forward.widest, like.dtype), tilts[thread], by_sign, absorbs,
        )  # fmt: skip

    forward.run(part)
    del weights
    if not passes.reproduces(tilts, program.precision):
        return reference.prepare(program, rule)
    steps[:, f.SHARES] = forward.addresses
    shares = Buffers(Shares, steps, layouts.activations, forward.kept, forward.addresses)
    return _Prepared(program, rule, shares, packed)


def packed_with_shares(prepared: Prepared) -> Packed:
    if isinstance(prepared, _Prepared):
        return prepared.packed
    packed = pack(prepared.program)
    shares = Buffers.of(prepared.shares, packed)
    packed.steps[:, f.SHARES] = shares.addresses
    packed.held.append(shares)
    return packed


class PackedMessages(SharedMessages):
    """Each message is a `Buffers`."""

    def __init__(self, prepared: Prepared, packed: Packed) -> None:
        super().__init__(prepared)
        self._packed = packed

    def _backward(self, *, last_only: bool) -> Mapping[int, Channels]:
        steps, layouts, like, _ = self._packed
        backward = _Pass(self._packed, layouts.to_last if last_only else layouts.to_inputs)
        absolute = self.prepared.rule.absolute_inputs
        backward.run(
            lambda first, last, thread: passes.backward(
                steps, backward.code, first, last, thread, backward.threads, like, absolute
            )
        )
        keys = layouts.last_positions if last_only else layouts.positions
        addresses = np.zeros(len(steps), np.int64)
        for at in keys:
            addresses[at] = backward.addresses[layouts.holders[at]]
        return Buffers(Channels, steps, keys, backward.kept, addresses)

    def _with_virtual_nodes(self, alpha: float) -> Mapping[int, Channels]:
        return Buffers.of(super()._with_virtual_nodes(alpha), self._packed)
