"""Optional dependencies, and the message for one that is missing."""

from importlib.util import find_spec

from walkwise._errors import MissingExtraError

_EXTRAS = {
    "rdkit": "chem",
    "charset_normalizer": "files",
    "openpyxl": "files",
    "filelock": "files",
    "pyarrow": "files",
    "safetensors": "files",
    "matplotlib": "plot",
    "ray": "ray",
}


def require(purpose: str, *modules: str) -> None:
    """Call it before importing `modules`. `purpose` starts the message: "Drawing a molecule"."""
    if missing := [name for name in modules if not _is_installed(name)]:
        extras = ",".join(sorted({_EXTRAS[name] for name in missing}))
        raise MissingExtraError(
            f"{purpose} needs {' and '.join(missing)}; in walkwise's source folder, run: "
            f'pip install ".[{extras}]"'
        )


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ValueError:  # imported already, by a loader that leaves no spec
        return True
