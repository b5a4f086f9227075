"""The kernels that sort a program's sparse maps, and give the buffers of a pass their memory."""

import numpy as np

from walkwise._engine.native import fields as f
from walkwise._engine.native.compiling import inner, kernel
from walkwise._engine.native.vectors import LANES, Pointer, address_of, after, ints, start
from walkwise._engine.sets import Floats, Ints


@inner
def _sort(keys: Pointer, count: int, size: int, starts: Pointer, old: Pointer, new: Pointer) -> int:
    """A stable counting sort of the entries in `old`, or of all in order if that is null.

    Returns the most entries that one key has.
    """
    for key in range(size + 1):
        starts[key] = 0
    for entry in range(count):
        starts[keys[entry]] += 1
    most = starts[0]
    for key in range(size):
        most = max(most, starts[key + 1])
        starts[key + 1] += starts[key]
    for at in range(count - 1, -1, -1):
        entry = old[at] if address_of(old) else at
        starts[keys[entry]] -= 1
        new[starts[keys[entry]]] = entry
    return most  # type: ignore[no-any-return]


@inner
def _same(first: int, second: int, count: int) -> bool:
    at = count if first == second else 0
    while at < count and ints(first)[at] == ints(second)[at]:
        at += 1
    return at == count


@inner
def _ascends(values: Pointer, count: int, strictly: int) -> bool:
    at = 1
    while at < count and values[at] >= values[at - 1] + strictly:
        at += 1
    return at >= count


@inner
def _twin(steps: Pointer, at: int) -> int:
    """An earlier step with the same sparse map, as the layers of a model have; or else `at`."""
    step = after(steps, at * f.STEP_FIELDS)
    for other in range(at):
        earlier = after(steps, other * f.STEP_FIELDS)
        if (
            earlier[f.SPARSE]
            and earlier[f.ENTRIES] == step[f.ENTRIES]
            and earlier[f.HEIGHT] == step[f.HEIGHT]
            and (earlier[f.GROUPS] or not step[f.GROUPS])
            and _same(earlier[f.TARGET], step[f.TARGET], step[f.ENTRIES])
            and _same(earlier[f.SOURCE], step[f.SOURCE], step[f.ENTRIES])
        ):
            return other
    return at


@inner
def _owned_like(steps: Pointer, at: int) -> int:
    step = after(steps, at * f.STEP_FIELDS)
    for other in range(at):
        earlier = after(steps, other * f.STEP_FIELDS)
        if earlier[f.OWNER] == step[f.OWNER] and earlier[f.HEIGHT] == step[f.HEIGHT]:
            return other
    return at


@kernel
def index(given: Ints, nodes: int) -> tuple[Ints, Ints]:
    """The table of steps from its given fields, and the memory that its indices are in."""
    count = given.shape[0] // f.GIVEN_FIELDS
    steps, size, spare = np.zeros((count, f.STEP_FIELDS), np.int64), 0, 0
    for at in range(count):
        for field in range(f.GIVEN_FIELDS):
            steps[at, field] = given[at * f.GIVEN_FIELDS + field]
        rows, entries, owner = steps[at, f.HEIGHT], steps[at, f.ENTRIES], steps[at, f.OWNER]
        steps[at, f.PAD] = (steps[at, f.WIDTH] + LANES - 1) // LANES * LANES
        if steps[at, f.SPARSE]:
            steps[at, f.STARTS] = _twin(start(steps), at)
            if steps[at, f.STARTS] == at:
                size += rows + 1 + entries * (2 if steps[at, f.GROUPS] else 1)
                senders = 0
                for entry in range(entries):
                    senders = max(senders, ints(steps[at, f.SOURCE])[entry] + 1)
                steps[at, f.SENDERS], spare = senders, max(spare, senders + 1 + entries)
        elif entries % LANES == 0 and steps[at, f.SOURCE]:
            source, target = ints(steps[at, f.SOURCE]), ints(steps[at, f.TARGET])
            steps[at, f.IN_RUNS] = 1
            for entry in range(entries):
                if entry % LANES:
                    steps[at, f.IN_RUNS] &= source[entry] == source[entry - 1] + 1
                    steps[at, f.IN_RUNS] &= target[entry] == target[entry - 1] + 1
        if owner and _owned_like(start(steps), at) == at:
            steps[at, f.OWNED] = rows != nodes or not _ascends(ints(owner), rows, 1)
            size += steps[at, f.OWNED] * (nodes + 1 + rows)

    memory, scratch = np.empty(size, np.int64), np.empty(spare, np.int64)
    free = start(memory)
    for at in range(count):
        rows, entries, owner = steps[at, f.HEIGHT], steps[at, f.ENTRIES], steps[at, f.OWNER]
        twin, like = steps[at, f.STARTS], _owned_like(start(steps), at)
        if steps[at, f.SPARSE] and twin != at:
            for field in range(f.STARTS, f.ORDER + 1):
                steps[at, field] = steps[twin, field]
        elif steps[at, f.SPARSE]:
            source, target = ints(steps[at, f.SOURCE]), ints(steps[at, f.TARGET])
            sorted_senders = after(free, rows + 1)
            order = after(sorted_senders, entries if steps[at, f.GROUPS] else 0)
            most = _sort(target, entries, rows, free, ints(0), order)
            if most > f.HUB and not _ascends(source, entries, 0):
                senders, by_source = steps[at, f.SENDERS], start(scratch)
                _sort(source, entries, senders, after(by_source, entries), ints(0), by_source)
                _sort(target, entries, rows, free, by_source, order)
            for entry in range(entries):
                sorted_senders[entry] = source[order[entry]]
            steps[at, f.STARTS], steps[at, f.SENDERS] = address_of(free), address_of(sorted_senders)
            steps[at, f.ORDER], free = address_of(order), after(order, entries)
        if owner and like != at:
            steps[at, f.OWNED] = steps[like, f.OWNED]
        elif steps[at, f.OWNED]:
            _sort(ints(owner), rows, nodes, free, ints(0), after(free, nodes + 1))
            steps[at, f.OWNED], free = address_of(free), after(free, nodes + 1 + rows)
    return steps, memory


@kernel
def measure(steps: Ints, links: Ints) -> tuple[Ints, int, int, int, int, int]:
    """Gives each buffer of a pass its offset.

    Returns:
        The links; the sizes of the private, the temporary and the kept memory; the widest row; and
        roughly the work in multiply-adds.
    """
    widest = work = 0
    slots = np.zeros((f.EMITTED + 1, links.shape[0] + 1), np.int64)
    for at in range(links.shape[0]):
        where, step = links[at, f.WRITE_PLACE], links[at, f.WRITE_STEP]
        rows = 1 if where == f.PRIVATE else steps[step, f.HEIGHT]
        size = rows * 2 * links[at, f.WRITE_PAIRS] * steps[step, f.PAD]
        slot = links[at, f.WRITE_SLOT]
        slots[where, slot + 1] = max(slots[where, slot + 1], size)
        widest = max(widest, steps[step, f.PAD])
        passes = steps[links[at, f.READ_STEP], f.WIDTH] if links[at, f.KIND] == f.LINEAR else 16
        work += steps[step, f.HEIGHT] * steps[step, f.PAD] * passes
    for where in range(f.EMITTED):
        for slot in range(links.shape[0]):
            slots[where, slot + 1] += slots[where, slot]
    code = np.empty(links.shape, np.int64)
    for at in range(links.shape[0]):
        for field in range(f.LINK_FIELDS):
            code[at, field] = links[at, field]
        code[at, f.READ] = slots[links[at, f.READ_PLACE], links[at, f.READ_SLOT]]
        code[at, f.WRITE] = slots[links[at, f.WRITE_PLACE], links[at, f.WRITE_SLOT]]
    return code, slots[f.PRIVATE, -1], slots[f.TEMPORARY, -1], slots[f.KEPT, -1], widest, work


@kernel
def place(steps: Ints, code: Ints, private: Floats, temporary: Floats, kept: Floats) -> Ints:
    """Turns the offsets into addresses, on whole cache lines. Returns each step's kept buffer."""
    found = np.zeros(steps.shape[0], np.int64)
    bases = address_of(start(private)), address_of(start(temporary)), address_of(start(kept))
    for at in range(code.shape[0]):
        for field, first in ((f.READ, f.READ_STEP), (f.WRITE, f.WRITE_STEP)):
            where = code[at, first + f.READ_PLACE - f.READ_STEP]
            if where == f.EMITTED:
                code[at, field] = steps[code[at, first], f.DATA]
            else:
                code[at, field] = (bases[where] + 63) // 64 * 64 + code[at, field] * kept.itemsize
        if code[at, f.WRITE_PLACE] == f.KEPT:
            found[code[at, f.WRITE_STEP]] = code[at, f.WRITE]
    return found
