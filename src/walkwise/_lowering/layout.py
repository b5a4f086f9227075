"""How a tensor of any shape corresponds to a ``[rows, width]`` matrix.

Read in row-major order, a tensor is a sequence of runs, each over rows or over columns:
``[batch × heads, nodes, d]`` is (batch, row), (heads, column), (nodes, row), (d, column). A reshape
leaves the runs as they are, so the node axis is carried along and never guessed from a size.
"""

import math
from functools import lru_cache

from torch import Tensor

Shape = tuple[int, ...]
Run = tuple[int, bool]  # a size, and whether it runs over rows
Runs = tuple[Run, ...]
Dims = tuple[Runs, ...]  # the runs within each dimension; one of size 1 has none

_EMPTY = 2**31 - 1  # A prime stands in for size 0, which could not be divided out.


class NoRuleError(Exception):
    """Why an operation cannot be lowered. The driver adds which operation, and where."""


@lru_cache(maxsize=4096)
def join(dims: Dims) -> tuple[Shape, Runs]:
    runs: list[Run] = []
    for size, is_row in (run for dim in dims for run in dim if run[0] != 1):
        if runs and runs[-1][1] == is_row:
            runs[-1] = runs[-1][0] * size, is_row
        else:
            runs.append((size, is_row))
    return tuple(math.prod(size for size, _ in dim) for dim in dims), tuple(runs)


@lru_cache(maxsize=4096)
def split(shape: Shape, runs: Runs) -> Dims:
    left = [(size or _EMPTY, is_row) for size, is_row in reversed(runs)]
    dims = []
    for size in shape:
        size, dim = size or _EMPTY, []
        while size > 1:
            run, is_row = left.pop() if left else (1, False)
            part = min(run, size)
            if run == 1 or max(run, size) % part:
                raise NoRuleError(f"the shape {list(shape)} cuts across the rows of the nodes")
            dim.append((part % _EMPTY, is_row))
            size //= part
            if run > part:
                left.append((run // part, is_row))
        dims.append(tuple(dim))
    return tuple(dims)


@lru_cache(maxsize=4096)
def extent(dims: Dims, is_row: bool) -> int:
    """How many rows, or columns, these dimensions span."""
    return math.prod(size for dim in dims for size, kind in dim if kind == is_row)


def pure(size: int, is_row: bool) -> Runs:
    return () if size == 1 else ((size, is_row),)


@lru_cache(maxsize=4096)
def _plan(
    dims: Dims, given: Shape, grouped: bool
) -> tuple[Shape, Shape | None, Shape | None, tuple[int, int]]:
    given = (1,) * (len(dims) - len(given)) + given
    fine = [(run, size != 1) for dim, size in zip(dims, given, strict=True) for run in dim]
    rows = [at for at, ((_, is_row), _) in enumerate(fine) if is_row]
    columns = [at for at, ((_, is_row), _) in enumerate(fine) if not is_row]
    order = (*rows, *columns)
    if not any(fine[at][1] for at in rows):
        rows = []
    while grouped and columns and not fine[columns[-1]][1]:
        columns.pop()
    shape = tuple(size if varies else 1 for (size, _), varies in fine)
    full = tuple(size if at in rows + columns else 1 for at, ((size, _), _) in enumerate(fine))
    return (
        shape,
        None if full == shape else full,
        None if list(order) == sorted(order) else order,
        (math.prod(full[at] for at in rows), math.prod(full[at] for at in columns)),
    )


def compact(tensor: Tensor) -> Tensor:
    """Undoes `expand`: a dimension that only repeats gets the size 1."""
    if 0 in (strides := tensor.stride()) and tensor.numel():
        return tensor[tuple(slice(None if stride else 1) for stride in strides)]
    return tensor


def to_matrix(dims: Dims, tensor: Tensor, *, grouped: bool = False) -> Tensor:
    """A tensor that broadcasts to `dims`, as ``[rows or 1, width]`` or ``[rows or 1, groups]``."""
    tensor = compact(tensor)
    shape, full, order, matrix = _plan(dims, tuple(tensor.shape), grouped)
    if full is not None or order is not None:
        tensor = tensor.reshape(shape).expand(full or shape)
        tensor = tensor if order is None else tensor.permute(order)
    return tensor if tensor.shape == matrix else tensor.reshape(matrix)
