"""Matches the user's inputs to the model's `forward`, and picks from what it returns."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData

from walkwise._errors import InvalidArgumentError

_FEATURE_NAMES = ("x", "x_dict", "z")
_ALIASES = {"adj": "adj_t", "adj_t": "adj", "edge_index": "adj_t", "x": "z"}
_MUTABLE = (dict, list, Data, HeteroData)

Pick = int | str | Callable[[Any], Tensor] | None


class _Parameter(NamedTuple):
    name: str
    required: bool
    wants_data: bool = False


@dataclass(frozen=True)
class Call:
    """A call of the model, ready to be made.

    Attributes:
        named: Every input by its name, those inside a `Data` included. The features come first.
        data: The `Data` or `HeteroData` that the user gave, if any.
    """

    model: nn.Module
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    named: dict[str, Any]
    data: Any = None

    def tensors(self) -> Iterator[Tensor]:
        for value in self.named.values():
            for part in value.values() if isinstance(value, dict) else (value,):
                if isinstance(part, Tensor):
                    yield part

    def __call__(self) -> Any:
        # Models assign to the `Data` and the dictionaries that they are given.
        return self.function(
            *map(_shallow, self.args), **{k: _shallow(v) for k, v in self.kwargs.items()}
        )


def _shallow(value: Any) -> Any:
    return copy.copy(value) if type(value) is not Tensor and isinstance(value, _MUTABLE) else value


@lru_cache(maxsize=256)
def _signature(function: Callable[..., Any]) -> tuple[_Parameter, ...]:
    return tuple(
        _Parameter(
            p.name,
            p.default is p.empty,
            "Data" in str(p.annotation) or "Batch" in str(p.annotation),
        )
        for p in inspect.signature(function).parameters.values()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    )


def _parameters(function: Any) -> tuple[_Parameter, ...]:
    if isinstance(function, nn.Module):
        function = getattr(function, "_orig_mod", function).forward  # under torch.compile
    if isinstance(function, torch.ScriptMethod):
        arguments = function.schema.arguments[1:]
        return tuple(_Parameter(a.name, not a.has_default_value()) for a in arguments)
    if inspect.ismethod(function):
        return _signature(function.__func__)[1:]
    return _signature.__wrapped__(function)


def module_of(model: Any) -> nn.Module:
    module = model if isinstance(model, nn.Module) else getattr(model, "__self__", None)
    if not isinstance(module, nn.Module):
        raise InvalidArgumentError(
            f"model must be a torch.nn.Module or one of its methods; got {model!r}"
        )
    return module


def bind(model: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
    module = module_of(model)
    parameters = _parameters(model)
    if not inputs and parameters and parameters[0].name in kwargs:
        kwargs = dict(kwargs)
        inputs = (kwargs.pop(parameters[0].name),)
    if not inputs:
        raise InvalidArgumentError("give the model's inputs after the model, node features first")
    names = [parameter.name for parameter in parameters[: len(inputs)]]
    names += [f"input {at}" for at in range(len(names), len(inputs))]
    named = dict(zip(names, inputs, strict=True)) | kwargs
    data = inputs[0]
    if type(data) is Tensor or not isinstance(data, Data | HeteroData):
        return Call(module, model, inputs, kwargs, named)

    stored = _contents(data)
    del named[names[0]]
    missing = [p for p in parameters[len(inputs) :] if p.name not in kwargs]
    whole = (
        not parameters
        or parameters[0].wants_data
        or (
            parameters[0].name not in _FEATURE_NAMES
            and not any(p.required or p.name == "edge_index" for p in missing)
        )
    )
    if whole:
        # A node type without features usually looks up an embedding by its ids.
        if isinstance(data, HeteroData) and "x" in stored:
            stored["x"] = stored.get("n_id", {}) | stored.get("node_id", {}) | stored["x"]
        return Call(module, model, inputs, kwargs, stored | named, data)
    for name in named.keys() - kwargs.keys():
        if name.removesuffix("_dict") in stored:
            raise InvalidArgumentError(
                f"the input after the data would take the place of its {name}; "
                "pass further inputs, and target, by name"
            )
    first = stored.get(parameters[0].name.removesuffix("_dict"), next(iter(stored.values())))
    kwargs = dict(kwargs)
    for name, required, _ in missing:
        key = name.removesuffix("_dict")
        value = stored.get(key, stored.get(_ALIASES.get(key, "")) if required else None)
        if value is None and required and key == "batch" and isinstance(first, Tensor):
            value = torch.zeros(len(first), dtype=torch.long, device=first.device)
        if value is not None:
            kwargs[name] = value
        elif required and key in ("edge_attr", "edge_weight"):
            kwargs[name] = None
        elif required:
            raise InvalidArgumentError(
                f"forward needs {name!r}, but the data has only {', '.join(stored)}; "
                f"pass it as {name}=..."
            )
    named = {names[0]: first} | named | kwargs
    named |= {
        key: stored[key]
        for key in ("batch", "edge_index")
        if key in stored and key not in named and f"{key}_dict" not in named
    }
    return Call(module, model, (first, *inputs[1:]), kwargs, named, data)


def _contents(data: Any) -> dict[str, Any]:
    """The tensors of a `Data`, or dictionaries of them by type, with the features first."""
    found: dict[str, Any] = {}
    for store in data.stores:
        for name, value in store.items():
            if isinstance(value, Tensor):
                if store._key is None:
                    found[name] = value
                elif isinstance(found.setdefault(name, {}), dict):
                    found[name][store._key] = value
    name = next((name for name in _FEATURE_NAMES if name in found), None)
    if name is None:
        raise InvalidArgumentError(
            f"the data has no node features x, only {', '.join(found) or 'nothing'}"
        )
    return {name: found[name]} | found


def pick_output(result: Any, pick: Pick) -> Tensor:
    """The tensor to explain."""
    if type(result) is Tensor and pick is None and result.is_floating_point():
        return result
    choices: Sequence[Any] = ()
    if isinstance(result, Mapping):
        choices = list(result)
    elif isinstance(result, tuple | list):
        choices = [*range(len(result)), *getattr(result, "_fields", ())]
    if callable(pick):
        result = pick(result)
    elif pick is not None:
        if pick not in choices:
            raise InvalidArgumentError(
                f"output={pick!r} is not in what forward returned"
                + (f"; choose from {choices}" if choices else f", a {type(result).__name__}")
            )
        by_field = isinstance(pick, str) and not isinstance(result, Mapping)
        result = getattr(result, str(pick)) if by_field else result[pick]
    elif len(choices) == 1:
        result = result[choices[0]]
    elif choices:
        raise InvalidArgumentError(
            f"forward returned a {type(result).__name__}; say which part to explain with "
            f"output=, one of {choices}, or a function of the result"
        )
    if not isinstance(result, Tensor) or not result.is_floating_point():
        kind = result.dtype if isinstance(result, Tensor) else type(result).__name__
        raise InvalidArgumentError(
            f"the output must be a floating-point tensor, but it is {kind}; output= chooses a part"
        )
    return result
