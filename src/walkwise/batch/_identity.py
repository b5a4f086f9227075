"""Describes a function or an option so that another process can tell whether it is the same."""

import dataclasses
import hashlib
import inspect
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Any

from torch import nn


def describe(value: Any) -> Any:
    """Plain values as they are, and for the rest a name and a hash."""
    if isinstance(value, str | int | bool | None):
        return value
    name = getattr(value, "__qualname__", type(value).__qualname__)
    home = getattr(getattr(value, "func", value), "__module__", None)
    digest = hashlib.sha256(repr(_outline(value, home, frozenset())).encode())
    return f"{name} {digest.hexdigest()[:16]}"


def _outline(value: Any, home: str | None, above: frozenset[int]) -> Any:
    """Follows code within the module `home`. Objects that it does not know count by their class."""
    if isinstance(value, str | bytes | int | float | range | PurePath | None):
        return value
    if id(value) in above:
        return "cycle"
    inner = partial(_outline, home=home, above=above | {id(value)})
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, Set):  # Their order differs between processes.
        return sorted(repr(inner(part)) for part in value)
    if isinstance(value, Mapping):
        return inner(list(value.items()))
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if isinstance(value, CodeType):  # with no file or line, so that comments may change
        return inner([value.co_code, value.co_consts, value.co_names])
    if isinstance(value, FunctionType) and value.__module__ == home:
        return inner([value.__code__, value.__defaults__, value.__kwdefaults__, *_read_by(value)])
    if isinstance(value, FunctionType | type):
        return value.__qualname__
    return [type(value).__qualname__, inner(_state(value, home))]


def _state(value: Any, home: str | None) -> Any:
    if isinstance(value, nn.Module):
        return repr(value)
    if hasattr(type(value), "tolist"):
        return value.tolist()
    if hasattr(type(value), "ToBinary"):  # an RDKit molecule or pattern
        return value.ToBinary()
    if type(value).__module__ == home or dataclasses.is_dataclass(value):
        methods = [part for part in vars(type(value)).values() if isinstance(part, FunctionType)]
        return [getattr(value, "__dict__", None), methods]
    return None


def _read_by(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += [part for part in code.co_consts if isinstance(part, CodeType)]
        yield from (function.__globals__.get(name) for name in code.co_names)
