"""Gives a graph the number types that a model takes. Training loops often call `.float()`."""

import copy
from collections.abc import Callable
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

_T = TypeVar("_T")
Floats = tuple[str, ...]

# The inputs to pass as floats though they are integers, in the order in which that is tried.
_TRIES: tuple[Floats, ...] = ((), ("x", "edge_attr"), ("x",), ("edge_attr",))


def number_like(model: nn.Module) -> Tensor:
    """A zero with the precision and the device of the model."""
    tensors = chain(model.parameters(), model.buffers())
    return next((t for t in tensors if t.is_floating_point()), torch.zeros(())).new_zeros(())


def cast(data: Any, like: Tensor, floats: Floats) -> Any:
    """A copy on the device of `like`. Its floats, and the named integers, take that precision."""
    data = copy.copy(data)
    for store in data.stores:
        for name, value in store.items():
            if isinstance(value, Tensor):
                is_float = value.is_floating_point() or name in floats
                store[name] = value.to(like if is_float else like.device)
    return data


def first_that_fits(work: Callable[[Floats], _T]) -> tuple[Floats, _T]:
    errors = []
    for floats in _TRIES:
        try:
            return floats, work(floats)
        except RuntimeError as error:
            errors.append(error)
    # Any other complaint says more than one about types, which a later try got past.
    raise next((error for error in errors if "type" not in str(error)), errors[0])
