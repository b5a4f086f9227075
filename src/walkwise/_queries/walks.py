"""The table of all walks, built from the output side so that walks share their suffixes."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from walkwise._budget import message_bytes
from walkwise._engine.batched import seed_rows
from walkwise._engine.prepare import Prepared
from walkwise._engine.schedule import outline_of, schedule
from walkwise._engine.sets import Ints
from walkwise._engine.tagged import Message, Runner
from walkwise._engine.whole import SharedMessages
from walkwise._program.operations import Hop, Rows
from walkwise._program.program import Program

Mask = NDArray[np.bool_]
Table = tuple[Tensor, Tensor]  # nodes [W, L + 1] and relevance [W]
Select = Callable[[dict[int, Message], int], Tensor]


def _reached_rows(program: Program) -> dict[int, Mask]:
    """For each step, the rows from which a path leads to an explained row."""
    last = np.zeros(program.steps[-1].rows, np.bool_)
    last[program.explained.numpy(force=True)] = True
    reached = {len(program.steps) - 1: last}
    for at in reversed(range(len(program.steps))):
        step, mask = program.steps[at], reached[at]
        if isinstance(rows := step.operation, Rows):
            sources = rows.source.numpy(force=True)[mask[rows.target.numpy(force=True)]]
            mask = np.zeros(rows.rows_in, np.bool_)
            mask[sources] = True
        for source in step.sources:
            reached[source] = reached[source] | mask if source in reached else mask
    return reached


class _Suffixes:
    """The suffixes of one length: each is a node and the number of the suffix after it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._levels: list[Tensor] = []

    def extend(self, tags: list[Tensor], nodes: list[Tensor]) -> tuple[list[Tensor], int]:
        """Numbers the next length. Returns the new tags, and how many there are."""
        keys, numbers = (torch.cat(tags) * self._size + torch.cat(nodes)).unique(
            return_inverse=True
        )
        self._levels.append(keys)
        return list(numbers.split([len(part) for part in tags])), len(keys)

    def nodes(self, tags: Tensor) -> Tensor:
        positions = []
        for level in reversed(self._levels):
            keys = level[tags]
            positions.append(keys % self._size)
            tags = keys // self._size
        return torch.stack(positions, 1)


class Lister:
    """Counts and lists the walks of a program."""

    def __init__(self, prepared: Prepared, shared: SharedMessages) -> None:
        self.program, self._shared, self._runner = prepared.program, shared, Runner(prepared)
        self._size = self.program.nodes + self.program.virtual_nodes
        self._reached = _reached_rows(self.program)

    @cached_property
    def moves(self) -> list[Ints]:
        """For each position, ``[2, moves]``: the pairs of nodes that walks go between."""
        keys: list[list[Ints]] = [[] for _ in range(self.program.depth + 1)]
        for at, step in enumerate(self.program.steps):
            if step.is_position:
                owner = self._runner.owner(at).numpy(force=True)
                receiver = sender = owner[self._reached[at]]
                if isinstance(hop := step.operation, Hop):
                    source, target = hop.source.numpy(force=True), hop.target.numpy(force=True)
                    live = self._reached[at][target]
                    receiver = owner[target[live]]
                    sender = self._runner.owner(step.sources[0]).numpy(force=True)[source[live]]
                keys[step.depth].append(sender * self._size + receiver)
        return [np.array(np.divmod(np.unique(np.concatenate(part)), self._size)) for part in keys]

    @cached_property
    def counts(self) -> Tensor:
        """``[all nodes]``, on the CPU: how many walks end on each node.

        That is exact unless parallel branches make different moves; it is then an upper bound.
        """
        counts = np.ones(self._size)
        for sender, receiver in self.moves:
            counts = np.bincount(receiver, counts[sender], self._size).astype(np.float64)
        return torch.from_numpy(counts)

    def nothing(self) -> Table:
        program = self.program
        return program.explained.new_zeros(0, program.depth + 1), program.output.new_zeros(0)

    def table(self, counts: Tensor) -> Table:
        """The walks that end on the nodes for which `counts` has not been set to zero."""
        ends = counts.nonzero().flatten()
        widest = max(step.width for step in self.program.steps)
        chunk = (
            counts[ends].cumsum(0) * 2 * widest * self.program.output.itemsize // message_bytes()
        )
        parts = ends.to(self.program.output.device).split(
            chunk.unique(return_counts=True)[1].tolist()
        )
        return merged([self.nothing(), *(t for part in parts for t in self.ending_on(part))])

    def ending_on(self, ends: Tensor, select: Select | None = None) -> Iterator[Table]:
        """Parts of walks. `select` gets each position's messages, and masks what to keep."""
        runner, seeds, suffixes = self._runner, self._shared.last, _Suffixes(self._size)

        def seeded(at: int) -> Message:
            rows = runner.rows_of(at, ends)[1]
            rows = rows[torch.from_numpy(self._reached[at]).to(rows.device)[rows]]
            return Message(torch.zeros_like(rows), rows, seed_rows(seeds[at], rows))

        def visit(arrived: dict[int, Message | None]) -> dict[int, Message | None]:
            messages = {at: m or seeded(at) for at, m in arrived.items() if m or at in seeds}
            tags, count = suffixes.extend(
                [message.tags for message in messages.values()],
                [runner.owner(at)[message.rows] for at, message in messages.items()],
            )
            messages = {
                at: m._replace(tags=t) for (at, m), t in zip(messages.items(), tags, strict=True)
            }
            keep = select(messages, count) if select else None
            return {at: m if keep is None else m.take(keep[m.tags]) for at, m in messages.items()}

        links = schedule(outline_of(self.program), every_visit=True)
        for tags, relevance in runner.run(links, visit):
            yield suffixes.nodes(tags), relevance


def merged(parts: list[Table]) -> Table:
    """One table in lexicographic order. Parallel branches can each carry a part of one walk."""
    nodes, relevance = (torch.cat(column) for column in zip(*parts, strict=True))
    order = torch.arange(len(nodes), device=nodes.device)
    for position in reversed(range(nodes.shape[1])):
        order = order[nodes[order, position].argsort(stable=True)]
    nodes = nodes[order]
    first = torch.ones_like(order, dtype=torch.bool)
    first[1:] = (nodes[1:] != nodes[:-1]).any(1)
    summed = relevance.new_zeros(int(first.sum()))
    return nodes[first], summed.index_add_(0, first.cumsum(0) - 1, relevance[order])
