"""The kernel that finds repeated sets, of which samplers on a small graph make many."""

import numpy as np

from walkwise._engine.native.compiling import kernel
from walkwise._engine.sets import Ints


@kernel
def distinct(starts: Ints, members: Ints, nodes: int) -> tuple[Ints, Ints, Ints]:
    """The starts and members of the distinct sets, and for each given set its number among them."""
    count, size = starts.shape[0] - 1, 2
    while size < 2 * count:
        size *= 2
    slots, latest = np.zeros(size, np.int64), np.zeros(nodes, np.int64)
    new_starts, new_members = np.zeros(count + 1, np.int64), np.empty(members.shape[0], np.int64)
    numbers, found = np.empty(count, np.int64), 0
    for q in range(count):
        end, code = new_starts[found], 0
        for k in range(starts[q], starts[q + 1]):
            node = members[k]
            if latest[node] != q + 1:
                latest[node], new_members[end] = q + 1, node
                mixed = (node + 1) * 0x2545F4914F6CDD1D
                end, code = end + 1, code + (mixed ^ (mixed >> 29)) * 0x5851F42D4C957F2D
        slot, is_other = code >> 24, True
        while is_other:
            slot = (slot + 1) & (size - 1)
            other, is_other = slots[slot], False
            if other:
                is_other = new_starts[other] - new_starts[other - 1] != end - new_starts[found]
                for k in range(new_starts[other - 1], 0 if is_other else new_starts[other]):
                    is_other |= latest[new_members[k]] != q + 1
        if not slots[slot]:
            found += 1
            slots[slot], new_starts[found] = found, end
        numbers[q] = slots[slot] - 1
    return new_starts[: found + 1], new_members[: new_starts[found]], numbers
