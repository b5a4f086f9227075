"""The forward pass: checks a program against the model's run, and works out the rule's shares."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from walkwise._program.arithmetic import plain_arithmetic
from walkwise._program.operations import Activation, Bias, Input, Merge, Rows, Stay
from walkwise._program.program import Program, Step
from walkwise._rules import Rule, Shares, Sums


class Channels(NamedTuple):
    """A value or a message, carried by the signed and by the absolute coefficients."""

    signed: Tensor
    magnitude: Tensor

    def plus(self, other: "Channels") -> "Channels":
        return Channels(self.signed + other.signed, self.magnitude + other.magnitude)

    def times(self, factor: Tensor) -> "Channels":
        return Channels(self.signed * factor, self.magnitude * factor)

    def dot(self, other: "Channels | Shares") -> Tensor:
        """Element by element, summed over the two channels."""
        return torch.addcmul(self.signed * other.signed, self.magnitude, other.magnitude)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A program with the shares of each of its activations, by step."""

    program: Program
    rule: Rule
    shares: Mapping[int, Shares]

    def emitted(self, operation: Input | Activation) -> Channels:
        """What the paths that start at an input or an activation begin with."""
        value = operation.value if isinstance(operation, Input) else operation.after
        is_positive = isinstance(operation, Activation) and operation.name == "relu"
        return Channels(
            value, value.abs() if self.rule.absolute_inputs and not is_positive else value
        )


class _Flow(NamedTuple):
    """A value in parts: Σc, Σm, its value at zero input, and BatchNorm's part where set apart."""

    signed: Tensor
    magnitude: Tensor
    bias: Tensor | None = None
    shift: Tensor | None = None


def _add(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    return a if b is None else b if a is None else a + b


def prepare(program: Program, rule: Rule) -> Prepared:
    """Raises `UnsupportedModelError` where a layer does not reproduce what the model computed."""
    shares: dict[int, Shares] = {}
    prepared = Prepared(program, rule, shares)
    with plain_arithmetic(program.output.device):
        for at, activation, flow in layers(prepared):
            step = program.steps[at]
            _check(step, activation, flow, program.precision)
            gamma = rule.gamma(step, is_output=at == len(program.steps) - 1)
            sums = Sums(flow.signed, flow.magnitude, flow.bias, activation.before)
            shares[at] = rule.shares(sums, gamma)
    return prepared


def layers(prepared: Prepared) -> Iterator[tuple[int, Activation, _Flow]]:
    """Each activation's step, with what arrives there."""
    program, rule = prepared.program, prepared.rule
    spent = program.spent()
    flows: dict[int, _Flow] = {}
    for at, step in enumerate(program.steps):
        operation = step.operation
        if isinstance(operation, Input):
            flows[at] = _Flow(*prepared.emitted(operation))
            continue
        signed, magnitude, bias, shift = flow = flows[step.sources[0]]
        if isinstance(operation, Activation):
            yield at, operation, flow
            flow = _Flow(*prepared.emitted(operation))
        elif isinstance(operation, Bias):
            if operation.batch_norm and not rule.counts_batch_norm_shift:
                flow = _Flow(signed, magnitude, bias, _add(shift, operation.value))
            else:
                flow = _Flow(signed, magnitude, _add(bias, operation.value), shift)
        elif isinstance(operation, Merge):
            for source in step.sources[1:]:
                other = flows[source]
                summed = flow.signed + other.signed
                alike = flow.magnitude is flow.signed and other.magnitude is other.signed
                flow = _Flow(
                    summed,
                    summed if alike else flow.magnitude + other.magnitude,
                    _add(flow.bias, other.bias),
                    _add(flow.shift, other.shift),
                )
        elif not isinstance(operation, Stay):
            moved = operation.forward(signed)
            alike = magnitude is signed and isinstance(operation, Rows) and operation.weight is None
            flow = _Flow(
                moved,
                moved if alike else operation.forward(magnitude, absolute=True),
                None if bias is None else operation.forward(bias),
                None if shift is None else operation.forward(shift),
            )
        flows[at] = flow
        for used in spent[at]:
            del flows[used]


def _check(step: Step, activation: Activation, flow: _Flow, precision: float) -> None:
    """Each layer is checked, as each starts anew from the activations that the model computed."""
    expected = activation.before
    constant = _add(flow.bias, flow.shift)
    actual = flow.signed if constant is None else flow.signed + constant
    error = float(torch.dist(actual, expected))
    tolerance = math.sqrt(precision)
    if error <= tolerance * float(torch.linalg.vector_norm(expected)) < math.inf:
        return
    if not (expected.isfinite().all() and activation.after.isfinite().all()):
        raise step.site.refuse(activation.name, "the model computes NaN or infinite values here")
    # Large terms that cancel leave a rounding error that is large beside their sum.
    size = max(float(part.abs().max()) for part in (*flow, expected) if part is not None)
    error = float((actual - expected).abs().max())
    if not error <= tolerance * size:
        raise step.site.refuse(
            activation.name,
            f"the recorded operations do not reproduce the values that arrive here (off by "
            f"{error:.3g}), so the model changed a tensor in a way that torch does not report",
        )
