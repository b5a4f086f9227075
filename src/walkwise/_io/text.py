"""A file as lines of text, streamed."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from walkwise._errors import InvalidArgumentError
from walkwise._extras import require
from walkwise._io import limits

_BLOCK = 1 << 16
_LOOK_AHEAD = 1 << 30
# Left to choose among all code pages, the detector takes a short Western table for another.
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def kind(path: Path) -> str:
    """The suffix that gives the format: ".csv" for "a.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it is gzipped."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if packed else file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidArgumentError(f"cannot read {path}: {cause}") from error


def encoding_of(path: Path, given: str | None) -> str:
    if given is not None:
        try:
            "a".encode(given)
        except (LookupError, ValueError):
            raise InvalidArgumentError(
                f"--encoding must name an encoding, such as utf-8 or cp1252, got {given!r}"
            ) from None
        return codecs.lookup(given).name
    sample = _telling_sample(path)
    if not sample:
        return "utf-8"
    require(f"Finding the encoding of {path}", "charset_normalizer")
    from charset_normalizer import from_bytes

    candidates = _WIDE if _is_wide(sample) else _NARROW
    # SMILES and numbers look like noise to the detector, so no reading is dropped as noisy.
    found = from_bytes(sample, cp_isolation=candidates, threshold=1e9, preemptive_behaviour=False)
    if not found:
        raise InvalidArgumentError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252; if it is text, name its "
            "encoding with --encoding"
        )
    # Bytes that are valid UTF-8 are next to never meant as anything else.
    return next((match for match in found if match.encoding == "utf_8"), found[0]).encoding


def _is_wide(sample: bytes) -> bool:
    """In UTF-16 every digit and delimiter has a zero byte. A stray one proves nothing."""
    return sample.count(0) > len(sample) / 10


def _telling_sample(path: Path) -> bytes:
    """The first stretch that is not plain ASCII. In a library it may come very late."""
    with opened(path) as file:
        while file.tell() < _LOOK_AHEAD and (block := file.read(_BLOCK)):
            if _is_wide(block):
                return block
            if not block.isascii():
                return block + file.readline(limits.LINE)  # to the end of a character
            if len(block) == _BLOCK and b"\n" not in block and b"\r" not in block:
                break  # `lines` will refuse an endless line
    return b""


def lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Each line's number, from 1, and its text without the ending."""
    number = 0
    with opened(path) as file, io.TextIOWrapper(file, encoding) as text:
        try:
            for number, line in enumerate(iter(partial(text.readline, limits.LINE + 1), ""), 1):
                line = line.removesuffix("\n").removesuffix("\x1a")  # how DOS ends a file
                if len(line) > limits.LINE:
                    raise InvalidArgumentError(
                        f"{path}, line {number}: longer than {limits.LINE:,} characters"
                    )
                yield number, line.removeprefix("\ufeff")  # joined files have several
        except UnicodeError:
            raise InvalidArgumentError(
                f"{path} is not valid {encoding} somewhere after line {number}; name its encoding "
                "with --encoding (latin-1 reads any bytes)"
            ) from None
