"""The entry point."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData

from walkwise._api.calling import Call, Pick, bind, pick_output
from walkwise._api.reading import read
from walkwise._api.relevance import Relevance
from walkwise._api.solved import Solved
from walkwise._capture import release
from walkwise._capture.ownership import settle
from walkwise._capture.record import Run
from walkwise._errors import InvalidArgumentError, WalkwiseWarning
from walkwise._lowering.output import Question
from walkwise._plans.reuse import lowered
from walkwise._program.graph import Graph
from walkwise._program.program import Program
from walkwise._program.receptive import receptive_field
from walkwise._rules import Gamma, checked_rule, lay_out

Freeze = nn.Module | str | Iterable[nn.Module | str]


def explain(
    model: nn.Module | Callable[..., Any],
    /,
    *inputs: Any,
    target: int | Iterable[int] | Tensor | None = None,
    index: int | Iterable[int] | Tensor | None = None,
    contrast: bool | None = None,
    rule: Gamma | Literal["paper", "gradient"] | None = None,
    output: Pick = None,
    freeze: Freeze = (),
    edge_features: bool = False,
    engine: Literal["numba", "torch"] | None = None,
    **model_kwargs: Any,
) -> Relevance:
    """Runs the model once, and returns the relevance of its walks.

    The model runs in eval mode and is left as it was found. The result is a snapshot.

    Args:
        model: A trained module, or one of its methods.
        inputs: What `forward` takes, node features first. A `Data`, `Batch` or `HeteroData` is
            passed whole to ``forward(data)``, and otherwise unpacked by parameter name.
        target: An output column, or one for each explained row. None takes the predicted class.
        index: The output rows to explain: nodes, links or graphs. None takes all. The explained
            value is their sum.
        contrast: Whether to subtract the mean of the other columns. None does so exactly when
            `target` is None and there are several.
        rule: A `Gamma`, ``"paper"`` or ``"gradient"``. None is ``Gamma(1.0, head=0.1)``.
        output: The position or key of the tensor to explain if `forward` returns several things,
            or a function that makes it from them.
        freeze: Submodules, or their paths, whose results count as constants.
        edge_features: Whether `edge_attr` receives relevance too.
        engine: None takes ``"numba"`` on the CPU and ``"torch"`` elsewhere.
        model_kwargs: Passed to `forward`.

    Raises:
        UnsupportedModelError: Relevance cannot be followed through the model.
        InvalidArgumentError: An argument or an input is wrong.
    """
    given_rule = checked_rule(rule)
    if engine not in (None, "numba", "torch"):
        raise InvalidArgumentError(f"engine must be 'numba', 'torch' or None; got {engine!r}")
    if contrast not in (None, True, False):
        raise InvalidArgumentError(f"contrast must be True, False or None; got {contrast!r}")
    call = bind(model, inputs, model_kwargs)
    with torch.no_grad():
        reading = read(call, edge_features=edge_features)
        # Two node types may share one tensor; each needs its own to be told apart.
        if len(set(map(id, reading.features))) < len(reading.features):
            raise InvalidArgumentError(
                "two node types have the very same feature tensor; give each its own with .clone()"
            )
        given = {id(tensor) for tensor in (*reading.features, *reading.structure)}
        run = Run(
            call.model,
            lambda: pick_output(call(), output),
            reading.features,
            reading.structure,
            [tensor for tensor in call.tensors() if id(tensor) not in given],
            (getattr(call.function, "__name__", ""), *call.named),
            _frozen(call.model, freeze),
        )
        graph = reading.graph
        program, explained = lowered(run, graph, Question(target, index, contrast))
    if index is not None:
        program = receptive_field(program, graph)
    settle(program.run_values(at_least=release.LARGE))
    solved = Solved(program, lay_out(given_rule, program.depth), graph, explained, engine)
    for doubt in _doubts(call, graph, program, index):
        warnings.warn(doubt, WalkwiseWarning, stacklevel=2)
    return Relevance(solved)


def _doubts(call: Call, graph: Graph, program: Program, index: Any) -> Iterator[str]:
    """Signs that the result, though exact, is not what the user wants."""
    last = program.steps[-1]
    if index is None and last.owner is not None and last.rows > 1:
        yield (
            f"the model has an output for each node, and the sum over all {last.rows} is "
            "explained; pass index= to explain one node's prediction"
        )
    if not program.depth and any(edges.index.numel() for edges in graph.edge_sets):
        yield "no relevance passes along the graph's edges, so each walk is a single node"
    for name, value in call.named.items():
        if type(value) is not Tensor and isinstance(value, Data | HeteroData):
            yield f"only the first graph is explained; {name} counts as a constant"
    if bare := graph.types.keys() - {features.key for features in graph.features}:
        kinds = ", ".join(sorted(map(repr, bare)))
        yield f"nodes of type {kinds} have no features, so no walk starts there"


def _frozen(model: nn.Module, freeze: Freeze) -> set[nn.Module]:
    if not isinstance(freeze, Iterable) or isinstance(freeze, nn.Module | str):
        freeze = [freeze]
    frozen: set[nn.Module] = set()
    for given in freeze:
        module = dict(model.named_modules()).get(given) if isinstance(given, str) else given
        if not isinstance(module, nn.Module) or module not in set(model.modules()):
            raise InvalidArgumentError(
                f"freeze names {given!r}, which is no submodule of the model"
            )
        for part in module.modules():
            if (
                part is not model
                and isinstance(part, torch.jit.ScriptModule)
                and isinstance(model, torch.jit.ScriptModule)
            ):
                raise InvalidArgumentError(f"freeze names {given!r}, which is inside a script")
            frozen.add(part)
    return frozen
