"""Writes what one run and its lowering did as Python, with a gap for each number."""

import dataclasses
from enum import Enum
from typing import Any

import torch
from torch import Tensor

from walkwise._program.site import Site

GAP = "§"
_CONSTANTS = (
    *(str, bool, type(None), type(...), Enum, Site),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)


class UnplannableError(Exception):
    """The run did something that a script cannot check or repeat."""


class Script:
    """Statements that return None unless all that was looked at is as it was.

    No text of the user's gets into them: strings and other constants are named by their number.

    Attributes:
        numbers: What fills the gaps in `lines`, in order.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers: list[float] = []
        self.constants: dict[tuple[type, Any], str] = {}
        self._names: dict[int, str] = {}
        self._named: list[object] = []  # kept alive, so that each id stays theirs

    def name(self, value: object) -> str | None:
        return self._names.get(id(value))

    def bind(self, expression: str, value: object) -> str:
        name = self._names[id(value)] = f"t{len(self._named)}"
        self._named.append(value)
        self.lines.append(f"{name} = {expression}")
        return name

    def close(self) -> None:
        """Lets go of the run's tensors."""
        self._names.clear()
        self._named.clear()

    def require(self, condition: str) -> None:
        self.lines.append(f"if not {condition}: return None")

    def constant(self, value: Any) -> str:
        return self.constants.setdefault((type(value), value), f"c{len(self.constants)}")

    def write(self, value: Any) -> str:
        """An expression that makes the value again. It must get into the next line, in order."""
        kind = type(value)
        if kind in (int, float):
            self.numbers.append(value)
            return GAP
        if name := self.name(value):
            return name
        if isinstance(value, _CONSTANTS):
            return self.constant(value)
        if kind in (slice, range):
            return self.call(kind, (value.start, value.stop, value.step))
        if kind is dict:
            return f"{{{', '.join(f'{self.write(k)}: {self.write(v)}' for k, v in value.items())}}}"
        if isinstance(value, tuple | list):
            items = "".join(f"{self.write(item)}, " for item in value)
            if hasattr(kind, "_fields"):  # quicker than its constructor
                return f"tuple.__new__({self.constant(kind)}, ({items}))"
            return f"[{items}]" if kind is list else f"({items})"
        if dataclasses.is_dataclass(value):
            return self.call(kind, [getattr(value, f.name) for f in dataclasses.fields(value)])
        raise UnplannableError(f"a {kind.__name__} of unknown origin")

    def call(self, function: Any, args: Any, kwargs: dict[str, Any] | None = None) -> str:
        arguments = [self.write(argument) for argument in args]
        arguments += [f"{name}={self.write(value)}" for name, value in (kwargs or {}).items()]
        return f"{self.constant(function)}({', '.join(arguments)})"

    def observe(self, expression: str, value: Any) -> None:
        """Names the new tensors in a value, and requires the rest of it to be the same."""
        if isinstance(value, Tensor):
            if name := self.name(value):
                self.require(f"{expression} is {name}")
            else:
                self.bind(expression, value)
        elif isinstance(value, tuple | list | dict) and has_tensors(value):
            whole = f"v{len(self.lines)}"
            self.require(f"len({whole} := {expression}) == {len(value)}")
            for key in value if isinstance(value, dict) else range(len(value)):
                self.observe(
                    f"{whole}[{key if type(key) is int else self.constant(key)}]", value[key]
                )
        elif value is None or type(value) is bool:
            self.require(f"{expression} is {value}")
        else:
            self.require(f"{expression} == {self.write(value)}")


def has_tensors(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(has_tensors, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Tensor)
