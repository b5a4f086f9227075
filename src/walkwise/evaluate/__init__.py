"""Measures how faithful a node ranking is, whichever explainer made it."""

from walkwise.evaluate._curves import Curves, curves
from walkwise.evaluate._randomisation import randomisation
from walkwise.evaluate._rankings import ranking
from walkwise.evaluate._sweep import Sweep, sweep
from walkwise.evaluate._truth import accuracy, auroc

__all__ = ["Curves", "Sweep", "accuracy", "auroc", "curves", "randomisation", "ranking", "sweep"]
