"""A hash of the input, by which a run knows that it may resume."""

import hashlib
import inspect
from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from walkwise._io.code import split_spec
from walkwise._io.options import Reading


def fingerprint(paths: Iterable[Path], reading: Reading, *more: object) -> str:
    """Files count by their content, so that they can be moved."""
    options = {field.name: getattr(reading, field.name) for field in fields(reading)}
    options |= {"root": None, "features": reading.features and _digest(Path(reading.features))}
    if isinstance(reading.featuriser, str):
        file, name = split_spec(reading.featuriser, "--featuriser")
        options["featuriser"] = (_digest(file), name)
    elif reading.featuriser is not None:
        options["featuriser"] = _described(reading.featuriser)
    given = sorted((name, value) for name, value in options.items() if value not in (None, False))
    return hashlib.sha256(repr((list(map(_digest, paths)), given, more)).encode()).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _described(function: Any) -> str:
    if isinstance(function, partial):
        return f"{_described(function.func)}{function.args}{function.keywords}"
    function = function if inspect.isroutine(function) else type(function)
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # typed at a prompt
        return str(function.__qualname__)
