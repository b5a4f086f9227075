"""Gathers and scatters: the two halves of message passing, and of pooling."""

from typing import Any

import torch
from torch import Tensor

from walkwise._capture.tape import CONSTANT, Node
from walkwise._lowering.context import Lowering, rule, value_of
from walkwise._lowering.draft import How, Signal
from walkwise._lowering.layout import NoRuleError
from walkwise._lowering.operations.arithmetic import Term, weighted_sum
from walkwise._lowering.operations.shapes import copy_elements

_ZEROS = ("zeros", "new_zeros", "zeros_like")


def _is_row(cx: Lowering, signal: Signal, dim: int, index: Node) -> bool:
    is_row = cx.runs_over_rows(signal, dim, if_single=True)
    if not is_row and cx.origins.root(index) in cx.origins.inputs.edge_lists:
        if signal.shape[dim] == 1 and signal.value.rows == 1:
            return True
        raise NoRuleError(
            f"it indexes axis {dim} of {list(signal.shape)} by node ids, but that axis does not "
            "come from the first axis of the features"
        )
    return is_row


def _take(cx: Lowering, x: Node, dim: int, ids: Tensor, index: Node) -> Signal | None:
    signal = cx.signal(x)
    if signal is None:
        return cx.discrete() if index.trace and cx.origins.cells(cx.node) else _no_lookup(cx, index)
    dim %= len(signal.shape)
    if len(signal.dims[dim]) > 1:
        return copy_elements(cx, x)
    cx.freeze("choice of rows or columns", index)
    ids = cx.own_ids(ids.flatten(), index)
    taken = cx.along(signal, dim, _is_row(cx, signal, dim, index), ids.shape[0], ids, index=index)
    return cx.reshape(taken, cx.shape)


def _no_lookup(cx: Lowering, index: Node) -> Signal | None:
    """A table read at places that the model chose is a constant; at features, it is an input."""
    return cx.discrete() if index.trace > 1 else None


@rule("index_select")
def index_select(cx: Lowering, x: Node, dim: int, index: Node) -> Signal | None:
    return _take(cx, x, dim, value_of(index), index)


@rule("embedding")
def embedding(cx: Lowering, table: Node, index: Node, *_: Any) -> Signal | None:
    return _take(cx, table, 0, value_of(index), index)


def _single(indices: list[Node | None], shape: torch.Size) -> tuple[int, Tensor, Node] | None:
    """The dimension, ids and node of an advanced index that has one tensor for one dimension."""
    used = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    dim, index = used[0]
    ids = value_of(index)
    if len(used) > 1 or (ids.dtype is torch.bool and ids.dim() != 1):
        return None
    return (
        dim,
        ids.nonzero().flatten() if ids.dtype is torch.bool else ids % max(shape[dim], 1),
        index,
    )


@rule("index", "_unsafe_index")
def advanced_index(cx: Lowering, x: Node, indices: list[Node | None]) -> Signal | None:
    if single := _single(indices, x.value.shape):
        return _take(cx, x, *single)
    if cx.signal(x) is None:
        return _no_lookup(cx, max(filter(None, indices), key=lambda index: index.trace))
    return copy_elements(cx, x)


def _along(index: Tensor, dim: int) -> Tensor | None:
    """The vector that an index repeats over all other dimensions, if it does."""
    shape = index.shape
    if not any(
        s and n > 1
        for at, (s, n) in enumerate(zip(index.stride(), shape, strict=True))
        if at != dim
    ):
        return index.as_strided((shape[dim],), (index.stride(dim),))
    lines = index.movedim(dim, 0).flatten(1)
    return lines[:, 0] if (lines == lines[:, :1]).all() else None


@rule("gather")
def gather(cx: Lowering, x: Node, dim: int, index: Node, **_: Any) -> Signal | None:
    dim %= x.value.dim()
    ids, shape = _along(value_of(index), dim), x.value.shape
    if ids is not None and cx.shape == (*shape[:dim], len(ids), *shape[dim + 1 :]):
        return _take(cx, x, dim, ids, index)
    signal = cx.signal(x)
    if signal and cx.shape == (*shape[:dim], 1, *shape[dim + 1 :]):
        chosen = torch.zeros_like(x.value).scatter_(dim, value_of(index), 1.0)
        return cx.sum(cx.scale(signal, chosen), [dim])
    return copy_elements(cx, x) if signal else _no_lookup(cx, index)


def _spread(
    cx: Lowering, signal: Signal | None, dim: int, ids: Tensor, index: Node
) -> Signal | None:
    """Adds the slices of a signal into those of the current result that `ids` names."""
    if signal is None:
        return None
    is_row, ids = _is_row(cx, signal, dim, index), cx.own_ids(ids, index)
    size = cx.shape[dim]
    return cx.along(signal, dim, is_row, size, cx.arange(ids.shape[0]), ids, How.SCATTER, index)


def _reduce_into(
    cx: Lowering,
    base: Node,
    dim: int,
    ids: Tensor | None,
    index: Node,
    source: Node,
    reduce: str = "sum",
    include_self: bool = True,
    alpha: float = 1,
) -> Signal | None:
    signal, start = cx.signal(source), cx.signal(base)
    if signal is None and start is None:
        return None
    shape, out = cx.shape, cx.node.value
    if ids is None or source.value.shape != (*shape[:dim], ids.shape[0], *shape[dim + 1 :]):
        raise NoRuleError("its index differs from one feature to the next")
    if reduce == "sum" and base.op.name in _ZEROS:
        return _spread(cx, signal and cx.scale(signal, alpha), dim, ids, index)

    def summed(values: Tensor) -> Tensor:
        return values.new_zeros(shape).index_add_(dim, ids, values)

    counts = torch.bincount(ids, minlength=shape[dim]).view(-1, *(1,) * (len(shape) - dim - 1))
    own: Tensor = ((counts == 0) | include_self).to(cx.dtype)
    weight: Tensor | float = alpha
    if reduce == "mean":
        weight = 1 / (counts + own).index_select(0, ids)
        own = own / (counts + own)
    elif reduce in ("amax", "amin"):
        cx.freeze("winner of a max or min", source)
        wins = (source.value == out.index_select(dim, ids)).to(cx.dtype)
        winners = summed(wins)
        own = own * (base.value == out) if start else (winners == 0).to(cx.dtype)
        weight, own = wins / (winners + own).index_select(dim, ids), own / (winners + own)
    elif reduce != "sum":
        raise NoRuleError(f"there is no rule for its reduction {reduce!r}")
    spread = _spread(cx, signal and cx.scale(signal, weight), dim, ids, index)
    terms: list[Term] = [(spread, None if spread else summed(source.value * weight), 1)]
    if start or base.op.name not in _ZEROS:
        terms.append((start, base.value, own))
    return weighted_sum(cx, *terms)


@rule("scatter_add", "scatter_reduce")
def scatter_reduce(
    cx: Lowering,
    base: Node,
    dim: int,
    index: Node,
    source: Node,
    reduce: str = "sum",
    include_self: bool = True,
) -> Signal | None:
    dim %= base.value.dim()
    ids = _along(value_of(index), dim)
    return _reduce_into(cx, base, dim, ids, index, source, reduce, include_self)


@rule("index_add", "index_reduce")
def index_reduce(
    cx: Lowering,
    base: Node,
    dim: int,
    index: Node,
    source: Node,
    reduce: str = "sum",
    **options: Any,
) -> Signal | None:
    dim %= base.value.dim()
    return _reduce_into(cx, base, dim, value_of(index), index, source, reduce, **options)


@rule("segment_reduce")
def segment_reduce(
    cx: Lowering, x: Node, reduce: str, *, lengths: Node | None = None, offsets: Node | None = None,
    axis: int = 0, initial: float | None = None, **_: Any,
) -> Signal | None:  # fmt: skip
    index = lengths or offsets
    assert index is not None
    counts = index.value if lengths else index.value.diff()
    ids = torch.repeat_interleave(counts) if counts.dim() == 1 else None
    start = Node(CONSTANT, (), {}, x.value.new_full(cx.shape, initial or 0))
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    return _reduce_into(
        cx, start, axis, ids, index, x, reduce, reduce != "mean" and initial is not None
    )


@rule("scatter")
def scatter(
    cx: Lowering, base: Node, dim: int, index: Node, source: Any, reduce: str | None = None
) -> Signal | None:
    if type(source) is not Node:
        return copy_elements(cx, base) if cx.signal(base) else _no_lookup(cx, index)
    if reduce is not None:
        return scatter_reduce(cx, base, dim, index, source, "sum" if reduce == "add" else reduce)
    return copy_elements(cx, base, source)


@rule("index_put", "_index_put_impl")
def index_put(
    cx: Lowering,
    base: Node,
    indices: list[Node | None],
    values: Node,
    accumulate: bool = False,
    *_: Any,
) -> Signal | None:
    if not accumulate:
        return copy_elements(cx, base, values)
    single = _single(indices, base.value.shape)
    if single is None:
        return _reduce_into(cx, base, 0, None, base, values)
    return _reduce_into(cx, base, *single, values)


@rule("index_copy", "masked_scatter")
def put(cx: Lowering, base: Node, *args: Any) -> Signal | None:
    return copy_elements(cx, base, args[-1])


@rule("index_fill")
def index_fill(cx: Lowering, base: Node, *_: Any) -> Signal | None:
    return copy_elements(cx, base)
