"""Paints a stage with matplotlib, on a figure that pyplot knows nothing of."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib import figure
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize

from walkwise._drawing import scale
from walkwise._drawing.names import printable
from walkwise._drawing.stage import CAPTION, HALO, Line, Stage, Trail, arrow, polygon

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # "$5" is not a formula
_MARGIN, _BAR, _ROW, _FONT, _LEAST_WIDTH = 14.0, 130.0, 15.0, 9.0, 480.0
_MOST_PIXELS = 4_000
_KEY = _MARGIN + _BAR + 76  # where the rows of the legend start


class Figure(figure.Figure):
    """Shows itself in Jupyter, also where pyplot has not set that up."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def paint(stage: Stage, title: str | None, chosen: str) -> Figure:
    """`chosen` is the legend's line for the marked subgraph."""
    left, top, width, height = stage.box
    longest = max((len(trail.route) + 12 for trail in stage.trails), default=0)
    across = max(width, _LEAST_WIDTH, min(_KEY + _MARGIN + 5.4 * longest, 1.5 * _LEAST_WIDTH))
    heading = textwrap.wrap(printable(title or ""), int(across / 7.5))
    above = _MARGIN + 16 * len(heading) if heading else 0.0
    rows = _rows(stage, chosen, int((across - _KEY - _MARGIN) / 5.4))
    notes = textwrap.wrap(" ".join(stage.scene.notes), int((across - 2 * _MARGIN) / 5))
    legend = max(46.0, _ROW * len(rows) + 4)
    down = above + height + legend + _ROW * len(notes) + _MARGIN
    dpi = min(110, 72 * _MOST_PIXELS / max(across, down))
    picture = Figure(figsize=(across / 72, down / 72), dpi=dpi, facecolor="white")
    picture.set_layout_engine("none")

    # One unit is one point, so that text and shapes keep their proportions.
    axes = picture.add_axes((0, 0, 1, 1))
    left, top = left - (across - width) / 2, top - above
    axes.set(xlim=(left, left + across), ylim=(top + down, top))
    axes.set_axis_off()
    _nodes_and_edges(axes, stage)
    for trail in stage.trails:
        _trail(axes, trail, trail.lines)
    for at, line in enumerate(heading):
        _text(axes, left + _MARGIN, top + _MARGIN + 4 + 16 * at, line, 12)
    below = top + above + height + _ROW / 2
    _text(axes, left + _MARGIN + _BAR / 2 + 12, below, "relevance of each node", ha="center")
    for at, (key, line) in enumerate(rows):
        _key(axes, key, np.array([left + _KEY - 16, below + _ROW * at]))
        _text(axes, left + _KEY, below + _ROW * at, line)
    for at, line in enumerate(notes):
        _text(axes, left + _MARGIN, below + legend + _ROW * at, line, color=scale.MUTED)
    bar = (_MARGIN + 12) / across, 1 - (below - top + 18) / down, _BAR / across, 8 / down
    _colour_bar(picture, picture.add_axes(bar), stage.scene.limit)
    return picture


def _rows(stage: Stage, chosen: str, length: int) -> list[tuple[Trail | str, str]]:
    """The legend, line by line, with what to draw before each."""
    entries: list[tuple[Trail | str, str]] = [("chosen", chosen)] if chosen else []
    if stage.scene.ends:
        entries.append(("end", "all walks end here"))
    entries += [
        (trail, f"{scale.signed(trail.relevance)}  {trail.route}") for trail in stage.trails
    ]
    return [
        ("" if at else key, line)
        for key, text in entries
        for at, line in enumerate(textwrap.wrap(text, length))
    ]


def _text(axes: Axes, x: float, y: float, text: str, size: float = _FONT, **style: Any) -> None:
    style = {"color": scale.INK, "va": "center_baseline"} | PLAIN | style
    axes.text(x, y, text, size=size, **style)


def _polygons(axes: Axes, outlines: Any, face: Any, edge: Any, width: Any, order: float) -> None:
    shapes = PolyCollection(outlines, facecolors=face, edgecolors=edge, linewidths=width)
    shapes.set(zorder=order, joinstyle="round")
    axes.add_collection(shapes, autolim=False)


def _lines(axes: Axes, lines: list[Line], colour: str, width: float, **style: Any) -> None:
    drawn = LineCollection([line.points for line in lines], colors=colour, linewidths=width)
    drawn.set(**style)
    axes.add_collection(drawn, autolim=False)


def _arrows(axes: Axes, lines: list[Line], colour: str, width: float, **style: Any) -> None:
    _lines(axes, lines, colour, width, **style)
    heads = [line.head for line in lines if line.head is not None]
    _polygons(axes, heads, colour, "none", 0, style["zorder"])


def _nodes_and_edges(axes: Axes, stage: Stage) -> None:
    scene, shapes = stage.scene, stage.shapes
    marked = [shape.outline for shape in shapes if shape.node in scene.chosen]
    inner = [link for link in stage.links if scene.chosen.issuperset(link.nodes)]
    _polygons(axes, marked, scale.CHOSEN, scale.CHOSEN, 2 * HALO, 0)
    _lines(axes, inner, scale.CHOSEN, 1.8 * HALO, zorder=0)
    _arrows(axes, stage.links, scale.FAINT, stage.link_width, zorder=1)
    ends = [shape.node in scene.ends for shape in shapes]
    _polygons(
        axes,
        [shape.outline for shape in shapes],
        [stage.fill(shape.node) for shape in shapes],
        [scale.INK if end else scale.MUTED for end in ends],
        [2.4 if end else 0.6 for end in ends],
        2,
    )
    clear = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.6}
    for shape in shapes:
        x, y = shape.centre
        _text(axes, x, y, shape.inside, shape.size, ha="center", zorder=5)
        if shape.below:
            place = x, shape.bottom + 8
            _text(axes, *place, shape.below, CAPTION, ha="center", zorder=2.5, bbox=clear)
    for x, y in stage.gaps:
        _text(axes, x, y, "…", 12, ha="center")


def _trail(axes: Axes, trail: Trail, lines: list[Line]) -> None:
    dashes = (0, [dash / trail.width for dash in trail.dashes]) if trail.dashes else "solid"
    _arrows(axes, lines, trail.colour, trail.width, linestyle=dashes, zorder=3)
    _polygons(axes, [polygon(lines[0].points[0], 2.6)], trail.colour, "white", 0.6, 3.5)


def _key(axes: Axes, key: Trail | str, middle: Any) -> None:
    if isinstance(key, Trail):
        _trail(axes, key, [arrow((0, 0), middle + np.array([[-20.0, 0], [11, 0]]))])
    elif key == "chosen":
        _polygons(axes, [polygon(middle, 4.5)], "white", scale.CHOSEN, 3.5, 2)
    elif key == "end":
        _polygons(axes, [polygon(middle, 4.5)], "white", scale.INK, 2, 2)


def _colour_bar(picture: Figure, axes: Axes, limit: float) -> None:
    colours = LinearSegmentedColormap.from_list("relevance", scale.STOPS)
    picture.colorbar(
        ScalarMappable(Normalize(-limit, limit), colours), axes, orientation="horizontal"
    )
    ticks = [-limit, 0, limit]
    axes.set_xticks(ticks, map(scale.signed, ticks), size=8, color=scale.MUTED)
    axes.tick_params(length=0)
    axes.spines["outline"].set(linewidth=0.4, edgecolor=scale.FAINT)
