"""The kernel that runs a schedule for one set at a time, on the rows that it reaches.

Nothing here checks an index. Its scratch is in two arrays:

    marks    which nodes are in the set; and for each buffer a count, each row's place in the arena,
             and the list of the rows in use
    arena    the rows in use, each [state, channel, padded width]
"""

import numpy as np

from walkwise._engine.native import fields as f
from walkwise._engine.native.compiling import inner, kernel, spliced
from walkwise._engine.native.rows import (
    add,
    add_columns,
    add_product,
    add_scaled,
    clear,
    through_activation,
)
from walkwise._engine.native.vectors import (
    LANES,
    Pointer,
    address_of,
    after,
    floats,
    ints,
    lane_sum,
    load,
    load_below,
    start,
    unsigned,
    zeros,
)
from walkwise._engine.sets import Floats, Ints


@kernel
def lay_out(steps: Ints, links: Ints, nodes: int) -> tuple[Ints, int, int]:
    """The links with the place of each buffer in `marks`, its size, and the widest row."""
    code, size, widest = np.empty(links.shape, np.int64), f.STATUS + 2 * nodes, 0
    places = np.zeros(2 * steps.shape[0], np.int64)
    for at in range(links.shape[0]):
        for field in range(f.LINK_FIELDS):
            code[at, field] = links[at, field]
        for field, slot in ((f.READ, links[at, f.READ_SLOT]), (f.WRITE, links[at, f.WRITE_SLOT])):
            if not places[slot]:
                step = slot % steps.shape[0]
                places[slot], widest = size, max(widest, steps[step, f.PAD])
                size += 1 + 2 * steps[step, f.HEIGHT]
            code[at, field] = places[slot]
    return code, size, widest


@inner
def aligned(marks: Pointer, arena: Pointer, size: int) -> Pointer:
    """Starts a question. Place 0 is never given out, and rows lie on whole cache lines."""
    marks[f.TOP], marks[f.LIMIT], marks[f.FULL] = LANES, size - LANES, 0
    return floats((address_of(arena) + 63) // 64 * 64, arena)


@inner
def _claim(marks: Pointer, arena: Pointer, buffer: Pointer, rows: int, row: int, size: int) -> int:
    """The place of a buffer's row in the arena; it starts as zeros."""
    place = buffer[1 + row]
    if place == 0:
        place = marks[f.TOP]
        if place + size > marks[f.LIMIT]:
            marks[f.FULL] = 1  # Out of room. The run is thrown away, so any place will do.
            return LANES
        marks[f.TOP] = place + size
        buffer[1 + row], buffer[1 + rows + buffer[0]] = place, row
        buffer[0] += 1
        clear(after(arena, place), size)
    return place  # type: ignore[no-any-return]


@inner
def _rows_of(step: Pointer, node: int) -> tuple[int, int]:
    if step[f.OWNED]:
        return ints(step[f.OWNED])[node], ints(step[f.OWNED])[node + 1]
    return node, node + 1


@inner
def _owned_row(step: Pointer, marks: Pointer, at: int) -> int:
    return ints(step[f.OWNED])[marks[f.ALL_NODES] + 1 + at] if step[f.OWNED] else at


@inner
def _visit(
    link: Pointer, step: Pointer, seeds: Pointer, marks: Pointer, arena: Pointer,
    chosen: int, alpha: float, factor: float, only: int,
) -> None:  # fmt: skip
    """Takes a position, by the recursion in `schedule`. `only` is the one node allowed, or −1."""
    read, write, rows = after(marks, link[f.READ]), after(marks, link[f.WRITE]), step[f.HEIGHT]
    state = 2 * step[f.PAD]
    size = 2 * state if alpha > 0 else state
    for k in range(read[0]):
        row = read[1 + rows + k]
        node = ints(step[f.OWNER])[row]
        if only >= 0 and node != only:
            continue
        message = after(arena, read[1 + row])
        to = after(arena, _claim(marks, arena, write, rows, row, size))
        status = marks[f.STATUS + node]
        if size > state and status == f.INSIDE:
            add(to, after(message, state), state, 1.0)
            add(after(to, state), after(message, state), state, 1.0)
        else:
            add(to, message, size, alpha if status == f.OUTSIDE else 1.0)
    for k in range(chosen if address_of(seeds) else 0):
        node = marks[f.STATUS + marks[f.ALL_NODES] + k]
        if only >= 0 and node != only:
            continue
        first, last = _rows_of(step, node)
        for at in range(first, last):
            row = _owned_row(step, marks, at)
            to = after(arena, _claim(marks, arena, write, rows, row, size))
            add(to, after(seeds, row * state), state, factor)
            if size > state:
                add(after(to, state), after(seeds, row * state), state, factor * (1 - alpha))


@inner
def _first_at_least(values: Pointer, first: int, last: int, wanted: int) -> int:
    count = last - first
    while count > 1:
        half = count >> 1
        first += half * (values[first + half - 1] < wanted)
        count -= half
    return first + (values[first] < wanted)  # type: ignore[no-any-return]


@inner
def _spread(
    link: Pointer, step: Pointer, source: Pointer, marks: Pointer, arena: Pointer,
    chosen: int, states: int, is_closed: bool,
) -> None:  # fmt: skip
    """A sparse map over rows. If `is_closed`, no message leaves the chosen nodes."""
    read = after(marks, link[f.READ])
    write = after(marks, link[f.WRITE])
    status = after(marks, f.STATUS)
    starts, senders, owners = ints(step[f.STARTS]), ints(step[f.SENDERS]), ints(source[f.OWNER])
    rows, rows_in, pad, groups = step[f.HEIGHT], source[f.HEIGHT], step[f.PAD], step[f.GROUPS]
    nodes, is_plain = after(status, marks[f.ALL_NODES]), source[f.OWNED] == 0
    longest = max(f.HUB, 4 * chosen) if is_closed and is_plain else step[f.ENTRIES]
    for k in range(read[0]):
        row = read[1 + rows + k]
        message, low, high = after(arena, read[1 + row]), starts[row], starts[row + 1]
        # A hub's entries are searched for each member, which then has a run of them.
        search = high - low > longest
        for member in range(chosen if search else 1):
            first = _first_at_least(senders, low, high, nodes[member]) if search else low
            for at in range(first, high):
                sender = senders[at]
                if search and sender != nodes[member]:
                    break
                if states == 1 and status[sender if is_plain else owners[sender]] == f.OUTSIDE:
                    continue
                to = after(arena, _claim(marks, arena, write, rows_in, sender, 2 * states * pad))
                if groups == 0:
                    add(to, message, 2 * states * pad, 1.0)
                    continue
                factors = after(floats(step[f.DATA], arena), ints(step[f.ORDER])[at] * groups)
                for state in range(0, 2 * states * pad, 2 * pad):
                    add_scaled(
                        after(to, state), pad, after(message, state), pad, step[f.WIDTH],
                        factors, groups, True, False,
                    )  # fmt: skip


@inner
def _within_rows(
    link: Pointer, step: Pointer, source: Pointer, marks: Pointer, arena: Pointer, states: int
) -> None:
    """A link that leaves each row where it is. Only an activation can work in place."""
    kind, read, write = link[f.KIND], after(marks, link[f.READ]), after(marks, link[f.WRITE])
    rows, width, pad, data = step[f.HEIGHT], step[f.WIDTH], step[f.PAD], floats(step[f.DATA], arena)
    width_in, pad_in, adds = source[f.WIDTH], source[f.PAD], link[f.READ] != link[f.WRITE]
    absolute, all_shares = marks[f.ABSOLUTE] > 0, floats(step[f.SHARES], arena)
    for k in range(read[0]):
        row = read[1 + rows + k]
        place = read[1 + row]
        first = _claim(marks, arena, write, rows, row, 2 * states * pad_in) if adds else place
        for state in range(states):
            to = after(arena, first + 2 * state * pad_in)
            message = after(arena, place + 2 * state * pad)
            if kind == f.LINEAR:
                add_product(to, pad_in, width_in, message, pad, data, True)
            elif kind == f.ACTIVATION:
                values, shares = after(data, row * width), after(all_shares, 2 * row * pad)
                through_activation(to, message, values, shares, width, pad, absolute, adds)
            elif kind == f.COPY:
                add(to, message, 2 * pad, 1.0)
            elif kind == f.SCALE:
                factors = after(data, row * step[f.GROUPS] * (step[f.ENTRIES] > 1))
                add_scaled(to, pad, message, pad, width, factors, step[f.GROUPS], True, False)
            else:
                add_columns(to, pad_in, message, pad, step, f.SOURCE, f.TARGET)


@inner
def _finish(link: Pointer, step: Pointer, marks: Pointer, arena: Pointer) -> float:
    read, width, pad, total = after(marks, link[f.READ]), step[f.WIDTH], step[f.PAD], 0.0
    for k in range(read[0]):
        row = read[1 + step[f.HEIGHT] + k]
        message = after(arena, read[1 + row])
        values = after(floats(step[f.DATA], arena), row * width)
        sums = zeros(arena)
        for i in range(0, pad, LANES):
            value = load_below(values, i, width)
            sums = sums + load(message, i) * value
            sums = sums + load(message, pad + i) * unsigned(value, marks[f.ABSOLUTE])
        total += lane_sum(sums)
    return total


@spliced
def follow(
    link: Pointer, steps: Pointer, seeds: Pointer, marks: Pointer, arena: Pointer,
    chosen: int, alpha: float, factor: float, only: int, is_closed: bool,
) -> float:  # fmt: skip
    """Runs one link. Returns the relevance that it brings to the input."""
    step = after(steps, link[f.STEP] * f.STEP_FIELDS)
    source, states = after(steps, link[f.WRITE_STEP] * f.STEP_FIELDS), 2 if alpha > 0 else 1
    if link[f.KIND] == f.FINISH:
        return _finish(link, step, marks, arena)
    if link[f.KIND] == f.VISIT:
        shared = floats(seeds[link[f.STEP]], arena)
        _visit(link, step, shared, marks, arena, chosen, alpha, factor, only)
    elif link[f.KIND] == f.ROWS:
        _spread(link, step, source, marks, arena, chosen, states, is_closed)
    else:
        _within_rows(link, step, source, marks, arena, states)
    return 0.0


@inner
def forget(code: Pointer, steps: Pointer, marks: Pointer, first: int, last: int) -> None:
    """Empties the buffers that these links write."""
    for at in range(first, last):
        link = after(code, at * f.LINK_FIELDS)
        write = after(marks, link[f.WRITE])
        rows = steps[link[f.WRITE_STEP] * f.STEP_FIELDS + f.HEIGHT]
        if link[f.KIND] != f.FINISH:
            for k in range(write[0]):
                write[1 + write[1 + rows + k]] = 0
            write[0] = 0


@kernel
def answer(
    steps: Ints, code: Ints, seeds: Ints, scratch: Ints, memory: Floats,
    starts: Ints, members: Ints, out: Floats, first: int, last: int,
    alpha: float, base: float, as_walks: bool,
) -> int:  # fmt: skip
    """Writes the relevance of the sets from `first` to `last` to `out`.

    Args:
        seeds: The address of each step's shared message.
        as_walks: Each set is the node of each position.

    Returns:
        `last`, or the first set for which the arena was too small.
    """
    marks, table = start(scratch), start(steps)
    status, nodes = after(marks, f.STATUS), after(marks, f.STATUS + marks[f.ALL_NODES])
    is_closed = alpha == 0 and marks[f.NODES] == marks[f.ALL_NODES]
    for q in range(first, last):
        chosen = 0
        for k in range(starts[q], starts[q + 1]):
            if status[members[k]] != f.INSIDE:
                status[members[k]], nodes[chosen] = f.INSIDE, members[k]
                chosen += 1
        arena, total = aligned(marks, start(memory), memory.shape[0]), 0.0
        for at in range(code.shape[0]):
            link, factor, only = after(start(code), at * f.LINK_FIELDS), 1.0, -1
            if link[f.KIND] == f.VISIT:
                position = steps[link[f.STEP], f.DEPTH]
                for _ in range(position, marks[f.HOPS]):
                    factor *= base
                only = members[starts[q] + position] if as_walks else -1
            total += follow(
                link, table, start(seeds), marks, arena, chosen, alpha, factor, only, is_closed
            )
        forget(start(code), table, marks, 0, code.shape[0])
        for k in range(chosen):
            status[nodes[k]] = f.OUTSIDE if nodes[k] < marks[f.NODES] else f.VIRTUAL
        if marks[f.FULL]:
            return q
        out[q] = total
    return last
