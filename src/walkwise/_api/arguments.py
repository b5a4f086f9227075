"""Checks what users pass to queries. The engines trust what comes out of here."""

import operator
import reprlib
import warnings
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from walkwise._engine.sets import Sets
from walkwise._errors import InvalidArgumentError, WalkwiseWarning

Types = dict[str | None, range]
_ONLY_INT = {int}


def checked_alpha(alpha: Any) -> float:
    try:
        if 0 <= alpha <= 1:
            return float(alpha)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise InvalidArgumentError(f"alpha must be a number from 0 to 1; got {alpha!r}")


def checked_alphas(alphas: Any, *, at_least: int = 0) -> tuple[float, ...]:
    given = alphas.tolist() if hasattr(alphas, "tolist") else alphas
    if isinstance(given, Iterable) and len(values := tuple(map(checked_alpha, given))) >= at_least:
        return values
    raise InvalidArgumentError(f"alphas must be a list of numbers from 0 to 1; got {alphas!r}")


def checked_count(name: str, count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise InvalidArgumentError(f"{name} must be an integer of at least 1; got {count!r}")
    return int(count)


def checked_choice(name: str, choice: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(choice, str) or choice not in choices:
        raise InvalidArgumentError(f"{name} must be one of {list(choices)}; got {choice!r}")
    return choice


def _out_of_range(node: int, count: int, where: str = "") -> InvalidArgumentError:
    return InvalidArgumentError(
        f"node {node}{where} is out of range: there are {count} nodes, numbered 0 to {count - 1}"
    )


def _doubt_mask(ids: Tensor | NDArray[Any], count: int) -> None:
    if count > 2 and ids.shape[-1:] == (count,) and "int" in str(ids.dtype) and (ids <= 1).all():
        warnings.warn(
            f"these {count} integers are read as the node ids 0 and 1; a mask must be boolean",
            WalkwiseWarning,
            stacklevel=5,
        )


def node_ids(nodes: Any, count: int, where: str = "", *, masks: bool = True) -> list[int]:
    """From an iterable of ids below `count`, or a boolean mask."""
    if type(nodes) is not list:
        if isinstance(nodes, Tensor | np.ndarray):
            if nodes.ndim > 1:
                raise InvalidArgumentError(
                    f"nodes{where} must have one dimension; got the shape {list(nodes.shape)}"
                )
            if masks:
                _doubt_mask(nodes, count)
            nodes = nodes.tolist()
        if not isinstance(nodes, Iterable) or isinstance(nodes, str | bytes | Mapping):
            raise InvalidArgumentError(
                f"nodes{where} must be an iterable of node ids or a boolean mask; got {nodes!r}"
            )
        nodes = list(nodes)
    if not nodes:
        return []
    if set(map(type, nodes)) != _ONLY_INT:
        nodes = [n.tolist() if isinstance(n, Tensor | np.generic) else n for n in nodes]
        if masks and all(type(node) is bool for node in nodes):
            if len(nodes) != count:
                raise InvalidArgumentError(
                    f"the mask{where} has {len(nodes)} entries, but there are {count} nodes"
                )
            return [node for node, chosen in enumerate(nodes) if chosen]
        for node in nodes:
            if type(node) is bool or not hasattr(node, "__index__"):
                raise InvalidArgumentError(
                    f"node ids{where} must be integers; got {reprlib.repr(node)}"
                )
        nodes = list(map(operator.index, nodes))
    if min(nodes) < 0 or max(nodes) >= count:
        raise _out_of_range(next(node for node in nodes if not 0 <= node < count), count, where)
    return nodes  # type: ignore[no-any-return]


def _type_ids(kind: Any, types: Types) -> range:
    if kind not in types:
        raise InvalidArgumentError(f"there is no node type {kind!r}; there are {list(types)}")
    return types[kind]


def node_set(nodes: Any, types: Types, where: str = "") -> list[int]:
    """One set, by type in a heterogeneous graph, as ids across the types."""
    if None in types:
        return node_ids(nodes, len(types[None]), where)
    if isinstance(nodes, Tensor):  # as the searches return them
        return node_ids(nodes, sum(map(len, types.values())), where)
    if not isinstance(nodes, Mapping):
        if isinstance(nodes, Iterable) and not list(nodes):
            return []
        raise InvalidArgumentError(
            f"the graph is heterogeneous, so give nodes{where} as a dictionary by type, of "
            f"{list(types)}; got {reprlib.repr(nodes)}"
        )
    found = []
    for kind, part in nodes.items():
        ids = _type_ids(kind, types)
        found += [ids[node] for node in node_ids(part, len(ids), f" of type {kind!r}{where}")]
    return found


def is_sound_tensor(sets: Any, types: Types) -> bool:
    """Whether `node_sets` would take it without a word. It is checked on its own device."""
    if not isinstance(sets, Tensor) or None not in types or sets.dim() != 2 or not sets.numel():
        return False
    count = len(types[None])
    if sets.dtype is torch.bool:
        return sets.shape[1] == count
    is_ids = sets.dtype in (torch.long, torch.int) and sets.shape[1] != count
    return is_ids and bool(((sets >= 0) & (sets < count)).all())


def node_sets(sets: Any, types: Types) -> Sets:
    """Many sets: a list of them, an integer array ``[Q, k]`` or a boolean array ``[Q, N]``."""
    count = len(types.get(None, ()))
    if isinstance(sets, Tensor | np.ndarray) and None in types:
        return _from_array(sets.numpy(force=True) if isinstance(sets, Tensor) else sets, count)
    if not isinstance(sets, Iterable) or isinstance(sets, str | Mapping):
        raise InvalidArgumentError(f"sets must be a list of node sets; got {reprlib.repr(sets)}")
    sets = list(sets)
    if None in types and (plain := _from_plain_lists(sets, count)) is not None:
        return plain
    sets = [node_set(nodes, types, f" in set {at}") for at, nodes in enumerate(sets)]
    members = np.fromiter(chain.from_iterable(sets), np.int64)
    return Sets(np.cumsum([0, *map(len, sets)], dtype=np.int64), members)


def _from_plain_lists(sets: list[Any], count: int) -> Sets | None:
    """The usual case, with few passes in Python. It leaves all else, and all errors, alone."""
    if not set(map(type, sets)) <= {list, tuple, set, frozenset, range}:
        return None
    ids: list[Any] = reduce(operator.iadd, sets, [])
    if operator.countOf(map(type, ids), int) != len(ids):
        return None
    try:
        members = np.fromiter(ids, np.int64, len(ids))
    except OverflowError:
        return None
    if len(ids) and not 0 <= members.min() <= members.max() < count:
        return None
    return Sets(np.fromiter(chain([0], map(len, sets)), np.int64, len(sets) + 1).cumsum(), members)


def _from_array(sets: NDArray[Any], count: int) -> Sets:
    if sets.ndim != 2 or (sets.size and sets.dtype.kind not in "iub"):
        raise InvalidArgumentError(
            "an array of sets must be integers [sets, size] or booleans [sets, nodes]; "
            f"got {sets.dtype} of shape {list(sets.shape)}"
        )
    if sets.dtype.kind == "b":
        if sets.shape[1] != count:
            raise InvalidArgumentError(
                f"the masks have {sets.shape[1]} entries each, but there are {count} nodes"
            )
        return Sets(np.concatenate([[0], sets.sum(1).cumsum()]), sets.nonzero()[1])
    _doubt_mask(sets, count)
    if sets.size and not 0 <= sets.min() <= sets.max() < count:
        at, place = np.argwhere((sets < 0) | (sets >= count))[0]
        raise _out_of_range(sets[at, place], count, f" in set {at}")
    return Sets(np.arange(len(sets) + 1) * sets.shape[1], np.array(sets, np.int64).ravel())


def walk_nodes(nodes: Any, types: Types, count: int, hops: int) -> list[int]:
    """One walk: ids across the types, below `count`, or pairs of a type and an id."""
    if None not in types and isinstance(nodes, list | tuple):
        nodes = [
            node_set({node[0]: node[1:]}, types)[0] if isinstance(node, tuple) else node
            for node in nodes
        ]
    if isinstance(nodes, set | frozenset):
        raise InvalidArgumentError(f"a walk has an order, so it cannot be a set; got {nodes!r}")
    ids = node_ids(nodes, count, masks=False)
    if len(ids) != hops + 1:
        raise InvalidArgumentError(
            f"a walk has {hops + 1} nodes, as the model makes {hops} hops; "
            f"got {len(ids)}: {reprlib.repr(ids)}"
        )
    return ids
