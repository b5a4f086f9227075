"""How the kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, njit
from numba.core.types import unliteral

_F = TypeVar("_F", bound=Callable[..., Any])

# Test suites switch the compiler off to measure coverage, and pointers do not work without it.
AVAILABLE = not config.DISABLE_JIT

# Numba checks only the file of the function that it caches, and not those of its callees.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: _F) -> _F:
    """A function that Python calls. It releases the GIL."""
    function.__qualname__ += f"_{_SOURCES:08x}"  # names the cache's files
    return cast(_F, njit(cache=True, nogil=True, error_model="numpy")(function))


def inner(function: _F) -> _F:
    """A function that only kernels call. It takes pointers, as arrays have counted references."""
    if not AVAILABLE:
        return function
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    compiled = njit(error_model="numpy", **options)(function)
    # Otherwise Numba compiles it again for each constant that it is given.
    find = compiled.get_call_template
    compiled.get_call_template = lambda given, named: find(tuple(map(unliteral, given)), named)
    return cast(_F, compiled)


def spliced(function: _F) -> _F:
    """As `inner`, for one that only calls others: each level would optimise their code again."""
    return cast(_F, njit(inline="always")(function))
