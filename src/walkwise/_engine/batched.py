"""The torch engine: answers many sets at once, on any device."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from walkwise._budget import message_bytes
from walkwise._engine.prepare import Channels, Prepared
from walkwise._engine.schedule import Link, outline_of, schedule
from walkwise._engine.sets import Sets
from walkwise._engine.tagged import Message, Runner, combine, each
from walkwise._engine.whole import SharedMessages
from walkwise._program.operations import Rows


def seed_rows(message: Channels, rows: Tensor) -> Tensor:
    """``[len(rows), 1 state, 2 channels, width]`` of a shared message."""
    return torch.stack([channel[rows] for channel in message], 1).unsqueeze(1)


class BatchedEngine:
    """Messages are sparse and tagged with their set, so only the rows that a set reaches cost."""

    def __init__(self, prepared: Prepared, shared: SharedMessages | None = None) -> None:
        self._program, self._runner = prepared.program, Runner(prepared)
        self.shared = shared or SharedMessages(prepared)
        self._like = self._program.output

    @cached_property
    def _links(self) -> list[Link]:
        return schedule(outline_of(self._program), every_visit=True)

    @cached_property
    def _elements(self) -> tuple[int, int]:
        """Bounds on a message's elements: for a whole graph, and for each node of a set."""
        whole = per_node = 1
        for step in self._program.steps:
            if step.owner is not None and step.rows:
                operation, owner = step.operation, step.owner
                if isinstance(operation, Rows) and len(operation.target):
                    owner = owner[operation.target]
                whole = max(whole, 4 * step.width * max(len(owner), step.rows))
                per_node = max(per_node, 2 * step.width * int(torch.bincount(owner).max()))
        return whole, per_node

    def subgraph(self, nodes: list[int], alpha: float) -> float:
        sets = Sets(np.array([0, len(nodes)]), np.array(nodes, np.int64))
        return float(self.subgraphs(sets, alpha))

    def _chunk(self, largest: int, alpha: float) -> int:
        """How many sets of up to `largest` nodes fit the memory budget."""
        elements, per_node = self._elements
        if not alpha and not self._program.virtual_nodes:
            elements = min(elements, per_node * max(largest, 1))
        return max(1, message_bytes() // (elements * self._like.itemsize))

    def subgraphs(self, sets: Sets, alpha: float) -> Tensor:
        sizes = np.diff(sets.starts)
        chunk = self._chunk(int(sizes.max(initial=1)), alpha)
        out = self._like.new_zeros(len(sizes))
        for first in range(0, len(sizes), chunk):
            last = min(first + chunk, len(sizes))
            tags = np.repeat(np.arange(first, last), sizes[first:last])
            members = sets.members[sets.starts[first] : sets.starts[last]]
            if len(members):
                keys = np.unique(tags * self._program.nodes + members)
                self._answer(torch.from_numpy(keys).to(out.device), alpha, out)
        return out

    def subgraphs_in_place(self, sets: Tensor, ids: Tensor | None, alpha: float) -> Tensor:
        """Of checked ids ``[Q, k]`` or masks ``[Q, N]`` on the device, which they never leave.

        Args:
            ids: The run's id of each node that `sets` names; None if they are the same.
        """
        out, is_mask = self._like.new_zeros(len(sets)), sets.dtype is torch.bool
        if not sets.numel():
            return out
        chunk = self._chunk(int(sets.sum(1).max()) if is_mask else sets.shape[1], alpha)
        for first in range(0, len(sets), chunk):
            part = sets[first : first + chunk]
            tags, places = (part if is_mask else torch.ones_like(part)).nonzero().unbind(1)
            members = places if is_mask else part.flatten().long()
            if len(members):
                members = members if ids is None else ids[members]
                self._answer(((tags + first) * self._program.nodes + members).unique(), alpha, out)
        return out

    def _answer(self, keys: Tensor, alpha: float, out: Tensor) -> None:
        """`keys` are the sorted pairs of a set and a member, as set × nodes + member."""
        program, runner = self._program, self._runner
        seeds, base = self.shared.seeds(alpha)
        tags, members = keys // program.nodes, keys % program.nodes

        def counts_as_inside(tag: Tensor, node: Tensor) -> Tensor:
            key = tag * program.nodes + node
            found = keys[torch.searchsorted(keys, key).clamp_(max=len(keys) - 1)]
            return (found == key) | (node >= program.nodes)

        def visit(at: int, message: Message | None) -> Message | None:
            step = program.steps[at]
            if message is not None and alpha:
                node = runner.owner(at)[message.rows]
                inside = counts_as_inside(message.tags, node).view(-1, 1, 1, 1)
                virtual = (node >= program.nodes).view(-1, 1, 1, 1)
                values = torch.where(inside, message.values[:, 1:], alpha * message.values)
                message = message._replace(values=torch.where(virtual, message.values, values))
            if at not in seeds:
                return message
            asker, rows = runner.rows_of(at, members)
            values = seed_rows(seeds[at], rows) * base ** (program.depth - step.depth)
            if alpha:
                values = torch.cat([values, (1 - alpha) * values], 1)
            seeded = Message(tags[asker], rows, values)
            return seeded if message is None else combine([message, seeded], step.rows)

        for tag, relevance in runner.run(
            self._links, each(visit), None if alpha else counts_as_inside
        ):
            out.index_add_(0, tag, relevance)

    def walk(self, nodes: list[int]) -> float:
        runner, seeds = self._runner, self.shared.last

        def visit(at: int, message: Message | None) -> Message | None:
            node = nodes[self._program.steps[at].depth]
            if at in seeds:
                tags, rows = runner.rows_of(at, torch.tensor([node], device=self._like.device))
                return Message(tags, rows, seed_rows(seeds[at], rows))
            return None if message is None else message.take(runner.owner(at)[message.rows] == node)

        return sum((float(part.sum()) for _, part in runner.run(self._links, each(visit))), 0.0)
