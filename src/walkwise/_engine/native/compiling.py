"""How the kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

_F = TypeVar("_F", bound=Callable[..., Any])

# Numba checks only the file of the function that it caches, and not those of its callees.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: _F) -> _F:
    """A function that Python calls. It releases the GIL."""
    function.__qualname__ += f"_{_SOURCES:08x}"  # names the cache's files
    return cast(_F, njit(cache=True, nogil=True, error_model="numpy")(function))


def inner(function: _F) -> _F:
    """A function that only kernels call. It takes pointers, as arrays have counted references."""
    # Unlike `njit`, this does not compile it again for each constant that it is given.
    jitable = register_jitable(error_model="numpy", forceinline=True, _nrt=False)
    return cast(_F, jitable(function))


def spliced(function: _F) -> _F:
    """As `inner`, for one that only calls others: each level would optimise their code again."""
    return cast(_F, njit(inline="always")(function))
