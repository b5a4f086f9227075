"""A batch of node sets, and what an engine answers about them."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from walkwise._engine.whole import SharedMessages

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]


class Sets(NamedTuple):
    """Set q is ``members[starts[q]:starts[q + 1]]``. Every id has been checked; it may repeat."""

    starts: Ints
    members: Ints


class Engine(Protocol):
    """Engines trust their arguments."""

    @property
    def shared(self) -> SharedMessages: ...

    def subgraph(self, nodes: list[int], alpha: float) -> float: ...

    def subgraphs(self, sets: Sets, alpha: float) -> Tensor: ...

    def walk(self, nodes: list[int]) -> float: ...
