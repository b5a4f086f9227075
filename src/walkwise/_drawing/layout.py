"""Places the nodes of a small graph in the plane."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from walkwise._drawing.scene import Floats
from walkwise._extras import require

EDGE = 62.0  # the length of an ordinary edge, in points
_ROUNDS = 200


def positions(room: Floats, pairs: Iterable[tuple[int, int]]) -> Floats:
    """``[n, 2]``, the same on every call. `room` is the radius that each node needs."""
    require("Laying out a graph", "networkx")
    import networkx as nx

    graph: Any = nx.empty_graph(len(room))
    graph.add_edges_from(pairs)
    for a, b, edge in graph.edges(data=True):
        # A hub's edges are longer, so that its neighbours fit around it.
        crowd = max(1.0, np.sqrt(max(graph.degree[a], graph.degree[b]) / 5))
        edge["weight"] = crowd * max(EDGE, 1.1 * (room[a] + room[b]))
    distances = np.asarray(nx.floyd_warshall_numpy(graph))
    parts = sorted(map(sorted, nx.connected_components(graph)), key=len, reverse=True)
    placed = [_parted(_least_stress(distances[np.ix_(p, p)]), room[p]) for p in parts]
    found = np.zeros((len(room), 2))
    for part, points in zip(parts, _shelved(placed, 2 * room.max() + 14), strict=True):
        found[part] = points
    return found


def _apart(points: Floats) -> tuple[Floats, Floats]:
    offsets = points[:, None] - points
    lengths = np.hypot(offsets[..., 0], offsets[..., 1]).clip(1e-9)
    return offsets / lengths[..., None], lengths


def _least_stress(distances: Floats) -> Floats:
    """Stress majorisation from classical scaling. NetworkX's own needs SciPy."""
    count = len(distances)
    if count == 1:
        return np.zeros((1, 2))
    centring = np.eye(count) - 1 / count
    sizes, axes = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    points = axes[:, -2:] * np.sqrt(sizes[-2:].clip(0))
    points += np.random.default_rng(0).normal(0, EDGE / 10, points.shape)  # parts the twins
    weights = (1 - np.eye(count)) / distances.clip(1) ** 2
    inverse = np.linalg.pinv(np.diag(weights.sum(1)) - weights, 1e-12, hermitian=True)
    for _ in range(_ROUNDS):
        points = inverse @ np.einsum("ij,ijk->ik", weights * distances, _apart(points)[0])
    lying: Floats = points @ np.linalg.svd(points, full_matrices=False)[2].T  # wide, not tall
    return lying


def _parted(points: Floats, room: Floats) -> Floats:
    needed = (room[:, None] + room) * (1 - np.eye(len(room)))
    for _ in range(_ROUNDS):
        directions, lengths = _apart(points)
        overlap = (needed - lengths).clip(0)
        if overlap.max() < 0.5:
            break
        points = points + np.einsum("ij,ijk->ik", overlap / 2, directions)
    return points


def _shelved(parts: list[Floats], gap: float) -> list[Floats]:
    """The components side by side, in rows."""
    sizes = np.array([np.ptp(points, axis=0) + gap for points in parts])
    width = max(sizes[:, 0].max(), 1.4 * np.sqrt(sizes.prod(1).sum()))
    left = top = bottom = 0.0
    moved = []
    for points, size in zip(parts, sizes, strict=True):
        if left + size[0] > width:
            left, top = 0.0, bottom
        moved.append(points - points.min(0) + [left, top])
        left, bottom = left + size[0], max(bottom, top + size[1])
    return moved
