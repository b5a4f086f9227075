"""Makes sure that nobody else, such as a hook, holds the values of a program."""

from collections.abc import Iterable

import torch
from torch import Tensor

from walkwise._capture import release
from walkwise._capture.memory import is_shared


def claimed(tensor: Tensor) -> Tensor:
    """A copy; or of a large tensor a second view, which must go to `settle` later."""
    return tensor.detach() if tensor.numel() >= release.LARGE else tensor.clone()


def settle(tensors: Iterable[Tensor]) -> None:
    """Once the tape is gone, copies those whose memory something else still sees."""
    for tensor in tensors:
        if is_shared(tensor):
            with torch.inference_mode(tensor.is_inference()):
                tensor.data = tensor.clone()
