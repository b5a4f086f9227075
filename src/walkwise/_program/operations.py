"""What a step of a program can do.

Every value is a matrix ``[rows, width]``. A linear operation has `forward` and its transpose
`backward`. With ``absolute=True`` they use the absolute value of each coefficient, which is the
second channel that the γ rules need.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import repeat

import torch
from torch import Tensor

from walkwise._budget import chunk_rows

# A longer sum loses digits in float32, so it is taken in float64 where the device has that.
_LONG_SUM = 1000


def scaled(x: Tensor, factor: Tensor) -> Tensor:
    """``x [rows, ..., width]`` times ``factor [rows or 1, ..., groups]``, by groups of columns."""
    groups = factor.shape[-1]
    if groups in (1, x.shape[-1]):
        return x * factor
    return (torch.unflatten(x, -1, (groups, -1)) * factor.unsqueeze(-1)).flatten(-2)


@dataclass(frozen=True, eq=False, slots=True)
class Input:
    """Where walks start.

    Attributes:
        value: ``[rows, width]``, features or the embeddings of integer features.
        feature: The position of the user's tensor in `Graph.features`.
        cells: ``[rows, width]``, the flat index of the cell of that tensor to which each element
            is credited; None if `value` is that tensor.
    """

    value: Tensor
    feature: int
    cells: Tensor | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Activation:
    """An element-wise non-linearity f, which ends an LRP layer.

    Attributes:
        name: The torch operation.
        before: ``[rows, width]``, what the model gave to f.
        after: ``[rows, width]``, f(before) − f(0).
    """

    name: str
    before: Tensor
    after: Tensor


@dataclass(frozen=True, eq=False, slots=True)
class Merge:
    """The sum of the sources, which have equal depth."""


@dataclass(frozen=True, eq=False, slots=True)
class Stay:
    """One step of a walk that remains on its node."""


@dataclass(frozen=True, eq=False, slots=True)
class Bias:
    """Adds ``value [rows or 1, width]``. `batch_norm` marks the shift of a BatchNorm."""

    value: Tensor
    batch_norm: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Linear:
    """The same map on every row, with ``weight [width out, width in]``."""

    weight: Tensor

    def forward(self, x: Tensor, absolute: bool = False) -> Tensor:
        return torch.nn.functional.linear(x, self.weight.abs() if absolute else self.weight)

    def backward(self, x: Tensor, absolute: bool = False) -> Tensor:
        return x @ (self.weight.abs() if absolute else self.weight)


@dataclass(frozen=True, eq=False, slots=True)
class Scale:
    """Multiplies by ``factor [rows or 1, groups]``: a constant or a frozen gate.

    The columns form `groups` equal runs, such as attention heads, with one factor each.
    """

    factor: Tensor

    def forward(self, x: Tensor, absolute: bool = False) -> Tensor:
        return scaled(x, self.factor.abs() if absolute else self.factor)

    backward = forward


@dataclass(frozen=True, eq=False, slots=True)
class Columns:
    """Adds column ``source[i]`` to column ``target[i]``: slices, concatenations and sums."""

    source: Tensor
    target: Tensor
    width_in: int
    width_out: int

    def forward(self, x: Tensor, absolute: bool = False) -> Tensor:
        out = x.new_zeros(*x.shape[:-1], self.width_out)
        return out.index_add_(-1, self.target, x.index_select(-1, self.source))

    def backward(self, x: Tensor, absolute: bool = False) -> Tensor:
        out = x.new_zeros(*x.shape[:-1], self.width_in)
        return out.index_add_(-1, self.source, x.index_select(-1, self.target))


@dataclass(frozen=True, eq=False, slots=True)
class Rows:
    """A sparse map that adds row ``source[i]``, times ``weight[i]``, to row ``target[i]``.

    As it stands it keeps each signal on its node, or works behind the readout.

    Attributes:
        source, target: ``[entries]``.
        weight: ``[entries, groups]`` as in `Scale`, or None for ones.
    """

    source: Tensor
    target: Tensor
    weight: Tensor | None
    rows_in: int
    rows_out: int

    def forward(self, x: Tensor, absolute: bool = False) -> Tensor:
        if x.shape[0] != self.rows_in:
            x = x.expand(self.rows_in, -1)
        return self._spread(x, self.source, self.target, self.rows_out, absolute)

    def backward(self, x: Tensor, absolute: bool = False) -> Tensor:
        return self._spread(x, self.target, self.source, self.rows_in, absolute)

    def _spread(self, x: Tensor, read: Tensor, write: Tensor, rows: int, absolute: bool) -> Tensor:
        weight = self.weight.abs() if absolute and self.weight is not None else self.weight
        width = x.shape[1]
        out, size = x.new_zeros((rows, width)), chunk_rows(width * x.itemsize)
        parts: Iterable[tuple[Tensor, Tensor, Tensor | None]] = [(read, write, weight)]
        if read.shape[0] > size:
            weights = repeat(None) if weight is None else weight.split(size)
            parts = zip(read.split(size), write.split(size), weights, strict=False)
        for senders, receivers, factor in parts:
            messages = x.index_select(0, senders)
            out.index_add_(0, receivers, messages if factor is None else scaled(messages, factor))
        return out


@dataclass(frozen=True, eq=False, slots=True)
class Hop(Rows):
    """One step of a walk, from the node of each source row to the node of its target row.

    Attributes:
        edges: ``[entries]``, the user's edge from which each entry was made, or −1; None if
            nothing is known.
        all_edges: What `edges` was before entries were cut away, if any were.
    """

    edges: Tensor | None = None
    all_edges: Tensor | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Readout(Rows):
    """Where walks end: from rows that belong to nodes to rows that do not."""

    def forward(self, x: Tensor, absolute: bool = False) -> Tensor:
        if self.source.shape[0] <= _LONG_SUM * self.rows_out or x.device.type == "mps":
            return Rows.forward(self, x, absolute)
        return Rows.forward(self, x.double(), absolute).to(x.dtype)


Operation = Input | Activation | Merge | Stay | Bias | Linear | Scale | Columns | Rows
