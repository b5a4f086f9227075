"""Normalisation layers. With their mean and variance frozen, each is a scale and a shift."""

from typing import Any

import torch
from torch import Tensor

from walkwise._capture.tape import Node
from walkwise._lowering.context import Lowering, rule, value_of
from walkwise._lowering.draft import Signal
from walkwise._lowering.layout import NoRuleError


def _normalise(
    cx: Lowering,
    x: Node,
    mean: Tensor,
    inverse_deviation: Tensor,
    affine: tuple[Node | None, Node | None],
    shape: tuple[int, ...],
    *,
    batch_norm: bool = False,
) -> Signal | None:
    """`shape` makes the weight and the bias broadcast against `x`."""
    signal = cx.signal(x)
    if any(map(cx.signal, affine)):
        raise NoRuleError("its weight or bias depends on the features")
    if signal is None:
        return None
    weight, bias = (None if part is None else part.value.reshape(shape) for part in affine)
    factor = inverse_deviation if weight is None else inverse_deviation * weight
    shift = -mean * factor if bias is None else torch.addcmul(bias, mean, factor, value=-1)
    return cx.shift(cx.scale(signal, factor), shift, batch_norm=batch_norm)


def _statistics(cx: Lowering) -> tuple[Tensor, Tensor]:
    assert cx.node.results is not None
    cx.freeze("mean and variance", cx.node.args[0])
    return cx.node.results[1], cx.node.results[2]


@rule("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_no_training")
def batch_norm(
    cx: Lowering, x: Node, weight: Node | None, bias: Node | None, *rest: Any
) -> Signal | None:
    shape = (-1, *(1,) * (x.value.dim() - 2))
    running = not any(flag is True for flag in rest)
    if running:
        mean, inverse = value_of(rest[0]), torch.rsqrt(value_of(rest[1]) + rest[-1])
    else:
        mean, inverse = _statistics(cx)
    mean, inverse = mean.view(shape), inverse.view(shape)
    return _normalise(cx, x, mean, inverse, (weight, bias), shape, batch_norm=running)


@rule("native_layer_norm")
def layer_norm(
    cx: Lowering, x: Node, shape: list[int], weight: Node | None, bias: Node | None, eps: float
) -> Signal | None:
    return _normalise(cx, x, *_statistics(cx), (weight, bias), tuple(shape))


@rule("native_group_norm")
def group_norm(
    cx: Lowering, x: Node, weight: Node | None, bias: Node | None, *_: Any
) -> Signal | None:
    shape, (count, channels) = (-1, *(1,) * (x.value.dim() - 2)), x.value.shape[:2]
    mean, inverse = (
        part.repeat_interleave(channels // part.shape[1], 1).view(count, *shape)
        for part in _statistics(cx)
    )
    return _normalise(cx, x, mean, inverse, (weight, bias), shape)
