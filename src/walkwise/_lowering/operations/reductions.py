"""Sums, means and extremes over whole dimensions."""

import math
from typing import Any

from walkwise._capture.tape import Node
from walkwise._lowering.context import Lowering, rule
from walkwise._lowering.draft import Signal
from walkwise._lowering.layout import NoRuleError
from walkwise._lowering.operations.arithmetic import extremum


def _dimensions(x: Node, dim: int | list[int] | None) -> list[int]:
    rank = x.value.dim()
    chosen = [dim] if isinstance(dim, int) else dim or range(rank)
    return [at % rank for at in chosen] if rank else []


@rule("sum", "mean")
def total(cx: Lowering, x: Node, dim: list[int] | None = None, *_: Any, **__: Any) -> Signal | None:
    signal, over = cx.signal(x), _dimensions(x, dim)
    if signal is None:
        return None
    summed = cx.reshape(cx.sum(signal, over), cx.shape)
    if cx.node.op.name == "sum":
        return summed
    return cx.scale(summed, 1 / max(math.prod(signal.shape[at] for at in over), 1))


@rule("linalg_vector_norm")
def length(
    cx: Lowering, x: Node, order: float = 2, dim: list[int] | None = None, *_: Any, **__: Any
) -> Signal | None:
    """A norm that is no factor, such as a distance: a power, a sum and a root."""
    signal, over = cx.signal(x), _dimensions(x, dim)
    if signal is None:
        return None
    if not 0 < order < math.inf:
        raise NoRuleError(f"there is no rule for the norm of order {order}")
    powers = x.value.abs() ** order
    summed = cx.reshape(cx.sum(cx.activate(signal, "pow", x.value, powers), over), cx.shape)
    return cx.activate(summed, "root", powers.sum(over).view(cx.shape), cx.node.value)


@rule("amax", "amin", "max", "min")
def winner(cx: Lowering, x: Node, dim: Any = None, *_: Any) -> Signal | None:
    """The winner takes all, and ties share equally."""
    if type(dim) is Node:
        return extremum(cx, x, dim)
    signal, over = cx.signal(x), _dimensions(x, dim)
    if signal is None:
        return None
    cx.freeze("winner of a max or min", x)
    best = cx.node.value.reshape([1 if at in over else n for at, n in enumerate(signal.shape)])
    wins = (x.value == best).to(cx.dtype)
    return cx.reshape(cx.sum(cx.scale(signal, wins / wins.sum(over, True)), over), cx.shape)
