"""Runs a user's Python file, for FILE.py:NAME."""

import hashlib
import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from walkwise._errors import InvalidArgumentError, WalkwiseError
from walkwise._io.columns import listed


def split_spec(spec: str, flag: str) -> tuple[Path, str]:
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
        raise InvalidArgumentError(f"{flag} takes FILE.py:NAME, got {spec!r}")
    path = Path(file).expanduser()
    if not path.is_file():
        raise InvalidArgumentError(f"there is no file {path} ({flag})")
    return path, name


@contextmanager
def running(path: Path) -> Iterator[None]:
    """Runs the user's code as a script without arguments, and says where it fails."""
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with redirect_stdout(sys.stderr):  # standard output is for --json
            yield
    except WalkwiseError:
        raise
    except SystemExit as error:
        raise InvalidArgumentError(
            f"{path} exited as it was run; put its script under `if __name__ == '__main__':`"
        ) from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path.resolve())]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InvalidArgumentError(f"{place}: {type(error).__name__}: {error}") from error
    finally:
        sys.argv = arguments


def make_importable(folder: Path) -> None:
    """For good, since a model may import its neighbours as late as in `forward`."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


def load_module(path: Path) -> ModuleType:
    """Runs the file afresh, so that two models from it share no weights."""
    file = path.resolve()
    with running(path):
        source = file.read_bytes()
        # PyG keeps generated code by module and class name, so two model.py need two names.
        digest = hashlib.sha256(bytes(file) + source).hexdigest()[:12]
        name = re.sub(r"\W|^(?=\d)", "_", f"{file.stem}_{digest}")
        root = file.parent
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            name, root = f"{root.name}.{name}", root.parent
        make_importable(root)
        make_importable(file.parent)
        if package := name.rpartition(".")[0]:
            importlib.import_module(package)
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None  # its suffix is .py
        # Dataclasses and PyG's MessagePassing look their module up there.
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))  # leaves no .pyc
    return module


def member(module: ModuleType, name: str, path: Path) -> Any:
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [
            found
            for found, value in vars(module).items()
            if callable(value)
            and not found.startswith("_")
            and (
                getattr(value, "__module__", "") == module.__name__
                or not hasattr(value, "__name__")
            )
        ]
        raise InvalidArgumentError(f"{path} defines no {name!r}; it has {listed(own)}") from None


def load_object(spec: str, flag: str) -> Any:
    path, name = split_spec(spec, flag)
    return member(load_module(path), name, path)
