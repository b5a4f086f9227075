"""A scene with everything in its place, ready for matplotlib or SVG.

Lengths are in points, and y runs downwards.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from walkwise._drawing import scale
from walkwise._drawing.scene import Floats, Scene

HALO, CAPTION = 5.0, 8.5
# Walks of one sign have one colour, so their dashes tell them apart.
_DASHES = ((), (6.0, 2.5), (1.6, 2.0), (8.0, 2.0, 1.6, 2.0), (3.0, 4.5))


@dataclass(frozen=True, eq=False)
class Shape:
    """A node.

    Attributes:
        outline: ``[corners, 2]``.
        size: That of the font for `inside`.
    """

    node: int
    outline: Floats
    centre: Floats
    inside: str = ""
    below: str = ""
    size: float = 9.0

    @property
    def bottom(self) -> float:
        return float(self.outline[:, 1].max())


@dataclass(frozen=True, eq=False)
class Line:
    """Points ``[n, 2]`` from one node to another, and perhaps an arrowhead ``[3, 2]``."""

    nodes: tuple[int, int]
    points: Floats
    head: Floats | None = None


@dataclass(frozen=True, eq=False)
class Trail:
    """A walk: one arrow for each distinct hop, of which the first starts with a dot."""

    lines: list[Line]
    colour: str
    width: float
    dashes: tuple[float, ...]
    route: str
    relevance: float


@dataclass(frozen=True, eq=False)
class Stage:
    """The whole picture.

    Attributes:
        box: Left, top, width and height.
        gaps: Where "…" stands for tokens that are left out.
        skeleton: A molecule's bonds and symbols, as an SVG with its corner at the origin.
    """

    scene: Scene
    shapes: list[Shape]
    links: list[Line]
    trails: list[Trail]
    box: tuple[float, float, float, float]
    gaps: list[Floats] = field(default_factory=list)
    skeleton: tuple[str, int, int] | None = None

    @property
    def link_width(self) -> float:
        """Thinner where there are many, so that they do not hide the rest."""
        return float(np.clip(2.4 * len(self.shapes) / (len(self.links) or 1), 0.25, 1.2))

    def fill(self, node: int) -> str:
        values = self.scene.values
        return scale.fill(values[node], self.scene.limit) if node < len(values) else "#ffffff"


def polygon(centre: Floats, radius: float, corners: int = 32, turn: float = 0.0) -> Floats:
    angles = 2 * np.pi * (np.arange(corners) + turn) / corners
    outline: Floats = centre + radius * np.stack([np.sin(angles), -np.cos(angles)], 1)
    return outline


def bezier(*controls: Floats, steps: int = 24) -> Floats:
    along = np.linspace(0, 1, steps)[:, None]
    points: list[Floats] = list(controls)
    while len(points) > 1:
        points = [a + along * (b - a) for a, b in pairwise(points)]
    return points[0]


def arrow(nodes: tuple[int, int], points: Floats, length: float = 6.5) -> Line:
    """The line ends where its head starts, so that the tip is sharp."""
    tip = points[-1]
    far = np.flatnonzero(np.linalg.norm(points - tip, axis=1) >= length)
    shaft = points[: far[-1] + 1] if len(far) else points[:1]
    back = (shaft[-1] - tip) * length / (np.linalg.norm(shaft[-1] - tip) or 1)
    side = 0.45 * back[::-1] * [1, -1]
    head = np.array([tip, tip + back + side, tip + back - side])
    return Line(nodes, np.vstack([shaft, tip + 0.9 * back]), head)


def hops(scene: Scene) -> list[list[tuple[int, int]]]:
    """The distinct hops of each walk, in order. A model with no hop gets a stay."""
    routes = [walk.nodes * 2 if len(walk.nodes) == 1 else walk.nodes for walk in scene.walks]
    return [list(dict.fromkeys(pairwise(route))) for route in routes]


def trails(scene: Scene, arrows: list[list[Line]]) -> list[Trail]:
    strongest = scale.limit_of(walk.relevance for walk in scene.walks)
    return [
        Trail(
            lines,
            scale.stroke(walk.relevance),
            0.9 + 1.1 * abs(walk.relevance) / strongest,
            _DASHES[rank % len(_DASHES)],
            " → ".join(map(scene.names.brief, walk.nodes)),
            walk.relevance,
        )
        for rank, (walk, lines) in enumerate(zip(scene.walks, arrows, strict=True))
    ]


def box_around(points: list[Floats], margin: float = 14.0) -> tuple[float, float, float, float]:
    every = np.vstack(points)
    left, top = (every.min(0) - margin).tolist()
    width, height = (np.ptp(every, axis=0) + 2 * margin).tolist()
    return left, top, width, height
