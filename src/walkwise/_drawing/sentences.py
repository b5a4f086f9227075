"""Stages a sentence: tokens in rows, with the walks arching over them and the edges below."""

from collections import Counter, defaultdict

import numpy as np

from walkwise._drawing import stage
from walkwise._drawing.names import shortened, text_width
from walkwise._drawing.scene import Floats, Scene
from walkwise._drawing.stage import Line, Shape, Stage

_FONT, _HALF_HEIGHT, _SPACE = 12.0, 11.0, 11.0
_ROW_WIDTH, _ROW_HEIGHT = 760.0, 132.0
_UP = np.array([0.0, -1.0])


def sentence_stage(scene: Scene) -> Stage:
    shapes, gaps = _typeset(scene)
    links = []
    for a, b, one_way in scene.edges:
        points = _arc(shapes[a].centre, shapes[b].centre, -_UP, 0)
        links.append(stage.arrow((a, b), points, 5) if one_way else Line((a, b), points))
    arrows = _walks(scene, shapes)
    extent = [line.points for lines in (links, *arrows) for line in lines]
    box = stage.box_around([*extent, *gaps, *(shape.outline for shape in shapes.values())])
    return Stage(scene, list(shapes.values()), links, stage.trails(scene, arrows), box, gaps)


def _typeset(scene: Scene) -> tuple[dict[int, Shape], list[Floats]]:
    drawn, count = set(scene.drawn), len(scene.values)
    gaps = {n for node in drawn for n in (node + 1, 0) if n < count} - drawn
    order = sorted(drawn | gaps) + scene.virtual
    texts = ["…" if node in gaps else shortened(scene.names.of(node)) for node in order]
    widths = [max(24.0, text_width(text, _FONT) + 12) for text in texts]
    length = sum(widths) + _SPACE * len(widths)
    even = length / np.ceil(length / (1.15 * _ROW_WIDTH))  # so that no row holds one word
    shapes, left, top = {}, 0.0, 0.0
    for node, text, width in zip(order, texts, widths, strict=True):
        if left > even:
            left, top = 0.0, top + _ROW_HEIGHT
        centre = np.array([left + width / 2, top])
        corners = stage.polygon(np.zeros(2), 5.0, 16, 0.5)
        outline = centre + corners + np.sign(corners) * [width / 2 - 5, _HALF_HEIGHT - 5]
        shapes[node] = Shape(node, outline, centre, text, size=_FONT)
        left += width + _SPACE
    return shapes, [shapes.pop(node).centre for node in sorted(gaps)]


def _arc(start: Floats, end: Floats, side: Floats, lane: int) -> Floats:
    """Within a row, an arch on `side`. Between rows, a curve through the space between them."""
    if start[1] == end[1]:
        leaves = arrives = side
        height = min(62.0, 10 + 3.1 * np.sqrt(abs(end[0] - start[0]))) + 7 * lane
    else:
        leaves = _UP * np.sign(start[1] - end[1])
        arrives, height = -leaves, _ROW_HEIGHT / 2
    start, end = start + leaves * (_HALF_HEIGHT + 2), end + arrives * (_HALF_HEIGHT + 2)
    return stage.bezier(start, start + leaves * height, end + arrives * height, end, steps=40)


def _walks(scene: Scene, shapes: dict[int, Shape]) -> list[list[Line]]:
    routes = stage.hops(scene)
    # The arrows of a token are spread along it, in the order that lets its arches nest.
    docks = defaultdict(list)
    for rank, route in enumerate(routes):
        for a, b in route:
            for end, (here, there) in enumerate(((a, b), (b, a))):
                reach = shapes[there].centre[0] - shapes[here].centre[0]
                order = (np.sign(reach), -reach, -np.sign(reach) * (2 * rank + (a < b)))
                if a == b:
                    order = (0, 0, (2 * end - 1) * (rank + 1))
                docks[here].append((order, (rank, a, b, end)))
    places = {}
    for node, docked in docks.items():
        step = min(9.0, (np.ptp(shapes[node].outline[:, 0]) - 4) / len(docked))
        for at, (_, key) in enumerate(sorted(docked)):
            places[key] = shapes[node].centre + np.array([step * (at - (len(docked) - 1) / 2), 0])
    lanes: Counter[frozenset[int]] = Counter()

    def curve(rank: int, a: int, b: int) -> Line:
        lane = lanes[pair := frozenset((a, b))]
        lanes[pair] += 1
        return stage.arrow((a, b), _arc(places[rank, a, b, 0], places[rank, a, b, 1], _UP, lane), 6)

    return [[curve(rank, *hop) for hop in route] for rank, route in enumerate(routes)]
