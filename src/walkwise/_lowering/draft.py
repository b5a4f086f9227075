"""A program in the making: its rows have no nodes yet, and its values no depth."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from torch import Tensor

from walkwise._capture.tape import Node
from walkwise._lowering.layout import Dims, Runs, Shape, split
from walkwise._program.operations import Operation


class How(Enum):
    """How the model moved rows."""

    GATHER = auto()  # each new row is a copy of at most one old row, and has weight 1
    SCATTER = auto()  # each old row, in order, is added to the new row that an index names
    INNER_SUM = auto()  # as SCATTER, over the last axis of rows: neighbours in [nodes, k, width]
    OUTER_SUM = auto()  # as SCATTER, over other axes
    MATRIX = auto()


@dataclass(frozen=True, eq=False, slots=True)
class Move:
    """A sparse map over rows that is not yet known as a hop, a stay or a readout.

    Attributes:
        target: None if the entries fill the new rows in order.
        index: The index or the matrix that the model used.
    """

    how: How
    source: Tensor
    target: Tensor | None
    weight: Tensor | None = None
    index: Node | None = None


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """A ``[rows, width]`` matrix.

    Attributes:
        node: The operation that it came from.
        summary: Whether it comes from pooling. A single row of that kind is a graph, not a node.
        owner: The node of each row; known from the start for inputs, and otherwise placed later.
    """

    operation: Operation | Move
    sources: tuple["Value", ...]
    rows: int
    width: int
    node: Node
    summary: bool = False
    owner: Tensor | None = None


class Signal(NamedTuple):
    """A tensor that carries relevance: a value and the layout in which the model sees it."""

    value: Value
    shape: Shape
    runs: Runs

    @property
    def dims(self) -> Dims:
        return split(self.shape, self.runs)
