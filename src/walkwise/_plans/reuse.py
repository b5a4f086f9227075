"""Decides when to follow a plan, when to make one, and when to do without."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from walkwise._capture.following import follow
from walkwise._capture.memory import storage
from walkwise._capture.record import Run, record
from walkwise._capture.state import module_paths
from walkwise._lowering.lower import lower_run
from walkwise._lowering.output import Explained, Question
from walkwise._plans.plan import Plan, make_plan
from walkwise._plans.tracing import form_of, sizes_of, trace
from walkwise._program.arithmetic import plain_arithmetic
from walkwise._program.graph import Graph
from walkwise._program.program import Program

# Beyond this many nodes and edges, the model's own run takes far longer than its lowering.
_LARGEST = 10_000
_MOST_TRACES, _MOST_USES = 8, 16
# A trace or a miss costs 1. So a model that keeps changing loses little time to them.
_MOST_CREDIT, _FOR_A_HIT, _FOR_WAITING = 6.0, 1 / 2, 1 / 32


@dataclass
class _Use:
    """One way of calling one model."""

    plan: Plan | None = None
    credit: float = _MOST_CREDIT


_USES: WeakKeyDictionary[nn.Module, dict[Any, _Use]] = WeakKeyDictionary()


def forget_plans() -> None:
    _USES.clear()


def _use_of(
    run: Run, form: Hashable, question: Question, paths: dict[nn.Module, str]
) -> _Use | None:
    """None the first time, as many models are explained only once."""
    device = run.features[0].device
    key = (
        (*paths.values(), *map(id, map(type, paths))),
        run.name,
        form,
        (question.index is None, question.target is None, question.contrast),
        (len(run.structure), device, torch.get_default_dtype()),
        torch.is_autocast_enabled(device.type),
    )
    uses = _USES.get(run.model)
    if uses is None or len(uses) > _MOST_USES:
        uses = _USES[run.model] = {}
    use = uses.get(key)
    if use is None:
        uses[key] = _Use()
    return use


def lowered(run: Run, graph: Graph, question: Question) -> tuple[Program, Explained]:
    """Runs the model and lowers that run. It runs again if it strays from its plan."""
    paths, sizes = module_paths(run.model), sizes_of(graph)
    traced, rest = set(map(storage, run.features)), [*run.structure, *run.others]
    is_small = sizes[0] + sum(edges.index.shape[1] for edges in graph.edge_sets) <= _LARGEST
    is_plain = traced.isdisjoint(map(storage, rest)) and len(set(map(id, rest))) == len(rest)
    form = form_of(graph), sizes[1] == 1
    # A plan does not see which module makes an operation, and so not whether that is frozen.
    is_plannable = is_small and is_plain and not run.frozen
    use = _use_of(run, form, question, paths) if is_plannable else None
    if use is not None and use.credit <= 0:
        use.credit += _FOR_WAITING
        use = None
    if use is None:
        return lower_run(run, record(run, paths), graph, question)

    plan, inputs = use.plan, [*run.features, *rest]
    fits = plan and plan.fits(sizes, inputs, graph)
    if plan and fits:
        if followed := follow(run, paths, plan.expected):
            with plain_arithmetic(inputs[0].device):
                try:
                    found = plan.lower(sizes, inputs, graph, [*paths], traced, *followed, question)
                except Exception:  # If the fault is not the plan's, the usual way will name it.
                    found = None
            if found is not None:
                use.credit = min(use.credit + _FOR_A_HIT, _MOST_CREDIT)
                return found  # type: ignore[no-any-return]
        use.credit -= 1
    elif fits is False:
        return lower_run(run, record(run, paths), graph, question)

    use.credit -= 1
    found, latest = trace(run, graph, question, paths)
    if latest is not None:
        earlier = plan.traces[1 - _MOST_TRACES :] if plan else ()
        use.plan = make_plan([*earlier, latest]) or make_plan([latest])
    return found
