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

_WALK_BUDGET, _FEW_ENDS = 2_000, 2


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
    view, values, notes = rel._view, floats(rel.nodes()), []
    top: list[Walk] = []
    if walks and values.any():
        found = rel.top_walks(walks, "absolute", _WALK_BUDGET)
        top = [Walk(*w) for w in zip(found.nodes.tolist(), found.relevance.tolist(), strict=True)]
        top = [walk for walk in top if walk.relevance]
        if not found.exact:
            notes.append("These walks are the strongest that a limited search found.")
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
