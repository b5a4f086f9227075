"""One small function for each torch operation that relevance can pass. Importing registers them."""

from walkwise._lowering.operations import (
    activations,
    arithmetic,
    indexing,
    matrices,
    norms,
    reductions,
    shapes,
)

__all__ = ["activations", "arithmetic", "indexing", "matrices", "norms", "reductions", "shapes"]
