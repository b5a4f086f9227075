"""The backward pass of one question, as links between message buffers. Both engines run it.

Let B be the message from the output when every position is outside the set S, and so has cost a
factor α. A question carries two messages that are zero far from S:

    T   the walks that have touched S
    E   the excess of all walks over B

At a position in S, T ← E + B and E ← E + (1 − α)·B. At any other, both are multiplied by α; at a
virtual node, by 1. The answer is T at the input. Nothing is subtracted, because the difference of
two whole-graph passes cancels in float32. At α = 0, T equals E and never leaves S.
"""

from collections import Counter
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from walkwise._engine import whole
from walkwise._engine.prepare import Channels, Prepared
from walkwise._program.operations import (
    Activation,
    Columns,
    Hop,
    Input,
    Linear,
    Rows,
    Scale,
)
from walkwise._program.program import Program


class Kind(IntEnum):
    """What a link does to the message that it reads, before adding it to the one it writes."""

    VISIT = 0  # takes a position
    COPY = 1
    ACTIVATION = 2
    LINEAR = 3
    SCALE = 4
    COLUMNS = 5
    ROWS = 6
    FINISH = 7  # multiplies by the input, and adds to the answer


class Link(NamedTuple):
    """Buffers 0 to n − 1 hold the messages of the n steps; n + i is step i's after its visit."""

    kind: Kind
    step: int
    read: int
    write: int


_KINDS = {
    Input: Kind.FINISH,
    Activation: Kind.ACTIVATION,
    Linear: Kind.LINEAR,
    Scale: Kind.SCALE,
    Columns: Kind.COLUMNS,
    Rows: Kind.ROWS,
    Hop: Kind.ROWS,
}


def schedule(program: Program, *, every_visit: bool) -> list[Link]:
    """The links, in order. With every visit, those of one position stand together.

    Staying inside S needs no visit but the last position's, which seeds.
    """
    steps = program.steps
    consumers = Counter(source for step in steps for source in step.sources)
    buffers: dict[int, int] = {}
    links = []
    for at in reversed(range(len(steps))):
        step = steps[at]
        operation = step.operation
        read = buffers.get(at)
        if step.is_position and (every_visit or step.depth == program.depth):
            links.append(Link(Kind.VISIT, at, at if read is None else read, len(steps) + at))
            read = len(steps) + at
        if read is None:
            continue
        kind = _KINDS.get(type(operation), Kind.COPY)
        if kind is Kind.FINISH:
            links.append(Link(kind, at, read, read))
        for source in step.sources:
            if kind is Kind.COPY and consumers[source] == 1:
                buffers[source] = read
            else:
                buffers[source] = source
                links.append(Link(kind, at, read, source))
    if every_visit:
        links.sort(key=lambda link: (-_position(program, link), link.kind is not Kind.VISIT))
    return links


def _position(program: Program, link: Link) -> int:
    """The position that a message has taken last when this link is done with it."""
    step = program.steps[link.step]
    return step.depth if step.is_position else step.depth + 1


class Seeds(NamedTuple):
    """B by position step. It still needs the factor ``base ** (L − depth)``."""

    messages: dict[int, Channels]
    base: float


class SharedMessages:
    """Computes B when it is first needed."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self._latest: tuple[float, dict[int, Channels]] | None = None

    @cached_property
    def last(self) -> dict[int, Channels]:
        return whole.backward(self._prepared, last_only=True)

    @cached_property
    def everywhere(self) -> dict[int, Channels]:
        return whole.backward(self._prepared)

    def seeds(self, alpha: float) -> Seeds:
        if not self._prepared.program.virtual_nodes:
            return Seeds(self.everywhere if alpha else self.last, alpha)
        # Positions on virtual nodes cost nothing, so α does not factor out of B.
        latest = self._latest
        if latest is None or latest[0] != alpha:
            latest = self._latest = alpha, whole.backward(self._prepared, virtual_alpha=alpha)
        return Seeds(latest[1], 1.0)
