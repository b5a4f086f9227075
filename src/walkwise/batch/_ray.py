"""Runs the work on Ray Data. Rows go out and parts come back, so workers need no shared disk."""

import inspect
import logging
import pickle
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

from walkwise._errors import InvalidArgumentError, WalkwiseError
from walkwise._extras import require
from walkwise.batch._work import Chunk, Part, Work

_ROUND = 8  # parts for each CPU, which bounds what the driver and the object store hold
_RETRIES = 3  # for a part whose worker dies

_loaded: dict[Any, Work] = {}  # in a worker


@contextmanager
def cluster(address: str, work: Work) -> Iterator[Callable[[Iterator[Chunk]], Iterator[Part]]]:
    """Connects to a running cluster. Yields a function that does chunks there, in any order."""
    require("Running on Ray", "ray")
    if address != "auto" and (
        not isinstance(address, str) or "/" in address or not address.rpartition(":")[2].isdigit()
    ):
        raise InvalidArgumentError(
            f"the Ray address must be 'auto' or the HOST:PORT of a running cluster; got "
            f"{address!r}. Start one with `ray start --head`, and run this on one of its machines"
        )
    if work.explainer.device.type != "cpu":
        raise InvalidArgumentError(
            f"Ray's workers use their CPUs, but the model is on {work.explainer.device}; move it"
        )
    import ray.data

    packed = _packed(work)
    connects = not ray.is_initialized()
    if connects:
        try:
            ray.init(address, logging_level="error")
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InvalidArgumentError(f"cannot join Ray at {address}: {error}") from None
    log = logging.getLogger("ray.data")
    level = log.level
    log.setLevel(max(level, logging.ERROR))  # It would announce each round.
    try:
        stored = ray.put(packed)
        yield lambda chunks: _parts(stored, chunks)
    finally:
        log.setLevel(level)
        if connects:
            ray.shutdown()


def _parts(stored: Any, chunks: Iterator[Chunk]) -> Iterator[Part]:
    import ray

    task = {"stored": [stored], "wanted": version("walkwise")}  # Ray would fetch a bare reference.
    while items := [
        {"chunk": _dumps(chunk)}
        for chunk in islice(chunks, _ROUND * max(1, int(ray.cluster_resources().get("CPU", 1))))
    ]:
        data = ray.data.from_items(items, override_num_blocks=len(items))
        data.context.enable_progress_bars = False
        # Ray means to drop this argument, and without it retries for ever.
        takes_limit = {"max_retries", "ray_remote_args"} & {*inspect.signature(data.map).parameters}
        limit = {"max_retries": _RETRIES} if takes_limit else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
            data = data.map(_do, fn_kwargs=task, num_cpus=1, **limit)
        try:
            # Fetching ahead would hold a finished part back until the next one is done.
            for batch in data.iter_batches(
                prefetch_batches=0, batch_size=None, batch_format="pyarrow"
            ):
                for outcome in map(pickle.loads, batch["part"].to_pylist()):
                    if isinstance(outcome, WalkwiseError):
                        raise outcome
                    yield outcome
        except ray.exceptions.RayError as error:
            raise WalkwiseError(
                f"Ray gave up on a part; finished ones are kept, so run again to resume: {error}"
            ) from error


def _do(item: dict[str, bytes], stored: list[Any], wanted: str) -> dict[str, bytes]:
    """Runs in a worker."""
    try:
        if version("walkwise") != wanted:
            raise WalkwiseError(
                f"a Ray worker has walkwise {version('walkwise')}, and this machine {wanted}; "
                "install the same version on all"
            )
        outcome: Part | WalkwiseError = _unpacked(stored[0])(pickle.loads(item["chunk"]))
    except WalkwiseError as error:
        outcome = error
    return {"part": pickle.dumps(outcome)}


def _unpacked(stored: Any) -> Work:
    import ray

    if stored.hex() not in _loaded:
        _loaded.clear()
        try:
            work, loaded = pickle.loads(ray.get(stored))
        except ImportError as error:
            raise WalkwiseError(
                f"a Ray worker cannot load the job: {error}; install there what is installed here"
            ) from None
        getattr(work.build, "__dict__", {}).update(loaded)
        _loaded[stored.hex()] = work
    return _loaded[stored.hex()]


def _dumps(value: Any) -> bytes:
    from ray import cloudpickle

    return bytes(cloudpickle.dumps(value))


def _packed(work: Work) -> bytes:
    """With the code of the user's modules, which a worker cannot import."""
    from ray import cloudpickle

    known = cloudpickle.list_registry_pickle_by_value()
    own = [m for name, m in list(sys.modules.items()) if name not in known and _is_own(name, m)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        # A reader pickles its featuriser by file name, so the loaded one goes along.
        return _dumps((work, getattr(work.build, "__dict__", {})))
    except Exception as error:
        raise InvalidArgumentError(
            f"cannot send the model, the function and the featuriser to Ray: {error}"
        ) from error
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def _is_own(name: str, module: Any) -> bool:
    if type(module) is not ModuleType or vars(module).get("__name__") != name:
        return False
    file = vars(module).get("__file__") or ""
    if not file.endswith(".py") or name.partition(".")[0] in ("walkwise", "torch", "ray"):
        return False
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not installed and not Path(file).is_relative_to(sysconfig.get_path("stdlib"))
