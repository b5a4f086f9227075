"""The kernels that answer sets from the table of all walks, and estimate whether that pays."""

import numpy as np

from walkwise._engine.native import fields as f
from walkwise._engine.native.compiling import kernel
from walkwise._engine.native.vectors import ints
from walkwise._engine.sets import Floats, Ints

# What a row costs in each link beside its arithmetic, in multiply-adds of one channel.
_OVERHEAD = 300

Table = tuple[Ints, Ints, Ints, Floats]


@kernel
def estimate(steps: Ints, code: Ints) -> tuple[float, float, float]:
    """A bound on the number of walks; the work of listing them; and that of one whole pass."""
    offsets = np.zeros(2 * steps.shape[0] + 1, np.int64)
    for slot in range(2 * steps.shape[0]):
        offsets[slot + 1] = offsets[slot] + steps[slot % steps.shape[0], f.HEIGHT]
    suffixes = np.zeros(offsets[-1], np.float64)
    walks = listing = passing = 0.0
    hops = steps[code[0, f.STEP], f.DEPTH]
    for at in range(code.shape[0]):
        kind, step = code[at, f.KIND], code[at, f.STEP]
        read, write = offsets[code[at, f.READ_SLOT]], offsets[code[at, f.WRITE_SLOT]]
        rows, count = steps[step, f.ENTRIES if kind == f.ROWS else f.HEIGHT], 0.0
        for entry in range(rows):
            row = ints(steps[step, f.TARGET])[entry] if kind == f.ROWS else entry
            here = 1.0 if kind == f.VISIT and steps[step, f.DEPTH] == hops else suffixes[read + row]
            count += here
            if read != write or kind == f.VISIT:
                suffixes[
                    write + (ints(steps[step, f.SOURCE])[entry] if kind == f.ROWS else row)
                ] += here
        work = steps[step, f.PAD] * 2
        if kind == f.LINEAR:  # with a third of its neurons active
            work = steps[step, f.WIDTH] * steps[code[at, f.WRITE_STEP], f.PAD] // 3
        walks += count * (kind == f.FINISH)
        listing, passing = listing + count * (work + _OVERHEAD), passing + rows * (work + _OVERHEAD)
    return walks, listing, passing


@kernel
def fold(
    walks: Ints, relevance: Floats, nodes: int, as_sets: bool
) -> tuple[Ints, Ints, Ints, Floats]:
    """Sums the walks that visit the same nodes, and lists each sum under the nodes that need it.

    With `as_sets`, how often a walk visits a node does not matter, and a sum is listed under its
    lowest node alone. It overwrites its arguments.

    Returns:
        The start of each node's list; for each entry its nodes in order, less the virtual ones and
        filled up with −1; a word with the bit of each of those nodes, modulo 64; and its relevance.
    """
    count, length, size = 0, walks.shape[1], 2
    while size < 2 * walks.shape[0]:
        size *= 2
    slots, key = np.zeros(size, np.int64), np.empty(length, np.int64)
    for walk in range(walks.shape[0]):
        used = code = 0
        for position in range(length):
            node, at = walks[walk, position], used
            while at and key[at - 1] > node:
                at -= 1
            if node < nodes and not (as_sets and at and key[at - 1] == node):
                for later in range(used, at, -1):
                    key[later] = key[later - 1]
                key[at], used = node, used + 1
        for at in range(length):
            key[at] = key[at] if at < used else -1
            code = (code ^ key[at]) * 0x2545F4914F6CDD1D
        slot, is_other = code >> 24, True
        while is_other:
            slot = (slot + 1) & (size - 1)
            is_other = False
            for at in range(length if slots[slot] else 0):
                is_other |= walks[slots[slot] - 1, at] != key[at]
        if slots[slot]:
            relevance[slots[slot] - 1] += relevance[walk]
        else:
            for at in range(length):
                walks[count, at] = key[at]
            relevance[count], slots[slot] = relevance[walk], count + 1
            count += 1

    starts = np.zeros(nodes + 1, np.int64)
    entries, values = np.empty((0, length), np.int64), np.empty(0, np.float64)
    for is_counted in range(2):
        for walk in range(count):
            for at in range(1 if as_sets else length):
                node = walks[walk, at]
                if node >= 0 and (at == 0 or node != walks[walk, at - 1]):
                    starts[node] += -1 if is_counted else 1
                    for position in range(length * is_counted):
                        entries[starts[node], position] = walks[walk, position]
                        values[starts[node]] = relevance[walk]
        if not is_counted:
            for node in range(nodes):
                starts[node + 1] += starts[node]
            entries = np.empty((starts[nodes], length), np.int64)
            values = np.empty(starts[nodes], np.float64)
    bits = np.zeros(values.shape[0], np.int64)
    for entry in range(values.shape[0]):
        for at in range(length):
            bits[entry] |= (entries[entry, at] >= 0) << (entries[entry, at] & 63)
    return starts, entries, bits, values


@kernel
def look_up(
    lists: Ints, entries: Ints, bits: Ints, values: Floats,
    starts: Ints, members: Ints, out: Floats,     first: int, last: int, alpha: float,
) -> None:  # fmt: skip
    """`answer`, from what `fold` made. A sum counts for the first of its nodes that is inside."""
    # The factor for each node, and last for −1. A branch on it could not be predicted.
    factors, turn = np.empty(lists.shape[0], np.float64), np.zeros(lists.shape[0], np.int64)
    for node in range(lists.shape[0]):
        factors[node] = alpha
    factors[-1] = 1
    for q in range(first, last):
        total, outside = 0.0, 0 if alpha else -1
        for k in range(starts[q], starts[q + 1]):
            factors[members[k]] = 1
            outside &= ~(1 << (members[k] & 63))
        for k in range(starts[q], starts[q + 1]):
            node = members[k]
            if turn[node]:
                continue
            for entry in range(lists[node], lists[node + 1]):
                if bits[entry] & outside:
                    continue
                value, earlier = values[entry], 0
                for at in range(entries.shape[1]):
                    value *= factors[entries[entry, at]]
                    earlier |= turn[entries[entry, at]]
                total += value * (alpha == 0 or not earlier)
            turn[node] = 1
        for k in range(starts[q], starts[q + 1]):
            factors[members[k]], turn[members[k]] = alpha, 0
        out[q] = total
