"""Puts a state dict into a model: all of it, or the model is refused."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from walkwise._errors import InvalidArgumentError
from walkwise._io.columns import listed

# What a Lightning module keeps beside the model, such as a loss's class weights.
_TRAINING = re.compile(r"[^.]*(loss|criterion|metric)", re.IGNORECASE)


def load_weights(model: nn.Module, state: Mapping[str, Any], path: Path) -> None:
    own = model.state_dict(keep_vars=True)
    given, outside = _renamed(state, own)
    # safetensors keeps one name of a shared tensor.
    shared = {id(own[name]): value for name, value in given.items() if name in own}
    given = {name: shared[id(value)] for name, value in own.items() if id(value) in shared} | given
    misshapen = [
        f"{name} is {list(value.shape)} in the file and {list(own[name].shape)} in the model"
        for name, value in given.items()
        if _has_shape(value) and _has_shape(own.get(name)) and value.shape != own[name].shape
    ]
    faults = misshapen[:5] + [f"{len(misshapen) - 5} more shapes differ"] * (len(misshapen) > 5)
    if missing := [name for name in own if name not in given]:
        faults.append(f"the file lacks {listed(missing)}")
    if extra := outside + [name for name in given if name not in own]:
        faults.append(f"the model lacks {listed(extra)}")
    if not faults:
        try:
            model.load_state_dict(given)
        except (RuntimeError, ValueError) as error:  # from a lazy module, or a hook
            faults.append(" ".join(str(error).split()))
    if faults:
        raise InvalidArgumentError(
            f"the weights in {path} do not fit {type(model).__name__}: {'; '.join(faults)}"
        )


def _has_shape(value: Any) -> bool:
    return torch.is_tensor(value) and not nn.parameter.is_lazy(value)


def _uncompiled(name: str) -> str:
    return name.replace("_orig_mod.", "")


def _renamed(state: Mapping[str, Any], own: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The state under the model's names, and the names outside the wrapper that held the model."""
    names = {_uncompiled(name): name for name in own}
    state = {_uncompiled(name): value for name, value in state.items()}
    votes = Counter({"": 0})
    for name in state:
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", name))]
        votes.update(name[:start] for start in starts if name[start:] in names)
    prefix = max(votes, key=lambda prefix: (votes[prefix], -len(prefix)))
    inside = {n.removeprefix(prefix): value for n, value in state.items() if n.startswith(prefix)}
    outside = [n for n in state if not n.startswith(prefix) and not _TRAINING.match(n)]
    return {names.get(name, name): value for name, value in inside.items()}, outside
