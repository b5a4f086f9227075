"""Pictures of explanations, and an interactive report."""

from walkwise.plot._charts import alpha_curve, curves, sweep
from walkwise.plot._pictures import graph, molecule, sentence
from walkwise.plot._report import report
from walkwise.plot._saving import Svg, save

__all__ = [
    "Svg",
    "alpha_curve",
    "curves",
    "graph",
    "molecule",
    "report",
    "save",
    "sentence",
    "sweep",
]
