"""Places the nodes of a small graph in the plane."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from walkwise._drawing.scene import Floats

EDGE = 62.0  # the length of an ordinary edge, in points
_ROUNDS, _CLEARANCE = 200, 21.0


def positions(room: Floats, pairs: Iterable[tuple[int, int]]) -> Floats:
    """``[n, 2]``, the same on every call. `room` is the radius that each node needs."""
    import networkx as nx

    graph: Any = nx.empty_graph(len(room))
    graph.add_edges_from(pairs)
    for a, b, edge in graph.edges(data=True):
        # A hub's edges are longer, so that its neighbours fit around it.
        crowd = max(1.0, np.sqrt(max(graph.degree[a], graph.degree[b]) / 5))
        edge["weight"] = crowd * max(EDGE, 1.1 * (room[a] + room[b]))
    distances = np.asarray(nx.floyd_warshall_numpy(graph))
    parts = sorted(map(sorted, nx.connected_components(graph)), key=len, reverse=True)
    linked = np.triu(nx.to_numpy_array(graph))
    placed = []
    for part in parts:
        among = np.ix_(part, part)
        placed.append(_parted(_least_stress(distances[among]), room[part], linked[among].nonzero()))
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
    turns = np.exp(1j * np.linspace(0, np.pi, 90, endpoint=False))[:, None] * (points @ [1, 1j])
    flattest = turns[np.ptp(turns.imag, axis=1).argmin()]  # Screens are wide.
    return np.stack([flattest.real, flattest.imag], 1)


def _parted(points: Floats, room: Floats, edges: tuple[Any, ...]) -> Floats:
    """Moves nodes off each other, and in a sparse graph first off the edges of others."""
    needed = (room[:, None] + room) * (1 - np.eye(len(room)))
    sparse = len(edges[0]) <= 3 * len(room)
    for step in range(_ROUNDS):
        directions, lengths = _apart(points)
        moves = np.einsum("ij,ijk->ik", (needed - lengths).clip(0) / 2, directions)
        if sparse and step < _ROUNDS / 4:
            moves += _off_edges(points, *edges)
        if np.abs(moves).max() < 0.25:
            break
        points = points + moves
    return points


def _off_edges(points: Floats, first: Any, second: Any) -> Floats:
    """An edge that passes behind a node looks as if it ended there."""
    along = points[second] - points[first]
    length = np.linalg.norm(along, axis=1).clip(1e-9)
    across = along[:, ::-1] * [1, -1] / length[:, None]
    offsets = points[:, None] - points[first]
    share = np.einsum("nek,ek->ne", offsets, along) / length**2
    aside = np.einsum("nek,ek->ne", offsets, across)
    push = np.copysign((_CLEARANCE - np.abs(aside)).clip(0), aside) * (np.abs(share - 0.5) < 0.49)
    moves: Floats = push @ across / 3
    np.subtract.at(moves, first, (push * (1 - share)).sum(0)[:, None] * across / 3)
    np.subtract.at(moves, second, (push * share).sum(0)[:, None] * across / 3)
    return moves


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
