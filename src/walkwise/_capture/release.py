"""Lets go of large tensors whose values no rule is likely to read, such as per-edge messages."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_map_only

from walkwise._capture.memory import storage
from walkwise._capture.tape import Node

# In elements. Smaller tensors are not worth the bookkeeping.
LARGE = 1 << 20

# The rules for these need only the shapes of what carries relevance, as a rule.
LINEAR = frozenset(
    {"index_select", "index", "scatter_add", "index_add", "add", "mul", "div", "addmm", "mm"}
)
_REPEATABLE = LINEAR | {"new_zeros", "zeros"}
_NO_VALUE = torch.empty(0)


class StandIn(Tensor):
    """Has the shape and type of a node's value, and computes that again if anything reads it."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: type["StandIn"], node: Node) -> "StandIn":
        like = node.value
        return Tensor._make_wrapper_subclass(
            cls, like.shape, like.stride(), dtype=like.dtype, device=like.device
        )

    def __init__(self, node: Node) -> None:
        # Not the node itself, as a cycle would keep the tape alive until the next collection.
        self._recipe = replace(node, value=_NO_VALUE)

    def computed(self) -> Tensor:
        recipe = self._recipe
        if recipe.value is _NO_VALUE:
            # An ordinary tensor, as the stand-in is, so that views of the two are alike.
            with torch.inference_mode(False), torch.no_grad():
                recipe.value = recipe.replay(lambda parent: parent.value)
        return recipe.value

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(StandIn, StandIn.computed, (args, kwargs or {}))
        return func(*args, **kwargs)


def can_release(node: Node) -> bool:
    value = node.value
    return (
        node.op.name in _REPEATABLE
        and type(value) is Tensor
        and value.is_floating_point()
        and value.layout is torch.strided
        and value.is_contiguous()
        and value.numel() >= LARGE
    )


class Released:
    """Knows released tensors by their memory, in case that the model uses one again."""

    def __init__(self) -> None:
        # While a weak reference is held, no other memory can get the same identity.
        self._nodes: dict[int, tuple[Node, int, StorageWeakRef]] = {}

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def add(self, node: Node) -> None:
        value = node.value
        reference = StorageWeakRef(value.untyped_storage())
        self._nodes[storage(value)] = node, int(value.storage_offset()), reference
        node.value = StandIn(node)

    def restore(self, tensor: Tensor) -> Node | None:
        """Gives its value back to the node on whose memory a tensor lies, if there is one."""
        node, offset, _ = self._nodes.pop(storage(tensor), (None, 0, None))
        if node is None:
            return None
        like = node.value
        seen = tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype
        if seen != (like.shape, like.stride(), offset, like.dtype):
            blank = tensor.new_empty(0, dtype=like.dtype)
            tensor = blank.set_(tensor.untyped_storage(), offset, like.shape, like.stride())
        node.value = tensor
        return node
