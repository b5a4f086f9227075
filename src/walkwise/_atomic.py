"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from walkwise._errors import InvalidArgumentError


def checked_destination(path: str | os.PathLike[str]) -> Path:
    """Refuses a path that cannot be written. Call it before long work, too."""
    path = Path(path)
    if path.is_dir():
        raise InvalidArgumentError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InvalidArgumentError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise InvalidArgumentError(f"cannot write {path}: the folder {path.parent} is read-only")
    return path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a hidden file beside `path`, with its suffix, which takes its place on success."""
    path = checked_destination(path)
    if path.is_symlink():
        path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(6)}.draft{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        raise InvalidArgumentError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)
