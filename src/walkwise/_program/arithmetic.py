"""The state of torch in which programs are made and run."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch


def plain_arithmetic(device: torch.device) -> AbstractContextManager[Any]:
    """No autocast, and inference mode, in which small operations are quicker."""
    if torch.is_autocast_enabled(device.type):
        return _without_autocast(device.type)
    return torch.inference_mode()


@contextmanager
def _without_autocast(device: str) -> Iterator[None]:
    with torch.inference_mode(), torch.autocast(device, enabled=False):
        yield
