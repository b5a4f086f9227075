"""A program: the model's run on one input, as steps over rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from walkwise._program.operations import (
    Activation,
    Hop,
    Input,
    Operation,
    Rows,
    Stay,
)
from walkwise._program.site import Site


class Step(NamedTuple):
    """One operation and the ``[rows, width]`` value that it makes.

    Attributes:
        sources: Positions of earlier steps.
        depth: The number of hops behind the value.
        owner: ``[rows]``, the node that holds each row; None behind the readout.
    """

    operation: Operation
    sources: tuple[int, ...]
    rows: int
    width: int
    depth: int
    owner: Tensor | None
    site: Site

    @property
    def is_position(self) -> bool:
        """Whether walks take their position number `depth` here.

        Every path through a program meets exactly one such step for each position.
        """
        return type(self.operation) in (Input, Hop, Stay)


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Program:
    """Steps in the order of execution. The last is an `Activation` holding the explained values.

    Attributes:
        depth: L, the number of hops.
        nodes: The number of the user's nodes.
        virtual_nodes: The number of further nodes that the model made; their ids follow.
        explained: The rows of the last step that are explained.
        precision: The machine epsilon of the coarsest number type that the model used.
        frozen: What depends on the input but counts as a constant, and where it is used.
        kept_rows: If the last step was cut from `whole_rows` rows, which those are.
    """

    steps: tuple[Step, ...]
    depth: int
    nodes: int
    virtual_nodes: int
    explained: Tensor
    precision: float
    frozen: tuple[tuple[str, Site], ...]
    kept_rows: Tensor | None = None
    whole_rows: int = 0

    @property
    def output(self) -> Tensor:
        """``[rows, width]``: the explained values, and zero elsewhere."""
        last = self.steps[-1].operation
        assert isinstance(last, Activation)
        return last.after

    def run_values(self, at_least: int) -> Iterator[Tensor]:
        """The inputs, and the values into and out of activations, that have this many elements."""
        for step in self.steps:
            if step.rows * step.width < at_least:
                continue
            if isinstance(operation := step.operation, Activation):
                yield from (operation.before, operation.after)
            elif isinstance(operation, Input):
                yield operation.value

    def spent(self) -> list[list[int]]:
        """For each step, the earlier ones whose values no later step needs."""
        last_use = {source: at for at, step in enumerate(self.steps) for source in step.sources}
        spent: list[list[int]] = [[] for _ in self.steps]
        for source, at in last_use.items():
            spent[at].append(source)
        return spent

    def __repr__(self) -> str:
        table = [("step", "operation", "shape", "depth", "from")]
        table += [
            (
                f"%{position}",
                _describe(step),
                f"{step.rows} x {step.width}",
                "head" if step.owner is None else str(step.depth),
                str(step.site) if step.site.file else "",
            )
            for position, step in enumerate(self.steps)
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _describe(step: Step) -> str:
    operation = step.operation
    name = operation.name if isinstance(operation, Activation) else type(operation).__name__
    arguments = [f"%{source}" for source in step.sources]
    if isinstance(operation, Rows):
        arguments.append(f"{len(operation.source)} entries")
    return f"{name.lower()}({', '.join(arguments)})"
