"""Element-wise non-linearities: each ends an LRP layer, and passes relevance on unchanged."""

from typing import Any

import torch

from walkwise._capture.tape import Node
from walkwise._lowering.context import Lowering, rule
from walkwise._lowering.draft import Signal
from walkwise._lowering.families import ACTIVATIONS, ZERO_PRESERVING
from walkwise._lowering.layout import NoRuleError


@rule(*ACTIVATIONS)
def activation(cx: Lowering, *args: Any, **kwargs: Any) -> Signal | None:
    node = cx.node
    live = [(arg, signal) for arg in node.parents() if (signal := cx.signal(arg))]
    if not live:
        return None
    if len(live) > 1:
        raise NoRuleError("more than one of its arguments depends on the features")
    argument, signal = live[0]
    signal, name = cx.broadcast(signal, cx.shape), node.op.name.strip("_")
    if node.op.name in ZERO_PRESERVING:
        return cx.activate(signal, name, argument.value, node.value)
    zero = argument.value.new_zeros(
        (1,) * argument.value.dim() if node.op.name in ACTIVATIONS else argument.value.shape
    )
    at_zero = node.replay(lambda parent: zero if parent is argument else parent.value)
    if not at_zero.isfinite().all():
        raise NoRuleError("it has no finite value at 0; write log(x + ε) or log1p, or freeze it")
    return cx.shift(cx.activate(signal, name, argument.value, node.value - at_zero), at_zero)


def unknown_activation(cx: Lowering, *args: Any, **kwargs: Any) -> Signal | None:
    """For an operation that the user calls element-wise: tries that by changing some elements."""
    node = cx.node
    argument = next(filter(cx.signal, node.parents()), None)
    if argument is None:
        return None
    x, generator = argument.value, torch.Generator().manual_seed(0)
    kept = (torch.rand(x.shape, generator=generator) < 0.5).to(x.device)
    changed = torch.where(kept, x, 2 * x + 1)
    again = node.replay(lambda parent: changed if parent is argument else parent.value)
    if x.shape != again.shape or not torch.allclose(again[kept], node.value[kept]):
        raise NoRuleError("it is registered as an activation, but is not element-wise")
    return activation(cx)


@rule("glu")
def gated_linear_unit(cx: Lowering, x: Node, dim: int = -1) -> Signal | None:
    signal = cx.signal(x)
    cx.freeze("gate or attention weight", x)
    half = signal and cx.rearrange(signal, lambda numbers: numbers.chunk(2, dim)[0])
    return half and cx.scale(half, torch.sigmoid(x.value.chunk(2, dim)[1]))
