"""Notices values that leave torch without any operation being dispatched."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import RemovableHandle

from walkwise._capture.recorder import Recorder
from walkwise._capture.tape import Trace

_WAYS: dict[Any, str] = {
    Tensor.numpy: "NumPy (.numpy())",
    Tensor.__array__: "NumPy (np.asarray)",
    Tensor.__dlpack__: "a DLPack export",
    Tensor.tolist: ".tolist()",
    Tensor.item: ".item()",
    Tensor.__float__: "float() of a tensor",
    Tensor.__int__: "int() of a tensor",
    Tensor.__deepcopy__: "copy.deepcopy",
    Tensor.__reduce_ex__: "pickling a tensor",
    torch.tensor: "torch.tensor of a list",
    torch.as_tensor: "torch.as_tensor of a list",
    Tensor.new_tensor: "new_tensor of a list",
}
_FROM_LISTS = (torch.tensor, torch.as_tensor, Tensor.new_tensor)
_NEED_GRADIENTS = (Tensor.register_hook, Tensor.retain_grad)
_SPECIAL = {*_WAYS, *_NEED_GRADIENTS}


class EscapeWatch(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func in _SPECIAL:
            self._recorder.is_plain &= func in _WAYS and func is not Tensor.__deepcopy__
            if func in _NEED_GRADIENTS:  # as Grad-CAM has models call; this run has no gradients
                return RemovableHandle(OrderedDict()) if func is Tensor.register_hook else None
            if func is Tensor.__deepcopy__:
                return args[0].clone()
            watched = (list, tuple) if func in _FROM_LISTS else (Tensor,)
            args = tuple(
                tree_map_only(Tensor, lambda tensor: self._leave(tensor, _WAYS[func]), argument)
                if isinstance(argument, watched)
                else argument
                for argument in args
            )
        return func(*args, **kwargs) if kwargs else func(*args)

    def _leave(self, tensor: Tensor, way: str) -> Tensor:
        recorder = self._recorder
        if recorder.trace_of(tensor) is not Trace.DATA:
            return tensor
        known = len(recorder.escapes)
        recorder.escape(way)
        if not recorder.falsify or len(recorder.escapes) == known:
            return tensor
        with _disable_current_modes():
            if not tensor.is_floating_point():
                return (tensor == 0).to(tensor.dtype)
            # Uneven, so that neither a difference nor a ratio of the values survives.
            noise = torch.arange(1, tensor.numel() + 1, device=tensor.device).sin()
            noise = noise.view(tensor.shape).to(tensor.dtype)
            return tensor.detach() * (1.5 + noise / 3) + (1 + noise) / 7
