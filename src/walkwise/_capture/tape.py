"""What a recording holds: one node for each version of each tensor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from walkwise._program.site import Site


class Trace(IntEnum):
    """How a tensor depends on the features."""

    NONE = 0
    DECISION = 1  # only through comparisons and choices of indices
    DATA = 2


@dataclass(frozen=True, slots=True)
class Op:
    """A torch operation. Its in-place form has the same `name` and `call` as the pure one.

    Attributes:
        name: Such as ``"relu"``; with its namespace if that is not aten.
        call: Computes it again on other values.
        writes: The positions and names of the arguments that it overwrites.
        reshapes: Whether it changes a tensor's shape in place, and leaves its memory alone.
        blind: Whether it reads no more than the shape and type of its arguments.
        composite: Whether torch defines it by other operations.
        random: Whether it draws random numbers.
    """

    name: str
    call: Callable[..., Any] | None = None
    writes: tuple[tuple[int, str], ...] = ()
    reshapes: bool = False
    blind: bool = False
    composite: bool = False
    random: bool = False

    def __str__(self) -> str:
        return self.name if "." in self.name or " " in self.name else f"aten.{self.name}"


def _overlay(old: Tensor | None, new: Tensor, index: Tensor) -> Tensor:
    written = torch.cat([new.new_zeros(1), new.flatten()])[index]
    return written if old is None else torch.where(index > 0, written, old)


INPUT = Op("an input")
CONSTANT = Op("a constant")
CACHED = Op("a cached tensor")
# A tensor after a write to its memory through another. `index` is 1 + the place of each element
# in the written tensor, or 0 where the old value remains.
OVERLAY = Op("a write through a view", _overlay)


@cache
def describe(func: Any) -> Op:
    schema = func._schema
    namespace, name = schema.name.split("::")
    writes = tuple(
        (position, argument.name)
        for position, argument in enumerate(schema.arguments)
        if argument.alias_info is not None and argument.alias_info.is_write
    )
    packets = getattr(torch.ops, namespace)
    if name.endswith("_") and not name.endswith("__") and hasattr(packets, name[:-1]):
        name = name[:-1]
    reshapes = torch.Tag.inplace_view in func.tags
    return Op(
        name if namespace == "aten" else f"{namespace}.{name}",
        getattr(packets, name),
        () if reshapes else writes,
        reshapes,
        blind=name.startswith("new_") or name.endswith("_like") or name == "zero",
        composite=func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd),
        random=torch.Tag.nondeterministic_seeded in func.tags,
    )


class Scope(NamedTuple):
    """The modules that an operation ran inside.

    Attributes:
        path: The innermost module's.
        passing: Inside a `MessagePassing` layer.
        hyper: That layer takes hyperedges, whose ids are not node ids.
        norm: Inside a normalisation layer.
        recurrent: Inside a GRU or an LSTM.
        frozen: Inside a module that the user froze.
    """

    path: str = ""
    passing: bool = False
    hyper: bool = False
    norm: bool = False
    recurrent: bool = False
    frozen: bool = False


ROOT = Scope()
Line = tuple[str, int]
NO_LINE: Line = "", 0


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """A tensor as one operation left it. Nodes stand for the tensors in `args` and `kwargs`.

    Attributes:
        results: All results of the operation, if it has several; `value` is number `result`.
    """

    op: Op
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    value: Tensor
    trace: Trace = Trace.NONE
    scope: Scope = ROOT
    line: Line = NO_LINE
    result: int = 0
    results: tuple[Any, ...] | None = None

    @property
    def site(self) -> Site:
        return Site(self.scope.path, *self.line)

    def parents(self) -> Iterator["Node"]:
        for argument in (*self.args, *self.kwargs.values()) if self.kwargs else self.args:
            if type(argument) is Node:
                yield argument
            elif type(argument) is list:
                yield from (item for item in argument if type(item) is Node)

    def replay(self, value_of: Callable[["Node"], Tensor]) -> Tensor:
        """The operation's result, had each tensor argument been `value_of` its node."""

        def fill(argument: Any) -> Any:
            if type(argument) is list:
                return [fill(item) for item in argument]
            return value_of(argument) if type(argument) is Node else argument

        assert self.op.call is not None
        out = self.op.call(*map(fill, self.args), **{k: fill(v) for k, v in self.kwargs.items()})
        return out if self.results is None else out[self.result]  # type: ignore[no-any-return]


class Call(NamedTuple):
    """An operation with its own arguments. `before` is what it overwrote, if it works in place."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any] | None
    out: Any
    before: Tensor | None


@dataclass(frozen=True, slots=True)
class Tape:
    """A recorded run.

    Attributes:
        nodes: The results of operations, in order.
        inputs: The node of each watched tensor, by the `id` of that tensor.
        output: What is to be explained.
        calls: If they were asked for, and are all that there is to know about the run.
    """

    nodes: list[Node]
    inputs: dict[int, Node]
    output: Node
    calls: list[Call] | None = None
