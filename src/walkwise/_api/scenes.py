"""Reads off a `Relevance` what a picture of it shows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from walkwise._api.view import View
from walkwise._drawing import scale
from walkwise._drawing.names import Names
from walkwise._drawing.scene import Floats, Ints, Scene, Walk, neighbourhood

if TYPE_CHECKING:
    from walkwise._api.relevance import Relevance

_FEW_ENDS = 2
# A picture must not keep its reader waiting. Listing costs by the walk, and the search first
# bounds the whole run, whatever part of it is explained.
_LISTED_WALKS, _SEARCHED_NODES, _SEARCH_BUDGET = 100_000, 5_000, 2_000


def floats(values: Any) -> Floats:
    """From a tensor on any device, or from a dictionary of them by type."""
    joined = torch.cat(list(values.values())) if isinstance(values, Mapping) else values
    return np.asarray(joined.numpy(force=True), np.float64)


def scene_of(
    rel: "Relevance",
    names: Names,
    *,
    walks: int,
    max_nodes: int,
    chosen: Sequence[int] = (),
    wanted: Iterable[int] = (),
    limit: float | None = None,
) -> Scene:
    """Of a large graph it shows the walks, then `chosen`, then `wanted`, then what is near them."""
    view, values = rel._view, floats(rel.nodes())
    top, notes = _strongest_walks(rel, walks, values, chosen) if walks else ([], [])
    ends = view.walk_counts.nonzero().flatten().tolist()
    if not (len(ends) <= _FEW_ENDS < view.nodes and max(ends, default=0) < view.nodes):
        ends = []
    walked = {node for walk in top for node in walk.nodes if node < view.nodes} | set(ends)
    first = [*sorted(walked), *sorted(chosen, key=lambda node: -abs(values[node])), *wanted]
    drawn = neighbourhood(view.links, values, first, max(max_nodes, len(walked)))
    if not values.any():
        notes.append("Every node's relevance is 0.")
    if len(drawn) < view.nodes:
        notes.append(_left_out(values, drawn))
    if hidden := len(set(chosen) - set(drawn)):
        notes.append(f"{hidden:,} of the chosen nodes are not shown.")
    limit = limit or scale.limit_of(values[drawn])
    edges = _edges_among(view, drawn)
    return Scene(names, drawn, values, edges, top, frozenset(chosen), frozenset(ends), limit, notes)


def _strongest_walks(
    rel: "Relevance", count: int, values: Floats, chosen: Sequence[int]
) -> tuple[list[Walk], list[str]]:
    """Those inside `chosen` if it has any, or else those of the graph; and notes that say which."""
    view = rel._view
    ending = view.walk_counts.numpy()[view.inward_array(np.arange(view.all_nodes))]
    inside = np.r_[np.array(chosen, np.int64), view.nodes : view.all_nodes]
    if chosen and ending[inside].sum() <= _LISTED_WALKS:
        nodes, relevance = _ending_on(view, inside)
        own = np.isin(nodes, inside).all(1) & (nodes < view.nodes).any(1)
        if top := _best(nodes[own], relevance[own], count):
            return top, ["The walks are the strongest inside the marked nodes."]
    notes = ["The walks are the strongest of the whole graph."] if chosen else []
    if ending.sum() <= _LISTED_WALKS:
        top = _best(*_ending_on(view, np.arange(view.all_nodes)), count)
    elif view.solved.program.nodes <= _SEARCHED_NODES:
        found = rel.top_walks(count, "absolute", _SEARCH_BUDGET)
        top = _best(found.nodes.numpy(force=True), floats(found.relevance), count)
        if not found.exact:
            notes = ["The walks are the strongest that a limited search found."]
    else:
        ends = np.argsort(-np.abs(values), kind="stable")
        ends = ends[(ending[ends] > 0) & (ending[ends] <= _LISTED_WALKS)]
        ends = ends[ending[ends].cumsum() <= _LISTED_WALKS]
        if not len(ends):
            return [], ["There are too many walks to pick from here; top_walks finds the best."]
        top = _best(*_ending_on(view, ends), count)
        notes = [f"The walks are the strongest that end on {len(ends):,} of the top nodes."]
    return top, notes if top else []


def _ending_on(view: View, ends: Ints) -> tuple[Ints, Floats]:
    counts, ids = torch.zeros_like(view.walk_counts), view.inward_array(ends)
    counts[ids] = view.walk_counts[ids]
    nodes, relevance = view.solved.lister.table(counts)
    return view.outward(nodes).numpy(force=True), floats(relevance)


def _best(nodes: Ints, relevance: Floats, count: int) -> list[Walk]:
    best = np.argsort(-np.abs(relevance), kind="stable")[:count]
    return [Walk(nodes[at].tolist(), float(relevance[at])) for at in best if relevance[at]]


def _left_out(values: Floats, drawn: list[int]) -> str:
    shown, weight = f"{len(drawn):,} of {len(values):,} nodes are shown", np.abs(values)
    if not np.delete(weight, drawn).any():
        return f"{shown}; the others have no relevance."
    share = min(weight[drawn].sum() / weight.sum(), 0.999)
    return f"{shown}. They hold {100 * share:.3g}% of the absolute relevance."


def _edges_among(view: View, drawn: list[int]) -> list[tuple[int, int, bool]]:
    def among(pairs: Ints, nodes: Ints) -> set[tuple[int, int]]:
        inside = pairs[:, np.isin(pairs, nodes).all(0)]
        senders, receivers = np.array(drawn)[np.searchsorted(nodes, inside)].tolist()
        return set(zip(senders, receivers, strict=True))

    ids = np.array(drawn)
    if edge_sets := view.solved.graph.edge_sets:
        given = np.concatenate([edges.index.numpy(force=True) for edges in edge_sets], 1)
        pairs = among(given, view.inward_array(ids))
    else:
        pairs = among(view.links, ids)
    return [(a, b, (b, a) not in pairs) for a, b in sorted(pairs) if a < b or (b, a) not in pairs]
