"""The kernels that pass over all rows: forwards for the shares, and backwards for the messages.

Each does part `part` of `parts` of the links from `first` to `last`. Threads meet after each stage.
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
    inverses,
    lane_sum,
    load,
    load_below,
    prefetch,
    signs,
    start,
    store,
    unsigned,
    zeros,
)
from walkwise._engine.sets import Floats, Ints

# Longer sums go in blocks, which are added by Kahan's method: a float32 sum of a million terms in
# a row loses four digits.
_BLOCK = 32
# On a large graph each sender misses the cache, so it is asked for this many entries early.
_AHEAD = 8
# The columns of `tilts`, which has a row for each step: the rule's, and the check's two sums.
TILT, ERROR, SIZE, TILT_FIELDS = range(4)


@kernel
def transpose(steps: Ints, code: Ints, like: Floats) -> Floats:
    """The weights as ``[width in, width out]``. STARTS of each linear step points at its own."""
    size = 0
    for at in range(code.shape[0]):
        if code[at, f.KIND] == f.LINEAR:
            size += steps[code[at, f.STEP], f.PAD] * steps[code[at, f.READ_STEP], f.WIDTH]
    memory = np.empty(size + LANES, like.dtype)
    to = floats((address_of(start(memory)) + 63) // 64 * 64, like)
    for at in range(code.shape[0]):
        if code[at, f.KIND] == f.LINEAR:
            step, width_in = code[at, f.STEP], steps[code[at, f.READ_STEP], f.WIDTH]
            weight, width = floats(steps[step, f.DATA], like), steps[step, f.WIDTH]
            for first in range(0, width, 8):
                for i in range(width_in):
                    for j in range(first, min(first + 8, width)):
                        to[i * width + j] = weight[j * width_in + i]
            steps[step, f.STARTS], to = address_of(to), after(to, steps[step, f.PAD] * width_in)
    return memory


@inner
def _gather(
    link: Pointer, step: Pointer, read: Pointer, to: Pointer, row: int, entry: int, groups: int,
    absolute_inputs: bool,
) -> None:  # fmt: skip
    """Adds a row of what the link reads, times the factors of an entry."""
    width, pad = step[f.WIDTH], step[f.PAD]
    factors = after(floats(step[f.DATA], to), entry * groups)
    emitted = link[f.READ_PLACE] == f.EMITTED
    values = after(read, row * (width if emitted else 2 * link[f.READ_PAIRS] * pad))
    for pair in range(link[f.READ_PAIRS]):
        add_scaled(
            after(to, 2 * pair * pad), pad, after(values, 2 * pair * pad), 0 if emitted else pad,
            width, factors, groups, pair == 0, emitted and absolute_inputs,
        )  # fmt: skip


@inner
def _share(
    step: Pointer, row: int, flow: Pointer, has_bias: bool, to: Pointer, tilt: Pointer,
    by_sign: bool, absorbs: bool,
) -> None:  # fmt: skip
    """`Rule.shares` for one row. It also sums how far the flow is from the model's values."""
    width, pad = step[f.WIDTH], step[f.PAD]
    before = after(floats(step[f.BEFORE], to), row * width)
    error = size = zeros(to)
    for i in range(0, pad, LANES):
        value = load_below(before, i, width)
        signed, magnitude = load(flow, i), load(flow, pad + i)
        off = signed - value
        if has_bias:
            bias = load(flow, 2 * pad + i)
            off = signed + (bias + load(flow, 3 * pad + i)) - value
            if absorbs:
                signed, magnitude = signed + bias, magnitude + unsigned(bias, True)
        error, size = error + off * off, size + value * value
        slope = signs(signed) * tilt[TILT] if by_sign else zeros(to) + tilt[TILT]
        inverse = inverses(signed + magnitude * slope if by_sign or tilt[TILT] else value)
        store(to, i, inverse)
        store(to, pad + i, inverse * slope)
    tilt[ERROR] += lane_sum(error)
    tilt[SIZE] += lane_sum(size)


@kernel
def forward(
    steps: Ints, code: Ints, first: int, last: int, part: int, parts: int,
    private: int, block: Floats, tilts: Floats, by_sign: bool, absorbs: bool,
) -> None:  # fmt: skip
    """Takes each row through a whole stage, so that only the stage's result goes to memory.

    Args:
        private: The size of each thread's private buffers.
        block: Room for two of the widest row.
        by_sign: Whether the rule is a `Gamma`, whose magnitudes start from absolute values.
        absorbs: Whether the bias takes a share.
    """
    table, like = start(steps), start(block)
    while first < last:
        end = code[first, f.END]
        rows = steps[code[end - 1, f.STEP], f.HEIGHT]
        for row in range(rows * part // parts, rows * (part + 1) // parts):
            for at in range(first, end):
                link = after(start(code), at * f.LINK_FIELDS)
                kind, step = link[f.KIND], after(table, link[f.STEP] * f.STEP_FIELDS)
                source = after(table, link[f.READ_STEP] * f.STEP_FIELDS)
                pad, apart = table[link[f.WRITE_STEP] * f.STEP_FIELDS + f.PAD], source[f.PAD]
                size = 2 * link[f.WRITE_PAIRS] * pad
                mine = link[f.WRITE_PLACE] == f.PRIVATE
                to = after(floats(link[f.WRITE], like), part * private if mine else row * size)
                mine = link[f.READ_PLACE] == f.PRIVATE
                read = after(floats(link[f.READ], like), part * private if mine else 0)
                own = 0 if mine else row
                flow = after(read, own * 2 * link[f.READ_PAIRS] * apart)
                if link[f.FRESH]:
                    clear(to, size)
                if kind == f.ACTIVATION:
                    tilt = after(start(tilts), link[f.STEP] * TILT_FIELDS)
                    _share(step, row, flow, link[f.READ_PAIRS] > 1, to, tilt, by_sign, absorbs)
                elif kind == f.LINEAR or kind == f.COLUMNS:
                    for pair in range(link[f.READ_PAIRS]):
                        out, values = after(to, 2 * pair * pad), after(flow, 2 * pair * apart)
                        if kind == f.LINEAR:
                            matrix = floats(step[f.STARTS], like)
                            add_product(out, pad, step[f.WIDTH], values, apart, matrix, pair == 0)
                        else:
                            add_columns(out, pad, values, apart, step, f.TARGET, f.SOURCE)
                elif kind == f.BIAS:
                    width, out = step[f.WIDTH], after(to, link[f.PAIR] * pad)
                    bias = after(floats(step[f.DATA], like), row * width * (step[f.ENTRIES] > 1))
                    for i in range(0, pad, LANES):
                        store(out, i, load(out, i) + load_below(bias, i, width))
                elif kind == f.ROWS:
                    _spread(link, step, read, to, row, size, like, by_sign)
                else:
                    groups = step[f.GROUPS] if kind == f.SCALE else 0
                    entry, shape = row * (step[f.ENTRIES] > 1), step if groups else source
                    _gather(link, shape, read, to, own, entry, groups, by_sign)
        first = end


@spliced
def _spread(
    link: Pointer, step: Pointer, read: Pointer, to: Pointer, row: int, size: int, block: Pointer,
    absolute_inputs: bool,
) -> None:  # fmt: skip
    starts, senders, groups = ints(step[f.STARTS]), ints(step[f.SENDERS]), step[f.GROUPS]
    emitted = link[f.READ_PLACE] == f.EMITTED
    stride = step[f.WIDTH] if emitted else 2 * link[f.READ_PAIRS] * step[f.PAD]
    is_long = starts[row + 1] - starts[row] > _BLOCK
    clear(after(block, size), size * is_long)  # what rounding has added so far
    for first in range(starts[row], starts[row + 1], _BLOCK):
        clear(block, size * is_long)
        for at in range(first, min(first + _BLOCK, starts[row + 1])):
            ahead = after(read, senders[min(at + _AHEAD, step[f.ENTRIES] - 1)] * stride)
            for i in range(0, min(stride, 8 * LANES), LANES):
                prefetch(ahead, i)
            entry, out = ints(step[f.ORDER])[at] if groups else 0, block if is_long else to
            _gather(link, step, read, out, senders[at], entry, groups, absolute_inputs)
        for i in range(0, size * is_long, LANES):
            old, term = load(to, i), load(block, i) - load(block, size + i)
            store(to, i, old + term)
            store(block, size + i, (old + term) - old - term)


@kernel
def reproduces(tilts: Floats, precision: float) -> bool:
    """Whether `forward` found each layer near the model's values, over all its threads."""
    for step in range(tilts.shape[1]):
        error = size = 0.0
        for thread in range(tilts.shape[0]):
            error, size = error + tilts[thread, step, ERROR], size + tilts[thread, step, SIZE]
        if not error <= precision * size < np.inf:
            return False
    return True


@kernel
def backward(
    steps: Ints, code: Ints, first: int, last: int, part: int, parts: int,
    like: Floats, absolute_inputs: bool,
) -> None:  # fmt: skip
    """Each link is a stage. The visit that comes first seeds the output."""
    for at in range(first, last):
        link = after(start(code), at * f.LINK_FIELDS)
        kind, step = link[f.KIND], after(start(steps), link[f.STEP] * f.STEP_FIELDS)
        source = after(start(steps), link[f.WRITE_STEP] * f.STEP_FIELDS)
        read, write = floats(link[f.READ], like), floats(link[f.WRITE], like)
        low, high = source[f.HEIGHT] * part // parts, source[f.HEIGHT] * (part + 1) // parts
        size, is_sparse = 2 * source[f.PAD], kind == f.ROWS
        width = step[f.WIDTH]
        pad = step[f.PAD]
        data = floats(step[f.DATA], like)
        groups = step[f.GROUPS]
        sources, targets = ints(step[f.SOURCE]), ints(step[f.TARGET])
        if link[f.FRESH] and is_sparse:
            clear(after(write, low * size), (high - low) * size)
        for entry in range(0 if is_sparse else low, step[f.ENTRIES] if is_sparse else high):
            row, sender = (targets[entry], sources[entry]) if is_sparse else (entry, entry)
            if is_sparse and entry + _AHEAD < step[f.ENTRIES]:
                for i in range(0, min(size, 8 * LANES), LANES):
                    prefetch(read, targets[entry + _AHEAD] * size + i)
                    prefetch(write, sources[entry + _AHEAD] * size + i)
            if not low <= sender < high:
                continue
            to, message = after(write, sender * size), after(read, row * 2 * pad)
            if link[f.FRESH] and not is_sparse:
                clear(to, size)
            if kind == f.VISIT:
                for i in range(width):
                    to[i] = 1
            elif kind == f.LINEAR:
                add_product(to, source[f.PAD], source[f.WIDTH], message, pad, data, True)
            elif kind == f.ACTIVATION:
                values, shares = after(data, row * width), floats(step[f.SHARES], like)
                shares = after(shares, row * size)
                through_activation(to, message, values, shares, width, pad, absolute_inputs, True)
            elif kind == f.COLUMNS:
                add_columns(to, source[f.PAD], message, pad, step, f.SOURCE, f.TARGET)
            elif groups:
                factors = after(data, entry * groups * (step[f.ENTRIES] > 1))
                add_scaled(to, pad, message, pad, width, factors, groups, True, False)
            else:
                add(to, message, size, 1.0)
