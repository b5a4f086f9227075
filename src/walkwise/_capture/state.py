"""Puts a model and torch in the state for a recording, and back."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit._fuser import optimized_execution

from walkwise._errors import InvalidArgumentError

# The switches below are global, and eval mode belongs to a model that threads may share.
_LOCK = threading.RLock()

# Fused attention and recurrent kernels hide the gates that have to be frozen.
_FUSED = [
    (getattr(torch._C, f"_get_{name}"), getattr(torch._C, f"_set_{setter}"))
    for name, setter in (
        ("flash_sdp_enabled", "sdp_use_flash"),
        ("mem_efficient_sdp_enabled", "sdp_use_mem_efficient"),
        ("cudnn_sdp_enabled", "sdp_use_cudnn"),
        ("mkldnn_enabled", "mkldnn_enabled"),
        ("cudnn_enabled", "cudnn_enabled"),
    )
]


def module_paths(model: nn.Module) -> dict[nn.Module, str]:
    """As `named_modules`, which takes several times as long."""
    paths = {model: ""}
    modules = [model]
    for module in modules:
        path = paths[module]
        for name, child in module._modules.items():
            if child is not None and child not in paths:
                paths[child] = f"{path}.{name}" if path else name
                modules.append(child)
    return paths


def refuse_lazy(paths: dict[nn.Module, str]) -> None:
    """A run would initialise such parameters, and so change the model."""
    for module, path in paths.items():
        if nn.UninitializedParameter in map(type, module._parameters.values()):
            raise InvalidArgumentError(
                f"{path or 'the model'} has lazy parameters that are not initialised; "
                "train the model or load its weights first"
            )


def cached_tensors(module: nn.Module) -> list[Tensor]:
    """What a layer kept from an earlier run in place of computing it from its input."""
    if "cache" not in "".join(module.__dict__):
        return []
    return [
        value
        for name, value in module.__dict__.items()
        if "cache" in name and isinstance(value, Tensor) and value.is_floating_point()
    ]


@contextmanager
def borrowed(model: nn.Module, modules: dict[nn.Module, str]) -> Iterator[None]:
    """Eval mode, no gradients and plain kernels; afterwards every attribute is as it was."""
    with _LOCK, ExitStack() as stack:
        saved: list[tuple[dict[str, Any], dict[str, Any]]] = []
        for module in modules:
            saved.append((module.__dict__, module.__dict__.copy()))
            if type(module._buffers) is dict and module._buffers:
                saved.append((module._buffers, module._buffers.copy()))
        training = [module for module in modules if getattr(module, "training", False)]
        fused = [(set_enabled, enabled()) for enabled, set_enabled in _FUSED]
        try:
            for set_enabled, _ in fused:
                set_enabled(False)
            if training:
                with suppress(NotImplementedError):  # An exported model has its mode built in.
                    model.eval()
            if torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            stack.enter_context(optimized_execution(False))
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield
        finally:
            for set_enabled, was in fused:
                set_enabled(was)
            for module in training:
                if "training" not in module.__dict__:  # scripted and compiled modules
                    module.training = True
            for attributes, before in saved:
                attributes.update(before)
                if len(attributes) > len(before):
                    for name in attributes.keys() - before.keys():
                        del attributes[name]
