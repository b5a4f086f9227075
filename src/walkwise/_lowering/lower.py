"""The whole way from a tape to a program."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from walkwise._capture.record import Run
from walkwise._capture.tape import Tape, Trace
from walkwise._errors import UnsupportedModelError
from walkwise._lowering import operations  # noqa: F401  (registers the rules)
from walkwise._lowering.assembly import assemble, reachable
from walkwise._lowering.context import Lowering
from walkwise._lowering.layout import NoRuleError
from walkwise._lowering.origins import Inputs
from walkwise._lowering.output import Explained, Question, choose, strip
from walkwise._lowering.placement import Placement
from walkwise._program.arithmetic import plain_arithmetic
from walkwise._program.graph import Graph
from walkwise._program.program import Program


def lower_run(
    run: Run,
    tape: Tape,
    graph: Graph,
    question: Question,
    observer: AbstractContextManager[Any] | None = None,
) -> tuple[Program, Explained]:
    """The `observer` is entered for the lowering alone."""
    features = [tape.inputs[id(tensor)] for tensor in run.features]
    structure = [tape.inputs[id(tensor)] for tensor in run.structure]
    inputs = Inputs(
        graph,
        {node: at for at, node in enumerate(features)},
        dict(zip(structure, graph.edge_sets, strict=False)),
        set(structure[len(graph.edge_sets) :]),
    )
    with plain_arithmetic(tape.output.value.device), observer or nullcontext():
        return _lower(tape, inputs, question)


def _lower(tape: Tape, inputs: Inputs, question: Question) -> tuple[Program, Explained]:
    output, stripped = strip(tape.output)
    cx = Lowering(tape, inputs)
    signal = cx.lower(output)
    if signal is None:
        raise _nothing_to_explain(tape)
    try:
        signal, rows, explained = choose(cx, signal, output.value, question, stripped)
    except NoRuleError as reason:
        raise output.site.refuse(str(output.op), str(reason)) from None
    values = reachable(cx.values, signal.value)
    placement = Placement(cx, _prefixes(tape))
    placement.place(values)
    steps, depth = assemble(values, placement)
    nodes = inputs.graph.nodes
    frozen = tuple((what, node.site) for node, what in cx.frozen.items())
    program = Program(steps, depth, nodes, placement.virtual_nodes, rows, cx.precision, frozen)
    return program, explained


def _nothing_to_explain(tape: Tape) -> UnsupportedModelError:
    for node in tape.nodes:
        if node.trace is Trace.DECISION:
            return node.site.refuse(
                str(node.op),
                "its result is discrete, and no other path leads from the features to the output",
            )
    return UnsupportedModelError(
        "the output does not depend on the node features, so there is nothing to explain; "
        "they must be the first input, and at least one path from them must not be frozen"
    )


def _prefixes(tape: Tape) -> set[int]:
    """Each n for which the model took ``x[:n]``, as samplers have it do to name the receivers."""
    return {
        len(node.value)
        for node in tape.nodes
        if node.op.name == "slice"
        and node.trace
        and not any(node.args[1:3])
        and node.args[4:] in ((), (1,))
    }
