"""Passes over the whole graph, with no subgraph in mind. All questions share their results."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import torch

from walkwise._engine.prepare import Channels, Prepared
from walkwise._program.operations import Activation, Bias, Input, Merge, Stay


@torch.inference_mode()
def backward(
    prepared: Prepared,
    *,
    last_only: bool = False,
    virtual_alpha: float | None = None,
    activations: bool = False,
) -> dict[int, Channels]:
    """The message that reaches each position step from the output.

    Args:
        last_only: Stop at the walks' last position.
        virtual_alpha: Multiply by this at each position that is not on a virtual node.
        activations: Also return the message that reaches each activation.
    """
    program = prepared.program
    output = program.output
    pending = {len(program.steps) - 1: Channels(torch.ones_like(output), torch.zeros_like(output))}
    found = {}
    for at in reversed(range(len(program.steps))):
        message = pending.pop(at, None)
        if message is None:
            continue
        step = program.steps[at]
        operation = step.operation
        if step.is_position:
            found[at] = message
            if last_only:
                continue
            if virtual_alpha is not None and step.owner is not None:
                factor = output.new_ones(step.rows, 1)
                factor[step.owner < program.nodes] = virtual_alpha
                message = message.times(factor)
        if isinstance(operation, Activation):
            if activations:
                found[at] = message
            relevance = message.dot(prepared.emitted(operation))
            message = Channels(*prepared.shares[at]).times(relevance)
        elif not isinstance(operation, Input | Merge | Bias | Stay):
            message = Channels(
                operation.backward(message.signed),
                operation.backward(message.magnitude, absolute=True),
            )
        for source in step.sources:
            pending[source] = pending[source].plus(message) if source in pending else message
    return found


class Seeds(NamedTuple):
    """B of `schedule` by position step. It still needs the factor ``base ** (L − depth)``."""

    messages: Mapping[int, Channels]
    base: float


class SharedMessages:
    """Computes B when it is first needed."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared = prepared
        self._latest: tuple[float, Mapping[int, Channels]] | None = None

    def _backward(self, *, last_only: bool) -> Mapping[int, Channels]:
        return backward(self.prepared, last_only=last_only)

    def _with_virtual_nodes(self, alpha: float) -> Mapping[int, Channels]:
        return backward(self.prepared, virtual_alpha=alpha)

    @cached_property
    def last(self) -> Mapping[int, Channels]:
        return self._backward(last_only=True)

    @cached_property
    def everywhere(self) -> Mapping[int, Channels]:
        return self._backward(last_only=False)

    def seeds(self, alpha: float) -> Seeds:
        if not self.prepared.program.virtual_nodes:
            return Seeds(self.everywhere if alpha else self.last, alpha)
        # Positions on virtual nodes cost nothing, so α does not factor out of B.
        latest = self._latest
        if latest is None or latest[0] != alpha:
            latest = self._latest = alpha, self._with_virtual_nodes(alpha)
        return Seeds(latest[1], 1.0)


def forward(prepared: Prepared) -> Iterator[tuple[int, Channels, Channels]]:
    """The transpose of `backward`: each position step, with the values into it and out of it.

    A value's product with the message at the same place is the relevance of the walks through
    there, less what is lost on their way to the input.
    """
    steps = prepared.program.steps
    spent = prepared.program.spent()
    values: dict[int, Channels] = {}
    for at, step in enumerate(steps):
        operation = step.operation
        arriving = value = (
            prepared.emitted(operation) if isinstance(operation, Input) else values[step.sources[0]]
        )
        if isinstance(operation, Activation):
            value = prepared.emitted(operation).times(value.dot(prepared.shares[at]))
        elif isinstance(operation, Merge):
            for source in step.sources[1:]:
                value = value.plus(values[source])
        elif not isinstance(operation, Input | Bias | Stay):
            value = Channels(
                operation.forward(value.signed), operation.forward(value.magnitude, absolute=True)
            )
        if step.is_position:
            yield at, arriving, value
        values[at] = value
        for used in spent[at]:
            del values[used]
