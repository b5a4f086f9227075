"""The one colour scale, and how its numbers are written."""

import math
from collections.abc import Iterable

import numpy as np

Colour = tuple[float, float, float]

# The middle of ColorBrewer's RdBu, which is safe for colour-blind readers. Its dark ends are kept
# for lines, so that black text can be read on every fill.
STOPS = ("#4393c3", "#92c5de", "#d1e5f0", "#f7f7f7", "#fddbc7", "#f4a582", "#d6604d")
POSITIVE, NEGATIVE = "#b2182b", "#2166ac"
INK, MUTED, FAINT, CHOSEN = "#1c2128", "#59636e", "#b6bdc6", "#fbdc6a"


def channels(colour: str) -> Colour:
    red, green, blue = bytes.fromhex(colour[1:])
    return red / 255, green / 255, blue / 255


def fill(value: float, limit: float) -> str:
    """The colour of `value` on the scale from −`limit` to `limit`. Grey if it is NaN."""
    if math.isnan(value):
        return FAINT
    places = np.linspace(-1, 1, len(STOPS))
    mixed = (np.interp(value / limit, places, c) for c in zip(*map(channels, STOPS), strict=True))
    return "#" + bytes(round(255 * channel) for channel in mixed).hex()


def stroke(value: float) -> str:
    return POSITIVE if value > 0 else NEGATIVE if value < 0 else MUTED


def limit_of(values: Iterable[float]) -> float:
    """The end of a scale that holds all of `values`; 1 if they are all zero."""
    return float(max(filter(math.isfinite, map(abs, values)), default=0.0)) or 1.0


def signed(value: float) -> str:
    digits = f"{value:+,.0f}" if 99.95 <= abs(value) < 1e7 else f"{value:+#.3g}"
    return digits.replace("-", "−") if value else "0"
