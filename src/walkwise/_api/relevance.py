"""The result of `explain`."""

import math
import operator
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, Literal, SupportsIndex

import numpy as np
import torch
from torch import Tensor

from walkwise._api import searching
from walkwise._api.arguments import (
    checked_alpha,
    checked_choice,
    is_sound_tensor,
    node_set,
    node_sets,
    walk_nodes,
)
from walkwise._api.results import Subgraphs, Walks
from walkwise._api.solved import Solved
from walkwise._api.summary import summarise
from walkwise._api.view import View
from walkwise._engine.batched import BatchedEngine
from walkwise._engine.sets import Sets
from walkwise._errors import GraphIndexError, InvalidArgumentError
from walkwise._rules import Gamma

Nodes = Iterable[int] | Iterable[bool] | Tensor
NodeSet = Nodes | Mapping[str, Nodes]
By = Literal["positive", "negative", "absolute"]

_MIXED = "the model passes signals between the graphs of this batch, so none stands alone"


class Relevance:
    """The relevance of all walks of one model run. `explain` makes it; no query runs the model.

    In a heterogeneous graph, sets are dictionaries by node type, and so are the results for each
    node, feature and edge.
    """

    def __init__(self, _solved: Solved, _graph: int | None = None) -> None:
        self._solved, self._view = _solved, View(_solved, _graph)

    @property
    def output(self) -> float:
        """The explained value."""
        return float(self._view.output.sum())

    @property
    def total(self) -> float:
        """The sum over all walks. Biases and zero denominators hold the rest of `output`."""
        starts = self._solved.starts
        return float(self._view.keep(starts, range(len(starts))).sum())

    def outputs(self) -> Tensor:
        """``[graphs]``: `output` of each graph of a batch."""
        return self._by_graph(self._solved.program.output.sum(1), self._solved.membership.rows)

    def totals(self) -> Tensor:
        """``[graphs]``: `total` of each graph of a batch."""
        starts = self._solved.starts
        return self._by_graph(starts, self._solved.membership.nodes[: len(starts)])

    def _by_graph(self, values: Tensor, graph_of: Tensor) -> Tensor:
        membership, graph = self._solved.membership, self._view.graph
        if membership.mixed:
            raise InvalidArgumentError(_MIXED)
        # Rows that draw on no graph have −1, and land in the spare place at the end.
        sums = values.new_zeros(membership.graphs + 1).index_put_((graph_of,), values, True)
        return sums[:-1] if graph is None else sums[graph : graph + 1]

    @property
    def depth(self) -> int:
        """L, the number of hops. A walk has L + 1 nodes."""
        return self._solved.program.depth

    @property
    def rule(self) -> Gamma | str:
        """The rule that was used."""
        return self._solved.prepared.rule.given

    @property
    def target(self) -> Tensor:
        """The explained column of each explained row."""
        return self._solved.explained.target[self._view.rows]

    @property
    def program(self) -> str:
        """A listing of the steps that the model was lowered to, for reading."""
        return repr(self._solved.program)

    def subgraph(self, nodes: NodeSet, alpha: float = 0.0) -> float:
        """The relevance of a set of nodes, given as ids or as a boolean mask.

        It sums the walks that touch the set, each times `alpha` for every position outside it. So
        0 takes the walks that stay inside, and 1 all that touch.
        """
        view = self._view
        ids = view.inward(node_set(nodes, view.types))
        return self._solved.engine.subgraph(ids, checked_alpha(alpha))

    def subgraphs(self, sets: Iterable[NodeSet] | Tensor, alpha: float = 0.0) -> Tensor:
        """``[Q]``: `subgraph` of a list of sets, of ids ``[Q, k]`` or of masks ``[Q, N]``."""
        view, engine = self._view, self._solved.engine
        if isinstance(engine, BatchedEngine) and is_sound_tensor(sets, view.types):
            there = torch.as_tensor(sets, device=self._solved.program.output.device)
            return engine.subgraphs_in_place(there, view.device_ids, checked_alpha(alpha))
        starts, members = node_sets(sets, view.types)
        checked = Sets(starts, view.inward_array(members))
        return engine.subgraphs(checked, checked_alpha(alpha))

    def walk(self, nodes: Iterable[int] | Iterable[tuple[str, int]] | Tensor) -> float:
        """The relevance of one walk, from the input side on; 0 if the model has no such walk."""
        view = self._view
        ids = walk_nodes(nodes, view.types, view.all_nodes, self.depth)
        return self._solved.engine.walk(view.inward(ids))

    def walks(self, limit: int = 1_000_000) -> Walks:
        """All walks, in lexicographic order. They are counted first, and refused past `limit`."""
        if not isinstance(limit, int | float) or not limit >= 0:
            raise InvalidArgumentError(f"limit must be a number of at least 0; got {limit!r}")
        counts = self._view.walk_counts
        if (count := float(counts.sum())) > limit:
            raise InvalidArgumentError(
                f"there are up to {count:,.0f} walks, and the limit is {limit:,}; top_walks and "
                "subgraph need no list of them, or pass a higher limit="
            )
        nodes, relevance = self._solved.lister.table(counts)
        return self._walks(self._view.outward(nodes), relevance, exact=True)

    def top_walks(self, k: int, by: By = "positive", budget: int = 100_000) -> Walks:
        """The `k` best walks, best first, found without listing the others.

        The search keeps at most `budget` partial walks of each length. `.exact` says whether that
        was enough to prove the result.
        """
        return self._walks(*searching.top_walks(self._view, k, by, budget))

    def _walks(self, nodes: Tensor, relevance: Tensor, exact: bool) -> Walks:
        total = self.total
        return Walks(nodes, relevance, exact, float(relevance.sum()) / total if total else math.nan)

    def top_subgraphs(
        self, size: int, k: int = 3, by: By = "positive", alpha: float = 0.0, budget: int = 200_000
    ) -> Subgraphs:
        """The best connected set of `size` nodes, the best that does not overlap it, and so on.

        There are at most `k`. All connected sets are tried while growing them by one node makes
        at most `budget` candidates. Beyond that only the best grow; `.exact` says which.
        """
        return searching.top_subgraphs(self._view, size, k, by, alpha, budget)

    def order(
        self,
        alpha: float = 0.0,
        mode: Literal["activation", "pruning"] = "activation",
        *,
        progress: bool = True,
    ) -> Tensor:
        """``[N]``: all node ids in greedy order, with ties to the lowest id.

        Activation adds the node that makes the set most relevant. Pruning removes the node that
        keeps the rest closest to `total`, so it starts with the least important. The slow method
        for large graphs shows a progress bar.
        """
        return searching.order(self._view, alpha, mode, progress)

    def alpha_curve(self, nodes: NodeSet, alphas: Iterable[float] | None = None) -> Tensor:
        """`subgraph` at each of `alphas`, by default 0, 0.05, …, 1, for the cost of L + 1."""
        view = self._view
        return searching.alpha_curve(view, view.inward(node_set(nodes, view.types)), alphas)

    def interaction(self, a: NodeSet, b: NodeSet, kind: Literal["both", "only"] = "both") -> float:
        """The relevance of the walks that touch both sets, or with ``"only"``, `a` and not `b`."""
        return float(self.interactions([a, b], kind)[0, 1])

    def interactions(
        self, groups: Iterable[NodeSet] | Tensor, kind: Literal["both", "only"] = "both"
    ) -> Tensor:
        """``[Q, Q]``: `interaction` of group i with group j."""
        view = self._view
        starts, members = node_sets(groups, view.types)
        ids = view.inward_array(members).tolist()
        return searching.interactions(view, [ids[a:b] for a, b in pairwise(starts)], kind)

    def features(self) -> Any:
        """The relevance of each input feature, shaped like `x`."""
        return self._features(on_edges=False)

    def edge_features(self) -> Any:
        """The relevance of each edge feature, shaped like `edge_attr`.

        It needs ``explain(..., edge_features=True)``. With `features` it sums to `total`.
        """
        if not any(features.on_edges for features in self._solved.graph.features):
            raise InvalidArgumentError(
                "edge features counted as constants; call explain(..., edge_features=True)"
            )
        return self._features(on_edges=True)

    def _features(self, *, on_edges: bool) -> Any:
        view, graph = self._view, self._solved.graph
        edge_sets = {edges.key: edges for edges in graph.edge_sets}
        parts: dict[Any, Tensor] = {}
        for features, values in zip(graph.features, self._solved.features, strict=True):
            if features.on_edges != on_edges:
                continue
            if view.graph is not None and len(values) != len(features.ids):
                values = values.flatten(0, 1)  # a dense batch
            parts[features.key] = (
                view.of_edges(values, edge_sets[features.key])  # type: ignore[index]
                if on_edges
                else view.keep(values, features.ids)
            )
        return parts.get(None, parts)

    def nodes(self, mode: Literal["start", "mean", "touch"] = "mean") -> Any:
        """``[N]``: relevance by node.

        ``"start"`` sums the walks that start there, and ``"mean"`` shares each walk equally among
        its positions; both sum to `total`. ``"touch"`` sums the walks that visit the node.
        """
        solved, view = self._solved, self._view
        if checked_choice("mode", mode, ("start", "mean", "touch")) == "start":
            return view.per_node(solved.starts)
        if mode == "mean":
            return view.per_node(solved.without_virtual(solved.positions.mean(0)))
        ids = view.inward_array(np.arange(view.nodes))
        values = solved.program.output.new_zeros(solved.program.nodes)
        values[ids] = solved.engine.subgraphs(Sets(np.arange(len(ids) + 1), ids), 1.0)
        return view.per_node(values)

    def edges(self) -> Any:
        """``[E]``, in the order of the user's edges: each walk shared equally among its hops.

        With `stays` it sums to `total`.
        """
        graph = self._solved.graph
        if not graph.edge_sets:
            raise InvalidArgumentError(
                "there is no edge_index or adjacency matrix among the inputs to line edges up with"
            )
        values = self._solved.edges[0]
        parts = {
            edges.key: self._view.of_edges(
                values.narrow(0, edges.first, edges.index.shape[1]), edges
            )
            for edges in graph.edge_sets
        }
        return parts.get(None, parts)

    def stays(self) -> Any:
        """``[N]``: the shares of the hops that follow none of the user's edges, by where they end.

        Those are root terms, skip connections, and loops or other edges that the model adds.
        An edge that the model reverses still counts as the user's.
        """
        return self._view.per_node(self._solved.without_virtual(self._solved.edges[1]))

    def __len__(self) -> int:
        """The number of graphs."""
        return self._solved.membership.graphs if self._view.graph is None else 1

    def __getitem__(self, graph: SupportsIndex) -> "Relevance":
        """One graph of a batch, with that graph's own node ids."""
        try:
            number = operator.index(graph)
        except TypeError:
            raise InvalidArgumentError(f"a graph is chosen by an integer; got {graph!r}") from None
        count = len(self)
        if not -count <= number < count:
            raise GraphIndexError(
                f"graph {number} is out of range: the graphs are 0 to {count - 1}"
            )
        if self._view.graph is not None:
            return self
        if self._solved.membership.mixed:
            raise InvalidArgumentError(_MIXED)
        return Relevance(self._solved, number % count)

    def __repr__(self) -> str:
        return summarise(self._view, self.output, self.total)

    def _repr_html_(self) -> str:
        from walkwise._api.notebook import as_html

        return as_html(self)
