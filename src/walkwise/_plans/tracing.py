"""Records and lowers a run as usual, and writes a script that repeats the lowering.

The script has three parts. The first checks the inputs. The second checks that a later run passed
the same arguments from operation to operation. The third makes each torch call that the lowering
made, and checks each answer that the lowering got, such as a shape or the result of a comparison.
So it holds no tensor, and it takes the same decisions as a new lowering would.
"""

from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from walkwise._capture.following import Expected
from walkwise._capture.memory import storage
from walkwise._capture.record import Run, record
from walkwise._capture.tape import Call
from walkwise._lowering.lower import lower_run
from walkwise._lowering.output import Explained, Question
from walkwise._plans.script import Script, UnplannableError, has_tensors
from walkwise._program.graph import Graph
from walkwise._program.program import Program


class Trace(NamedTuple):
    """A script, and the sizes that its numbers may depend on.

    Attributes:
        before_run: How many of its lines need only the inputs.
        sizes: An expression for each size, with the line from which on it is valid, and its value.
    """

    script: Script
    before_run: int
    expected: tuple[Expected, ...]
    sizes: dict[tuple[str, int], int]


def sizes_of(graph: Graph) -> tuple[int, ...]:
    """The nodes, the graphs, and all else that the lowering can read here without a torch call."""
    found = [graph.nodes, 1 if graph.batch is None else int(graph.batch.max()) + 1]
    for ids in graph.types.values():
        found += ids.start, ids.stop
    for edges in graph.edge_sets:
        found += edges.first, edges.index.shape[1]
    for features in graph.features:
        found += features.ids.start, features.ids.stop, *features.shape
    return tuple(found)


def form_of(graph: Graph) -> tuple[Any, ...]:
    edges = (edges.key for edges in graph.edge_sets)
    features = (
        (features.key, features.on_edges, len(features.shape)) for features in graph.features
    )
    return *graph.types, *edges, *features, graph.batch is None


class _Tracer(TorchFunctionMode):
    def __init__(self, script: Script) -> None:
        super().__init__()
        self._script = script
        self._asked: set[tuple[Any, str | None]] = set()
        self.failed = False

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if len(args) == 1 and getattr(func, "__name__", "") in _PROPERTIES:
            asked = func, self._script.name(args[0])
            if asked in self._asked and not has_tensors(result):
                return result
            self._asked.add(asked)
        script = self._script
        try:
            if getattr(func, "__name__", "") == "__get__":
                script.observe(f"{script.write(args[0])}.{func.__self__.__name__}", result)
            else:
                script.observe(script.call(func, args, kwargs), result)
        except UnplannableError:
            self.failed = True
        return result


# Their answer for one tensor does not change during a lowering, so it is checked once.
_PROPERTIES = {"__get__", "__len__", "dim", "numel", "stride", "is_contiguous", "is_floating_point"}


class _Writer:
    """The first two parts of a script."""

    def __init__(self, run: Run, graph: Graph, modules: list[nn.Module]) -> None:
        self.script = script = Script()
        self.sizes: dict[tuple[str, int], int] = {}
        self._homes = {
            id(tensor): (at, home, name)
            for at, module in enumerate(modules)
            for home in ("__dict__", "_buffers", "_parameters")
            for name, tensor in getattr(module, home).items()
            if isinstance(tensor, Tensor) and "cache" not in name
        }
        for at, size in enumerate(sizes := sizes_of(graph)):
            self.sizes[f"sizes[{at}]", 0] = size
        script.observe("sizes", sizes)
        script.observe("inputs", tensors := [*run.features, *run.structure, *run.others])
        for tensor in tensors:
            self._describe(tensor)
        for at, edges in enumerate(graph.edge_sets):
            script.bind(f"graph.edge_sets[{at}].index", edges.index)

    def _note_sizes(self, tensor: Tensor) -> None:
        for axis, size in enumerate(tensor.shape):
            place = f"{self.script.name(tensor)}.shape[{axis}]", len(self.script.lines)
            self.sizes[place] = size

    def _describe(self, tensor: Tensor) -> None:
        script, name = self.script, self.script.name(tensor)
        script.require(f"type({name}) is {script.constant(type(tensor))}")
        script.require(f"{name}.dtype is {script.constant(tensor.dtype)}")
        script.require(f"{name}.dim() == {tensor.dim()}")
        self._note_sizes(tensor)
        script.observe(f"{name}.shape", tensor.shape)

    def _adopt(self, tensor: Tensor) -> None:
        """A tensor that no operation made must be the model's, and apart from the features."""
        if id(tensor) not in self._homes:
            raise UnplannableError("a tensor of unknown origin")
        script, (at, home, key) = self.script, self._homes[id(tensor)]
        name = script.bind(f"modules[{at}].{home}[{script.constant(key)}]", tensor)
        script.require(f"type({name}) is {script.constant(type(tensor))}")
        script.require(f"{script.constant(storage)}({name}) not in traced")

    def operations(self, calls: list[Call]) -> tuple[Expected, ...]:
        script, makers, expected = self.script, dict[int, int](), []
        for at, call in enumerate(calls):
            _, args, kwargs, out, before = call
            for leaf in tree_leaves((args, kwargs)):
                if isinstance(leaf, Tensor) and not script.name(leaf):
                    self._adopt(leaf)
            script.lines.append(f"args, kwargs, out, before = log[{at}]")
            script.require(f"len(args) == {len(args)}")
            for position, argument in enumerate(args):
                if type(argument) in (int, float):  # A tensor may stand there too.
                    script.require(f"type(args[{position}]) is {type(argument).__name__}")
                script.observe(f"args[{position}]", argument)
            if kwargs:
                script.observe("kwargs", kwargs)
            else:
                script.require("not kwargs")
            if before is not None:
                if id(args[0]) not in makers:
                    raise UnplannableError("a write to a tensor that the run did not make")
                script.bind("before", before)
            expected.append(Expected.of(call, None if before is None else makers[id(args[0])]))
            if has_tensors(out):
                fresh = [
                    t for t in tree_leaves(out) if isinstance(t, Tensor) and not script.name(t)
                ]
                script.observe("out", out)
                for tensor in fresh:
                    self._note_sizes(tensor)
                if fresh and fresh[0] is out:
                    makers[id(out)] = at
        return tuple(expected)


def trace(
    run: Run, graph: Graph, question: Question, paths: dict[nn.Module, str]
) -> tuple[tuple[Program, Explained], Trace | None]:
    """What `lower_run` returns, and the trace if the run can be planned."""
    tape = record(run, paths, transcribe=True)
    try:
        if tape.calls is None:
            raise UnplannableError("a run that needs the whole recorder")
        writer = _Writer(run, graph, list(paths))
        script, before_run = writer.script, len(writer.script.lines)
        expected = writer.operations(tape.calls)
        script.require(f"result is {script.write(tape.output.value)}")
    except UnplannableError:
        return lower_run(run, tape, graph, question), None
    script.bind("question", question)
    lowered = lower_run(run, tape, graph, question, tracer := _Tracer(script))
    try:
        script.lines.append(f"return {script.write(lowered)}")
    except UnplannableError:
        return lowered, None
    script.close()
    return lowered, None if tracer.failed else Trace(script, before_run, expected, writer.sizes)
