"""Explains many graphs at once, with the result that each would have alone."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch

from walkwise._api.calling import bind, module_of, pick_output
from walkwise._api.explain import explain
from walkwise._api.relevance import Relevance
from walkwise._errors import InvalidArgumentError, WalkwiseWarning
from walkwise._io.casts import Floats, cast, first_that_fits, number_like
from walkwise._io.items import Item
from walkwise._rules import checked_rule

Skip = Callable[[Item, Exception], None]

# These say nothing about a graph, and another machine might not meet them.
FATAL = (MemoryError, torch.OutOfMemoryError)
_AGREEMENT = 1e-4  # of the largest output


@dataclass(frozen=True, eq=False)
class Explained:
    """Graph i of `rel` is item i."""

    rel: Relevance
    items: Sequence[Item]

    @cached_property
    def starts(self) -> list[int]:
        """``[graphs + 1]``: the id in `rel` of each graph's first node."""
        return [0, *accumulate(item.data.num_nodes for item in self.items)]


class Explainer:
    """A model, and the options for `explain`."""

    def __init__(self, model: Any, options: Mapping[str, Any]) -> None:
        self.model, self.module = model, module_of(model)
        target = options.get("target")
        if target is not None and not hasattr(target, "__index__"):
            raise InvalidArgumentError(
                f"target must be one output column for all graphs, or None; got {target!r}"
            )
        if options.get("index") is not None:
            raise InvalidArgumentError("index= has no meaning here: each graph has one output row")
        self.options = {"contrast": None, **options, "rule": checked_rule(options.get("rule"))}
        self.options["target"] = None if target is None else int(target)
        self.batches = True
        self._floats: Floats | None = None  # known from the first graph that works

    @cached_property
    def _like(self) -> Tensor:
        return number_like(self.module)

    @property
    def device(self) -> torch.device:
        return self._like.device

    def _batch(self, items: Sequence[Item], floats: Floats | None = None) -> Any:
        graphs = [item.data for item in items]
        try:
            batch = Batch.from_data_list(graphs, exclude_keys=_uneven(graphs))
        except Exception:
            if len(graphs) > 1:
                raise
            batch = graphs[0]  # `explain` says what is wrong with it, if anything.
        return cast(batch, self._like, floats or self._floats or ())

    def _explain(self, items: Sequence[Item]) -> Relevance:
        def attempt(floats: Floats) -> Relevance:
            return explain(self.model, self._batch(items, floats), **self.options)

        if self._floats is not None:
            return attempt(self._floats)
        self._floats, rel = first_that_fits(attempt)
        return rel

    def columns(self, item: Item) -> int:
        """How many outputs the model gives for a graph."""
        with torch.no_grad():
            result = bind(self.model, (self._batch([item]),), {})()
        return pick_output(result, self.options.get("output")).numel()

    def alone(self, item: Item) -> Relevance:
        rel = self._explain([item])
        if len(rel.target) != 1:
            raise InvalidArgumentError(
                f"the model gives {len(rel.target)} output rows for one graph, and a library "
                "needs one; for nodes or links, use explain with an index"
            )
        if not (math.isfinite(rel.output) and math.isfinite(rel.total)):
            raise InvalidArgumentError(f"the output is {rel.output} and the total {rel.total}")
        return rel

    def each(self, items: Sequence[Item], skip: Skip) -> Iterator[Explained]:
        """All of `items` in their order, but for those that go to `skip`."""
        if self.batches and len(items) > 1:
            try:
                rel = self._together(items)
            except Exception:
                # Halving finds a graph that breaks its batch, and fits a batch into memory.
                yield from self.each(items[: len(items) // 2], skip)
                yield from self.each(items[len(items) // 2 :], skip)
                return
            if rel is not None:
                yield Explained(rel, items)
                return
            self.give_up_batches()
        for item in items:
            try:
                rel = self.alone(item)
            except FATAL:
                raise
            except Exception as error:
                skip(item, error)
            else:
                yield Explained(rel, [item])

    def _together(self, items: Sequence[Item]) -> Relevance | None:
        """None if the graphs do not stand alone in the batch."""
        rel = self._explain(items)
        if not len(rel) == len(rel.target) == len(items):
            return None
        try:
            outputs, totals = rel.outputs(), rel.totals()
        except InvalidArgumentError:
            return None
        if not (outputs + totals).isfinite().all():
            raise ArithmeticError
        # Graphs can also meet in a frozen factor, such as a norm over all nodes, which no walk
        # shows. Padding changes the smallest graph most, and a position in the batch the last.
        sizes = [item.data.num_nodes for item in items]
        allowed = _AGREEMENT * float(outputs.abs().max())
        for at in {sizes.index(min(sizes)), len(items) - 1}:
            if abs(self.alone(items[at]).output - float(outputs[at])) > allowed:
                return None
        return rel

    def works_together(self, items: Sequence[Item]) -> bool:
        try:
            self._batch(items)
        except Exception:
            return True  # The fault is in these graphs, and not in the model.
        try:
            return len(items) < 2 or self._together(items) is not None
        except Exception:
            return False

    def give_up_batches(self) -> None:
        self.batches = False
        warnings.warn(
            "the model does not keep the graphs of a batch apart, so each is explained alone, "
            "which is slower; give `batch` to its pooling and its norms",
            WalkwiseWarning,
            stacklevel=2,
        )


def _uneven(graphs: Sequence[Any]) -> list[str]:
    """The labels and texts that only some graphs have. Raises if they must not share a batch."""
    for graph in graphs:
        graph.validate()  # An id out of range would be a node of another graph.
    keys = [set(graph.keys()) for graph in graphs]
    uneven = set.union(*keys) - set.intersection(*keys)
    for graph, own in zip(graphs, keys, strict=True):
        if any(key != "y" and not isinstance(graph[key], str) for key in own & uneven):
            raise KeyError(uneven)  # PyG would drop it silently if the first graph lacks it.
    return list(uneven)
