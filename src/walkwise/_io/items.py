"""What every reader of data sets returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch_geometric.data import Data


@dataclass(frozen=True)
class Row:
    """One graph as the file has it: cheap to make, and picklable.

    Attributes:
        index: Its position among the data set's rows, from 0, bad ones included.
        line: Where it starts in the file, from 1, if the file has lines.
        content: Whatever the source's `build` needs.
        name: The name that its item will have, unless that is its index.
    """

    index: int
    line: int | None
    content: Any
    name: str | None = None


@dataclass(frozen=True, eq=False)
class Item:
    """One graph, ready for a model.

    Attributes:
        index: That of its row.
        name: The user's name for the graph, or else its SMILES, or else its index.
        data: With `x` and `edge_index`, and `y` if it has a label.
        node_names: The user's own name or token for each node, if there are any.
        node_labels: Each node's category, such as its element, if there are any.
        mol: An RDKit molecule whose atom i is node i.
        smiles: For showing. From an SDF, its atoms come in another order than `mol`'s.
        sentence: Whether `node_names` are the tokens of a sentence, in order.
    """

    index: int
    name: str
    data: Data
    node_names: Sequence[str] | None = None
    node_labels: Sequence[str] | None = None
    mol: Any = None
    smiles: str | None = None
    sentence: bool = False


@dataclass(frozen=True)
class Skipped:
    """A row that gives no graph, with its text and the cause."""

    index: int
    line: int | None
    text: str
    reason: str

    def __str__(self) -> str:
        place = f"row {self.index}" if self.line is None else f"line {self.line}"
        return f"{place}: {self.reason}: {self.text!r}"


_ONE_HOT = "node label "


@dataclass(frozen=True)
class Feature:
    """A column of `x`. `label` is what --node-labels calls a column of a one-hot code."""

    name: str
    label: str | None = None

    @classmethod
    def of_label(cls, value: object, label: str | None = None) -> "Feature":
        return cls(f"{_ONE_HOT}{value}", label)

    @property
    def one_hot(self) -> bool:
        """Whether it marks a node label, so that a data set without that label has only zeros."""
        return self.name.startswith(_ONE_HOT)


CONSTANT = Feature("(a constant)")  # the column of ones


@dataclass(frozen=True, eq=False)
class Source:
    """A data set, read in two steps so that the costly one can run elsewhere.

    Attributes:
        rows: Starts reading from the top. Tables and SDF are streamed.
        build: Picklable, and holds nothing large.
        fingerprint: A hash of the files and of the options that decide how they are read.
        count: The number of rows, if that is known without reading them all.
        classes: The name of each value of `y`. None for regression, or without labels.
        features: The columns of `x`, if the files name them.
    """

    rows: Callable[[], Iterator[Row]]
    build: Callable[[Row], Item | Skipped]
    fingerprint: Callable[[], str]
    molecules: bool
    count: int | None = None
    classes: Callable[[], Sequence[str] | None] = lambda: None
    features: Sequence[Feature] | None = None

    def __iter__(self) -> Iterator[Item | Skipped]:
        return map(self.build, self.rows())
