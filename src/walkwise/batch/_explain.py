"""The entry point."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch import nn

from walkwise._errors import InvalidArgumentError
from walkwise._io.features import matched
from walkwise.batch._explainer import Explainer
from walkwise.batch._folder import Result
from walkwise.batch._inputs import source_of
from walkwise.batch._jobs import EachGraph, Function, Overview
from walkwise.batch._runner import run
from walkwise.batch._work import BATCH_SIZE, Work


def explain(
    model: nn.Module | Callable[..., Any],
    data: Any,
    out: str | os.PathLike[str],
    function: Function | None = None,
    *,
    reading: Mapping[str, Any] | None = None,
    batch_size: int = BATCH_SIZE,
    part_size: int = 2000,
    ray: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Explains each graph of `data`, and writes rows about it to the folder `out`.

    The same call resumes a run that was stopped. `pandas.read_parquet(out)` reads the rows.

    Args:
        model: It gives one row of outputs for each graph.
        data: A path, a PyG data set, or a sequence of `Data`.
        function: Takes one graph's `Relevance` and its `Item`, and returns a dictionary, any
            number of dictionaries, or None. By default a graph's row has its `target`, `output`,
            `total` and the relevance of its `nodes`.
        reading: How to read a path, such as ``{"smiles_column": "structure"}``.
        batch_size: The most graphs in one run of the model.
        part_size: The rows of `data` in one file. A folder keeps the size that it began with.
        ray: The address of a running Ray cluster, or ``"auto"``.
        progress: Whether to show a bar on standard error, if that is a terminal.
        options: For `walkwise.explain`, such as `target` and `rule`.

    Raises:
        InvalidArgumentError: `out` holds another run or other files, or an argument is wrong.
    """
    if function is not None and not callable(function):
        raise InvalidArgumentError(f"function must be callable or None; got {function!r}")
    if not isinstance(out, str | os.PathLike):
        raise InvalidArgumentError(f"out must be the path of a folder; got {out!r}")
    explainer, source = Explainer(model, options), source_of(data, reading)
    if isinstance(data, str | os.PathLike):
        source = matched(source, explainer.module)
    job = Overview() if function is None else EachGraph(function)
    work = Work(source.build, explainer, job, batch_size)
    folder = Path(out).expanduser()
    errors = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    shown = progress and errors.is_terminal
    with Progress(*columns, console=errors, transient=True, disable=not shown) as bars:
        task = bars.add_task("Explaining", total=source.count)
        with run(work, source, folder, part_size, ray, partial(bars.advance, task)) as result:
            return result
