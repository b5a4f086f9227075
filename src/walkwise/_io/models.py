"""Loads the model that --model and --weights name."""

import hashlib
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from walkwise._errors import InvalidArgumentError, WalkwiseWarning
from walkwise._io.checkpoints import read_checkpoint
from walkwise._io.code import load_module, member, running, split_spec
from walkwise._io.weights import load_weights

_CHECKPOINTS = (".pt", ".pth", ".ckpt", ".pkl", ".bin", ".safetensors")


class _Draws(TorchFunctionMode):
    """Remembers how each random tensor began, to tell a weight that was never trained or loaded."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[tuple[float, ...]] = set()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name.endswith(("uniform_", "normal_")) or name in ("rand", "randn"):
            self.seen.add(_beginning(result))
        return result

    def made_most_of(self, model: nn.Module) -> bool:
        weights = [p for p in model.parameters() if not nn.parameter.is_lazy(p) and p.dim() > 1]
        return 2 * sum(_beginning(weight) in self.seen for weight in weights) > len(weights)


def _beginning(tensor: torch.Tensor) -> tuple[float, ...]:
    return () if tensor.is_meta else tuple(tensor.detach().flatten()[:8].tolist())


def load_model(spec: str, weights: Path | None = None, *, allow_pickle: bool = False) -> nn.Module:
    """The model, in eval mode on the CPU. It runs the user's file.

    Args:
        spec: FILE.py:NAME, where NAME is a module or builds one without arguments. FILE.py means
            FILE.py:model, and FOLDER means FOLDER/model.py:model. Or a whole pickled model.
        weights: A safetensors file, or a torch or Lightning checkpoint.
        allow_pickle: Whether the checkpoint may run code.
    """
    spec = str(spec)
    given = Path(spec).expanduser()
    if given.suffix.lower() in _CHECKPOINTS and not given.is_dir():
        model = _whole(given, weights, allow_pickle)
    else:
        if ".py" not in spec and not given.exists():
            raise InvalidArgumentError(
                f"there is no file or folder {given}; --model takes FILE.py:NAME, or a folder "
                "from `walkwise train`"
            )
        if given.is_dir():
            spec = str(given / "model.py")
        spec += ":model" if spec.endswith(".py") else ""
        model = _from_code(*split_spec(spec, "--model"), weights, allow_pickle)
    model.cpu().eval()  # a user's own `train` may return nothing
    return model


def _whole(path: Path, weights: Path | None, allow_pickle: bool) -> nn.Module:
    model = read_checkpoint(path, allow_pickle, None)
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(
            f"{path} holds weights only; pass it as --weights, and the code as --model FILE.py:NAME"
        )
    if weights is not None:
        load_weights(model, _state(read_checkpoint(Path(weights), allow_pickle, None)), weights)
    return model


def _state(saved: nn.Module | Mapping[str, Any]) -> Mapping[str, Any]:
    return saved.state_dict() if isinstance(saved, nn.Module) else saved


def _from_code(path: Path, name: str, weights: Path | None, allow_pickle: bool) -> nn.Module:
    if weights is None:
        with _Draws() as draws:
            model = _built(member(load_module(path), name, path), path, name)
        if draws.made_most_of(model):
            warnings.warn(
                f"{path}:{name} still has its random initial weights; pass the trained ones with "
                "--weights",
                WalkwiseWarning,
                stacklevel=3,
            )
        return model
    module = load_module(path)
    found = member(module, name, path)
    saved = read_checkpoint(Path(weights), allow_pickle, module)
    if isinstance(saved, nn.Module) and type(saved) is found:
        return saved  # with the arguments that it was built with
    model = _built(found, path, name)
    load_weights(model, _state(saved), weights)
    return model


def _built(found: Any, path: Path, name: str) -> nn.Module:
    if callable(found) and not isinstance(found, nn.Module):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            raise InvalidArgumentError(
                f"{path}:{name} cannot be built without arguments ({error}); add a function such "
                f"as `def build(): return {name}(...)`, and pass --model {path}:build"
            ) from None
        except ValueError:
            pass  # a built-in, which has no signature
        with running(path):
            found = found()
    if not isinstance(found, nn.Module):
        raise InvalidArgumentError(
            f"{path}:{name} must be a torch module, or a class or function that builds one; it "
            f"gives a {type(found).__name__}"
        )
    return found


def weights_hash(model: nn.Module) -> str:
    """The SHA-256 of the state dict's names, types, shapes and values, on whatever device."""
    digest = hashlib.sha256()
    for name, value in sorted(model.state_dict().items()):
        if not torch.is_tensor(value) or nn.parameter.is_lazy(value):
            digest.update(f"{name} {value!r}".encode())
            continue
        digest.update(f"{name} {value.dtype} {list(value.shape)}".encode())
        flat = value.detach().cpu().to_dense().contiguous().reshape(-1)
        digest.update(flat.view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
