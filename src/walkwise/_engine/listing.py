"""The Numba kernel that lists walks: a depth-first search, so that walks share their suffixes.

It takes the arrays of `kernels`. Numba's cache does not notice changes there: touch this file too.
"""

import numpy as np
from numba import njit

from walkwise._engine.kernels import (
    ALL_NODES,
    CHOSEN,
    COUNT,
    FAST,
    FULL,
    HOPS,
    KIND,
    OWNER,
    READ,
    READ_ROWS,
    TOP,
    VISIT,
    Floats,
    Ints,
    clear,
    follow,
)


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def list_walks(
    code: Ints,
    ints: Ints,
    floats: Floats,
    seeds: Floats,
    marks: Ints,
    arena: Floats,
    ends: Ints,
    nodes: Ints,
    relevance: Floats,
) -> int:
    """Writes the walks that end on `ends` and have any relevance. Every node must be INSIDE.

    Returns how many there are, or −1 if the arena was too small.
    """
    hops, size = ints[HOPS], ints[ALL_NODES]
    # The links of position p are those from first[p + 1] to first[p], its visits first.
    first = np.full(hops + 2, code.shape[0])
    for at in range(code.shape[0] - 1, -1, -1):
        if code[at, KIND] == VISIT:
            first[code[at, COUNT] + 1] = at
    choices, left = np.empty((hops + 1, size), np.int64), np.zeros(hops + 1, np.int64)
    tops, walk = np.ones(hops + 1, np.int64), np.zeros(hops + 1, np.int64)
    seen = np.zeros(size, np.bool_)
    for k in range(ends.shape[0]):
        choices[hops, k] = ends[k]
    left[hops], marks[FULL] = ends.shape[0], 0
    found, position = 0, hops
    while position <= hops:
        clear(code, marks, first[position + 1], first[position])
        if left[position] == 0 or marks[FULL]:
            position += 1
            continue
        left[position] -= 1
        node = walk[position] = choices[position, left[position]]
        marks[TOP], marks[ints[CHOSEN]] = tops[position], node
        total = 0.0
        for at in range(first[position + 1], first[position]):
            total += follow(code[at], ints, floats, seeds, marks, arena, 1, 0.0, 1.0, node)
        if position == 0:
            if total != 0 and found < relevance.shape[0]:
                for k in range(hops + 1):
                    nodes[found, k] = walk[k]
                relevance[found] = total
                found += 1
            continue
        position -= 1
        tops[position] = marks[TOP]
        for at in range(first[position + 1], first[position]):
            if code[at, KIND] == VISIT:
                read, rows = code[at, READ], code[at, READ_ROWS]
                for k in range(marks[read]):
                    node = ints[code[at, OWNER] + marks[read + 1 + rows + k]]
                    if not seen[node]:
                        seen[node] = True
                        choices[position, left[position]] = node
                        left[position] += 1
        for k in range(left[position]):
            seen[choices[position, k]] = False
    return -1 if marks[FULL] else found
