"""The Numba kernels: they run a schedule for one set at a time, on the rows that it reaches.

Nothing here checks an index. Everything is in flat arrays, as each array argument costs time on
each call and a question takes only microseconds:

    code     one row for each link, with the fields below
    ints     indices: sparse maps, owners of rows
    floats   weights, activations and shares
    seeds    the shared messages B
    marks    scratch: which nodes are in the set, and which rows of each buffer are in use
    arena    scratch: the rows in use, each [state, channel, width]
"""

import numpy as np
from numba import njit, uint64
from numpy.typing import NDArray

from walkwise._engine.simd import SLACK, narrow_block, wide_block

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]

VISIT, COPY, ACTIVATION, LINEAR, SCALE, COLUMNS, ROWS, FINISH = range(8)

# Fields of a link. READ and WRITE point into `marks`, at a count, then for each row its place in
# the arena, then the list of the rows in use.
KIND, READ, READ_ROWS, READ_WIDTH, WRITE, WRITE_ROWS, WRITE_WIDTH = range(7)
DATA = 7  # into `floats`, or `seeds` for a visit; −1 if there is none
INDEX = 8  # into `ints`
OWNER = 9  # into `ints`: the owners of the written rows
COUNT = 10  # groups of a factor, entries of a column map, or the position of a visit
FLAG = 11  # whether magnitudes use abs(a), or a factor differs between rows

# The first entries of `ints`. CHOSEN and ACTIVE point at two lists in `marks`.
NODES, ALL_NODES, HOPS, CHOSEN, ACTIVE = range(5)
# The first entries of `marks`: the arena's first free place, whether it ran out, node statuses.
TOP, FULL, STATUS = range(3)
OUTSIDE, INSIDE, VIRTUAL = range(3)

FAST = {"reassoc", "contract", "nsz"}
_inline = njit(inline="always", fastmath=FAST, error_model="numpy")


@_inline
def _claim(marks: Ints, arena: Floats, at: int, rows: int, row: int, size: int) -> int:
    """The place of a buffer's row in the arena; it starts as zeros. arena[0] is never given out."""
    place = marks[uint64(at + 1 + row)]
    if place == 0:
        place = marks[TOP]
        if place + size + SLACK > arena.shape[0]:
            marks[FULL] = 1  # Out of room. The run is thrown away, so any place will do.
            return 1
        marks[TOP] = place + size
        marks[uint64(at + 1 + row)] = place
        marks[uint64(at + 1 + rows + marks[uint64(at)])] = row
        marks[uint64(at)] += 1
        for i in range(size):
            arena[uint64(place + i)] = 0
    return place  # type: ignore[no-any-return]


@_inline
def _add(arena: Floats, to: int, values: Floats, at: int, size: int, factor: float) -> None:
    for i in range(size):
        arena[uint64(to + i)] += factor * values[uint64(at + i)]


@_inline
def _add_scaled(
    arena: Floats, to: int, at: int, width: int, floats: Floats, factor: int, groups: int
) -> None:
    """Both channels of one state, times one factor for each group of columns."""
    if groups == width:
        for i in range(width):
            f = floats[uint64(factor + i)]
            arena[uint64(to + i)] += f * arena[uint64(at + i)]
            arena[uint64(to + width + i)] += abs(f) * arena[uint64(at + width + i)]
    else:
        run = width // groups
        for g in range(groups):
            f = floats[uint64(factor + g)]
            first = g * run
            _add(arena, to + first, arena, at + first, run, f)
            _add(arena, to + width + first, arena, at + width + first, run, abs(f))


@_inline
def _linear(
    arena: Floats,
    to: int,
    width_in: int,
    at: int,
    width: int,
    floats: Floats,
    weight: int,
    marks: Ints,
    active: int,
) -> None:
    """Skips the neurons that have no relevance, which behind a ReLU are most."""
    count = 0
    for j in range(width):
        marks[uint64(active + count)] = j
        count += (arena[uint64(at + j)] != 0) | (arena[uint64(at + width + j)] != 0)
    for first in range(0, width_in, SLACK):
        if width_in - first > SLACK // 2:
            wide_block(arena, floats, marks, to, width_in, at, width, weight, active, count, first)
        else:
            narrow_block(
                arena, floats, marks, to, width_in, at, width, weight, active, count, first
            )


@_inline
def _visit(
    link: Ints,
    ints: Ints,
    seeds: Floats,
    marks: Ints,
    arena: Floats,
    size: int,
    chosen: int,
    alpha: float,
    factor: float,
    only: int,
) -> None:
    """Takes a position, by the recursion in `schedule`. `only` is the one node allowed, or −1."""
    read, write, rows = link[READ], link[WRITE], link[READ_ROWS]
    state = 2 * link[READ_WIDTH]
    for k in range(marks[read]):
        row = marks[read + 1 + rows + k]
        node = ints[link[OWNER] + row]
        if only >= 0 and node != only:
            continue
        at, to = marks[read + 1 + row], _claim(marks, arena, write, rows, row, size)
        if size > state and marks[STATUS + node] == INSIDE:
            _add(arena, to, arena, at + state, state, 1.0)
            _add(arena, to + state, arena, at + state, state, 1.0)
        else:
            _add(arena, to, arena, at, size, alpha if marks[STATUS + node] == OUTSIDE else 1.0)
    if link[DATA] < 0:
        return
    starts = link[INDEX]
    for k in range(chosen):
        node = marks[ints[CHOSEN] + k]
        if only >= 0 and node != only:
            continue
        for entry in range(ints[starts + node], ints[starts + node + 1]):
            row = ints[starts + ints[ALL_NODES] + 1 + entry]
            to = _claim(marks, arena, write, rows, row, size)
            _add(arena, to, seeds, link[DATA] + row * state, state, factor)
            if size > state:
                _add(
                    arena, to + state, seeds, link[DATA] + row * state, state, factor * (1 - alpha)
                )


@_inline
def _spread(link: Ints, ints: Ints, floats: Floats, marks: Ints, arena: Floats, size: int) -> None:
    """A sparse map over rows, stored as the starts of each read row's entries, then their rows."""
    read, rows, width, groups = link[READ], link[READ_ROWS], link[READ_WIDTH], link[COUNT]
    starts = link[INDEX]
    for k in range(marks[read]):
        row = marks[read + 1 + rows + k]
        at = marks[read + 1 + row]
        for entry in range(ints[starts + row], ints[starts + row + 1]):
            source = ints[starts + rows + 1 + entry]
            if size == 2 * width and marks[STATUS + ints[link[OWNER] + source]] == OUTSIDE:
                continue
            to = _claim(marks, arena, link[WRITE], link[WRITE_ROWS], source, size)
            if link[DATA] < 0:
                _add(arena, to, arena, at, size, 1.0)
            else:
                weight = link[DATA] + entry * groups
                for state in range(0, size, 2 * width):
                    _add_scaled(arena, to + state, at + state, width, floats, weight, groups)


@_inline
def _within_rows(
    link: Ints, ints: Ints, floats: Floats, marks: Ints, arena: Floats, states: int
) -> None:
    """A link that leaves each row where it is."""
    kind, read, rows, data = link[KIND], link[READ], link[READ_ROWS], link[DATA]
    width, width_in, count = link[READ_WIDTH], link[WRITE_WIDTH], link[COUNT]
    for k in range(marks[read]):
        row = marks[read + 1 + rows + k]
        first = _claim(marks, arena, link[WRITE], rows, row, 2 * states * width_in)
        for state in range(states):
            at, to = marks[read + 1 + row] + 2 * state * width, first + 2 * state * width_in
            if kind == LINEAR:
                _linear(arena, to, width_in, at, width, floats, data, marks, ints[ACTIVE])
            elif kind == ACTIVATION:
                _activation(
                    arena, to, at, width, floats, data + row * width, rows * width, link[FLAG]
                )
            elif kind == SCALE:
                _add_scaled(arena, to, at, width, floats, data + link[FLAG] * row * count, count)
            elif kind == COLUMNS:
                for entry in range(link[INDEX], link[INDEX] + count):
                    source, target = ints[entry], ints[entry + count]
                    arena[to + source] += arena[at + target]
                    arena[to + width_in + source] += arena[at + width + target]
            else:
                _add(arena, to, arena, at, 2 * width, 1.0)


@_inline
def _activation(
    arena: Floats, to: int, at: int, width: int, floats: Floats, a: int, apart: int, absolute: int
) -> None:
    """The activations are at `a`, and their two shares follow `apart` and twice that later."""
    for i in range(width):
        value = floats[uint64(a + i)]
        magnitude = abs(value) if absolute else value
        relevance = arena[uint64(at + i)] * value + arena[uint64(at + width + i)] * magnitude
        arena[uint64(to + i)] += relevance * floats[uint64(a + apart + i)]
        arena[uint64(to + width + i)] += relevance * floats[uint64(a + 2 * apart + i)]


@_inline
def _finish(link: Ints, floats: Floats, marks: Ints, arena: Floats) -> float:
    read, rows, width, absolute = link[READ], link[READ_ROWS], link[READ_WIDTH], link[FLAG]
    total = 0.0
    for k in range(marks[read]):
        row = marks[read + 1 + rows + k]
        at, a = marks[read + 1 + row], link[DATA] + row * width
        for i in range(width):
            value = floats[uint64(a + i)]
            magnitude = abs(value) if absolute else value
            total += arena[uint64(at + i)] * value + arena[uint64(at + width + i)] * magnitude
    return total


@_inline
def follow(
    link: Ints, ints: Ints, floats: Floats, seeds: Floats, marks: Ints, arena: Floats,
    chosen: int, alpha: float, factor: float, only: int,
) -> float:  # fmt: skip
    """Runs one link. Returns the relevance that it brings to the input."""
    states = 2 if alpha > 0 else 1
    size, total = 2 * states * link[READ_WIDTH], 0.0
    if link[KIND] == VISIT:
        _visit(link, ints, seeds, marks, arena, size, chosen, alpha, factor, only)
    elif link[KIND] == ROWS:
        _spread(link, ints, floats, marks, arena, size)
    elif link[KIND] == FINISH:
        total = _finish(link, floats, marks, arena)
    else:
        _within_rows(link, ints, floats, marks, arena, states)
    return total


@_inline
def clear(code: Ints, marks: Ints, first: int, last: int) -> None:
    """Empties the buffers that these links write."""
    for at in range(first, last):
        if code[at, KIND] != FINISH:
            write, rows = code[at, WRITE], code[at, WRITE_ROWS]
            for k in range(marks[write]):
                marks[write + 1 + marks[write + 1 + rows + k]] = 0
            marks[write] = 0


@njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
def answer(
    code: Ints,
    ints: Ints,
    floats: Floats,
    seeds: Floats,
    marks: Ints,
    arena: Floats,
    sets: Ints,
    out: Floats,
    first: int,
    last: int,
    alpha: float,
    base: float,
    as_walks: bool,
) -> int:
    """Writes the relevance of set q, ``sets[sets[q]:sets[q + 1]]``, to ``out[q]``.

    With `as_walks`, each set is the node of each position. Returns `last`, or the first q for
    which the arena was too small.
    """
    for q in range(first, last):
        chosen = 0
        for k in range(sets[q], sets[q + 1]):
            if marks[STATUS + sets[k]] != INSIDE:
                marks[STATUS + sets[k]] = INSIDE
                marks[ints[CHOSEN] + chosen] = sets[k]
                chosen += 1
        marks[TOP], marks[FULL] = 1, 0
        total = 0.0
        for at in range(code.shape[0]):
            link, factor, only = code[at], 1.0, -1
            if link[KIND] == VISIT:
                factor = base ** (ints[HOPS] - link[COUNT])
                only = sets[sets[q] + link[COUNT]] if as_walks else -1
            total += follow(link, ints, floats, seeds, marks, arena, chosen, alpha, factor, only)
        clear(code, marks, 0, code.shape[0])
        for k in range(chosen):
            node = marks[ints[CHOSEN] + k]
            marks[STATUS + node] = OUTSIDE if node < ints[NODES] else VIRTUAL
        if marks[FULL]:
            return q
        out[q] = total
    return last


@njit(cache=True, nogil=True)
def group(keys: Ints, size: int) -> Ints:
    """A counting sort: the start of each key below `size` and the end, then the order."""
    out = np.zeros(size + 1 + keys.shape[0], np.int64)
    for key in keys:
        out[key] += 1
    for key in range(size):
        out[key + 1] += out[key]
    for entry in range(keys.shape[0] - 1, -1, -1):
        out[keys[entry]] -= 1
        out[size + 1 + out[keys[entry]]] = entry
    return out
