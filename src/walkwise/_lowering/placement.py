"""Gives each row its node, and so tells hops from stays and readouts.

Rows of the features, and of whatever is sent to nodes, are *anchored*: their nodes are known on
the way forward. Gathered and pooled rows are placed by their consumers. Edge rows go to the node
that their scatter sends them to. Pooled rows that flow back to nodes become virtual nodes. What is
never placed is the head. A move is a hop if it takes rows to other nodes.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from walkwise._lowering.context import Lowering
from walkwise._lowering.draft import How, Move, Value
from walkwise._program.operations import Input


class _Sending(NamedTuple):
    """The scatter that placed some edge rows: the key of its index, and each row's edge."""

    key: Hashable
    edges: Tensor | None


@dataclass
class _Facts:
    """What the way forward tells about a value.

    Attributes:
        gathered_from: The values that all its rows were gathered from; None if they were not.
        by_edges: A gather by the user's edge list since the last anchor, if there was one.
        on_edges: Whether it comes from edge features alone.
    """

    anchored: bool = False
    pooled: bool = False
    gathered_from: tuple[Value, ...] | None = None
    by_edges: Value | None = None
    on_edges: bool = False


@dataclass
class Placement:
    """Fills in `Value.owner`.

    Attributes:
        hops: The moves that are hops, with the user's edge behind each entry where that is known.
        virtual_nodes: How many nodes were added to the user's.
        has_copies: Whether values were added.
    """

    cx: Lowering
    prefixes: set[int]
    hops: dict[Value, Tensor | None] = field(default_factory=dict)
    virtual_nodes: int = 0
    has_copies: bool = False
    _facts: dict[Value, _Facts] = field(default_factory=dict)
    _virtual: dict[int, Tensor] = field(default_factory=dict)

    def place(self, values: list[Value]) -> None:
        graph, facts = self.cx.origins.inputs.graph, self._facts
        for value in values:
            operation = value.operation
            if isinstance(operation, Input):
                features = graph.features[operation.feature]
                whole = not features.on_edges and value.rows == len(features.ids)
                facts[value] = _Facts(whole, False, None if whole else (), None, features.on_edges)
            elif isinstance(operation, Move):
                self._move(value, operation)
            elif len(value.sources) == 1:
                facts[value] = found = facts[value.sources[0]]
                value.owner = value.sources[0].owner if found.anchored else None
            else:
                self._merge(value)

    def _merge(self, value: Value) -> None:
        parts = [self._facts[source] for source in value.sources]
        anchor = next((s for s in value.sources if self._facts[s].anchored), None)
        if anchor is not None:
            assert anchor.owner is not None
            self._facts[value] = self._facts[anchor]
            self._demand(value, anchor.owner)
            return
        bases = [part.gathered_from for part in parts if part.gathered_from is not None]
        facts = self._facts[value] = _Facts(
            pooled=any(part.pooled for part in parts),
            gathered_from=tuple({b: None for base in bases for b in base})
            if len(bases) == len(parts)
            else None,
            by_edges=next((part.by_edges for part in parts if part.by_edges), None),
            on_edges=all(part.on_edges for part in parts),
        )
        # A Python loop over the nodes sums each one's neighbours, and then stacks the sums.
        is_stack = all(
            isinstance(part.operation, Move)
            and part.sources[0].rows == 1 == len(part.operation.source)
            for part in value.sources
        )
        if is_stack and facts.pooled and facts.by_edges and value.rows == self._nodes:
            self._facts[value] = _Facts(anchored=True)
            self._demand(value, self.cx.arange(value.rows))

    def _move(self, value: Value, move: Move) -> None:
        source, origins = value.sources[0], self.cx.origins
        before = self._facts[source]
        if move.how is How.GATHER:
            by_edges = before.by_edges
            if move.index is not None and origins.root(move.index) in origins.inputs.edge_lists:
                by_edges = value
            self._facts[value] = _Facts(False, before.pooled, (source,), by_edges, before.on_edges)
        elif (owner := self._receivers(value, move)) is None:
            self._facts[value] = _Facts(pooled=True, by_edges=before.by_edges)
        else:
            self._facts[value] = _Facts(anchored=True)
            self._send(value, move, owner)

    @property
    def _nodes(self) -> int:
        return self.cx.origins.inputs.graph.nodes

    def _receivers(self, value: Value, move: Move) -> Tensor | None:
        """The nodes to which a scatter or a matrix sends its rows; None if it pools."""
        cx, source, scope = self.cx, value.sources[0], value.node.scope
        graph, index = cx.origins.inputs.graph, move.index
        bases = (source,) if move.how is How.MATRIX else self._facts[source].gathered_from
        root = None if index is None else cx.origins.root(index)
        by_edge_list = root in cx.origins.inputs.edge_lists and move.how is How.SCATTER
        if move.how is How.OUTER_SUM or (bases is None and not by_edge_list):
            return None
        if move.how is How.INNER_SUM and self._is_edges(source) and not scope.passing:
            return None  # over the two ends of each edge
        on_nodes = [base for base in bases or () if not self._facts[base].pooled]
        if scope.hyper:  # From nodes to hyperedges, which are virtual nodes, and back.
            return None if on_nodes else cx.arange(value.rows)
        if root in cx.origins.inputs.batches or (bases and not on_nodes and not by_edge_list):
            return None
        same = next((b for b in on_nodes if b.rows == value.rows and not self._is_edges(b)), None)
        passes_messages = scope.passing or root is not None
        if graph.heterogeneous:
            ids = None if index is None else cx.origins.receivers(index)
            if ids is not None and (value.rows == len(ids) or value.rows in self.prefixes):
                return cx.nodes(ids[: value.rows])
            if (
                passes_messages and value.rows == graph.nodes and move.target is not None
            ):  # all types, end to end
                receivers = [move.target[:0], *(edges.index[1] for edges in graph.edge_sets)]
                if torch.equal(torch.cat(receivers).sort().values, move.target.sort().values):
                    return cx.arange(value.rows)
            if same is not None and not passes_messages:
                return self._settle(same)
        elif same is not None:
            return self._settle(same)
        elif value.rows == graph.nodes or (passes_messages and value.rows in self.prefixes):
            return cx.arange(value.rows)
        if passes_messages:
            raise value.node.site.refuse(
                str(value.node.op),
                f"it sends messages to {value.rows} rows, and nothing shows which nodes those are",
            )
        return None

    def _is_edges(self, value: Value) -> bool:
        facts = self._facts[value]
        return facts.on_edges or facts.by_edges is not None

    def _send(self, value: Value, move: Move, owner: Tensor) -> None:
        """Places a scatter or a matrix product, and through it its source."""
        value.owner, facts = owner, self._facts[value.sources[0]]
        assert move.target is not None
        is_edges = facts.gathered_from is not None or facts.by_edges is not None
        if is_edges and move.how is not How.MATRIX and owner is not self._virtual.get(value.rows):
            index, origins = move.index, self.cx.origins
            sending = _Sending(value, None)
            if index is not None:
                edges = origins.edges(index, len(move.target), self.cx.arange)
                sending = _Sending(origins.key(index), edges)
            wanted = move.target if owner is self.cx.arange(value.rows) else owner[move.target]
            value.sources = (self._free(value.sources[0], wanted, {}),)
            self._demand(value.sources[0], wanted, sending)
        else:
            self._settle(value.sources[0])
            if self._changes_nodes(value, move) or self._is_adjacency(value, move):
                self.hops[value] = None

    def _is_adjacency(self, value: Value, move: Move) -> bool:
        """Of a diagonal matrix: it is the adjacency of a graph without edges, or else a scale."""
        if move.how is not How.MATRIX or move.index is None:
            return False
        if value.node.scope.passing:
            return True
        edge_sets = self.cx.origins.inputs.graph.edge_sets
        has_edges = any((edges.index[0] != edges.index[1]).any() for edges in edge_sets)
        return not has_edges and move.index.op.name != "diag_embed"

    def _free(self, value: Value, owner: Tensor, copies: dict[Value, Value]) -> Value:
        """Edge rows that another scatter has sent to the other end are computed a second time."""
        if value.owner is None or value.owner is owner or torch.equal(value.owner, owner):
            return value
        if value not in copies:
            copies[value] = replace(value, owner=None)
            self._facts[copies[value]] = self._facts[value]
            self.has_copies = True
        return copies[value]

    def _changes_nodes(self, value: Value, move: Move) -> bool:
        before, after = value.sources[0].owner, value.owner
        assert before is not None
        assert after is not None
        after = after if move.target is None else after[move.target]
        return not torch.equal(before[move.source], after)

    def _demand(self, start: Value, owner: Tensor, sending: _Sending | None = None) -> None:
        """Places a value, and all that it was computed from row by row, up to the nearest moves."""
        stack = [start]
        copies: dict[Value, Value] = {}
        while stack:
            value = stack.pop()
            if value.owner is not None:
                continue
            value.owner, move = owner, value.operation
            if not isinstance(move, Move):
                if sending is not None:
                    value.sources = tuple(self._free(s, owner, copies) for s in value.sources)
                stack.extend(value.sources)
            elif move.how is not How.GATHER:
                self._send(value, move, owner)
            elif not self._pass_on(value, move, sending):
                self._settle(value.sources[0])
                # x_j is a hop even where every edge is a self-loop, so the index decides.
                is_sender = (
                    sending is not None
                    and not self._is_edges(value.sources[0])
                    and (move.index is None or self.cx.origins.key(move.index) != sending.key)
                )
                if is_sender or self._changes_nodes(value, move):
                    edges = sending.edges if sending else None
                    self.hops[value] = (
                        edges if edges is None or move.target is None else edges[move.target]
                    )

    def _pass_on(self, value: Value, move: Move, sending: _Sending | None) -> bool:
        """Messages that are only filtered, sorted or joined on their way go where those go."""
        source, origins = value.sources[0], self.cx.origins
        gather, wanted = self._facts[source].by_edges, value.owner
        assert wanted is not None
        is_sum = self._facts[source].pooled
        if source.owner is not None or gather is None or not (sending or is_sum):
            return False
        if is_sum and (move.index is not None or source.rows != len(move.source)):
            return False
        edges = sending.edges if sending else None
        if move.target is not None:
            wanted, edges = wanted[move.target], None if edges is None else edges[move.target]
        owner = wanted.new_full((source.rows,), -1).index_copy_(0, move.source, wanted)
        if not (owner < 0).any():
            candidates = [owner]
            if edges is not None:
                edges = torch.empty_like(owner).index_copy_(0, move.source, edges)
        else:  # The rows that go elsewhere belong to the same end of their own edges.
            assert isinstance(gather.operation, Move)
            assert gather.operation.index is not None
            edges = origins.edges(gather.operation.index, source.rows, self.cx.arange)
            if edges is None or len(edges) != source.rows or gather.rows != source.rows:
                return False
            ends = torch.cat([part.index for part in origins.inputs.graph.edge_sets], 1)
            candidates = list(ends[:, edges].where(edges >= 0, gather.operation.source).flip(0))
        for owner in candidates:
            if torch.equal(owner[move.source], wanted):
                self._demand(source, owner, _Sending(value, edges))
                return True
        return False

    def _settle(self, start: Value) -> Tensor:
        """Places a value that nothing sends anywhere: its rows stay on their nodes."""
        if start.owner is not None:
            return start.owner
        candidates, stack, seen = [], [start], {start}
        while stack:
            value = stack.pop()
            move = value.operation
            if value.owner is not None:
                candidates.append(value.owner)
            elif not isinstance(move, Move):
                stack.extend(source for source in value.sources if source not in seen)
                seen.update(value.sources)
            elif move.how is not How.GATHER:
                candidates = [self._virtual_rows(start.rows)]
                break
            else:
                taken = self._settle(value.sources[0])[move.source]
                if move.target is not None:
                    taken = taken.new_full((value.rows,), -1).index_copy_(0, move.target, taken)
                candidates.append(taken)
        owner = candidates[0]
        if len(candidates) > 1:
            stacked = torch.stack(candidates)
            real = stacked.masked_fill(stacked >= self._nodes, -1)
            owner = torch.where(real.amax(0) >= 0, real.amax(0), stacked.amax(0))
            if ((real >= 0) & (real != owner)).any():
                raise start.node.site.refuse(
                    str(start.node.op),
                    "its rows combine several nodes and are indexed again before any scatter "
                    "shows which node they belong to",
                )
        if (padding := owner < 0).any():  # as in a dense batch; such rows hold no signal
            owner = owner.masked_scatter(padding, self._new_nodes(int(padding.sum())))
        self._demand(start, owner)
        return owner

    def _virtual_rows(self, count: int) -> Tensor:
        """The layers of a model share their virtual nodes."""
        if count not in self._virtual:
            self._virtual[count] = self._new_nodes(count)
        return self._virtual[count]

    def _new_nodes(self, count: int) -> Tensor:
        first = self._nodes + self.virtual_nodes
        self.virtual_nodes += count
        return self.cx.arange(count) + first
