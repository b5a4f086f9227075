"""Compares a ranking with the nodes that are known to matter."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from walkwise._api.arguments import node_ids
from walkwise._errors import InvalidArgumentError
from walkwise.evaluate._rankings import Order, checked_order

Truth = Iterable[int] | Iterable[bool] | Tensor


def accuracy(order: Order, truth: Truth) -> float:
    """The share of all nodes that are marked rightly, if as many are marked as `truth` has.

    Args:
        order: All node ids, best first.
        truth: The nodes that matter, as ids or a boolean mask.
    """
    hits = _hits(order, truth)
    # Each true node that is missed leaves its place to a false one.
    return 1 - 2 * int(hits[int(hits.sum()) :].sum()) / len(hits)


def auroc(order: Order, truth: Truth) -> float:
    """The share of the pairs of a true node and another in which the true one comes first.

    Args:
        order: All node ids, best first.
        truth: The nodes that matter, as ids or a boolean mask.
    """
    hits = _hits(order, truth)
    return float(hits.cumsum(0)[~hits].double().mean() / hits.sum())


def _hits(order: Any, truth: Any) -> Tensor:
    """``[N]``: whether each place of the order holds a true node."""
    ids = checked_order(order)
    true = node_ids(truth, len(ids), " of truth")
    if len(set(true)) < len(true):
        raise InvalidArgumentError(
            "truth lists a node twice; if it is a mask of 0 and 1, make it boolean with .bool()"
        )
    if not 0 < len(true) < len(ids):
        raise InvalidArgumentError(
            f"truth must hold some of the nodes but not all; it has {len(true)} of {len(ids)}"
        )
    return torch.isin(ids, torch.tensor(true))
