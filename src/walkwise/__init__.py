"""Exact walk and subgraph relevance (GNN-LRP) for unmodified PyTorch Geometric models."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from walkwise._errors import (
    InvalidArgumentError,
    MissingExtraError,
    UnsupportedModelError,
    WalkwiseError,
    WalkwiseWarning,
)

if _TYPE_CHECKING:
    from walkwise._api.check import Report, check
    from walkwise._api.explain import explain
    from walkwise._api.extending import frozen, register_rule
    from walkwise._api.relevance import Relevance
    from walkwise._api.results import Subgraphs, Walks
    from walkwise._budget import set_memory_budget
    from walkwise._rules import Gamma

__all__ = [
    "Gamma",
    "InvalidArgumentError",
    "MissingExtraError",
    "Relevance",
    "Report",
    "Subgraphs",
    "UnsupportedModelError",
    "Walks",
    "WalkwiseError",
    "WalkwiseWarning",
    "check",
    "explain",
    "frozen",
    "register_rule",
    "set_memory_budget",
]

# Imported on first use, so that `walkwise --help` does not wait for torch.
_HOMES = {
    "Gamma": "_rules",
    "Relevance": "_api.relevance",
    "Subgraphs": "_api.results",
    "Walks": "_api.results",
    "Report": "_api.check",
    "check": "_api.check",
    "explain": "_api.explain",
    "frozen": "_api.extending",
    "register_rule": "_api.extending",
    "set_memory_budget": "_budget",
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("batch", "chem", "evaluate", "plot", "pyg"):
            return _import_module(f"walkwise.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'walkwise' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"walkwise.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
