"""Streams the input through the work, here or on Ray, into the folder."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.metadata import version
from itertools import count, islice
from pathlib import Path
from typing import Any

from walkwise._api.arguments import checked_count
from walkwise._errors import WalkwiseWarning
from walkwise._io.items import Source
from walkwise._io.models import weights_hash
from walkwise.batch._folder import Folder, Result, locked
from walkwise.batch._identity import describe
from walkwise.batch._ray import cluster
from walkwise.batch._work import Chunk, Work


@contextmanager
def run(
    work: Work,
    source: Source,
    out: Path,
    part_size: int,
    ray: str | None,
    advance: Callable[[int], None],
) -> Iterator[Result]:
    """Does the whole run, and then keeps the folder locked for the caller to read.

    `advance` hears of each number of rows that are done, those of earlier runs included.
    """
    part_size = checked_count("part_size", part_size)
    identity = _identity(work, source)
    items, outputs = zip(*work.probe(source.rows()), strict=True)
    identity["outputs"] = outputs  # The same weights can sit in other code.
    work.choose_batches(items)
    total, doubts = 0, set()

    def chunks() -> Iterator[Chunk]:
        nonlocal total
        rows = source.rows()
        for number in count():
            if not (some := list(islice(rows, folder.part_size))):
                return
            total += len(some)
            if number in folder.done:
                advance(len(some))
            else:
                yield Chunk(number, some)

    with nullcontext(partial(map, work)) if ray is None else cluster(ray, work) as do, locked(out):
        folder = Folder(out, identity, part_size)
        for part in do(chunks()):
            folder.add(part)
            advance(part.size)
            for doubt in part.doubts:
                if doubt not in doubts:
                    doubts.add(doubt)
                    warnings.warn(doubt, WalkwiseWarning, stacklevel=4)
        result = folder.finish(total)
        for first in islice(result.skipped(), 1):
            message = f"skipped {total - result.graphs:,} of {total:,} rows; the first is {first}"
            warnings.warn(message, WalkwiseWarning, stacklevel=4)
        yield result


def _identity(work: Work, source: Source) -> dict[str, Any]:
    """All that decides the rows. The first difference is the one that a refusal names."""
    explainer = work.explainer
    options = dict(explainer.options)
    rule, target, contrast = (options.pop(key) for key in ("rule", "target", "contrast"))
    options.pop("engine", None)  # Their answers are the same.
    return {
        "weights": weights_hash(explainer.module),
        "rule": str(rule),
        "target": target,
        "contrast": target is None if contrast is None else contrast,
        "options": {key: describe(value) for key, value in options.items()},
        "job": work.job.identity(),
        "input": source.fingerprint(),
        "version": version("walkwise"),
    }
