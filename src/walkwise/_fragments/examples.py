"""Pictures of the example matches, for which their graphs are read and explained again."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from walkwise._drawing import scale
from walkwise._drawing.layout import positions
from walkwise._fragments.study import Study
from walkwise._fragments.subgraphs import neighbours_of
from walkwise._fragments.summary import Example
from walkwise._io.items import Item
from walkwise.batch._work import doubts

SIZE = 300, 200
RADIUS, _HALF_LETTER = 17.0, 5.5
_MOST_ATOMS, _MOST_NODES, _LONGEST_LABEL = 200, 32, 12  # that are drawn


class Node(NamedTuple):
    x: float
    y: float
    label: str
    fill: str
    marked: bool


class Sketch(NamedTuple):
    """A graph, or the part of it around a match. The template draws it, and escapes its labels."""

    nodes: list[Node]
    edges: list[tuple[Node, Node]]
    box: str
    cut: bool


class Gallery:
    """All pictures share one scale, from −`limit` to `limit`. The rare extremes are clipped."""

    def __init__(self, study: Study, examples: Iterable[Example]) -> None:
        wanted, source = {example.row for example in examples}, study.source
        self._graphs: dict[int, tuple[Item, list[float]]] = {}
        rows = islice(source.rows(), max(wanted, default=-1) + 1)
        with doubts():  # The run has shown them.
            for item in (source.build(row) for row in rows if row.index in wanted):
                assert isinstance(item, Item)
                self._graphs[item.index] = item, study.explainer.alone(item).nodes().tolist()
        sizes = [abs(value) for _, values in self._graphs.values() for value in values]
        self.limit = float(f"{np.quantile(sizes or [0], 0.95):.2g}") or scale.limit_of(sizes)

    def molecule(self, example: Example) -> str | None:
        """An SVG, in which RDKit draws all text as shapes."""
        item, values = self._graphs[example.row]
        if item.mol is None or len(values) > _MOST_ATOMS:
            return None
        from walkwise._drawing.molecules import molecule_svg

        options: dict[str, Any] = {"limit": self.limit, "size": SIZE, "legend": False}
        return molecule_svg(item.mol, values, marked=example.nodes, **options)

    def sketch(self, example: Example) -> Sketch:
        item, values = self._graphs[example.row]
        neighbours = neighbours_of(item.data)
        shown = _around(example.nodes, neighbours)
        place = {node: at for at, node in enumerate(shown)}
        pairs = [(place[a], place[b]) for a in shown for b in neighbours[a] if a < b and b in place]
        labels = list(map(_short, item.node_names or item.node_labels or [""] * len(values)))
        room = np.array([max(RADIUS, _HALF_LETTER * len(labels[node])) + 4 for node in shown])
        points = positions(room, pairs).round(1)
        nodes = [
            Node(x, y, labels[n], scale.fill(values[n], self.limit), n in example.nodes)
            for n, (x, y) in zip(shown, points.tolist(), strict=True)
        ]
        extent = np.maximum(np.ptp(points, axis=0) + 2 * room.max() + 26, np.multiply(SIZE, 1.3))
        corner = (points.min(0) + points.max(0) - extent) / 2
        box = " ".join(f"{number:.0f}" for number in (*corner, *extent))
        return Sketch(
            nodes, [(nodes[a], nodes[b]) for a, b in pairs], box, len(shown) < len(values)
        )


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def _around(match: Sequence[int], neighbours: list[set[int]]) -> list[int]:
    """The match, and then the nearest nodes."""
    shown = list(match)
    for node in shown:
        if len(shown) >= _MOST_NODES:
            break
        shown += sorted(neighbours[node].difference(shown))[: _MOST_NODES - len(shown)]
    return shown
