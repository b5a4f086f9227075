"""What the kernels do to one row. Each adds to a pair of channels, `pad` apart, at `to`.

The second channel takes the absolute values of the coefficients if `absolute` is set.
"""

from walkwise._engine.native import fields as f
from walkwise._engine.native.compiling import inner
from walkwise._engine.native.vectors import (
    LANES,
    Pointer,
    after,
    ints,
    load,
    load_below,
    lowest_bit,
    nonzero,
    store,
    unsigned,
    zeros,
)


@inner
def clear(to: Pointer, size: int) -> None:
    for i in range(0, size, LANES):
        store(to, i, zeros(to))


@inner
def add(to: Pointer, values: Pointer, size: int, factor: float) -> None:
    for i in range(0, size, LANES):
        store(to, i, load(to, i) + load(values, i) * factor)


@inner
def add_scaled(
    to: Pointer, pad: int, values: Pointer, apart: int, width: int,
    factors: Pointer, groups: int, absolute: bool, absolute_values: bool,
) -> None:  # fmt: skip
    """Times one factor for each group of columns, or as they are if there are no groups."""
    run = width // groups if 1 < groups < width else width
    for group in range(groups if 1 < groups < width else 1):
        end = (group + 1) * run
        factor = zeros(to) + (factors[group] if groups else 1.0)
        for i in range(end - run, end, LANES):
            if i + LANES > pad:  # A whole vector would reach into another thread's row.
                _add_rest(to, pad, values, apart, i, end, factors[group], absolute, absolute_values)
                break
            if groups == width:
                factor = load_below(factors, i, end)
            store(to, i, load(to, i) + load_below(values, i, end) * factor)
            second = unsigned(load_below(values, apart + i, apart + end), absolute_values)
            store(to, pad + i, load(to, pad + i) + second * unsigned(factor, absolute))


@inner
def _add_rest(
    to: Pointer, pad: int, values: Pointer, apart: int, first: int, end: int,
    factor: float, absolute: bool, absolute_values: bool,
) -> None:  # fmt: skip
    for i in range(first, end):
        second = abs(values[apart + i]) if absolute_values else values[apart + i]
        to[i] += values[i] * factor
        to[pad + i] += second * (abs(factor) if absolute else factor)


@inner
def add_columns(
    to: Pointer, pad: int, values: Pointer, apart: int, step: Pointer, write: int, read: int
) -> None:
    """By the step's map over columns. `write` and `read` are its fields SOURCE and TARGET."""
    writes, reads = ints(step[write]), ints(step[read])
    for entry in range(0, step[f.ENTRIES], LANES if step[f.IN_RUNS] else 1):
        i, j = writes[entry], reads[entry]
        if step[f.IN_RUNS]:
            _add_sums(to, pad, i, load(values, j), load(values, apart + j))
        else:
            to[i] += values[j]
            to[pad + i] += values[apart + j]


@inner
def _active(values: Pointer, apart: int, first: int) -> int:
    """A bit for each of up to 64 columns from `first` on that is not zero in both channels."""
    bits = 0
    for i in range(first, min(first + 64, apart), LANES):
        bits |= (nonzero(load(values, i)) | nonzero(load(values, apart + i))) << (i - first)
    return bits


@inner
def add_product(
    to: Pointer, pad: int, size: int, values: Pointer, apart: int, matrix: Pointer, absolute: bool
) -> None:
    """Times ``matrix [columns, size]``. It skips zeros, which behind a ReLU are most columns."""
    i = 0
    while i < size:
        is_wide = size - i >= 4 * LANES
        s0 = s1 = s2 = s3 = m0 = m1 = m2 = m3 = zeros(to)
        for first in range(0, apart, 64):
            bits = _active(values, apart, first)
            while bits:
                j = first + lowest_bit(bits)
                bits &= bits - 1
                signed, magnitude, row = values[j], values[apart + j], after(matrix, j * size)
                if is_wide:
                    w0, w1 = load(row, i), load(row, i + LANES)
                    w2, w3 = load(row, i + 2 * LANES), load(row, i + 3 * LANES)
                    s2, m2 = s2 + w2 * signed, m2 + unsigned(w2, absolute) * magnitude
                    s3, m3 = s3 + w3 * signed, m3 + unsigned(w3, absolute) * magnitude
                else:
                    w0, w1 = load_below(row, i, size), load_below(row, i + LANES, size)
                s0, m0 = s0 + w0 * signed, m0 + unsigned(w0, absolute) * magnitude
                s1, m1 = s1 + w1 * signed, m1 + unsigned(w1, absolute) * magnitude
        i = _add_sums(to, pad, i, s0, m0)
        if i < size:
            i = _add_sums(to, pad, i, s1, m1)
        if is_wide:
            i = _add_sums(to, pad, _add_sums(to, pad, i, s2, m2), s3, m3)


@inner
def _add_sums(to: Pointer, pad: int, i: int, signed: Pointer, magnitude: Pointer) -> int:
    store(to, i, load(to, i) + signed)
    store(to, pad + i, load(to, pad + i) + magnitude)
    return i + LANES


@inner
def through_activation(
    to: Pointer, message: Pointer, values: Pointer, shares: Pointer, width: int, pad: int,
    absolute_inputs: bool, adds: bool,
) -> None:  # fmt: skip
    """Backwards: each neuron's relevance, times its shares. Unless it `adds`, it overwrites."""
    for i in range(0, pad, LANES):
        value = load_below(values, i, width)
        magnitude = unsigned(value, absolute_inputs)
        relevance = load(message, i) * value + load(message, pad + i) * magnitude
        first, second = relevance * load(shares, i), relevance * load(shares, pad + i)
        if adds:
            first, second = first + load(to, i), second + load(to, pad + i)
        store(to, i, first)
        store(to, pad + i, second)
