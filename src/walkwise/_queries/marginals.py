"""Relevance summed by input feature, by node and by edge."""

import math

import torch
from torch import Tensor

from walkwise._budget import chunk_rows
from walkwise._engine import whole
from walkwise._engine.prepare import Channels, Prepared
from walkwise._engine.whole import SharedMessages
from walkwise._program.graph import Graph
from walkwise._program.operations import Hop, Input, scaled


def by_feature(prepared: Prepared, shared: SharedMessages, graph: Graph) -> list[Tensor]:
    """The relevance of each cell of each of `graph.features`."""
    program = prepared.program
    found = [program.output.new_zeros(math.prod(features.shape)) for features in graph.features]
    for at, step in enumerate(program.steps):
        if isinstance(start := step.operation, Input):
            relevance = shared.everywhere[at].dot(prepared.emitted(start)).flatten()
            if start.cells is None:
                found[start.feature] += relevance
            else:
                found[start.feature].index_add_(0, start.cells.flatten(), relevance)
    return [flat.view(features.shape) for flat, features in zip(found, graph.features, strict=True)]


def by_start(prepared: Prepared, shared: SharedMessages) -> Tensor:
    """``[nodes]``: the relevance of the walks that start on each node."""
    found = prepared.program.output.new_zeros(prepared.program.nodes)
    for at, step in enumerate(prepared.program.steps):
        if isinstance(start := step.operation, Input):
            assert step.owner is not None
            relevance = shared.everywhere[at].dot(prepared.emitted(start))
            found.index_add_(0, step.owner, relevance.sum(1))
    return found


def by_position(prepared: Prepared, shared: SharedMessages) -> Tensor:
    """``[L + 1, all nodes]``: the relevance of the walks that have that node at that position."""
    program = prepared.program
    found = program.output.new_zeros(program.depth + 1, program.nodes + program.virtual_nodes)
    for at, _, value in whole.forward(prepared):
        step = program.steps[at]
        assert step.owner is not None
        found[step.depth].index_add_(0, step.owner, shared.everywhere[at].dot(value).sum(1))
    return found


def by_edge(prepared: Prepared, shared: SharedMessages, graph: Graph) -> tuple[Tensor, Tensor]:
    """Each walk shared among its hops: ``[edges]``, and ``[all nodes]`` for hops along no edge."""
    program = prepared.program
    size = program.nodes + program.virtual_nodes
    index = torch.cat([program.explained.new_zeros(2, 0), *(s.index for s in graph.edge_sets)], 1)
    edges, stays = program.output.new_zeros(index.shape[1]), program.output.new_zeros(size)
    for at, arriving, value in whole.forward(prepared):
        step, message = program.steps[at], shared.everywhere[at]
        assert step.owner is not None
        if isinstance(hop := step.operation, Hop):
            senders = program.steps[step.sources[0]].owner
            assert senders is not None
            ends = torch.stack([senders[hop.source], step.owner[hop.target]])
            left = _credit(edges, index, size, ends, hop, _by_entry(hop, arriving, message))
            stays.index_add_(0, ends[1], left)
        elif step.depth or not program.depth:
            stays.index_add_(0, step.owner, message.dot(value).sum(1))
    hops = max(program.depth, 1)
    return edges / hops, stays / hops


def _by_entry(hop: Hop, arriving: Channels, message: Channels) -> Tensor:
    out = arriving.signed.new_zeros(len(hop.source))
    size = chunk_rows(arriving.signed.shape[1] * out.itemsize)
    for start in range(0, len(out), size):
        part = slice(start, start + size)
        for absolute, (sent, received) in enumerate(zip(arriving, message, strict=True)):
            product = sent[hop.source[part]] * received[hop.target[part]]
            if hop.weight is not None:
                product = scaled(product, hop.weight[part].abs() if absolute else hop.weight[part])
            out[part] += product.sum(1)
    return out


def _credit(
    edges: Tensor, index: Tensor, size: int, ends: Tensor, hop: Hop, relevance: Tensor
) -> Tensor:
    """Adds the relevance of a hop's entries to their edges; returns that of those with none."""
    if not len(edges):
        return relevance
    # A loop that the model adds beside the user's own is a stay, not that edge again.
    used = torch.zeros_like(edges, dtype=torch.bool)
    if (known := hop.edges) is not None:
        named = index[:, known]
        exact = (known >= 0) & ((named == ends).all(0) | (named.flip(0) == ends).all(0))
        edges.index_add_(0, known[exact], relevance[exact])
        relevance = relevance.masked_fill(exact, 0)
        if not relevance.any():
            return relevance
        if hop.all_edges is not None:
            used.index_fill_(0, hop.all_edges[hop.all_edges >= 0], True)
        used.index_fill_(0, known[known >= 0], False).index_fill_(0, known[exact], True)
    # Otherwise go by the two ends, first as given and then reversed; repeated edges share equally.
    pairs, pair_of_edge = (index[0] * size + index[1]).unique(return_inverse=True)
    free = (~used).to(edges.dtype)
    copies = edges.new_zeros(len(pairs)).index_add_(0, pair_of_edge, free)
    for sender, receiver in (ends, ends.flip(0)):
        keys = sender * size + receiver
        pair = torch.searchsorted(pairs, keys).clamp_(max=len(pairs) - 1)
        match = (pairs[pair] == keys) & (copies[pair] > 0)
        summed = torch.zeros_like(copies).index_add_(0, pair[match], relevance[match])
        edges += free * (summed / copies.clamp(min=1))[pair_of_edge]
        relevance = relevance.masked_fill(match, 0)
    return relevance
