"""Sparse messages in torch: each row carries a tag, such as its question or its walk so far."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from walkwise._engine.prepare import Prepared
from walkwise._engine.schedule import Kind, Link
from walkwise._program.operations import (
    Activation,
    Columns,
    Input,
    Linear,
    Rows,
    Scale,
    scaled,
)


class Message(NamedTuple):
    """``tags [M]``, ``rows [M]`` and ``values [M, states, 2 channels, width]``."""

    tags: Tensor
    rows: Tensor
    values: Tensor

    def take(self, which: Tensor) -> "Message":
        return Message(self.tags[which], self.rows[which], self.values[which])


def combine(parts: list[Message], rows: int) -> Message:
    """The sum, with one entry for each tag and row."""
    tags, at, values = (torch.cat(column) for column in zip(*parts, strict=True))
    rows = max(rows, 1)
    keys, place = torch.unique(tags * rows + at, return_inverse=True)
    summed = values.new_zeros(len(keys), *values.shape[1:]).index_add_(0, place, values)
    return Message(keys // rows, keys % rows, summed)


class Groups:
    """Finds the entries of `keys` that hold a given key below `size`."""

    def __init__(self, keys: Tensor, size: int) -> None:
        self._order = keys.argsort(stable=True)
        self._counts = torch.bincount(keys, minlength=size)
        self._starts = self._counts.cumsum(0) - self._counts

    def find(self, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """All pairs of a position in `wanted` and an entry with that key."""
        counts = self._counts[wanted]
        asker = torch.repeat_interleave(counts)
        shift = self._starts[wanted] - (counts.cumsum(0) - counts)
        return asker, self._order[torch.arange(len(asker), device=asker.device) + shift[asker]]


Visit = Callable[[dict[int, Message | None]], dict[int, Message | None]]
Filter = Callable[[Tensor, Tensor], Tensor]


def each(visit: Callable[[int, Message | None], Message | None]) -> Visit:
    """A visit that takes one step at a time."""
    return lambda messages: {at: visit(at, message) for at, message in messages.items()}


class Runner:
    """Runs a schedule on tagged messages."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared = prepared
        self._entries: dict[int, Groups] = {}
        self._owned: dict[int, Groups] = {}

    def owner(self, at: int) -> Tensor:
        owner = self.prepared.program.steps[at].owner
        assert owner is not None
        return owner

    def rows_of(self, at: int, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """All pairs of a position in `nodes` and a row of step `at` that this node holds."""
        program, owner = self.prepared.program, self.owner(at)
        if id(owner) not in self._owned:
            self._owned[id(owner)] = Groups(owner, program.nodes + program.virtual_nodes)
        return self._owned[id(owner)].find(nodes)

    def run(
        self, links: list[Link], visit: Visit, allowed: Filter | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields tags and their relevance, as they arrive at the inputs.

        Args:
            visit: Takes the steps of one position, each with the message that reached it, if any.
            allowed: Given tags and nodes, says whether a message may move there.
        """
        steps = self.prepared.program.steps
        last_read = {link.read: number for number, link in enumerate(links)}
        buffers: dict[int, list[Message]] = {}

        def read(number: int) -> Message | None:
            link = links[number]
            parts = buffers.pop(link.read, [])
            if len(parts) > 1:
                parts = [combine(parts, steps[link.step].rows)]
            if last_read[link.read] > number:
                buffers[link.read] = parts
            return parts[0] if parts else None

        def position(number: int) -> int | None:
            return steps[links[number].step].depth if links[number].kind is Kind.VISIT else None

        for visited, group in groupby(range(len(links)), position):
            numbers = list(group)
            taken = {} if visited is None else visit({links[n].step: read(n) for n in numbers})
            for number in numbers:
                link = links[number]
                message = read(number) if visited is None else taken.get(link.step)
                if message is None:
                    continue
                if link.kind is Kind.FINISH:
                    yield message.tags, self._relevance(link.step, message)[:, 0].sum(-1)
                else:
                    buffers.setdefault(link.write, []).append(self._follow(link, message, allowed))

    def _relevance(self, at: int, message: Message) -> Tensor:
        operation = self.prepared.program.steps[at].operation
        assert isinstance(operation, Input | Activation)
        value = operation.value if isinstance(operation, Input) else operation.after
        value = value[message.rows].unsqueeze(1)
        magnitude = value.abs() if self.prepared.rule.absolute_inputs else value
        return message.values[:, :, 0] * value + message.values[:, :, 1] * magnitude

    def _follow(self, link: Link, message: Message, allowed: Filter | None) -> Message:
        operation = self.prepared.program.steps[link.step].operation
        tags, rows, values = message
        if link.kind is Kind.VISIT:
            return message
        if isinstance(operation, Activation):
            shares = torch.stack([share[rows] for share in self.prepared.shares[link.step]], 1)
            values = self._relevance(link.step, message).unsqueeze(2) * shares.unsqueeze(1)
        elif isinstance(operation, Linear | Columns | Scale):
            values = within_rows(operation, message, backward=True)
        elif isinstance(operation, Rows):
            if link.step not in self._entries:
                self._entries[link.step] = Groups(operation.target, operation.rows_out)
            asker, entry = self._entries[link.step].find(rows)
            if allowed is not None:
                keep = allowed(tags[asker], self.owner(link.write)[operation.source[entry]])
                asker, entry = asker[keep], entry[keep]
            values = values[asker]
            if operation.weight is not None:
                values = weighted(values, operation.weight[entry])
            moved = Message(tags[asker], operation.source[entry], values)
            return combine([moved], operation.rows_in)
        return Message(tags, rows, values)


def within_rows(operation: Linear | Columns | Scale, message: Message, *, backward: bool) -> Tensor:
    """The values of a message after a step that leaves its rows in place."""
    if isinstance(operation, Scale):
        factor = operation.factor
        return weighted(message.values, factor[message.rows] if len(factor) > 1 else factor)
    apply = operation.backward if backward else operation.forward
    signed, magnitude = message.values.unbind(2)
    return torch.stack([apply(signed), apply(magnitude, absolute=True)], 2)


def weighted(values: Tensor, factor: Tensor) -> Tensor:
    return scaled(values, torch.stack([factor, factor.abs()], 1).unsqueeze(1))
