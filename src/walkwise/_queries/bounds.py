"""Bounds on what any one walk carries from the input to each row and neuron.

Write a value's two channels as u = (magnitude + signed) / 2 and v = (magnitude − signed) / 2, the
sums over its agreeing and its opposing paths. A linear step maps (u, v) by non-negative
coefficients, so it takes lower bounds to lower bounds and upper to upper. Between two positions,
bounds are kept apart by the node that the walk came from: only there do branches truly add up.
"""

import torch
from torch import Tensor

from walkwise._engine.prepare import Channels, Prepared
from walkwise._engine.sets import Ints
from walkwise._engine.tagged import Groups, Message, combine, weighted, within_rows
from walkwise._program.operations import Activation, Columns, Input, Linear, Rows, Scale
from walkwise._program.program import Step


def _rotated(values: Tensor) -> Tensor:
    """``[..., (signed, magnitude), width]`` → ``[..., (u, v), width]``, times 2."""
    signed, magnitude = values.unbind(-2)
    return torch.stack([magnitude + signed, magnitude - signed], -2)


def _channels(rotated: Tensor) -> Tensor:
    u, v = rotated.unbind(-2)
    return torch.stack([u - v, u + v], -2) / 2


def _times(bounds: Tensor, factor: Tensor) -> Tensor:
    """``[M, (low, high), ...]`` times ``[M, 1, ...]``."""
    return torch.stack((bounds * factor).aminmax(dim=1), 1)


def product(bounds: Tensor, message: Tensor) -> Tensor:
    """``[M, (low, high), width]``: bounds on a value's product with ``message [M, 2, width]``."""
    return _times(_rotated(bounds), _rotated(message).unsqueeze(1)).sum(2) / 2


def _by_row(message: Message, owner: Tensor, tags: Tensor) -> Tensor:
    """``[rows, (low, high), 2, width]`` over all tags. `tags` counts those of each node."""
    rotated, rows = _rotated(message.values), len(owner)
    index = message.rows.view(-1, 1, 1).expand(-1, *rotated.shape[2:])
    low, high = (
        rotated.new_zeros(rows, *rotated.shape[2:]).scatter_reduce_(
            0, index, rotated[:, end], how, include_self=False
        )
        for end, how in enumerate(("amin", "amax"))
    )
    # A walk that reaches the node on another branch alone carries 0 on this one.
    missed = (torch.bincount(message.rows, minlength=rows) < tags[owner]).view(-1, 1, 1)
    ends = low.clamp(max=0).where(missed, low), high.clamp(min=0).where(missed, high)
    return _channels(torch.stack(ends, 1))


def at_positions(prepared: Prepared, moves: list[Ints]) -> dict[int, Message]:
    """For each position step, ``[M, (low, high), 2 channels, width]`` by row and previous node."""
    program, steps = prepared.program, prepared.program.steps
    size, device = program.nodes + program.virtual_nodes, program.output.device
    tags = [torch.from_numpy(pairs[1]).bincount(minlength=size).to(device) for pairs in moves]
    spent = program.spent()
    values: dict[int, Message] = {}
    found = {}
    for at, step in enumerate(steps):
        if step.owner is None:
            continue
        if isinstance(step.operation, Input):
            start = torch.stack(prepared.emitted(step.operation), 1).unsqueeze(1)
            rows = torch.arange(step.rows, device=start.device)
            value = Message(torch.zeros_like(rows), rows, start.expand(-1, 2, -1, -1))
        else:
            parts = [values[source] for source in step.sources]
            value = parts[0] if len(parts) == 1 else combine(parts, step.rows)
            if step.is_position:
                source = steps[step.sources[0]]
                assert source.owner is not None
                rows = torch.arange(source.rows, device=device)
                value = Message(
                    source.owner, rows, _by_row(value, source.owner, tags[source.depth])
                )
            value = _through(prepared, at, step, value)
        if step.is_position:
            found[at] = value
        values[at] = value
        for used in spent[at]:
            del values[used]
    return found


def _through(prepared: Prepared, at: int, step: Step, value: Message) -> Message:
    operation, (tags, rows, bounds) = step.operation, value

    def gathered(pair: Channels) -> Tensor:
        return torch.stack([channel[rows] for channel in pair], 1)

    if isinstance(operation, Activation):
        share = product(bounds, gathered(Channels(*prepared.shares[at]))).unsqueeze(2)
        emitted = _rotated(gathered(prepared.emitted(operation))).unsqueeze(1)
        bounds = _channels(_times(share, emitted))
    elif isinstance(operation, Linear | Columns | Scale):
        bounds = within_rows(operation, value, backward=False)
    elif isinstance(operation, Rows):
        asker, entry = Groups(operation.source, operation.rows_in).find(rows)
        bounds = bounds[asker]
        if operation.weight is not None:
            bounds = weighted(bounds, operation.weight[entry])
        return combine([Message(tags[asker], operation.target[entry], bounds)], step.rows)
    return Message(tags, rows, bounds)
