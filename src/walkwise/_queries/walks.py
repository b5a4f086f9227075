"""The table of all walks, built from the output side so that walks share their suffixes."""

from collections.abc import Iterator

import torch
from torch import Tensor

from walkwise._engine.batched import MESSAGE_ELEMENTS, seed_rows
from walkwise._engine.prepare import Prepared
from walkwise._engine.schedule import SharedMessages, schedule
from walkwise._engine.tagged import Message, Runner
from walkwise._program.operations import Hop, Rows, Stay
from walkwise._program.program import Program


def _reached_rows(program: Program) -> dict[int, Tensor]:
    """For each step, a mask of the rows from which a path leads to an explained row."""
    last = program.explained.new_zeros(program.steps[-1].rows, dtype=torch.bool)
    reached = {len(program.steps) - 1: last.index_fill_(0, program.explained, True)}
    for at in reversed(range(len(program.steps))):
        step, mask = program.steps[at], reached[at]
        if isinstance(step.operation, Rows):
            sources = step.operation.source[mask[step.operation.target]]
            mask = mask.new_zeros(step.operation.rows_in).index_fill_(0, sources, True)
        for source in step.sources:
            reached[source] = reached[source] | mask if source in reached else mask
    return reached


def count_by_last_node(program: Program) -> Tensor:
    """``[all nodes]``, in float64: how many walks end on each node.

    It counts the sequences of moves that the model makes at each position. That is exact unless
    parallel branches make different moves; it is then an upper bound.
    """
    size = program.nodes + program.virtual_nodes
    reached = _reached_rows(program)
    moves: list[list[Tensor]] = [[] for _ in range(program.depth + 1)]
    for at, step in enumerate(program.steps):
        if step.is_position:
            assert step.owner is not None
            operation = step.operation
            receiver = sender = step.owner[reached[at]]
            if isinstance(operation, Hop):
                senders = program.steps[step.sources[0]].owner
                assert senders is not None
                live = reached[at][operation.target]
                receiver = step.owner[operation.target[live]]
                sender = senders[operation.source[live]]
            moves[step.depth if isinstance(operation, Hop | Stay) else 0].append(
                receiver * size + sender
            )
    counts = torch.ones(size, dtype=torch.float64)
    for parts in moves:
        keys = torch.cat(parts).unique().cpu()
        counts = torch.zeros_like(counts).index_add_(0, keys // size, counts[keys % size])
    return counts


def table(prepared: Prepared, shared: SharedMessages, counts: Tensor) -> tuple[Tensor, Tensor]:
    """The nodes ``[W, L + 1]`` and relevance ``[W]`` of the walks, in lexicographic order.

    Args:
        counts: From `count_by_last_node`, with zero for the nodes that are not wanted.
    """
    program = prepared.program
    like = program.output
    runner, reached = Runner(prepared), _reached_rows(program)
    ends = counts.nonzero().flatten()
    widest = max(step.width for step in program.steps)
    chunks = (counts[ends].cumsum(0) * 2 * widest // MESSAGE_ELEMENTS).unique(return_counts=True)[1]
    found = [(program.explained.new_zeros(0, program.depth + 1), like.new_zeros(0))]
    for part in ends.to(like.device).split(chunks.tolist()):
        found.extend(_ending_on(part, runner, shared, reached))
    nodes, relevance = (torch.cat(column) for column in zip(*found, strict=True))
    order = torch.arange(len(nodes), device=like.device)
    for position in reversed(range(program.depth + 1)):
        order = order[nodes[order, position].argsort(stable=True)]
    nodes = nodes[order]
    # Parallel branches can each carry a part of the same walk.
    first = torch.ones_like(order, dtype=torch.bool)
    first[1:] = (nodes[1:] != nodes[:-1]).any(1)
    summed = like.new_zeros(int(first.sum())).index_add_(0, first.cumsum(0) - 1, relevance[order])
    return nodes[first], summed


class _Suffixes:
    """Numbers the suffixes of one length, each a node and the number of the suffix after it."""

    def __init__(self, like: Tensor) -> None:
        self.keys = like.new_zeros(0)

    def number(self, keys: Tensor) -> Tensor:
        known = len(self.keys)
        distinct, place = torch.cat([self.keys, keys]).unique(return_inverse=True)
        numbers = torch.full_like(distinct, -1)
        numbers[place[:known]] = torch.arange(known, device=keys.device)
        new = numbers < 0
        self.keys = torch.cat([self.keys, distinct[new]])
        numbers[new] = torch.arange(known, len(self.keys), device=keys.device)
        return numbers[place[known:]]


def _ending_on(
    ends: Tensor, runner: Runner, shared: SharedMessages, reached: dict[int, Tensor]
) -> Iterator[tuple[Tensor, Tensor]]:
    program = runner.prepared.program
    size = program.nodes + program.virtual_nodes
    suffixes = [_Suffixes(ends) for _ in range(program.depth + 1)]

    def visit(at: int, message: Message | None) -> Message | None:
        if at in shared.last:
            rows = runner.rows_of(at, ends)[1]
            rows = rows[reached[at][rows]]
            message = Message(torch.zeros_like(rows), rows, seed_rows(shared.last[at], rows))
        if message is None:
            return None
        keys = message.tags * size + runner.owner(at)[message.rows]
        return message._replace(tags=suffixes[program.steps[at].depth].number(keys))

    for tags, relevance in runner.run(schedule(program, every_visit=True), visit):
        positions = []
        for level in suffixes:
            keys = level.keys[tags]
            positions.append(keys % size)
            tags = keys // size
        yield torch.stack(positions, 1), relevance
