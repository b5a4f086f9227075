"""Matrix products: over features they are linear layers, and over nodes they move rows."""

from typing import Any

import torch
from torch import Tensor

from walkwise._capture.tape import Node
from walkwise._lowering.context import Lowering, rule, value_of
from walkwise._lowering.draft import How, Move, Signal
from walkwise._lowering.layout import NoRuleError, extent, pure
from walkwise._lowering.operations.arithmetic import product, term, weighted_sum
from walkwise._program.operations import Linear

# The widest layer for which the matrix of a convolution or a pooling window is written out.
_WIDEST_PROBE = 8192


def _swap(cx: Lowering, signal: Signal) -> Signal:
    rank = len(signal.shape)
    return cx.permute(signal, [*range(rank - 2), rank - 1, rank - 2])


def _entries(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, columns and values of a sparse matrix; repeated entries stay apart."""
    if matrix.dim() != 2 or matrix.dense_dim():
        raise NoRuleError("its sparse matrix has more than two dimensions")
    matrix = matrix if matrix.is_sparse else matrix.to_sparse_coo()
    rows, columns = matrix._indices().clone()
    return rows, columns, matrix._values()


def _sparse(cx: Lowering, matrix: Node, x: Node, reduce: str = "sum") -> Signal | None:
    """``matrix @ x``, with `reduce` in place of the sum."""
    weights, signal = cx.factors(matrix, x)
    if weights is not None:
        raise NoRuleError("its sparse matrix depends on the features and is no gate; freeze it")
    if signal is None:
        return None
    rows, columns, values = _entries(matrix.value)
    weight, size = cx.own(values).unsqueeze(1), matrix.value.shape[0]
    if reduce == "mean":
        weight = weight / torch.bincount(rows, minlength=size)[rows].unsqueeze(1)
    elif reduce != "sum":
        cx.freeze("winner of a max or min", x)
        wins = (values.unsqueeze(1) * x.value[columns] == cx.node.value[rows]).to(cx.dtype)
        weight = weight * wins / wins.new_zeros(cx.shape).index_add_(0, rows, wins)[rows]
    if not cx.runs_over_rows(signal, 0, if_single=True) or extent(signal.dims[1:], True) != 1:
        raise NoRuleError("its sparse matrix multiplies an axis of features")
    move = Move(How.MATRIX, columns, rows, weight, matrix)
    return cx.step(move, signal, (pure(size, True), signal.dims[1]))


def _over_rows(cx: Lowering, signal: Signal, weight: Tensor, index: Node) -> Signal:
    """``signal [..., m, k] @ weight [..., k, n]`` where k runs over rows; zeros are no entries."""
    dims, (k, n) = signal.dims, weight.shape[-2:]
    runs = [run for dim in dims[:-2] for run in dim]
    batch = [at for at, (_, is_row) in enumerate(runs) if is_row]
    heads = [at for at, (_, is_row) in enumerate(runs) if not is_row]
    weight = weight.reshape(*(size for size, _ in runs), k, n)
    weight = weight.permute(*batch, -2, -1, *heads).reshape(
        extent(dims[:-2], True), k, n, extent(dims[:-2], False)
    )
    graph, source, target = weight.ne(0).any(3).nonzero().unbind(1)
    weight = cx.own(weight[graph, source, target])
    if (between := extent(dims[-2:-1], True)) != 1:
        graph = (graph.unsqueeze(1) * between + cx.arange(between)).flatten()
        source, target, weight = (t.repeat_interleave(between, 0) for t in (source, target, weight))
    move = Move(How.MATRIX, graph * k + source, graph * n + target, weight, index)
    return cx.step(move, signal, (*dims[:-1], pure(n, True)))


def _over_columns(cx: Lowering, signal: Signal, weight: Tensor) -> Signal:
    """``signal [..., m, k] @ weight [..., k, n]`` where k runs over columns."""
    dims, matrix = signal.dims, weight.mT
    blocks = extent(dims[:-1], False)
    if blocks != 1:
        each = matrix if matrix.dim() > 2 else matrix.unsqueeze(0)
        matrix = torch.block_diag(*each.repeat_interleave(blocks // len(each), 0))
    elif matrix.dim() > 2:
        matrix = matrix[0]
    return cx.step(Linear(cx.own(matrix)), signal, (*dims[:-1], pure(weight.shape[-1], False)))


def _multiply(cx: Lowering, a: Node, b: Node, left: Tensor, right: Tensor) -> Signal | None:
    """The product of `a` and `b`, whose values as matrices are `left` and `right`."""
    first, second = cx.factors(a, b)
    first = first and cx.reshape(first, left.shape)
    second = second and cx.reshape(second, right.shape)
    if (signal := first or second) is None:
        return None
    if not (first and second):
        signal, weight, index = (signal, right, b) if first else (_swap(cx, signal), left.mT, a)
        if (
            weight.dim() > 2
            and len(weight) > 1
            and weight.stride(0) == 0
            and len(signal.dims[-1]) == 1
            and not signal.dims[-1][0][1]
        ):
            weight = weight[0]
        kinds = [is_row for _, is_row in signal.dims[-1]]
        done = None
        # A single node has no axis to show for itself: a 1 × 1 matrix on its left is an adjacency.
        if kinds == [True] or (
            not first and signal.value.rows == 1 and weight.shape[-2:] == (1, 1)
        ):
            done = _over_rows(cx, signal, weight, index)
        elif True not in kinds and (weight.dim() == 2 or extent(signal.dims[:-2], True) == 1):
            done = _over_columns(cx, signal, weight)
        if done:
            return done if first else _swap(cx, done)
    # Two signals, or a matrix for each row: all the products, then their sums.
    left, right = left.unsqueeze(-1), right.unsqueeze(-3)
    products = product(
        cx,
        (first and cx.reshape(first, left.shape), left),
        (second and cx.reshape(second, right.shape), right),
        tuple(torch.broadcast_shapes(left.shape, right.shape)),
    )
    return products and cx.sum(products, [left.dim() - 2])


@rule("mm", "bmm", "mv", "dot")
def matrix_product(cx: Lowering, a: Node, b: Node) -> Signal | None:
    left, right = a.value, b.value
    if not b.trace and right.dim() == 2 and right.layout is torch.strided:  # a linear layer
        signal = cx.signal(a)
        if signal is None or signal.dims[1] == ((right.shape[0], False),):
            return signal and _over_columns(cx, signal, right)
    if left.layout is not torch.strided and right.dim() == 2:
        return _sparse(cx, a, b)
    if left.layout is not torch.strided or right.layout is not torch.strided:
        raise NoRuleError("a sparse matrix must stand on the left of a dense one")
    left = left.unsqueeze(0) if left.dim() == 1 else left
    right = right.unsqueeze(1) if right.dim() == 1 else right
    signal = _multiply(cx, a, b, left, right)
    return signal and cx.reshape(signal, cx.shape)


@rule("addmm", "baddbmm", "addmv", "_sparse_addmm")
def add_matrix_product(
    cx: Lowering, base: Node, a: Node, b: Node, beta: float = 1, alpha: float = 1
) -> Signal | None:
    terms = [term(cx, base, beta)] if beta else []
    signal = matrix_product(cx, a, b)
    if signal and not base.trace and beta == alpha == 1:
        return cx.shift(signal, base.value)
    return weighted_sum(cx, (signal, None if signal else a.value @ b.value, alpha), *terms)


@rule("_trilinear")
def bilinear(cx: Lowering, a: Node, weight: Node, b: Node, *pattern: Any) -> Signal | None:
    """`nn.Bilinear`, as (a·W)·b."""
    if weight.trace or pattern[:4] != ([1, 3], [0], [1, 2], [2, 3]):
        raise NoRuleError("only nn.Bilinear has a rule")
    first, second = cx.factors(a, b)
    matrix = weight.value.transpose(0, 1).flatten(1)
    shape = (len(a.value), len(weight.value), b.value.shape[1])
    left, right = (a.value @ matrix).view(shape), b.value.unsqueeze(1)
    first = first and cx.reshape(_over_columns(cx, first, matrix), shape)
    products = product(
        cx, (first, left), (second and cx.reshape(second, right.shape), right), shape
    )
    return products and cx.reshape(cx.sum(products, [2]), cx.shape)


@rule("_sparse_mm_reduce_impl")
def sparse_reduce(cx: Lowering, matrix: Node, x: Node, reduce: str) -> Signal | None:
    return _sparse(cx, matrix, x, reduce)


def _is_pointwise(
    weight: Node,
    _: Any,
    stride: list[int],
    padding: list[int],
    __: Any,
    transposed: bool,
    ___: Any,
    groups: int,
) -> bool:
    return {*weight.value.shape[2:], *stride, groups} == {1} and not any(padding) and not transposed


@rule("convolution", "avg_pool2d", "_adaptive_avg_pool2d")
def window(cx: Lowering, x: Node, *rest: Any) -> Signal | None:
    """A linear map within each row, with one path for each pair: read off from unit vectors."""
    signal = cx.signal(x)
    if any(map(cx.signal, rest)):
        raise NoRuleError("its weights depend on the features")
    if signal is None:
        return None
    if cx.node.op.name == "convolution" and _is_pointwise(*rest):
        order = [0, *range(2, len(cx.shape)), 1]
        moved, (weight, bias) = cx.permute(signal, order), rest[:2]
        if not any(is_row for _, is_row in moved.dims[-1]):
            moved = _over_columns(cx, moved, weight.value.flatten(1).t())
            moved = moved if bias is None else cx.shift(moved, bias.value)
            return cx.permute(moved, [order.index(at) for at in range(len(order))])
    width = signal.value.width
    if signal.value.rows != signal.shape[0] or extent(signal.dims[1:], True) != 1:
        raise NoRuleError("it slides over nodes")
    if width > _WIDEST_PROBE:
        raise NoRuleError(f"it has {width} inputs for each row, and the limit is {_WIDEST_PROBE}")
    units = torch.eye(width + 1, width).to(x.value).view(-1, *signal.shape[1:])
    images = cx.node.replay(lambda parent: units if parent is x else value_of(parent))
    weight = (images[:-1] - images[-1]).flatten(1).t()
    dims = (signal.dims[0], *(pure(size, False) for size in cx.shape[1:]))
    return cx.shift(cx.step(Linear(cx.own(weight)), signal, dims), images[-1])
