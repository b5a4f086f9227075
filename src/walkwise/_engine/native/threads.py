"""Shares a kernel's work among as many threads as torch uses."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

_T = TypeVar("_T")

# In multiply-adds. Starting a thread costs about a tenth of this.
WORK_PER_THREAD = 20_000_000


def threads_for(work: float) -> int:
    return max(1, min(torch.get_num_threads(), int(work // WORK_PER_THREAD)))


def in_rounds(threads: int, job: Callable[[_T], object], rounds: Iterable[Iterable[_T]]) -> None:
    """The jobs of a round run side by side, and all end before the next round starts."""
    with ThreadPoolExecutor(threads) as pool:
        for jobs in rounds:
            list(pool.map(job, jobs))
