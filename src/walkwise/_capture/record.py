"""Runs the model once and returns its tape."""

import sys
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from walkwise._capture.escapes import EscapeWatch
from walkwise._capture.recorder import Recorder, Transcriber
from walkwise._capture.scopes import Scopes
from walkwise._capture.state import borrowed, cached_tensors, refuse_lazy
from walkwise._capture.tape import Scope, Tape, Trace
from walkwise._errors import WalkwiseWarning


@dataclass(frozen=True)
class Run:
    """A call of a model.

    Attributes:
        call: Makes the call, and returns the tensor to explain.
        features: The tensors to trace.
        structure: The edge lists, and then the batch vectors.
        others: The remaining tensors among the inputs.
        name: Tells this way of calling the model from others.
        frozen: Modules whose results count as constants.
    """

    model: nn.Module
    call: Callable[[], Tensor]
    features: Sequence[Tensor]
    structure: Sequence[Tensor]
    others: Sequence[Tensor]
    name: Hashable
    frozen: set[nn.Module]


def record(run: Run, paths: dict[nn.Module, str], *, transcribe: bool = False) -> Tape:
    """Leaves the model and its inputs as they were, also after an error."""
    refuse_lazy(paths)
    tape, recorder = _record(run, paths, Transcriber if transcribe else Recorder, falsify=False)
    if recorder.escapes and _depends_on_escapes(run, paths, tape.output.value):
        way, site = recorder.escapes[0]
        others = {other for _, other in recorder.escapes} - {site}
        raise site.refuse(
            way,
            "a value that depends on the features leaves torch here"
            + (f" (and at {len(others)} more places)" if others else "")
            + " and the output depends on it, so its branch would be lost; keep it in torch, or "
            "pass it through walkwise.frozen first",
        )
    if recorder.random is not None:
        warnings.warn(
            f"{recorder.random} draws random numbers in eval mode, so this explains one draw; "
            "F.dropout needs training=self.training",
            WalkwiseWarning,
            stacklevel=4 + transcribe,
        )
    elif isinstance(recorder, Transcriber) and recorder.is_plain and not recorder.escapes:
        return replace(tape, calls=recorder.calls)
    return tape


def _depends_on_escapes(run: Run, paths: dict[nn.Module, str], output: Tensor) -> bool:
    """Logging a value is harmless. To tell, run again and hand out wrong values."""
    try:
        again = _record(run, paths, Recorder, falsify=True)[0].output.value
    except Exception:
        return True
    # Sums on a GPU run in any order; on the CPU the two runs must agree to the bit.
    slack = 0.0 if output.is_cpu else 1e-5
    return again.shape != output.shape or not torch.allclose(again, output, slack, slack, True)


def _record(
    run: Run, paths: dict[nn.Module, str], kind: type[Recorder], *, falsify: bool
) -> tuple[Tape, Recorder]:
    scopes = Scopes(paths, run.frozen)
    recorder = kind(scopes, falsify=falsify)
    inputs: dict[int, Any] = {id(t): recorder.watch(t, Trace.DATA) for t in run.features}
    inputs |= {id(t): recorder.watch(t, Trace.NONE) for t in run.structure}
    for module, path in paths.items():
        if module not in run.frozen:
            for tensor in cached_tensors(module):
                node = recorder.watch(tensor, Trace.DATA, cached=True)
                node.scope = Scope(path)
    with borrowed(run.model, paths):
        scopes.outermost = sys._getframe()
        try:
            with EscapeWatch(recorder), recorder:
                result = run.call()
            output = recorder.node(result)
        finally:
            scopes.close()
            recorder.undo_writes()
    return Tape(recorder.nodes, inputs, output), recorder
