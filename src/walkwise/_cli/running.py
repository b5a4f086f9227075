"""What every command does around its work: flags, streams, warnings, errors and JSON."""

import dataclasses
import functools
import inspect
import json
import math
import os
import re
import sys
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from walkwise._errors import WalkwiseError, WalkwiseWarning

T = TypeVar("T")

_JSON = Annotated[bool, typer.Option("--json", help="Print one JSON object, for scripts.")]


@dataclasses.dataclass(frozen=True)
class Answer:
    """What a command prints: `record` with --json, and `text` without."""

    record: Mapping[str, Any]
    text: Sequence[RenderableType]


def console(*, stderr: bool = False) -> Console:
    """Reads no markup, so that a user's "[nH]" or ":x:" stays as it is."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def note(message: str) -> None:
    """One line on standard error."""
    console(stderr=True).print(message, soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: int) -> Table:
    """The first `numbers` columns are aligned to the right. Long text is folded, never cut."""
    columns = (
        Column(title, justify="right" if at < numbers else "left", overflow="fold")
        for at, title in enumerate(header)
    )
    laid_out = Table(*columns, box=None)
    for row in rows:
        laid_out.add_row(*row)
    return laid_out


@contextmanager
def progress() -> Iterator[Progress]:
    """Bars on standard error, where that is a terminal."""
    errors = console(stderr=True)
    title = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bars:
        yield bars


def tracked(steps: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    with progress() as bars:
        task = bars.add_task(title, total=total)
        for step in steps:
            yield step
            bars.advance(task)


def command(work: Callable[..., Answer]) -> Callable[..., None]:
    """Makes a typer command of `work`.

    A parameter whose type is a dataclass becomes one flag for each field, and --json is added.
    Only the answer reaches standard output. Bad input ends with one message and status 2.
    """
    keyword, empty = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
    groups: dict[str, Any] = {}
    flags: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(work, eval_str=True).parameters.items():
        if dataclasses.is_dataclass(kind := parameter.annotation):
            groups[name] = kind
            flags += inspect.signature(groups[name], eval_str=True).parameters.values()
        else:
            flags.append(parameter)
    flags.append(inspect.Parameter("as_json", keyword, default=False, annotation=_JSON))
    names = {flag.name for flag in flags}

    @functools.wraps(work)
    def run(*, as_json: bool, **given: Any) -> None:
        grouped = {
            name: kind(**{field.name: given.pop(field.name) for field in dataclasses.fields(kind)})
            for name, kind in groups.items()
        }
        with reporting(names), _output_diverted():
            answer = work(**given, **grouped)
        if as_json:
            print(json.dumps(_finite(answer.record), allow_nan=False))
        else:
            for part in answer.text:
                console().print(part, soft_wrap=isinstance(part, str))

    signature = inspect.Signature([flag.replace(kind=keyword) for flag in flags])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {f.name: f.annotation for f in flags if f.annotation is not empty}
    return run


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, Mapping):
        return {key: _finite(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def _output_diverted() -> Iterator[None]:
    """Sends standard output to standard error, also that of compiled code and child processes."""
    stream = sys.stdout
    if sys.stdout is not sys.__stdout__:  # The caller captures it, and owns the descriptor.
        with redirect_stdout(sys.stderr):
            yield
        return
    stream.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stream.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def reporting(flags: Collection[str] = ()) -> Iterator[None]:
    """Shows each warning once, and ends with status 2 on an error that is not walkwise's bug."""
    shown: set[str] = set()

    def in_flags(message: object) -> str:
        """The library says "pass index= to", where this command has --index."""
        return re.sub(
            r"(?<= )(index|output|target)=(?=[ ,]|$)",
            lambda found: f"--{found[1]}" if found[1] in flags else found[0],
            str(message),
        )

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := in_flags(message)) not in shown:
            shown.add(text)
            note(f"Warning: {text}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", WalkwiseWarning)
        warnings.showwarning = show
        try:
            yield
        except typer.Exit:
            raise
        except Exception as error:
            if (message := _message(error)) is None:
                raise
            note(f"Error: {in_flags(message)}")
            raise typer.Exit(2) from None


def _message(error: Exception) -> str | None:
    """None for a fault of walkwise's own, whose traceback is worth having."""
    if isinstance(error, WalkwiseError):
        return str(error)
    frames = list(traceback.walk_tb(error.__traceback__))
    places = [
        f" ({frame.f_code.co_filename}:{line})"
        for frame, line in frames
        if _is_users(frame.f_code.co_filename)
    ]
    cause = f"{type(error).__name__}: {error}{places[-1] if places else ''}"
    if any(frame.f_code.co_name == "_call_impl" for frame, _ in frames):  # inside a torch module
        return f"the model failed on this input: {cause}"
    if places:
        return f"your code failed: {cause}"
    return str(error) if isinstance(error, OSError) else None


def _is_users(file: str) -> bool:
    path = Path(file)
    homes = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path.is_file() and not installed and not any(map(path.is_relative_to, homes))
