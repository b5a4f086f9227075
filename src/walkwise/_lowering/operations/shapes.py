"""Operations that copy elements to places known in advance."""

from typing import Any

import torch
from torch import Tensor

from walkwise._capture.tape import OVERLAY, Node
from walkwise._lowering.context import Lowering, rule, value_of
from walkwise._lowering.draft import Signal
from walkwise._lowering.families import COPIES, RESHAPES
from walkwise._lowering.layout import NoRuleError


def copy_elements(cx: Lowering, *data: Node) -> Signal | None:
    """The rule for any operation that only copies elements of `data`, or constants."""
    node, signals = cx.node, {argument: cx.signal(argument) for argument in data}
    live = {argument: signal for argument, signal in signals.items() if signal}
    if not live:
        return None

    def replay(replaced: dict[Node, Tensor]) -> Tensor:
        return node.replay(lambda parent: replaced.get(parent, value_of(parent)))

    blank = {argument: torch.zeros_like(argument.value, dtype=torch.float64) for argument in data}
    padding = replay(blank)
    parts: list[Signal | None] = []
    for argument, signal in live.items():
        like = next(
            (other for other in (*parts, *live.values()) if other and other.shape == cx.shape), None
        )
        parts.append(
            cx.rearrange(
                signal,
                lambda numbers, at=argument: (
                    (replay(blank | {at: numbers.double()}) - padding.nan_to_num(0.0, 0.0, 0.0))
                    .nan_to_num(0.0, 0.0, 0.0)
                    .long()
                ),  # type: ignore[misc]
                like if len(data) > 1 else None,
            )
        )
    total = cx.merge(parts)
    constant = replay({argument: torch.zeros_like(argument.value) for argument in live})
    return (
        cx.shift(total, constant.nan_to_num(0.0, 0.0, 0.0)) if total and constant.any() else total
    )


@rule(*COPIES)
def copy(cx: Lowering, x: Node, *_: Any, **__: Any) -> Signal | None:
    return copy_elements(cx, x)


@rule(OVERLAY.name, "slice_scatter", "select_scatter")
def overlay(cx: Lowering, old: Node | None, new: Node, *_: Any, **__: Any) -> Signal | None:
    return copy_elements(cx, new) if old is None else copy_elements(cx, old, new)


@rule(*RESHAPES)
def reshape(cx: Lowering, x: Node, *_: Any, **__: Any) -> Signal | None:
    signal = cx.signal(x)
    return signal and cx.reshape(signal, cx.shape)


@rule("permute")
def permute(cx: Lowering, x: Node, order: list[int]) -> Signal | None:
    signal = cx.signal(x)
    return signal and cx.permute(signal, [dim % len(order) for dim in order])


@rule("transpose", "t")
def transpose(cx: Lowering, x: Node, first: int = 0, second: int = -1) -> Signal | None:
    order = list(range(x.value.dim()))
    if order:
        order[first], order[second] = order[second], order[first]
    return permute(cx, x, order)


@rule("expand")
def expand(cx: Lowering, x: Node, *_: Any, **__: Any) -> Signal | None:
    signal = cx.signal(x)
    return signal and cx.broadcast(signal, cx.shape)


@rule("repeat")
def repeat(cx: Lowering, x: Node, repeats: list[int]) -> Signal | None:
    signal = cx.signal(x)
    if signal is None:
        return None
    sizes = (1,) * (len(repeats) - len(signal.shape)) + signal.shape
    signal = cx.reshape(signal, sizes)
    for dim, (size, times) in enumerate(zip(sizes, repeats, strict=True)):
        if times != 1:
            is_row = cx.runs_over_rows(signal, dim, if_single=signal.value.summary)
            signal = cx.along(signal, dim, is_row, size * times, cx.arange(size).repeat(times))
    return signal


def _cut(cx: Lowering, x: Node, dim: int, part: slice) -> Signal | None:
    signal = cx.signal(x)
    if signal is None:
        return None
    dim %= len(signal.shape)
    ids = cx.arange(signal.shape[dim])[part]
    if len(ids) == signal.shape[dim]:
        return cx.reshape(signal, cx.shape)
    if len(signal.dims[dim]) > 1:
        return copy_elements(cx, x)
    is_row = cx.runs_over_rows(signal, dim, if_single=True)
    return cx.reshape(cx.along(signal, dim, is_row, len(ids), ids), cx.shape)


@rule("slice")
def cut(
    cx: Lowering,
    x: Node,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Signal | None:
    return _cut(cx, x, dim, slice(start, end, step))


@rule("select")
def select(cx: Lowering, x: Node, dim: int, index: int) -> Signal | None:
    return _cut(cx, x, dim, slice(index, index + 1 or None))


@rule("unbind")
def unbind(cx: Lowering, x: Node, dim: int = 0) -> Signal | None:
    return select(cx, x, dim, cx.node.result)


@rule("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
def split(cx: Lowering, x: Node, sizes: int | list[int], dim: int = 0) -> Signal | None:
    start = sum(sizes[: cx.node.result]) if isinstance(sizes, list) else sizes * cx.node.result
    return _cut(cx, x, dim, slice(start, start + cx.shape[dim]))


@rule("cat", "stack")
def concatenate(cx: Lowering, parts: list[Node], dim: int = 0) -> Signal | None:
    shape, stacked = cx.shape, cx.node.op.name == "stack"
    dim %= len(shape)
    values = [part.value.unsqueeze(dim) if stacked else part.value for part in parts]
    signals = [
        signal and cx.reshape(signal, value.shape)
        for value, signal in zip(values, map(cx.signal, parts), strict=True)
    ]
    live = [signal for signal in signals if signal]
    if not live:
        return None
    kinds = {runs[0][1] for signal in live if (runs := signal.dims[dim])}
    if len(kinds) > 1 or any(len(signal.dims[dim]) > 1 for signal in live):
        raise NoRuleError("it joins nodes with features")
    is_row = (
        kinds.pop()
        if kinds
        else cx.runs_over_rows(live[0], dim, if_single=live[0].value.summary or len(shape) == 2)
    )
    placed, start = [], 0
    for value, signal in zip(values, signals, strict=True):
        size = value.shape[dim] if value.dim() == len(shape) else 0
        if signal and size == shape[dim]:
            placed.append(signal)
        elif signal:
            target = cx.arange(shape[dim])[start : start + size]
            placed.append(cx.along(signal, dim, is_row, shape[dim], cx.arange(size), target))
        start += size
    total = cx.merge(placed)
    if total and len(live) < len(parts):
        blanked = [torch.zeros_like(v) if s else v for v, s in zip(values, signals, strict=True)]
        total = cx.shift(total, torch.cat(blanked, dim))
    return total
