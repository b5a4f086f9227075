"""Nodes that no question can tell apart, such as the leaves of a hub, folded into a few.

The relevance of a set depends only on how many twins of a class it holds. So a class of n is
replaced by nodes that stand for 1, 2, 4, … of them, of which some subset makes any count.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from walkwise._engine.prepare import Prepared
from walkwise._engine.sets import Ints
from walkwise._program.operations import Activation, Input, Rows, Scale

Hashes = NDArray[np.uint64]


def _mix(hashes: Hashes) -> Hashes:
    """The finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return hashes ^ (hashes >> np.uint64(31))


def _hash_rows(matrix: Tensor, salt: int) -> Hashes:
    bits = matrix.double().contiguous().numpy(force=True).view(np.uint64)
    columns = _mix(np.arange(bits.shape[1], dtype=np.uint64) + np.uint64((salt + 1) << 32))
    return _mix(_mix(bits ^ columns).sum(1, dtype=np.uint64))


def _fingerprints(prepared: Prepared) -> Hashes:
    """For each node, a hash of all that the backward pass reads about it."""
    program = prepared.program
    found = np.zeros(program.nodes + program.virtual_nodes, np.uint64)

    def add(nodes: Tensor, salt: int, *columns: Tensor) -> None:
        rows = torch.column_stack([column.double() for column in columns])
        np.add.at(found, nodes.numpy(force=True), _hash_rows(rows, salt))

    for at, step in enumerate(program.steps):
        operation, owner = step.operation, step.owner
        before = program.steps[step.sources[0]].owner if step.sources else None
        if isinstance(operation, Rows) and before is not None:
            senders = before[operation.source]
            receivers = operation.target if owner is None else owner[operation.target]
            weight = () if operation.weight is None else (operation.weight,)
            loops = (senders == receivers) & (owner is not None)
            add(senders, 4 * at, receivers.masked_fill(loops, -1), *weight)
            if owner is not None:
                add(receivers, 4 * at + 1, senders.masked_fill(loops, -1), *weight)
        if owner is None:
            continue
        # A node with several rows, as for its edges, is nobody's twin; nor is an explained one.
        alone = torch.bincount(owner)[owner] > 1
        if at == len(program.steps) - 1:
            alone[program.explained] = True
        data = [owner.where(alone, -1)]
        if isinstance(operation, Input):
            data.append(operation.value)
        elif isinstance(operation, Activation):
            data += [operation.after, *prepared.shares[at]]
        elif isinstance(operation, Scale):
            data.append(operation.factor.expand(step.rows, -1))
        add(owner, 4 * at + 2, *data)
    return found


@dataclass(frozen=True)
class Twins:
    """For each of some nodes: its class, and how many of that class it stands for, perhaps 0.

    Attributes:
        is_rest: Marks the one node of each class that stands for what the powers of 2 leave.
        sizes, rests: For each class, its size and that remainder.
    """

    label: Ints
    copies: Ints
    is_rest: NDArray[np.bool_]
    sizes: Ints
    rests: Ints

    @staticmethod
    def among(prepared: Prepared, ids: Ints) -> "Twins":
        _, label, sizes = np.unique(
            _fingerprints(prepared)[ids], return_inverse=True, return_counts=True
        )
        rank = np.empty_like(label)
        rank[np.argsort(label, kind="stable")] = np.arange(len(ids))
        rank -= (sizes.cumsum() - sizes)[label]
        powers = np.log2(sizes).astype(np.int64)
        rests, is_rest = sizes - 2**powers + 1, rank == powers[label]
        copies = np.where(rank < powers[label], 2 ** rank.clip(max=62), is_rest * rests[label])
        return Twins(label, copies, is_rest, sizes, rests)

    def chosen(self, nodes: Ints, counts: Ints) -> NDArray[np.bool_]:
        """Which nodes are in a set that holds ``counts [..., len(nodes)]`` of their classes."""
        rests = self.rests[self.label[nodes]]
        needs_rest = counts > self.sizes[self.label[nodes]] - rests
        by_bits = ((counts - needs_rest * rests) & self.copies[nodes]) > 0
        return np.where(self.is_rest[nodes], needs_rest, by_bits)

    def fold(self, prepared: Prepared, ids: Ints) -> Prepared:
        """The program in which a walk that enters a node counts once for each of its copies."""
        program = prepared.program
        copies = program.output.new_ones(program.nodes + program.virtual_nodes)
        copies[ids] = torch.from_numpy(self.copies).to(copies)
        steps = list(program.steps)
        for at, step in enumerate(steps):
            rows = step.operation
            if isinstance(rows, Rows) and (before := steps[step.sources[0]].owner) is not None:
                senders = before[rows.source]
                factor = copies[senders]
                if step.owner is not None:
                    factor = factor.where(step.owner[rows.target] != senders, factor.sign())
                kept, weight = factor > 0, factor.unsqueeze(1)
                weight = weight if rows.weight is None else weight * rows.weight
                source, target = rows.source[kept], rows.target[kept]
                folded = replace(rows, source=source, target=target, weight=weight[kept])
                steps[at] = step._replace(operation=folded)
        return Prepared(replace(program, steps=tuple(steps)), prepared.rule, prepared.shares)
