"""Lowers a tape from its output backwards, so that only what carries relevance needs a rule."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from walkwise._capture.tape import CACHED, Node, Tape, Trace
from walkwise._lowering.algebra import Algebra, layout_of
from walkwise._lowering.draft import Signal, Value
from walkwise._lowering.gates import Gate, has_attention, rank_gates
from walkwise._lowering.layout import Dims, NoRuleError, compact, extent, join, pure, to_matrix
from walkwise._lowering.opaque import opaque
from walkwise._lowering.origins import Inputs, Origins
from walkwise._program.operations import Input

# A rule takes the lowering and the operation's own arguments. `Lowering.node` is the operation.
OperationRule = Callable[..., Signal | None]
RULES: dict[str, OperationRule] = {}
_PLAIN = {"relu", "addmm", "mm", "add", "view", "index_select", "scatter_add", "sum"}
_R = TypeVar("_R", bound=OperationRule)


def rule(*names: str) -> Callable[[_R], _R]:
    """Registers how to lower these operations, in place or not."""

    def register(function: _R) -> _R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def value_of(argument: Any) -> Any:
    """What the model passed for an argument: a plain tensor, or a number."""
    if type(argument) is not Node:
        return argument
    value = argument.value
    # PyG's `Index` and `EdgeIndex` wrap a plain tensor.
    return value if type(value) is Tensor or not hasattr(value, "as_tensor") else value.as_tensor()


@opaque
def _is_smaller(a: Tensor, b: Tensor) -> bool:
    return a.numel() < b.numel()


class _NotYetError(Exception):
    """A rule needs an argument lowered first. A loop does that, as recursion would limit depth."""


def _only_traced(node: Node) -> Node | None:
    """The argument through which all relevance must go on, where that is plain."""
    found = None
    for argument in node.args:
        if type(argument) is Node and argument.trace:
            if found is not None or not argument.value.dtype.is_floating_point:
                return None
            found = argument
    is_plain = node.op.name in _PLAIN and node.value.dtype.is_floating_point
    return found if is_plain else None


class Lowering(Algebra):
    """The state of one lowering, as rules see it."""

    def __init__(self, tape: Tape, inputs: Inputs) -> None:
        super().__init__(tape.output)
        self.origins = Origins(inputs)
        self.precision = torch.finfo(self.dtype).eps
        self.frozen: dict[Node, str] = {}
        self._has_attention = has_attention(tape)
        self._tape, self._inputs = tape, inputs
        self._nodes: dict[range, Tensor] = {}
        self._signals: dict[Node, Signal | None] = {}

    @cached_property
    def _gates(self) -> dict[Node, Gate]:
        return rank_gates(self._tape)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the result of the operation being lowered."""
        return tuple(self.node.value.shape)

    def signal(self, argument: Any) -> Signal | None:
        """The relevance-carrying form of an argument; None if it is a constant."""
        if type(argument) is not Node or not argument.trace:
            return None
        if argument not in self._signals:
            raise _NotYetError(argument)
        return self._signals[argument]

    def factors(self, a: Any, b: Any) -> tuple[Signal | None, Signal | None]:
        """The signals of a product's factors, with None for a gate on a signal."""
        if type(a) is Node and type(b) is Node and a.trace and b.trace:
            rank_a, rank_b = (int(self._gates.get(node, Gate.NO)) for node in (a, b))
            if rank_a == rank_b != Gate.NO:  # A gate that is spread over a wider one weights it.
                rank_a, rank_b = _is_smaller(a.value, b.value), _is_smaller(b.value, a.value)
            if rank_a != rank_b:
                gate, other = (a, b) if rank_a > rank_b else (b, a)
                signal = self.signal(other)
                if signal is not None or self._gates[gate] is Gate.CERTAIN:
                    self.freeze("gate or attention weight", gate)
                    return (None, signal) if gate is a else (signal, None)
        elif self._has_attention and type(a) is Node and type(b) is Node:
            gate = a if a.trace else b
            if self._gates.get(gate) is Gate.CERTAIN:
                self.freeze("gate or attention weight", gate)
                return None, None
        return self.signal(a), self.signal(b)

    def freeze(self, what: str, argument: Any) -> None:
        """Notes for `check` that the current operation takes something traced as a constant."""
        if type(argument) is Node and argument.trace:
            self.frozen[self.node] = what

    def lower(self, output: Node) -> Signal | None:
        signals, stack = self._signals, [output]
        while stack:
            node = self.node = stack[-1]
            if node not in signals:
                if (needed := _only_traced(node)) is not None and needed not in signals:
                    stack.append(needed)  # as the rule would ask, but sooner
                    continue
                try:
                    signals[node] = self._lower(node) if node.trace else None
                except _NotYetError as missing:
                    stack.append(missing.args[0])
                    continue
                except NoRuleError as reason:
                    raise node.site.refuse(str(node.op), str(reason)) from None
            stack.pop()
        return signals[output]

    def _lower(self, node: Node) -> Signal | None:
        dtype = node.value.dtype
        if dtype is not self.dtype:
            if not dtype.is_floating_point:
                return self.discrete()
            self.precision = max(self.precision, torch.finfo(dtype).eps)
        if node in self._inputs.features:
            return self._features(node)
        if node.op is CACHED:
            raise NoRuleError(
                "the layer returns what it kept from an earlier call and ignores its input; "
                "build it with cached=False, or clear its cache"
            )
        if node.op.name in RULES:
            signal = RULES[node.op.name](self, *node.args, **node.kwargs)
            return signal if signal is None or signal.value.width else None
        if any(self.signal(parent) for parent in node.parents()):
            raise NoRuleError(
                "there is no rule for it; register one with walkwise.register_rule, or freeze it"
            )
        return None

    def _features(self, node: Node) -> Signal:
        feature = self._inputs.features[node]
        shape, rows = self.shape, len(self._inputs.graph.features[feature].ids)
        width = math.prod(shape) // rows if rows else math.prod(shape[1:])
        dims = pure(rows, True), pure(width, False)
        return self.reshape(self._input(dims, node.value.reshape(rows, width), feature), shape)

    def discrete(self) -> Signal | None:
        """Starts relevance at the current result, a function of single cells of the features.

        That covers embeddings, casts and one-hot codes of integer features.
        """
        node = self.node
        found = self.origins.cells(node)
        if found is None:
            if node.value.numel() and (node.trace is Trace.DATA or node.value.dtype is torch.bool):
                raise NoRuleError(
                    "its result is discrete, but is used as a feature and not as a mask or an "
                    "index; pass it through walkwise.frozen to count it as a constant"
                )
            return None
        feature, cells = found
        features = self._inputs.graph.features[feature]
        width = math.prod(features.shape) // len(features.ids)
        rows = (compact(cells) // width).expand(cells.shape)
        dims = layout_of(rows)
        size = extent(dims, True), extent(dims, False)
        cells, value = (to_matrix(dims, t).expand(size) for t in (cells, node.value))
        return self._input(dims, value, feature, cells, to_matrix(dims, rows)[:, 0])

    def _input(
        self,
        dims: Dims,
        matrix: Tensor,
        feature: int,
        cells: Tensor | None = None,
        rows: Tensor | None = None,
    ) -> Signal:
        graph = self._inputs.graph
        features = graph.features[feature]
        if features.on_edges:  # An edge's row belongs to the node that receives along it.
            edges = next(edges for edges in graph.edge_sets if edges.key == features.key)
            owner = edges.index[1]
        else:
            owner = self.nodes(features.ids)
        if rows is not None and not torch.equal(rows, self.arange(len(owner))):
            owner = owner[rows]
        start = Input(self.claim(matrix), feature, cells)
        value = Value(start, (), len(owner), matrix.shape[1], self.node, owner=owner)
        self.values.append(value)
        return Signal(value, *join(dims))

    def own_ids(self, ids: Tensor, index: Node) -> Tensor:
        """A copy of ids that were read from `index`. The graph has one of the user's edges."""
        row = self.origins.edge_row(index)
        if row is not None and row.shape == ids.shape and row.device == self.device:
            return row
        return ids.to(self.device, torch.long, copy=True)

    def nodes(self, ids: range) -> Tensor:
        """These node ids as a tensor; always the same one, so that `is` can compare them."""
        if ids not in self._nodes:
            self._nodes[ids] = (
                self.arange(ids.stop)[ids.start :] if ids.start else self.arange(ids.stop)
            )
        return self._nodes[ids]
