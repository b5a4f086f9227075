"""The tables that queries return."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Walks:
    """A table of walks.

    Attributes:
        nodes: ``[W, L + 1]``, from the input side to the output side.
        relevance: ``[W]``.
        exact: False if a search ran out of budget, so that better walks may exist.
        coverage: Their summed relevance over that of all walks; NaN if that is 0.
    """

    nodes: Tensor
    relevance: Tensor
    exact: bool
    coverage: float

    def __len__(self) -> int:
        return len(self.relevance)


@dataclass(frozen=True, eq=False)
class Subgraphs:
    """Connected sets that do not overlap, best first.

    Attributes:
        nodes: ``[K, size]``.
        relevance: ``[K]``.
        exact: True if all connected sets were tried, and False after a beam search.
    """

    nodes: Tensor
    relevance: Tensor
    exact: bool

    def __len__(self) -> int:
        return len(self.relevance)
