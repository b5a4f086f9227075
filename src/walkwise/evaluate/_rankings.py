"""Node rankings: made from scores, and checked."""

import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Set, Sized
from typing import Any

import torch
from torch import Tensor

from walkwise._api.arguments import node_ids
from walkwise._errors import InvalidArgumentError

Order = Iterable[int] | Tensor
Scores = Iterable[float] | Tensor


def ranking(scores: Scores) -> Tensor:
    """``[N]``: the node ids by falling score. Ties go to the lowest id.

    Args:
        scores: ``[N]``, or ``[N, 1]`` as PyG's node masks are.
    """
    return checked_scores(scores).argsort(descending=True, stable=True)


def checked_scores(scores: Any, name: str = "scores") -> Tensor:
    """``[N]``, in float64 on the CPU."""
    try:
        values = torch.as_tensor(scores, dtype=torch.float64, device="cpu").detach()
    except (TypeError, ValueError, RuntimeError):
        raise InvalidArgumentError(
            f"{name} must be one number for each node; got {reprlib.repr(scores)}"
        ) from None
    if values.dim() == 0 or values.shape[1:] not in ((), (1,)):
        raise InvalidArgumentError(
            f"{name} must be one number for each node; got the shape {list(values.shape)}"
            + (", so sum over the features first" if values.dim() == 2 else "")
        )
    values = values.flatten()
    for node in values.isnan().nonzero()[:1]:
        raise InvalidArgumentError(f"{name} must be numbers, but node {int(node)} has nan")
    return values


def checked_order(order: Any, count: int | None = None, name: str = "order") -> Tensor:
    """``[N]``, on the CPU: each id below `count` once. None takes the order's own length."""
    if isinstance(order, Tensor):
        order = order.tolist()
    if not isinstance(order, Iterable) or isinstance(order, Set | Mapping | str):
        raise InvalidArgumentError(
            f"{name} must be a sequence of node ids; got {reprlib.repr(order)}"
        )
    order = order if isinstance(order, Sized) else list(order)
    if any(isinstance(node, float) for node in order):
        raise InvalidArgumentError(
            f"{name} must hold node ids; got {reprlib.repr(order)}. "
            "walkwise.evaluate.ranking turns scores into ids"
        )
    count = len(order) if count is None else count
    ids = node_ids(order, count, f" in {name}", masks=False)
    if len(set(ids)) < len(ids):
        node, times = Counter(ids).most_common(1)[0]
        raise InvalidArgumentError(
            f"{name} must list each node once; {node} is there {times} times"
        )
    if len(ids) < count:
        raise InvalidArgumentError(f"{name} must list all {count} nodes; it has {len(ids)}")
    return torch.tensor(ids, dtype=torch.long)
