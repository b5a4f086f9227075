"""Line charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, product

from matplotlib.ticker import MaxNLocator

from walkwise._drawing import scale
from walkwise._drawing.figures import PLAIN, Figure
from walkwise._drawing.names import printable, shortened
from walkwise._drawing.scene import Floats

# Okabe and Ito's colours for colour-blind readers. Lines differ by their marker, too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", scale.INK)
_MARKERS = "osD^vPX"


@dataclass(frozen=True, eq=False)
class Panel:
    """One pair of axes.

    Attributes:
        series: The name, the x and the y of each line.
        zero: Draw the line y = 0.
        counts: x is a whole number.
        best: A point to ring, and its name in the legend.
        level: A name, and the y of a dashed line to compare with.
    """

    title: str
    x: str
    y: str
    series: Sequence[tuple[str, Floats, Floats]]
    zero: bool = True
    counts: bool = False
    best: tuple[str, float, float] | None = None
    level: tuple[str, float] | None = None


def chart(panels: Sequence[Panel]) -> Figure:
    columns = min(2, len(panels))
    rows = -(-len(panels) // columns)
    legend = 0.19 * max(len(p.series) + bool(p.best) + bool(p.level) for p in panels)
    size = 1.6 + 3.9 * columns, (3.2 + legend) * rows
    picture = Figure(figsize=size, dpi=110, facecolor="white")
    picture.set_layout_engine("constrained", w_pad=0.12, h_pad=0.1)
    for place, panel in enumerate(panels):
        axes = picture.add_subplot(rows, columns, place + 1)
        looks = cycle(product(("-", "--", ":"), zip(_COLOURS, _MARKERS, strict=True)))
        lines, names = [], []
        for (name, x, y), (dashes, (colour, marker)) in zip(panel.series, looks, strict=False):
            every = max(1, len(x) // 10)
            lines += axes.plot(x, y, ls=dashes, c=colour, marker=marker, ms=4, markevery=every)
            names.append(shortened(printable(name), 60))
        if panel.best:
            lines += axes.plot(*panel.best[1:], "o", ms=11, mfc="none", mec=scale.INK, mew=1.4)
            names.append(panel.best[0])
        if panel.level:
            lines.append(axes.axhline(panel.level[1], color=scale.MUTED, linestyle="--"))
            names.append(panel.level[0])
        if panel.zero:
            axes.axhline(0, color=scale.MUTED, linewidth=0.7, zorder=1)
        if panel.counts:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_title(panel.title, loc="left", size=11)
        axes.set(xlabel=panel.x, ylabel=panel.y)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8ebee", linewidth=0.7)
        axes.set_axisbelow(True)
        # Below the axes it hides no line. Names are set afterwards, as "_a" would be dropped.
        key = axes.legend(
            lines, ["-"] * len(lines), loc="upper left", bbox_to_anchor=(0, -0.19), frameon=False
        )
        for text, name in zip(key.get_texts(), names, strict=True):
            text.set(text=name, size=9, **PLAIN)
    return picture
