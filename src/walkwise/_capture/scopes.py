"""Reads the module and the user's source line of an operation off the Python stack.

Hooks would tell the module too, but they change the model and slow every call of it.
"""

import re
from inspect import signature
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from walkwise._capture.tape import NO_LINE, ROOT, Line, Scope

_MODULE_CALL = nn.Module._call_impl.__code__
_LIBRARIES = ("torch", "torch_geometric", "walkwise")
_GENERATED = ("_propagate", "_edge_updater")  # modules that PyG writes for each layer class


_USERS_FILES: dict[str, bool] = {}


def _is_users(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__", "")
    is_users = module.partition(".")[0] not in _LIBRARIES and not module.endswith(_GENERATED)
    return _USERS_FILES.setdefault(frame.f_code.co_filename, is_users)


def _is_norm(name: str) -> bool:
    return re.search(r"(?<!Batch)Norm(\dd|ali[sz]ation|Layer)?$", name) is not None


# Weak, as a parametrised module has a class of its own, which holds it.
_TRAITS: WeakKeyDictionary[type, tuple[bool, ...]] = WeakKeyDictionary()


def _traits(cls: Any) -> tuple[bool, ...]:
    passing = issubclass(cls, MessagePassing)
    return (
        passing,
        passing and "hyperedge_index" in signature(cls.forward).parameters,
        any(_is_norm(base.__name__) for base in cls.__mro__),
        issubclass(cls, nn.RNNBase | nn.RNNCellBase),
        issubclass(cls, torch.jit.ScriptModule),
    )


class Scopes:
    """Valid while the frame `outermost`, which calls the model, is running."""

    def __init__(self, paths: dict[nn.Module, str], frozen: set[nn.Module]) -> None:
        self._paths, self._frozen = paths, frozen
        # While a module runs, the frames around it stand still. A call that has ended is dropped,
        # as its frame holds its arguments.
        self._calls: dict[FrameType, tuple[Scope, Line | None]] = {}
        self.outermost: FrameType | None = None

    def close(self) -> None:
        self._calls.clear()
        self.outermost = None

    def locate(self, frame: FrameType | None) -> tuple[Scope, Line]:
        """The scope, and the innermost line of the user's; failing that, of the library's layer."""
        scope, line, forward = self._climb(frame)
        if line is None:
            line = (forward.f_code.co_filename, forward.f_lineno) if forward else NO_LINE
        return scope, line

    def _climb(self, frame: FrameType | None) -> tuple[Scope, Line | None, FrameType | None]:
        line, previous, outermost = None, None, self.outermost
        while frame is not None and frame is not outermost:
            code = frame.f_code
            if code is _MODULE_CALL:
                scope, outer_line = self._calls.get(frame) or self._enter(frame)
                while next(reversed(self._calls)) is not frame:
                    self._calls.popitem()
                return scope, line or outer_line, previous
            if line is None:
                is_users = _USERS_FILES.get(code.co_filename)
                if is_users or (is_users is None and _is_users(frame)):
                    line = code.co_filename, frame.f_lineno
            previous, frame = frame, frame.f_back
        self._calls.clear()
        return ROOT, line, None

    def _enter(self, frame: FrameType) -> tuple[Scope, Line | None]:
        (outer, line, _), module = self._climb(frame.f_back), frame.f_locals["self"]
        cls = module.__class__
        traits = _TRAITS.get(cls) or _TRAITS.setdefault(cls, _traits(cls))
        passing, hyper, norm, recurrent, scripted = traits
        if scripted:
            # A script has no frames, so any of its operations may be inside any of its modules.
            norm = any(_is_norm(getattr(part, "original_name", "")) for part in module.modules())
        scope = Scope(
            self._paths.get(module, outer.path),
            passing or outer.passing,
            hyper or outer.hyper,
            norm or outer.norm,
            recurrent,
            outer.frozen or module in self._frozen,
        )
        self._calls[frame] = scope, line
        return scope, line
