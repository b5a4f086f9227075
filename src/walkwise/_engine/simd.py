"""The inner loop of a linear step, in explicit vectors.

Written as a plain loop it stores its sums after every few weights, because the compiler cannot
tell that the arena and the weights are apart. Here they stay in registers.

Numba's cache does not notice a change to this file: touch `kernels.py` after one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
# Whole vectors are read and written back, so the arena and the weights need this much to spare.
SLACK = 4 * LANES


def _block(vectors: int) -> Any:
    @intrinsic
    def block(
        _: Any, arena: Any, floats: Any, marks: Any, to: Any, width_in: Any, at: Any, width: Any,
        weight: Any, active: Any, count: Any, first: Any,
    ) -> Any:  # fmt: skip
        """For i from `first` and below `width_in`, summed over the `count` listed neurons j:

        arena[to + i]            += arena[at + j] * w
        arena[to + width_in + i] += arena[at + width + j] * abs(w)

        where w = floats[weight + j * width_in + i].
        """
        signature = types.void(arena, floats, marks, *[types.int64] * 8)

        def generate(context: Any, code: Any, _: Any, arguments: Any) -> None:
            arena, floats, marks = (
                context.make_array(kind)(context, code, value).data
                for kind, value in zip(signature.args[:3], arguments[:3], strict=True)
            )
            to, width_in, at, width, weight, active, count, first = arguments[3:]
            bits = signature.args[0].dtype.bitwidth
            vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), LANES)
            integers = ir.VectorType(ir.IntType(bits), LANES)
            fast = ("contract",)

            def address(array: Any, *offsets: Any) -> Any:
                for offset in offsets:
                    array = code.gep(array, [first.type(offset) if type(offset) is int else offset])
                return array

            def as_vector(pointer: Any) -> Any:
                return code.bitcast(pointer, vector.as_pointer())

            def splat(value: Any) -> Any:
                single = ir.VectorType(value.type, LANES)(ir.Undefined)
                single = code.insert_element(single, value, ir.IntType(32)(0))
                return code.shuffle_vector(
                    single, single, ir.VectorType(ir.IntType(32), LANES)(None)
                )

            sums = [
                [cgutils.alloca_once_value(code, vector(None)) for _ in range(vectors)]
                for _ in ("signed", "magnitude")
            ]
            with cgutils.for_range(code, count) as loop:
                j = code.load(address(marks, active, loop.index))
                factors = [splat(code.load(address(arena, at, j, apart))) for apart in (0, width)]
                row = address(floats, weight, code.mul(j, width_in), first)
                for v in range(vectors):
                    w = code.load(as_vector(address(row, v * LANES)), align=1)
                    unsigned = code.and_(code.bitcast(w, integers), integers(2 ** (bits - 1) - 1))
                    weights = w, code.bitcast(unsigned, vector)
                    for channel, factor, part in zip(sums, factors, weights, strict=True):
                        term = code.fmul(factor, part, flags=fast)
                        code.store(code.fadd(code.load(channel[v]), term, flags=fast), channel[v])
            left = splat(code.trunc(code.sub(width_in, first), ir.IntType(32)))
            for channel, apart in zip(sums, (0, width_in), strict=True):
                for v in range(vectors):
                    lanes = left.type(list(range(v * LANES, (v + 1) * LANES)))
                    pointer = as_vector(address(arena, to, apart, first, v * LANES))
                    old = code.load(pointer, align=1)
                    new = code.fadd(old, code.load(channel[v]))
                    code.store(
                        code.select(code.icmp_signed("<", lanes, left), new, old), pointer, 1
                    )

        return signature, generate

    return block


wide_block, narrow_block = _block(4), _block(2)
