"""Limits on the size of input. docs/files.md states them; those on molecules are in `chem`."""

import zipfile
from pathlib import Path

from walkwise._errors import InvalidArgumentError

LINE = 1_000_000  # characters
RECORD = 5_000_000  # characters of one SDF record
SHEET_ROWS = 1_048_576  # Excel's own
WORKBOOK = 2 * 2**30  # bytes, unpacked
GRAPHML = 2**30
XML_DEPTH = 100
IN_MEMORY = 16 * 2**30  # bytes of a file that is read whole, and of the features made from it
CLASSES = 1_000
CATEGORIES = 100_000  # columns of a one-hot code


def check_size(what: object, size: int, limit: int) -> None:
    if size > limit:
        raise InvalidArgumentError(
            f"{what} takes {size / 2**30:,.1f} GiB, and the limit is {limit / 2**30:g} GiB; "
            "split the data into smaller files"
        )


def check_archive(path: Path, limit: int) -> None:
    """`zipfile` never unpacks more than an entry declares, so the declared sizes are a bound."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InvalidArgumentError(
            f"{path} is not a valid {path.suffix} file: it is cut short, has a password, or is "
            "in another format"
        ) from None
    check_size(f"unpacked, {path}", size, limit)
