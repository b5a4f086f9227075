"""The kernel that lists walks: a depth-first search, so that walks share their suffixes."""

import numpy as np

from walkwise._engine.native import fields as f
from walkwise._engine.native.answering import aligned, follow, forget
from walkwise._engine.native.compiling import kernel
from walkwise._engine.native.vectors import after, ints, start
from walkwise._engine.sets import Floats, Ints


@kernel
def list_walks(
    steps: Ints, code: Ints, seeds: Ints, scratch: Ints, memory: Floats,
    ends: Ints, nodes: Ints, relevance: Floats,
) -> int:  # fmt: skip
    """Writes the walks that end on `ends` and have any relevance. Every node must be INSIDE.

    Returns how many there are, or −1 if the arena was too small.
    """
    marks, table, links = start(scratch), start(steps), start(code)
    hops, size = marks[f.HOPS], marks[f.ALL_NODES]
    arena = aligned(marks, start(memory), memory.shape[0])
    # The links of position p are those from first[p + 1] to first[p], its visits first.
    first, tops, walk, left = np.zeros((4, hops + 2), np.int64)
    first[0], tops[hops] = code.shape[0], marks[f.TOP]
    for at in range(code.shape[0] - 1, -1, -1):
        if code[at, f.KIND] == f.VISIT:
            first[steps[code[at, f.STEP], f.DEPTH] + 1] = at
    choices, seen = np.empty((hops + 1, size), np.int64), np.zeros(size, np.int64)
    for k in range(ends.shape[0]):
        choices[hops, k] = ends[k]
    left[hops] = ends.shape[0]
    found, position = 0, hops
    while position <= hops:
        forget(links, table, marks, first[position + 1], first[position])
        if left[position] == 0 or marks[f.FULL]:
            position += 1
            continue
        left[position] -= 1
        node = walk[position] = choices[position, left[position]]
        marks[f.TOP], marks[f.STATUS + size] = tops[position], node
        total = 0.0
        for at in range(first[position + 1], first[position]):
            link = after(links, at * f.LINK_FIELDS)
            total += follow(link, table, start(seeds), marks, arena, 1, 0.0, 1.0, node, False)
        if position == 0:
            if total != 0 and found < relevance.shape[0]:
                for k in range(hops + 1):
                    nodes[found, k] = walk[k]
                relevance[found] = total
                found += 1
            continue
        position -= 1
        tops[position] = marks[f.TOP]
        for at in range(first[position + 1], first[position]):
            if code[at, f.KIND] == f.VISIT:
                read, step = after(marks, code[at, f.READ]), code[at, f.STEP]
                for k in range(read[0]):
                    node = ints(steps[step, f.OWNER])[read[1 + steps[step, f.HEIGHT] + k]]
                    if not seen[node]:
                        seen[node] = 1
                        choices[position, left[position]] = node
                        left[position] += 1
        for k in range(left[position]):
            seen[choices[position, k]] = 0
    return -1 if marks[f.FULL] else found
