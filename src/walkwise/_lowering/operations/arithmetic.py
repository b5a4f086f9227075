"""Element-wise sums, products and choices."""

from typing import Any

import torch
from torch import Tensor

from walkwise._capture.tape import Node
from walkwise._lowering.context import Lowering, rule, value_of
from walkwise._lowering.draft import Signal
from walkwise._lowering.gates import is_statistic
from walkwise._lowering.layout import NoRuleError, Shape
from walkwise._lowering.operations.activations import activation

Term = tuple[Signal | None, Any, Tensor | float]  # a signal, its value, and a factor


def _has_pairs(cx: Lowering) -> bool:
    """Whether the current operation takes an adjacency matrix, as in ``A[:, :, None] * H``."""
    return len(cx.shape) > 2 and any(
        not parent.trace
        and parent.value.shape[-3:] == (cx.shape[-2], cx.shape[-2], 1)
        and cx.origins.receivers(parent) is not None
        for parent in cx.node.parents()
    )


def weighted_sum(cx: Lowering, *terms: Term) -> Signal | None:
    """Σ factor·value in the shape of the current result. Terms with no signal are bias."""
    shape, signals = cx.shape, [signal for signal, _, _ in terms if signal]
    if not signals:
        return None
    like = next((signal for signal in signals if signal.shape == shape), None)
    total = cx.merge(
        [
            cx.scale(
                cx.broadcast(
                    signal, shape, like or signals[at - 1], pairs=not like and _has_pairs(cx)
                ),
                factor,
            )
            for at, (signal, factor) in enumerate((s, f) for s, _, f in terms if s)
        ]
    )
    assert total is not None
    for signal, value, factor in terms:
        if signal is None:
            if isinstance(factor, Tensor):
                # An infinite fill only ever loses a max or feeds a softmax. If it mattered, the
                # program would fail its check.
                value = torch.as_tensor(value, dtype=cx.dtype).nan_to_num(0.0, 0.0, 0.0)
                total = cx.shift(total, factor * value)
            else:
                total = cx.shift(total, value if factor == 1 else factor * value)
    return total


def term(cx: Lowering, argument: Any, factor: Tensor | float = 1) -> Term:
    return cx.signal(argument), value_of(argument), factor


def product(
    cx: Lowering, a: tuple[Signal | None, Any], b: tuple[Signal | None, Any], shape: Shape
) -> Signal | None:
    """Of two signals with their values. If both carry relevance, each gets half."""
    (first, first_value), (second, second_value) = a, b
    if first is None:
        return second and cx.scale(cx.broadcast(second, shape), first_value)
    if second is None:
        return cx.scale(cx.broadcast(first, shape), second_value)
    half = first_value * second_value / 2
    return cx.merge(
        [
            cx.activate(cx.broadcast(signal, shape, other), "factor", value, half)
            for signal, other, value in (
                (first, second, first_value),
                (second, first, second_value),
            )
        ]
    )


@rule("add")
def add(cx: Lowering, a: Any, b: Any, alpha: float = 1) -> Signal | None:
    if alpha == 1 and type(a) is Node and a.op.name == "mul":
        # torch's GRU writes z·h + (1 − z)·n as (h − n)·z + n, which has other paths.
        difference, gate = a.args
        is_blend = (
            type(difference) is Node and difference.op.name == "sub" and not difference.kwargs
        )
        if is_blend and difference.args[1] is b and cx.factors(difference, gate)[1] is None:
            return lerp(cx, b, difference.args[0], gate)
    first, second = cx.signal(a), cx.signal(b)
    if first and second and alpha == 1 and first.shape == second.shape:
        return cx.merge([first, second])
    return weighted_sum(cx, term(cx, a), term(cx, b, alpha))


@rule("sub")
def subtract(cx: Lowering, a: Any, b: Any, alpha: float = 1) -> Signal | None:
    if cx.node.scope.norm and type(b) is Node and is_statistic(b, of=a):
        cx.freeze("mean and variance", b)
        return weighted_sum(cx, term(cx, a), (None, b.value, -alpha))
    return weighted_sum(cx, term(cx, a), term(cx, b, -alpha))


@rule("rsub")
def subtract_from(cx: Lowering, a: Any, b: Any, alpha: float = 1) -> Signal | None:
    return weighted_sum(cx, term(cx, a, -alpha), term(cx, b))


@rule("neg")
def negate(cx: Lowering, x: Node) -> Signal | None:
    return weighted_sum(cx, term(cx, x, -1))


@rule("mul")
def multiply(cx: Lowering, a: Any, b: Any) -> Signal | None:
    first, second = cx.factors(a, b)
    if (signal := first or second) and signal.shape != cx.shape and not (first and second):
        signal = cx.broadcast(signal, cx.shape, pairs=_has_pairs(cx))
        first, second = (signal, None) if first else (None, signal)
    return product(cx, (first, value_of(a)), (second, value_of(b)), cx.shape)


@rule("div")
def divide(cx: Lowering, a: Any, b: Any, rounding_mode: str | None = None) -> Signal | None:
    signal = cx.signal(a)
    if signal is None and cx.signal(b) is None:
        return None
    if signal is None or rounding_mode is not None:
        raise NoRuleError(
            "only a rounded result or a denominator depends on the features; freeze it"
        )
    cx.freeze("denominator", b)
    # A model that divides by zero must mask the result, or it fails its check.
    inverse = torch.as_tensor(value_of(b), dtype=cx.dtype).reciprocal().nan_to_num(0.0, 0.0, 0.0)
    return cx.scale(cx.broadcast(signal, cx.shape), inverse)


@rule("addcmul")
def add_product(cx: Lowering, base: Node, a: Node, b: Node, value: float = 1) -> Signal | None:
    return weighted_sum(cx, term(cx, base), (multiply(cx, a, b), a.value * b.value, value))


@rule("lerp")
def lerp(cx: Lowering, start: Any, end: Any, weight: Any) -> Signal | None:
    if cx.factors(start, weight)[1] and cx.factors(end, weight)[1]:
        raise NoRuleError("its weight depends on the features and is no gate; freeze the weight")
    share = value_of(weight)
    return weighted_sum(cx, term(cx, start, 1 - share), term(cx, end, share))


@rule("where")
def where(cx: Lowering, condition: Node, a: Any, b: Any) -> Signal | None:
    cx.freeze("mask", condition)
    mask = condition.value.to(cx.dtype)
    return weighted_sum(cx, term(cx, a, mask), term(cx, b, 1 - mask))


@rule("masked_fill")
def masked_fill(cx: Lowering, x: Node, mask: Node, fill: Any) -> Signal | None:
    return where(cx, mask, fill, x)


@rule("nan_to_num")
def replace_non_finite(cx: Lowering, x: Node, *_: Any, **__: Any) -> Signal | None:
    finite = x.value.isfinite().to(cx.dtype)
    return weighted_sum(cx, term(cx, x, finite), (None, cx.node.value, 1 - finite))


@rule("maximum", "minimum", "fmax", "fmin")
def extremum(cx: Lowering, a: Node, b: Node) -> Signal | None:
    if not (cx.signal(a) and cx.signal(b)):
        return activation(cx)  # against a constant, as in ReLU
    cx.freeze("winner of a max or min", a)
    first, second = ((side.value == cx.node.value).to(cx.dtype) for side in (a, b))
    share = first / (first + second)
    return weighted_sum(cx, term(cx, a, share), term(cx, b, 1 - share))


@rule("copy", "fill")
def overwrite(cx: Lowering, _: Node, source: Any, non_blocking: bool = False) -> Signal | None:
    return weighted_sum(cx, term(cx, source))


@rule("native_dropout")
def dropout(cx: Lowering, x: Node, p: float, train: bool | None) -> Signal | None:
    assert cx.node.results is not None
    kept = cx.node.results[1].to(cx.dtype)
    return weighted_sum(cx, term(cx, x, 1 if train is False else kept / (1 - p)))
