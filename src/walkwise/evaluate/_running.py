"""Runs a model for its raw logits, and leaves it as it was."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from walkwise._api.calling import Call, Pick, bind, module_of, pick_output
from walkwise._capture.recorder import Recorder
from walkwise._capture.scopes import Scopes
from walkwise._capture.state import borrowed, cached_tensors, module_paths, refuse_lazy
from walkwise._capture.tape import Trace
from walkwise._errors import UnsupportedModelError
from walkwise._lowering.output import strip

Model = nn.Module | Callable[..., Any]


class Runner:
    """Calls one model on one graph after another.

    A saturated softmax cannot be inverted, so the logits are read from a recording, as `explain`
    reads them. If the first run shows nothing to strip, the later ones are not recorded.
    """

    def __init__(self, model: Model, output: Pick) -> None:
        self._model, self._output = model, output
        self._squashed = True
        self._first = True

    def __call__(self, data: Any) -> Tensor:
        call = bind(self._model, (data,), {})
        with without_caches(call.model) as paths:
            if not self._squashed:
                return pick_output(call(), self._output).detach()
            logits, squashed = self._recorded(call, paths)
        if self._first:
            self._first, self._squashed = False, squashed
        return logits.detach()

    def _recorded(self, call: Call, paths: dict[nn.Module, str]) -> tuple[Tensor, bool]:
        scopes = Scopes(paths, set())
        recorder = Recorder(scopes, falsify=False)
        for value in call.named.values():
            if isinstance(value, Tensor):
                recorder.watch(value, Trace.DATA)
        scopes.outermost = sys._getframe()
        try:
            with recorder:
                result = pick_output(call(), self._output)
            node = recorder.node(result)
        finally:
            scopes.close()
            recorder.undo_writes()
        node, name = strip(node)
        return node.value, name is not None


@contextmanager
def without_caches(model: Model) -> Iterator[dict[nn.Module, str]]:
    """Eval mode, no gradients and no caches, for a while. Gives the path of each module."""
    module = module_of(model)
    paths = module_paths(module)
    refuse_lazy(paths)
    with borrowed(module, paths):
        _switch_off_caches(paths)
        yield paths


def _switch_off_caches(paths: dict[nn.Module, str]) -> None:
    """A layer with ``cached=True`` would answer for the graph that it saw first."""
    for module, path in paths.items():
        attributes = module.__dict__
        if attributes.get("cached") is True:
            attributes["cached"] = False
            attributes.update({name: None for name in attributes if name.startswith("_cached")})
        if cached_tensors(module) or getattr(module, "cached", None) is True:
            raise UnsupportedModelError(
                f"{path or 'the model'} keeps a cache that cannot be switched off, so it would "
                "answer for another graph; clear the cache, or build the layer without one",
                "a cached tensor",
                path,
            )
