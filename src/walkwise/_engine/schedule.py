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
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from walkwise._program.operations import (
    Activation,
    Bias,
    Columns,
    Hop,
    Input,
    Linear,
    Merge,
    Readout,
    Rows,
    Scale,
    Stay,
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
    BIAS = 8  # only on the way forward


class Link(NamedTuple):
    """Buffers 0 to n − 1 hold the messages of the n steps; n + i is step i's after its visit."""

    kind: Kind
    step: int
    read: int
    write: int


class Outline(NamedTuple):
    """A step without its sizes and numbers. `bias` is "plain" or "batch norm" if it adds one."""

    kind: Kind
    sources: tuple[int, ...]
    depth: int
    is_position: bool
    bias: str = ""


KINDS: dict[type, Kind] = {
    Input: Kind.FINISH,
    Activation: Kind.ACTIVATION,
    Linear: Kind.LINEAR,
    Scale: Kind.SCALE,
    Columns: Kind.COLUMNS,
    **dict.fromkeys((Rows, Hop, Readout), Kind.ROWS),
    **dict.fromkeys((Merge, Stay, Bias), Kind.COPY),
}


def outline_of(program: Program) -> list[Outline]:
    return [
        Outline(KINDS[type(step.operation)], step.sources, step.depth, step.is_position)
        for step in program.steps
    ]


def schedule(steps: Sequence[Outline], *, every_visit: bool) -> list[Link]:
    """The links, in order. With every visit, those of one position stand together.

    Staying inside S needs no visit but the last position's, which seeds.
    """
    consumers = Counter(source for step in steps for source in step.sources)
    buffers: dict[int, int] = {}
    links = []
    for at, (kind, sources, depth, is_position, _) in reversed(list(enumerate(steps))):
        read = buffers.get(at)
        if is_position and (every_visit or depth == steps[-1].depth):
            links.append(Link(Kind.VISIT, at, at if read is None else read, len(steps) + at))
            read = len(steps) + at
        if read is None:
            continue
        if kind is Kind.FINISH:
            links.append(Link(kind, at, read, read))
        for source in sources:
            if kind is Kind.COPY and consumers[source] == 1:
                buffers[source] = read
            else:
                buffers[source] = source
                links.append(Link(kind, at, read, source))
    if every_visit:
        links.sort(key=lambda link: (-_position(steps[link.step]), link.kind is not Kind.VISIT))
    return links


def _position(step: Outline) -> int:
    """The position that a message has taken last when this step's link is done with it."""
    return step.depth if step.is_position else step.depth + 1
