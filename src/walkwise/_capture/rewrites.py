"""Rules that users register: an operation written again in operations that have rules."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

REWRITES: dict[str, Callable[..., Any]] = {}


@torch.library.custom_op("walkwise::frozen", mutates_args=())
def frozen(tensor: Tensor) -> Tensor:
    """An operation of its own, so that the recorder sees it; it drops the trace there."""
    return tensor.clone()


frozen.register_fake(torch.empty_like)
frozen.register_autograd(lambda _, gradient: gradient)

FROZEN = "walkwise.frozen"
