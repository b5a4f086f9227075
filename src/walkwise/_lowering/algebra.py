"""Tensor algebra on signals. The rules for torch's operations are written in it."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from walkwise._capture.ownership import claimed
from walkwise._capture.release import StandIn
from walkwise._capture.tape import Node
from walkwise._lowering.draft import How, Move, Signal, Value
from walkwise._lowering.layout import (
    Dims,
    NoRuleError,
    Shape,
    compact,
    extent,
    join,
    pure,
    split,
    to_matrix,
)
from walkwise._lowering.opaque import opaque
from walkwise._program.operations import (
    Activation,
    Bias,
    Columns,
    Merge,
    Operation,
    Scale,
)

_MERGE = Merge()
_claimed = opaque(claimed)


@opaque
def _is_one(factor: Tensor) -> bool:
    return factor.numel() == 1 and float(factor) == 1


class Algebra:
    """Builds the draft. None stands for a tensor that carries no relevance.

    Attributes:
        values: All values so far, sources first.
        node: The operation being lowered.
    """

    def __init__(self, node: Node) -> None:
        self.values: list[Value] = []
        self.node = node
        self.device = node.value.device
        self.dtype = torch.float64 if node.value.dtype is torch.float64 else torch.float32
        self._ranges: dict[int, Tensor] = {}

    def arange(self, size: int) -> Tensor:
        if size not in self._ranges:
            self._ranges[size] = torch.arange(size, device=self.device)
        return self._ranges[size]

    def own(self, tensor: Tensor) -> Tensor:
        """A copy in the program's type, which later changes to the model cannot reach."""
        is_here = tensor.is_cpu if self.device.type == "cpu" else tensor.device == self.device
        if tensor.dtype is self.dtype and is_here and tensor.is_contiguous():
            return tensor.clone()
        return tensor.to(self.device, self.dtype, copy=True, memory_format=torch.contiguous_format)

    def claim(self, tensor: Tensor) -> Tensor:
        """As `own`, for an input or an activation. A large one is copied later, if need be."""
        tensor = tensor.computed() if isinstance(tensor, StandIn) else tensor
        return _claimed(tensor) if tensor.dtype is self.dtype else tensor.to(self.dtype)

    def step(self, operation: Operation | Move, signal: Signal, dims: Dims | None = None) -> Signal:
        """One more operation on a signal. `dims` is the new layout, if that changes."""
        old = signal.value
        value = Value(operation, (old,), old.rows, old.width, self.node, old.summary)
        self.values.append(value)
        if dims is None:
            return Signal(value, signal.shape, signal.runs)
        value.rows, value.width = extent(dims, True), extent(dims, False)
        if isinstance(operation, Move) and operation.how is not How.GATHER:
            value.summary |= not self.node.scope.passing and value.rows <= 1
        return Signal(value, *join(dims))

    def scale(self, signal: Signal, factor: Tensor | float) -> Signal:
        if isinstance(factor, Tensor):
            if _is_one(factor):
                return signal
            single = factor.numel() == 1
            matrix = self.own(
                factor.reshape(1, 1) if single else to_matrix(signal.dims, factor, grouped=True)
            )
        elif factor == 1:
            return signal
        else:
            matrix = torch.full((1, 1), float(factor), dtype=self.dtype, device=self.device)
        return self.step(Scale(matrix), signal)

    def shift(self, signal: Signal, bias: Tensor | float, *, batch_norm: bool = False) -> Signal:
        if not isinstance(bias, Tensor):
            if bias == 0:
                return signal
            bias = torch.tensor(bias, dtype=self.dtype)
        return self.step(Bias(self.own(to_matrix(signal.dims, bias)), batch_norm), signal)

    def activate(self, signal: Signal, name: str, before: Tensor, after: Tensor) -> Signal:
        """Ends the LRP layer that leads to `signal`, whose value is `before`."""
        dims, size = signal.dims, (signal.value.rows, signal.value.width)

        def matrix(tensor: Tensor) -> Tensor:
            if tensor.shape != size or signal.shape != size or dims[0] != pure(size[0], True):
                tensor = to_matrix(dims, tensor).expand(size)
            return self.claim(tensor)

        kept = matrix(before)
        return self.step(Activation(name, kept, kept if after is before else matrix(after)), signal)

    def merge(self, signals: Sequence[Signal | None]) -> Signal | None:
        """The sum of signals of one shape."""
        live = [signal for signal in signals if signal is not None]
        if len(live) < 2:
            return live[0] if live else None
        if any(signal.runs != live[0].runs for signal in live):
            raise NoRuleError("its arguments have their nodes on different axes")
        merged = self.step(_MERGE, live[0])
        merged.value.sources = tuple(signal.value for signal in live)
        merged.value.summary = any(signal.value.summary for signal in live)
        return merged

    def reshape(self, signal: Signal, shape: Sequence[int]) -> Signal:
        return Signal(signal.value, tuple(shape), signal.runs)

    def permute(self, signal: Signal, order: Sequence[int]) -> Signal:
        dims = signal.dims
        runs = [(at, size, is_row) for at, dim in enumerate(dims) for size, is_row in dim]
        for is_row in (True, False):
            same = [(at, size) for at, size, kind in runs if kind == is_row]
            moved = sorted(range(len(same)), key=lambda i, same=same: order.index(same[i][0]))  # type: ignore[misc]
            if moved != sorted(moved):
                ids = self.arange(extent(dims, is_row)).view([size for _, size in same])
                signal = self.pick(signal, is_row, ids.permute(moved).flatten(), dims)
        return Signal(signal.value, *join(tuple(dims[at] for at in order)))

    def pick(
        self,
        signal: Signal,
        is_row: bool,
        source: Tensor,
        dims: Dims,
        target: Tensor | None = None,
        how: How = How.GATHER,
        index: Node | None = None,
    ) -> Signal:
        """Adds the rows, or columns, `source` to those at `target` of a result with `dims`."""
        if is_row:
            return self.step(Move(how, source, target, None, index), signal, dims)
        target = self.arange(len(source)) if target is None else target
        return self.step(
            Columns(source, target, signal.value.width, extent(dims, False)), signal, dims
        )

    def runs_over_rows(self, signal: Signal, dim: int, *, if_single: bool) -> bool:
        """Whether a dimension runs over rows.

        One of size 1 could be either. It does if the caller expects so, the signal has one row
        and another dimension follows.
        """
        runs = signal.dims[dim]
        if len(runs) > 1:
            raise NoRuleError(f"its dimension {dim} mixes nodes with features")
        if runs:
            return runs[0][1]
        return if_single and signal.value.rows == 1 and dim < len(signal.shape) - 1

    def along(
        self,
        signal: Signal,
        dim: int,
        is_row: bool,
        size: int,
        source: Tensor,
        target: Tensor | None = None,
        how: How = How.GATHER,
        index: Node | None = None,
    ) -> Signal:
        """As `pick`, on the slices of one dimension, which gets the length `size`."""
        dims = signal.dims
        before, after = extent(dims[:dim], is_row), extent(dims[dim + 1 :], is_row)
        if before != 1 or after != 1:
            source = self._repeat(source, before, signal.shape[dim], after)
            target = None if target is None else self._repeat(target, before, size, after)
        dims = (*dims[:dim], pure(size, is_row), *dims[dim + 1 :])
        return self.pick(signal, is_row, source, dims, target, how, index)

    def _repeat(self, ids: Tensor, before: int, size: int, after: int) -> Tensor:
        slices = self.arange(before).view(-1, 1, 1) * size + ids.view(1, -1, 1)
        return (slices * after + self.arange(after)).flatten()

    def broadcast(
        self, signal: Signal, shape: Shape, like: Signal | None = None, *, pairs: bool = False
    ) -> Signal:
        """Repeats along dimensions of size 1. They take their kind from `like`, if it has them.

        Otherwise they are columns, unless a graph's one row is spread or `pairs` of nodes are made.
        """
        if signal.shape == shape:
            return signal
        rank = len(shape)
        signal = self.reshape(signal, (1,) * (rank - len(signal.shape)) + signal.shape)
        others = ((),) * rank + (like.dims if like else ())
        for dim, size in enumerate(shape):
            if signal.shape[dim] != size:
                single = (
                    pairs or (signal.value.summary and signal.value.rows == 1)
                ) and dim < rank - 1
                for run, is_row in reversed(others[dim - rank] or ((size, single),)):
                    signal = self.reshape(signal, (*signal.shape[:dim], 1, *signal.shape[dim:]))
                    signal = self.along(signal, dim, is_row, run, self.arange(1).repeat(run))
                    merged = run * signal.shape[dim + 1]
                    signal = self.reshape(
                        signal, (*signal.shape[:dim], merged, *signal.shape[dim + 2 :])
                    )
        return signal

    def sum(self, signal: Signal, over: Sequence[int], *, may_send: bool = True) -> Signal:
        """The sum over these dimensions, which remain with size 1. It may sum neighbours."""
        if signal.value.rows == 1 and len(signal.shape) == 2 and signal.shape[0] == 1 and 0 in over:
            one = self.arange(1)  # pools a graph of one node
            signal = self.pick(signal, True, one, signal.dims, one, How.OUTER_SUM)
        for is_row in (False, True):
            dims = signal.dims
            same = [(s, at in over) for at, dim in enumerate(dims) for s, k in dim if k == is_row]
            summed = [gone for _, gone in same]
            if any(summed):
                kept = [1 if gone else size for size, gone in same]
                sizes = [size for size, _ in same]
                if all(summed):
                    target = torch.zeros(math.prod(sizes), dtype=torch.long, device=self.device)
                else:
                    target = self.arange(math.prod(kept)).view(kept).expand(sizes).flatten()
                dims = tuple(
                    tuple(run for run in dim if at not in over or run[1] != is_row)
                    for at, dim in enumerate(dims)
                )
                inner = may_send and summed[-1] and not any(summed[:-1]) and len(summed) > 1
                how = How.INNER_SUM if inner else How.OUTER_SUM
                signal = self.pick(signal, is_row, self.arange(math.prod(sizes)), dims, target, how)
        return signal

    def rearrange(
        self, signal: Signal, move: Callable[[Tensor], Tensor], like: Signal | None = None
    ) -> Signal | None:
        """Any operation that only copies elements, found out by running it on their numbers.

        `move` takes numbers from 1 on in the signal's shape, and leaves 0 where it copies nothing.
        """
        value, fine = signal.value, tuple(size for size, _ in signal.runs)
        strides, steps = [], {True: value.width, False: 1}
        for length, is_row in reversed(signal.runs):
            strides.append(steps[is_row])
            steps[is_row] *= length
        numbers = torch.arange(1, math.prod(fine) + 1, device=self.device)
        moved = move(numbers.as_strided(fine, strides[::-1]).reshape(signal.shape)) - 1
        copied = moved >= 0
        if not copied.any():
            return None
        rows, columns = moved // value.width, (moved % value.width).masked_fill(~copied, -1)
        dims = like.dims if like and like.shape == moved.shape else layout_of(rows, columns)
        size = extent(dims, True), extent(dims, False)
        rows, columns, copied = (to_matrix(dims, t).expand(size) for t in (rows, columns, copied))
        row_of, column_of = rows.amax(1), columns.amax(0)
        if ((rows != row_of[:, None]) | (columns != column_of))[copied].any():
            raise NoRuleError("it mixes nodes with features")
        for is_row, source, count in ((False, column_of, value.width), (True, row_of, value.rows)):
            target = (source >= 0).nonzero().flatten()
            if len(source) != count or not torch.equal(source[target], target):
                plain = pure(size[0] if is_row else value.rows, True), pure(size[1], False)
                signal = self.pick(signal, is_row, source[target], plain, target)
        signal = Signal(signal.value, *join(dims))
        return signal if copied.all() else self.step(Scale(self.own(copied)), signal)


def layout_of(rows: Tensor, columns: Tensor | None = None) -> Dims:
    """Which dimensions run over rows, given each element's row and column; −1 is anything."""

    def varies(ids: Tensor, dim: int) -> bool:
        ids = compact(ids)
        lowest = ids.masked_fill(ids < 0, torch.iinfo(ids.dtype).max).amin(dim)
        return bool((lowest < ids.amax(dim)).any())

    dims = []
    for dim, size in enumerate(rows.shape):
        is_row = size == 0 or (rows.numel() > 0 and varies(rows, dim))
        if is_row and columns is not None and varies(columns, dim):
            raise NoRuleError("it mixes nodes with features")
        dims.append(pure(size, is_row))
    if (
        columns is not None
        and len(dims) > 1
        and extent(tuple(dims), True) == 1
        and not varies(columns, 0)
    ):
        dims[0] = pure(len(rows), True)  # One row, put among others: the first axis counts them.
    return split(*join(tuple(dims)))
