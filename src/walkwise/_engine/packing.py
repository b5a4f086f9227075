"""Lays a prepared program out in the flat arrays that the kernels read."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from walkwise._engine import kernels
from walkwise._engine.prepare import Channels, Prepared
from walkwise._engine.schedule import Kind, Link
from walkwise._engine.simd import SLACK
from walkwise._program.operations import Activation, Columns, Input, Linear, Rows, Scale


class _Pool:
    """Arrays laid end to end."""

    def __init__(self) -> None:
        self.parts: list[NDArray[Any]] = []
        self.size = 0

    def add(self, *parts: NDArray[Any]) -> int:
        start = self.size
        for part in parts:
            self.parts.append(part)
            self.size += part.size
        return start

    def joined(self) -> NDArray[Any]:
        return np.concatenate(self.parts, axis=None)


class Packed(NamedTuple):
    """The arguments of `kernels.answer` that no question changes, and the sizes of its scratch."""

    code: NDArray[np.int64]
    ints: NDArray[np.int64]
    floats: NDArray[Any]
    marks: int
    widest: int


def pack(prepared: Prepared, links: list[Link]) -> Packed:
    program = prepared.program
    steps = program.steps
    all_nodes = program.nodes + program.virtual_nodes
    widest = max(step.width for step in steps)
    chosen = kernels.STATUS + all_nodes
    marks = chosen + all_nodes + widest + 1
    ints, floats = _Pool(), _Pool()
    ints.add(np.array([program.nodes, all_nodes, program.depth, chosen, chosen + all_nodes]))
    buffers: dict[int, tuple[int, int, int]] = {}
    owners: dict[int, tuple[int, int]] = {}

    def buffer(number: int) -> tuple[int, int, int]:
        nonlocal marks
        if number not in buffers:
            step = steps[number % len(steps)]
            buffers[number] = marks, step.rows, step.width
            marks += 1 + 2 * step.rows
        return buffers[number]

    def owner(tensor: Tensor | None) -> tuple[int, int]:
        """Where the owner of each row is, and where the rows of each owner are."""
        assert tensor is not None
        if id(tensor) not in owners:
            array = np.ascontiguousarray(tensor.numpy())
            owners[id(tensor)] = ints.add(array), ints.add(kernels.group(array, all_nodes))
        return owners[id(tensor)]

    code = []
    for kind, at, read, write in links:
        step = steps[at]
        operation = step.operation
        data, index, owned, count, flag = -1, 0, 0, 0, int(prepared.rule.absolute_inputs)
        if kind is Kind.VISIT:
            (owned, index), count = owner(step.owner), step.depth
        elif isinstance(operation, Activation):
            shares = prepared.shares[at]
            data = floats.add(*(part.numpy() for part in (operation.after, *shares)))
        elif isinstance(operation, Linear):
            data = floats.add(operation.weight.numpy())
        elif isinstance(operation, Input):
            data = floats.add(operation.value.numpy())
        elif isinstance(operation, Scale):
            data = floats.add(operation.factor.numpy())
            count, flag = operation.factor.shape[1], int(operation.factor.shape[0] > 1)
        elif isinstance(operation, Columns):
            index = ints.add(operation.source.numpy(), operation.target.numpy())
            count = len(operation.source)
        elif isinstance(operation, Rows):
            grouped = kernels.group(np.ascontiguousarray(operation.target.numpy()), step.rows)
            order = grouped[step.rows + 1 :]
            index = ints.add(grouped[: step.rows + 1], operation.source.numpy()[order])
            owned = owner(steps[write].owner)[0]
            if operation.weight is not None:
                data, count = floats.add(operation.weight.numpy()[order]), operation.weight.shape[1]
        code.append((int(kind), *buffer(read), *buffer(write), data, index, owned, count, flag))
    floats.add(np.zeros(SLACK, floats.parts[0].dtype))
    return Packed(np.array(code, np.int64), ints.joined(), floats.joined(), marks, widest)


def with_seeds(
    packed: Packed, links: list[Link], messages: dict[int, Channels]
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The code with each visit pointed at its shared message, and those messages."""
    code, seeds = packed.code.copy(), _Pool()
    seeds.add(packed.floats[:0])
    for row, link in enumerate(links):
        if link.kind is Kind.VISIT and link.step in messages:
            code[row, kernels.DATA] = seeds.add(torch.cat(messages[link.step], 1).numpy())
    return code, seeds.joined()
