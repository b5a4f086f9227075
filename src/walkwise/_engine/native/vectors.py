"""Pointers and explicit vectors for the kernels.

Plain loops over rows of 20 or 64 numbers spend their time on remainders and on checks for overlap,
and keep no sums in registers. LLVM splits these vectors into whatever the processor has.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

Pointer = Any
# Other processors emulate a masked load by testing each lane.
_HAS_MASKS = platform.machine().lower() in ("x86_64", "amd64")
_INT, _MASK = ir.IntType(32), ir.VectorType(ir.IntType(1), LANES)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"walkwise.Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Makes an intrinsic of `emit(code, result's LLVM type, *arguments)`.

    `result` gives the type of the result from those of the arguments. Integers arrive as int64.
    """

    def make(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *kinds: Any) -> Any:
            def generate(context: Any, code: Any, signature: Any, packed: Any) -> Any:
                arguments = [
                    context.make_array(kind)(context, code, value).data
                    if isinstance(kind, types.Array)
                    else context.cast(code, value, kind, types.int64)
                    if isinstance(kind, types.Integer | types.Boolean)
                    else value
                    for kind, value in zip(kinds, cgutils.unpack_tuple(code, *packed), strict=True)
                ]
                value = emit(code, context.get_value_type(signature.return_type), *arguments)
                return context.get_dummy_value() if value is None else value

            return result(*kinds)(types.StarArgTuple.from_types(kinds)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return make


def _first(kind: Any, *_: Any) -> Any:
    return kind


def _vector(kind: Any, *_: Any) -> Any:
    return _Vector(kind.dtype)


def _call(code: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return code.call(cgutils.get_or_insert_function(code.module, signature, name), arguments)


def _bits(vector: Any) -> int:
    return 32 if vector.element == ir.FloatType() else 64


def _splat(code: Any, value: Any) -> Any:
    single = code.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT(0))
    return code.shuffle_vector(single, single, ir.VectorType(_INT, LANES)(None))


def _spread(code: Any, vector: Any, value: Any) -> Any:
    """A vector as it is, or a number of either precision in each lane."""
    if value.type == vector:
        return value
    if value.type != vector.element:
        value = (code.fptrunc if _bits(vector) == 32 else code.fpext)(value, vector.element)
    return _splat(code, value)


def _lanes(code: Any, vector: Any, pointer: Any, at: Any) -> Any:
    return code.bitcast(code.gep(pointer, [at]), vector.as_pointer())


@_primitive(lambda array: types.CPointer(array.dtype))
def start(code: Any, _: Any, array: Any) -> Any:
    """A pointer to the first element of an array. It does not keep the array alive."""
    return array


@_primitive(lambda _: types.CPointer(types.int64))
def ints(code: Any, pointer: Any, address: Any) -> Any:
    return code.inttoptr(address, pointer)


@_primitive(lambda _, like: types.CPointer(like.dtype))
def floats(code: Any, pointer: Any, address: Any, like: Any) -> Any:
    return code.inttoptr(address, pointer)


@_primitive(lambda _: types.int64)
def address_of(code: Any, integer: Any, pointer: Any) -> Any:
    return code.ptrtoint(pointer, integer)


@_primitive(_first)
def after(code: Any, _: Any, pointer: Any, count: Any) -> Any:
    return code.gep(pointer, [count])


@_primitive(_vector)
def zeros(code: Any, vector: Any, like: Any) -> Any:
    return vector(None)


@_primitive(_vector)
def load(code: Any, vector: Any, pointer: Any, at: Any) -> Any:
    return code.load(_lanes(code, vector, pointer, at), align=1)


@_primitive(_vector)
def load_below(code: Any, vector: Any, pointer: Any, at: Any, end: Any) -> Any:
    """Reads nothing from `end` on, and gives zeros there."""
    lanes, left = _lanes(code, vector, pointer, at), code.sub(end, at)
    limit = _splat(code, code.trunc(left, _INT))
    mask = code.icmp_signed("<", limit.type(list(range(LANES))), limit)
    name, arguments = f"llvm.masked.load.v{LANES}f{_bits(vector)}.p0", (lanes, _INT(1), mask)
    if _HAS_MASKS:
        return _call(code, name, vector, *arguments, vector(None))
    result = cgutils.alloca_once(code, vector)
    with code.if_else(code.icmp_signed(">=", left, left.type(LANES))) as (whole, part):
        with whole:
            code.store(code.load(lanes, align=1), result)
        with part:
            code.store(_call(code, name, vector, *arguments, vector(None)), result)
    return code.load(result)


@_primitive(lambda *_: types.void)
def store(code: Any, _: Any, pointer: Any, at: Any, value: Any) -> None:
    code.store(value, _lanes(code, value.type, pointer, at), align=1)


@_primitive(lambda *_: types.void)
def prefetch(code: Any, _: Any, pointer: Any, at: Any) -> None:
    address = code.bitcast(code.gep(pointer, [at]), ir.IntType(8).as_pointer())
    _call(code, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))


@_primitive(_first)
def unsigned(code: Any, vector: Any, value: Any, wanted: Any) -> Any:
    """The absolute values if they are `wanted`, and otherwise the values, without a branch."""
    integer = ir.IntType(_bits(vector))
    sign = code.shl(code.trunc(wanted, integer), integer(integer.width - 1))
    mask = _splat(code, code.not_(sign))
    return code.bitcast(code.and_(code.bitcast(value, mask.type), mask), vector)


@_primitive(_first)
def signs(code: Any, vector: Any, value: Any) -> Any:
    zero, one, minus = (vector([number] * LANES) for number in (0.0, 1.0, -1.0))
    below = code.select(code.fcmp_ordered("<", value, zero), minus, zero)
    return code.select(code.fcmp_ordered(">", value, zero), one, below)


@_primitive(_first)
def inverses(code: Any, vector: Any, value: Any) -> Any:
    """Zero where the inverse is not finite."""
    inverse = code.fdiv(vector([1.0] * LANES), value)
    is_finite = code.fcmp_ordered("==", code.fsub(inverse, inverse), vector(None))
    return code.select(is_finite, inverse, vector(None))


@_primitive(lambda _: types.float64)
def lane_sum(code: Any, double: Any, value: Any) -> Any:
    element, size = value.type.element, LANES
    while (size := size // 2) >= 1:
        halves = (ir.VectorType(_INT, size)(list(range(at, at + size))) for at in (0, size))
        value = code.fadd(*(code.shuffle_vector(value, value, half) for half in halves))
    value = code.extract_element(value, _INT(0))
    return value if element == double else code.fpext(value, double)


@_primitive(lambda _: types.int64)
def nonzero(code: Any, integer: Any, value: Any) -> Any:
    """One bit for each lane."""
    mask = code.fcmp_unordered("!=", value, value.type(None))
    return code.zext(code.bitcast(mask, ir.IntType(LANES)), integer)


@_primitive(lambda _: types.int64)
def lowest_bit(code: Any, _: Any, bits: Any) -> Any:
    return code.cttz(bits, cgutils.true_bit)


def _arithmetic(symbol: Any, instruction: str) -> None:
    """A vector on the left, and a vector or a float on the right."""

    @type_callable(symbol)
    def typed(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Vector) else None

    @lower_builtin(symbol, _Vector, types.Any)
    def lowered(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        return getattr(code, instruction)(left, _spread(code, left.type, right), flags=["contract"])


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
