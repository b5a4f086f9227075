"""Puts a model and torch in the state for a recording, and back."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch
from torch import Tensor, nn

from walkwise._errors import InvalidArgumentError

# The switches below are global, and eval mode belongs to a model that threads may share.
_LOCK = threading.RLock()

# Fused attention and recurrent kernels, and optimised scripts, hide the gates to be frozen.
_SWITCHES = [
    (getattr(torch._C, f"_get_{name}"), getattr(torch._C, f"_set_{setter}"))
    for name, setter in (
        ("flash_sdp_enabled", "sdp_use_flash"),
        ("mem_efficient_sdp_enabled", "sdp_use_mem_efficient"),
        ("cudnn_sdp_enabled", "sdp_use_cudnn"),
        ("mkldnn_enabled", "mkldnn_enabled"),
        ("cudnn_enabled", "cudnn_enabled"),
        ("graph_executor_optimize", "graph_executor_optimize"),
    )
]
_SWITCHES += [
    (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
    (torch.is_grad_enabled, torch._C._set_grad_enabled),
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
        held = [module.__dict__ for module in modules]
        training = [
            module
            for module, attributes in zip(modules, held, strict=True)
            if attributes.get("training", True) and getattr(module, "training", False)
        ]
        held += [found for each in held if type(found := each.get("_buffers")) is dict and found]
        saved = list(map(dict.copy, held))
        switches = [(set_enabled, enabled()) for enabled, set_enabled in _SWITCHES]
        try:
            if torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(False))
            for set_enabled, _ in switches:
                set_enabled(False)
            if training:
                with suppress(NotImplementedError):  # An exported model has its mode built in.
                    model.eval()
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield
        finally:
            for set_enabled, was in switches:
                set_enabled(was)
            for module in training:
                if "training" not in module.__dict__:  # scripted and compiled modules
                    module.training = True
            for attributes, before in zip(held, saved, strict=True):
                attributes.update(before)
                if len(attributes) > len(before):
                    for name in attributes.keys() - before.keys():
                        del attributes[name]
