"""Reads the module and the user's source line of an operation off the Python stack.

Hooks would tell the module too, but they change the model and slow every call of it.
"""

import re
from functools import cache
from inspect import signature
from types import CodeType, FrameType

import torch
from torch import nn
from torch_geometric.nn import MessagePassing

from walkwise._capture.tape import ROOT, Scope

_MODULE_CALL = nn.Module._call_impl.__code__
_LIBRARIES = ("torch", "torch_geometric", "walkwise")
_GENERATED = ("_propagate", "_edge_updater")  # modules that PyG writes for each layer class


def _is_norm(name: str) -> bool:
    return re.search(r"(?<!Batch)Norm(\dd|ali[sz]ation|Layer)?$", name) is not None


@cache
def _traits(cls: type[nn.Module]) -> tuple[bool, bool, bool]:
    passing = issubclass(cls, MessagePassing)
    return (
        passing,
        passing and "hyperedge_index" in signature(cls.forward).parameters,
        any(_is_norm(base.__name__) for base in cls.__mro__),
    )


class Scopes:
    """Valid while the frame `outermost`, which calls the model, is running."""

    def __init__(self, paths: dict[nn.Module, str], frozen: set[nn.Module]) -> None:
        self._paths, self._frozen = paths, frozen
        self._known: dict[FrameType, Scope] = {}
        self._is_users: dict[CodeType, bool] = {}
        self.outermost: FrameType | None = None

    def close(self) -> None:
        self._known.clear()
        self.outermost = None

    def locate(self, frame: FrameType | None) -> tuple[Scope, tuple[str, int]]:
        """The scope, and the innermost line of the user's; failing that, of the library's layer."""
        scope, previous, line = None, None, ("", 0)
        while frame is not None and frame is not self.outermost:
            code = frame.f_code
            if code is _MODULE_CALL:
                if scope is None:
                    scope = self._known.get(frame) or self._enter(frame)
                    if previous is not None:
                        line = previous.f_code.co_filename, previous.f_lineno
            else:
                is_users = self._is_users.get(code)
                if is_users is None:
                    name = frame.f_globals.get("__name__", "")
                    is_library = name.partition(".")[0] in _LIBRARIES or name.endswith(_GENERATED)
                    is_users = self._is_users[code] = not is_library
                if is_users:
                    return scope or self._scope(frame), (code.co_filename, frame.f_lineno)
            previous, frame = frame, frame.f_back
        return scope or ROOT, line

    def _scope(self, frame: FrameType | None) -> Scope:
        while frame is not None and frame is not self.outermost:
            if frame.f_code is _MODULE_CALL:
                return self._known.get(frame) or self._enter(frame)
            frame = frame.f_back
        return ROOT

    def _enter(self, frame: FrameType) -> Scope:
        outer, module = self._scope(frame.f_back), frame.f_locals["self"]
        passing, hyper, norm = _traits(type(module))
        if isinstance(module, torch.jit.ScriptModule):
            # A script has no frames, so any of its operations may be inside any of its modules.
            norm = any(_is_norm(getattr(part, "original_name", "")) for part in module.modules())
        scope = self._known[frame] = Scope(
            self._paths.get(module, outer.path),
            passing or outer.passing,
            hyper or outer.hyper,
            norm or outer.norm,
            outer.frozen or module in self._frozen,
        )
        return scope
