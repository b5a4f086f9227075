"""Reads a file of weights. It runs no code from the file unless that is allowed."""

import argparse
import pickle
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from walkwise._errors import InvalidArgumentError
from walkwise._extras import require
from walkwise._io import limits
from walkwise._io.code import make_importable, running
from walkwise._io.columns import listed

_WRAPPERS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")


class _Unread(argparse.Namespace):
    """Stands in for whatever else a checkpoint holds, such as its hyperparameters."""

    def __new__(cls, *arguments: Any) -> "_Unread":
        return super().__new__(cls)

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_checkpoint(
    path: Path, allow_pickle: bool, home: ModuleType | None
) -> nn.Module | Mapping[str, Any]:
    """A state dict, or a whole model. `home` has the classes that a pickle may name."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InvalidArgumentError(f"cannot read the weights {path}: {error.strerror}") from error
    if start[8:9] == b"{":
        return _safetensors(path)
    if start.startswith(b"version https://git-lfs"):
        raise InvalidArgumentError(f"{path} is a Git LFS pointer; fetch it with `git lfs pull`")
    if not start.startswith((b"PK", b"\x80")):
        raise InvalidArgumentError(f"{path} is neither a safetensors file nor a torch checkpoint")
    if start.startswith(b"PK"):
        limits.check_archive(path, limits.IN_MEMORY)
    content = _unpickled(path, home) if allow_pickle else _weights_only(path)
    return _unwrapped(content, path)


def _safetensors(path: Path) -> Mapping[str, Any]:
    require("Reading safetensors", "safetensors")
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(path)
    except SafetensorError as error:
        raise InvalidArgumentError(f"cannot read the weights {path}: {error}") from error


def _needs_pickle(path: Path) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{path} holds a whole pickled model or other Python objects, and loading those can run "
        "any code. If you trust the file, pass --allow-pickle; or save model.state_dict() instead"
    )


def _weights_only(path: Path) -> Any:
    try:
        zipped = zipfile.is_zipfile(path)
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
        # torch fills only plain dictionaries, and Lightning's AttributeDict is filled as one.
        inert: list[Any] = [
            (OrderedDict if n.lower().endswith("dict") else _Unread, n) for n in names
        ]
        with torch.serialization.safe_globals(inert), warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise _needs_pickle(path) from error
    except Exception as error:  # a damaged file can fail anywhere in torch
        if "torchscript" in str(error).lower():
            raise _needs_pickle(path) from error
        raise InvalidArgumentError(f"cannot read the weights {path}: {error!r}") from error


def _unpickled(path: Path, home: ModuleType | None) -> Any:
    homes = () if home is None else ("__main__", Path(str(home.__file__)).stem)

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if module in homes and hasattr(home, name):
                return getattr(home, name)
            try:
                return super().find_class(module, name)
            except (AttributeError, ImportError) as error:
                raise InvalidArgumentError(
                    f"{path} needs {module}.{name}, which cannot be imported; pass the file that "
                    f"defines it as --model FILE.py:{name}, and this one as --weights"
                ) from error

    redirected = ModuleType("pickle")
    vars(redirected).update(Unpickler=Unpickler, load=pickle.load)
    if home is None:
        make_importable(path.resolve().parent)
    with running(path):
        return torch.load(path, map_location="cpu", weights_only=False, pickle_module=redirected)


def _is_state(content: Any) -> bool:
    if not isinstance(content, Mapping) or not content:
        return False
    return all(
        isinstance(name, str) and (torch.is_tensor(value) or name.endswith("_extra_state"))
        for name, value in content.items()
    )


def _unwrapped(content: Any, path: Path) -> nn.Module | Mapping[str, Any]:
    if isinstance(content, nn.Module):
        return content
    if isinstance(content, _Unread):
        raise _needs_pickle(path)
    if not isinstance(content, Mapping):
        raise InvalidArgumentError(f"{path} holds a {type(content).__name__}, not a state dict")
    if _is_state(content):
        return content
    for name in _WRAPPERS:
        if isinstance(content.get(name), Mapping | nn.Module):
            return _unwrapped(content[name], path)
    inner = [value for value in content.values() if _is_state(value)]
    if len(inner) == 1:
        return _unwrapped(inner[0], path)
    if not inner and any(isinstance(value, _Unread) for value in content.values()):
        raise _needs_pickle(path)
    raise InvalidArgumentError(
        f"cannot tell which entry of {path} holds the weights: {listed(list(map(str, content)))}; "
        "save them alone, or under 'state_dict'"
    )
