"""Stages a graph or a molecule: nodes in the plane, and walks that curve beside the edges."""

from collections import Counter
from typing import Any

import numpy as np

from walkwise._drawing import layout, stage
from walkwise._drawing.names import text_width
from walkwise._drawing.scene import Floats, Scene
from walkwise._drawing.stage import Line, Shape, Stage

_RADIUS = 12.0
# Corners, turn and size of the shape of each node type. Virtual nodes are diamonds.
_FORMS = ((32, 0.0, 1.0), (4, 0.5, 1.3), (6, 0.5, 1.12), (5, 0.0, 1.17), (8, 0.5, 1.06))
_AROUND = stage.polygon(np.zeros(2), 1.0, 36)


def graph_stage(scene: Scene) -> Stage:
    texts = scene.names.written(scene.drawn)
    walked = {node for walk in scene.walks for node in walk.nodes}
    room = [
        max(
            _RADIUS + (16 if node in walked else 9 if below else 4),
            text_width(below, stage.CAPTION) / 2 + 3,
        )
        for node, (_, below) in zip(scene.drawn, texts, strict=True)
    ]
    row = {node: at for at, node in enumerate(scene.drawn)}
    points = layout.positions(np.array(room), [(row[a], row[b]) for a, b, _ in scene.edges])
    shapes = []
    for node, centre, (inside, below) in zip(scene.drawn, points, texts, strict=True):
        corners, turn, size = _FORMS[scene.names.place(node)[0] % len(_FORMS)]
        font = min(9.5, 1.75 * _RADIUS / (text_width(inside, 1) or 1))
        outline = stage.polygon(centre, size * _RADIUS, corners, turn)
        shapes.append(Shape(node, outline, centre, inside, below, font))
    links = []
    for a, b, one_way in scene.edges:
        start, end = straight = points[[row[a], row[b]]]
        if one_way:
            links.append(
                stage.arrow((a, b), _between(stage.bezier(start, end), start, end, _RADIUS))
            )
        else:
            links.append(Line((a, b), straight))
    return _with_walks(scene, shapes, links, _RADIUS, None)


def molecule_stage(scene: Scene, mol: Any) -> Stage:
    from walkwise._drawing.molecules import Depiction

    shown = Depiction(mol, numbered=True)  # The lists call an atom by its element and its id.
    radius, centres = 0.3 * shown.bond, shown.centres
    shapes = [Shape(n, stage.polygon(centres[n], radius), centres[n]) for n in scene.drawn]
    bonds = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in mol.GetBonds()]
    links = [Line(ends, centres[list(ends)]) for ends in bonds]
    return _with_walks(scene, shapes, links, radius, (shown.skeleton(), *shown.size))


def _with_walks(
    scene: Scene,
    shapes: list[Shape],
    links: list[Line],
    radius: float,
    skeleton: tuple[str, int, int] | None,
) -> Stage:
    centres = {shape.node: shape.centre for shape in shapes}
    routes = stage.hops(scene)
    moves = [hop for route in routes for hop in route if hop[0] != hop[1]]
    for node in scene.virtual:
        centres[node] = _free_place(centres, _neighbours(node, moves) & centres.keys())
        outline = stage.polygon(centres[node], radius, 4)
        shapes = [*shapes, Shape(node, outline, centres[node], "V")]
    pairs = moves + [link.nodes for link in links]
    captioned = {shape.node for shape in shapes if shape.below}
    lanes: Counter[tuple[int, int]] = Counter()

    def curve(a: int, b: int) -> Line:
        lane = lanes[a, b]
        lanes[a, b] += 1
        if a != b:
            return stage.arrow((a, b), _bend(centres[a], centres[b], radius, lane))
        taken = [centres[other] - centres[a] for other in _neighbours(a, pairs)]
        taken += [np.array([0.0, 1.0])] * (a in captioned)
        return stage.arrow((a, b), _loop(centres[a], radius, taken, lane), 5.5)

    arrows = [[curve(*hop) for hop in route] for route in routes]
    extent = [shape.outline for shape in shapes] + [line.points for r in arrows for line in r]
    for shape in shapes:
        if half := text_width(shape.below, stage.CAPTION) / 2:
            extent.append(shape.centre + np.array([[-half, 0], [half, radius + 12]]))
    box = stage.box_around(extent, 24 if skeleton else 14)
    return Stage(scene, shapes, links, stage.trails(scene, arrows), box, skeleton=skeleton)


def _neighbours(node: int, pairs: list[tuple[int, int]]) -> set[int]:
    return {b if a == node else a for a, b in pairs if node in (a, b)}


def _free_place(centres: dict[int, Floats], near: set[int]) -> Floats:
    """A place close to the nodes `near`, and clear of all."""
    every = np.array(list(centres.values()))
    middle = np.mean([centres[node] for node in sorted(near)] if near else every, 0)
    for distance in layout.EDGE * np.arange(0.8, 6, 0.4):
        places: Floats = middle + distance * _AROUND
        clear = np.linalg.norm(places[:, None] - every, axis=2).min(1)
        if clear.max() > 1.3 * layout.EDGE:
            break
    return np.asarray(places[clear.argmax()])


def _between(points: Floats, start: Floats, end: Floats, radius: float) -> Floats:
    """The part of a line that the two nodes leave bare."""
    clear = np.linalg.norm(points[:, None] - np.array([start, end]), axis=2).min(1) > radius + 1.5
    return points[clear] if clear.sum() > 1 else points


def _bend(start: Floats, end: Floats, radius: float, lane: int) -> Floats:
    """Each hop keeps to its left, so that opposite hops do not meet."""
    along = end - start
    left = along[::-1] * [1, -1] / (np.linalg.norm(along) or 1) * (9 + 8.5 * lane)
    points = stage.bezier(start, start + along / 6 + left, end - along / 6 + left, end, steps=72)
    return _between(points, start, end, radius)


def _loop(centre: Floats, radius: float, taken: list[Floats], lane: int) -> Floats:
    """A stay, on the side of the node that is furthest from the directions `taken`."""
    crowding = [_AROUND @ way / (np.linalg.norm(way) or 1) for way in taken]
    out = _AROUND[np.max(crowding, 0).argmin() if taken else 0]
    size, angles = 7.5 + 3.2 * lane, np.linspace(0, 2 * np.pi, 72)[:, None]
    ring = np.sin(angles) * out[::-1] * [1, -1] - np.cos(angles) * out
    return _between(centre + (radius + 5 + 1.8 * lane) * out + size * ring, centre, centre, radius)
