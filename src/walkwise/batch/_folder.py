"""The output: a folder of Parquet parts. docs/libraries.md describes it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from walkwise._atomic import replacing
from walkwise._errors import InvalidArgumentError
from walkwise._io.items import Skipped
from walkwise.batch._jobs import OWN_COLUMNS
from walkwise.batch._work import Part, joined

FORMAT = 1

# Parquet readers pass over names that start with "_" or ".".
_MANIFEST, _LOCK = "_walkwise.json", "_walkwise.lock"
_PART = re.compile(r"part-(\d{8})\.parquet")
_SKIPPED = re.compile(r"_skipped-\d{8}\.parquet")
_DRAFT = re.compile(r"\.[0-9a-f]{12}\.draft\.(parquet|json)")
_SKIPPED_COLUMNS = pa.schema(
    [("row", pa.int64()), ("line", pa.int64()), ("text", pa.string()), ("reason", pa.string())]
)
_NOUNS = {"weights": "model", "outputs": "model", "options": "choice of options"}


@dataclass(frozen=True)
class Result:
    """A finished run. Of the input's `rows`, `graphs` were explained and the rest skipped."""

    folder: Path
    rows: int
    graphs: int

    def skipped(self) -> Iterator[Skipped]:
        """The rows that were left out, in the input's order."""
        for path in _matching(self.folder, _SKIPPED):
            for record in _read(path).to_pylist():
                yield Skipped(*record.values())


def _matching(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return sorted(path for path in folder.iterdir() if pattern.fullmatch(path.name))


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise InvalidArgumentError(
            f"{path} is damaged; delete that part, and run again to make it anew ({error})"
        ) from None


def _read(path: Path, columns: list[str] | None = None) -> pa.Table:
    with _opened(path) as file:
        return file.read(columns, use_threads=False)


def manifest(folder: Path) -> Any:
    return json.loads((folder / _MANIFEST).read_bytes())


def tables(folder: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """The parts that have rows, in order."""
    for path in _matching(folder, _PART):
        if len(table := _read(path, columns)):
            yield table


def remove(folder: Path) -> None:
    """Deletes a run's own files, and the folder if that leaves it empty."""
    for pattern in (_PART, _SKIPPED, _DRAFT):
        for path in _matching(folder, pattern):
            path.unlink()
    (folder / _MANIFEST).unlink()
    with suppress(OSError):
        (folder / _LOCK).unlink()
        folder.rmdir()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the folder, and keeps other runs out. The system frees the lock of a killed run."""
    try:
        if path.is_dir() and not (path / _MANIFEST).exists():
            for other in path.iterdir():
                if other.name not in (_LOCK, _MANIFEST) and not _DRAFT.fullmatch(other.name):
                    raise InvalidArgumentError(
                        f"{path} holds other files, such as {other.name}; name a new or empty "
                        "folder for the parts"
                    )
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / _LOCK, timeout=0)
        lock.acquire()
    except Timeout:
        raise InvalidArgumentError(
            f"another run is writing to {path}; wait for it, or name another folder"
        ) from None
    except OSError as error:
        cause = "it is a file" if path.is_file() else error.strerror
        raise InvalidArgumentError(f"cannot write to the folder {path}: {cause}") from None
    try:
        yield
    finally:
        lock.release()


class Folder:
    """A `locked` folder. A part exists only once it and its skipped rows are whole.

    Attributes:
        part_size: That of the parts which are there, if there are any.
        done: Their numbers.
    """

    def __init__(self, path: Path, identity: Mapping[str, Any], part_size: int) -> None:
        self._path, self._schema = path, OWN_COLUMNS
        self._manifest = {"format": FORMAT, **identity, "part_size": part_size}
        parts = _matching(path, _PART)
        if parts:
            self._manifest = self._resumed(identity)
        else:
            for stale in _matching(path, _SKIPPED):
                stale.unlink()
        for draft in _matching(path, _DRAFT):
            draft.unlink()
        for part in parts:
            with _opened(part) as file:
                self._widen(file.schema_arrow)
        self.part_size: int = self._manifest["part_size"]
        self.done = {int(re.sub(r"\D", "", part.name)) for part in parts}
        self._write_manifest(finished=False)

    def _resumed(self, identity: Mapping[str, Any]) -> dict[str, Any]:
        path, again = self._path, "to start again, delete that folder or name another"
        try:
            found = manifest(path)
            if found["format"] != FORMAT:
                raise InvalidArgumentError(
                    f"{path} has format {found['format']!r}, and this walkwise reads format "
                    f"{FORMAT}; {again}"
                )
            kept = {key: found[key] for key in self._manifest}
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            raise InvalidArgumentError(f"{path / _MANIFEST} is damaged; {again}") from None
        for key, now in identity.items():
            then = kept[key]
            if _close(then, now) if key == "outputs" else then == now:
                continue
            detail = {
                "weights": "its weights differ",
                "outputs": "the weights are the same, but the first graphs get other outputs",
                "input": "its contents, or the options for reading it, differ",
            }.get(key, f"it was {then}, and is now {now}")
            raise InvalidArgumentError(
                f"cannot resume: {path} was begun with another {_NOUNS.get(key, key)} ({detail}); "
                f"{again}"
            )
        return kept

    def _write_manifest(self, **state: Any) -> None:
        with replacing(self._path / _MANIFEST) as draft:
            draft.write_text(json.dumps(self._manifest | state, indent=1) + "\n", "utf-8")

    def _widen(self, schema: pa.Schema) -> None:
        self._schema = joined([self._schema.empty_table(), schema.empty_table()]).schema

    def _write(self, name: str, table: pa.Table) -> None:
        table = table.replace_schema_metadata({"walkwise": json.dumps(self._manifest)})
        with replacing(self._path / name) as draft:
            pq.write_table(table, draft, compression="zstd")

    def _write_part(self, name: str, table: pa.Table) -> None:
        self._write(name, joined([self._schema.empty_table(), table]))

    def add(self, part: Part) -> None:
        self._widen(part.table.schema)
        skipped = f"_skipped-{part.number:08}.parquet"
        if part.skipped:
            rows = [(row.index, row.line, row.text, row.reason) for row in part.skipped]
            self._write(skipped, pa.table([*map(list, zip(*rows, strict=True))], _SKIPPED_COLUMNS))
        else:
            (self._path / skipped).unlink(missing_ok=True)
        self._write_part(f"part-{part.number:08}.parquet", part.table)

    def finish(self, rows: int) -> Result:
        # Readers take the columns from the first part, which may have met fewer than later ones.
        for path in _matching(self._path, _PART):
            with _opened(path) as file:
                narrow = not file.schema_arrow.equals(self._schema)
            if narrow:
                self._write_part(path.name, _read(path))
        skipped = sum(len(_read(path, ["row"])) for path in _matching(self._path, _SKIPPED))
        self._write_manifest(finished=True, rows=rows, graphs=rows - skipped)
        return Result(self._path, rows, rows - skipped)


def _close(then: list[float], now: list[float]) -> bool:
    """Another machine rounds differently."""
    return len(then) == len(now) and np.allclose(then, now, 0, 1e-3 * max(map(abs, then)))
