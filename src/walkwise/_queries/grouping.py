"""A counting sort, for the searches."""

import numpy as np
from numba import njit

from walkwise._engine.sets import Ints


@njit(cache=True, nogil=True)
def group(keys: Ints, size: int) -> Ints:
    """The start of each key below `size` and the end, and then the entries in order of key."""
    out = np.zeros(size + 1 + keys.shape[0], np.int64)
    for key in keys:
        out[key] += 1
    for key in range(size):
        out[key + 1] += out[key]
    for entry in range(keys.shape[0] - 1, -1, -1):
        out[keys[entry]] -= 1
        out[size + 1 + out[keys[entry]]] = entry
    return out
