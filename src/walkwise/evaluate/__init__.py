"""Measures how faithful a node ranking is, whichever explainer made it."""

from walkwise.evaluate._curves import Curves, curves
from walkwise.evaluate._rankings import ranking

__all__ = ["Curves", "curves", "ranking"]
