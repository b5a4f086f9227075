"""Molecules as graphs whose node i is RDKit's atom i."""

from walkwise.chem._graphs import to_graph
from walkwise.chem._parsing import matches

__all__ = ["matches", "to_graph"]
