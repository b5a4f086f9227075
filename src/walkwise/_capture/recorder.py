"""Writes each torch operation of a run to the tape."""

import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from walkwise._capture import release
from walkwise._capture.memory import is_shared, overlap, storage
from walkwise._capture.rewrites import FROZEN, REWRITES
from walkwise._capture.scopes import Scopes
from walkwise._capture.tape import (
    CACHED,
    CONSTANT,
    INPUT,
    NO_LINE,
    OVERLAY,
    ROOT,
    Call,
    Node,
    Op,
    Trace,
    describe,
)
from walkwise._program.site import Site

_NONE, _DECISION, _DATA = Trace
_CASTS = ("_to_copy", "copy")
_NOTHING: dict[str, Any] = {}
_OPS: dict[int, Op] = {}  # by id, as an operation hashes slowly; `describe` keeps it alive


class Recorder(TorchDispatchMode):
    """It keeps each tensor alive while it knows it, so that an `id` names only one.

    Attributes:
        escapes: Where traced values left torch, and by which way.
        falsify: Hand out wrong values there, to learn whether the output depends on them.
        random: Where the model first drew random numbers.
        is_plain: False once it has done more than to pass on an operation and note it.
    """

    def __init__(self, scopes: Scopes, *, falsify: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes: list[Node] = []
        self.escapes: list[tuple[str, Site]] = []
        self.falsify = falsify
        self.random: Site | None = None
        self.is_plain = True
        self._scopes = scopes
        self._current: dict[int, Node] = {}
        self._tensors: list[Tensor] = []
        self._sharing: dict[int, list[Tensor]] = {}
        self._indexed = 0
        self._foreign: set[int] = set()
        self._overwritten: list[tuple[Tensor, Tensor]] = []
        self._released = release.Released()
        self._needed: set[Node] = set()
        self._has_large = False
        self._rewriting: set[str] = set()
        self._trace = _NONE

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Compiled code is switched off for the run, and the guard costs time.

    def watch(self, tensor: Tensor, trace: Trace, *, cached: bool = False) -> Node:
        """Introduces a tensor that existed before the run."""
        node = self._current.get(id(tensor))
        if node is None:
            node = self._adopt(tensor, Node(CACHED if cached else INPUT, (), {}, tensor, trace))
        return node

    def node(self, tensor: Tensor) -> Node:
        node = self._current.get(id(tensor)) or self._recall(tensor)
        if node is None:
            node = Node(CONSTANT, (), _NOTHING, tensor)
            for other in self._sharers(tensor):
                # A second object on traced memory, as `nn.Parameter(h)` or `as_subclass` makes.
                source = self._current[id(other)]
                if source.trace and (index := overlap(tensor, other)) is not None:
                    node = self._overlay(node, tensor, source, index)
                    break
            self._adopt(tensor, node)
        return node

    def trace_of(self, tensor: Tensor) -> Trace:
        node = self._current.get(id(tensor))
        if node is None and self._released:
            with _disable_current_modes():
                node = self._recall(tensor)
        return _NONE if node is None else node.trace

    def escape(self, way: str) -> None:
        scope, line = self._scopes.locate(sys._getframe(1))
        if not scope.frozen:
            self.escapes.append((way, Site(scope.path, *line)))

    def undo_writes(self) -> None:
        """Gives the user's tensors their contents back; the tape keeps what was written."""
        for written, _ in self._overwritten:
            for tensor in (written, *self._sharers(written)):
                node = self._current[id(tensor)]
                node.value = node.value.clone()
        for tensor, before in reversed(self._overwritten):
            tensor.data.copy_(before)

    def _adopt(self, tensor: Tensor, node: Node) -> Node:
        self._foreign.add(id(tensor))
        self._tensors.append(tensor)
        self._current[id(tensor)] = node
        return node

    def _recall(self, tensor: Tensor) -> Node | None:
        if self._released and (node := self._released.restore(tensor)):
            self._tensors.append(node.value)
            self._current[id(node.value)] = node
        return self._current.get(id(tensor))

    def _release(self, user: Node) -> None:
        """After an operation on large tensors, lets go of the arguments that it will not need."""
        for node in user.parents():
            tensor = node.value
            if user.op.name not in release.LINEAR and not user.op.blind:
                self._needed.add(node)
            elif (
                release.can_release(node)
                and node not in self._needed
                and self._current.get(id(tensor)) is node
                and id(tensor) not in self._foreign
                and not self._sharers(tensor)
            ):
                self.is_plain = False
                del self._current[id(tensor)]
                self._tensors = [other for other in self._tensors if other is not tensor]
                self._sharing, self._indexed = {}, 0
                self._released.add(node)

    def _sharers(self, tensor: Tensor) -> list[Tensor]:
        """The other known tensors on the same memory. Few runs ever need the index of that."""
        if not is_shared(tensor):
            return []
        for known in self._tensors[self._indexed :]:
            self._sharing.setdefault(storage(known), []).append(known)
        self._indexed = len(self._tensors)
        return [other for other in self._sharing.get(storage(tensor), ()) if other is not tensor]

    def _convert(self, arguments: Iterable[Any]) -> list[Any]:
        """Puts nodes in the place of tensors, and raises `_trace` to the highest of theirs."""
        converted, current = [], self._current
        for argument in arguments:
            kind = type(argument)
            if kind is Tensor or (kind is not int and isinstance(argument, Tensor)):
                argument = current.get(id(argument)) or self.node(argument)
                if argument.trace > self._trace:
                    self._trace = argument.trace
            elif kind is list and argument and type(argument[0]) is not int:
                argument = self._convert(argument)
            converted.append(argument)
        return converted

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        op, kwargs = (
            _OPS.get(id(func)) or _OPS.setdefault(id(func), describe(func)),
            kwargs or _NOTHING,
        )
        # These arrive whole when all their tensors come from inference mode. Batch norm always
        # does, and only its parts declare that it writes its statistics when it is training.
        if op.composite and (op.name != "native_batch_norm" or args[5]):
            self.is_plain = False
            with self:
                return func.decompose(*args, **kwargs)
        self._trace = _NONE
        node_args = tuple(self._convert(args))
        node_kwargs = kwargs and dict(zip(kwargs, self._convert(kwargs.values()), strict=True))
        trace = _NONE if op.blind or op.name == FROZEN else self._trace
        if trace and op.name in REWRITES and op.name not in self._rewriting:
            return self._rewrite(op, args, kwargs)
        aliases = self._before_write(op, args, kwargs) if op.writes else ()
        if op.writes and kwargs:
            node_kwargs.pop("out", None)
        if op.reshapes:
            self.is_plain = False
            node_args[0].value = args[0].detach()
        out = func._op(*args, **kwargs)

        scope, line = ROOT, NO_LINE
        if trace or op.random:
            scope, line = self._scopes.locate(sys._getframe(1))
            if scope.frozen:
                trace = _NONE
            if op.random and self.random is None and not trace:
                self.random = Site(scope.path, *line)
        if isinstance(out, Tensor):
            node = Node(op, node_args, node_kwargs, out, trace, scope, line)
            self._record(node)
            for other, written, index in aliases:
                old = self._current[id(other)]
                self._current[id(other)] = self._overlay(
                    old, other, self._current[id(written)], index
                )
            self._has_large = self._has_large or out.numel() >= release.LARGE
            if self._has_large:
                self._release(node)
        elif isinstance(out, tuple | list):
            results = tuple(out)
            for result, tensor in enumerate(results):
                if isinstance(tensor, Tensor):
                    node = Node(op, node_args, node_kwargs, tensor, trace, scope, line)
                    node.result, node.results = result, results
                    self._record(node)
                    if self._has_large:
                        self._release(node)
        elif trace is _DATA and isinstance(out, float):
            self.escape(".item()")
            return 1.7 * out + 0.3 if self.falsify else out
        return out

    def _record(self, node: Node) -> None:
        if node.trace is _DATA and not node.value.dtype.is_floating_point:
            from_floats = any(p.trace and p.value.is_floating_point() for p in node.parents())
            if node.value.dtype is torch.bool or (from_floats and node.op.name not in _CASTS):
                node.trace = _DECISION
        self.nodes.append(node)
        key = id(node.value)
        if key not in self._current:
            self._tensors.append(node.value)
        self._current[key] = node

    def _before_write(
        self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Saves the values that a write destroys. Returns the other tensors that it changes."""
        aliases = []
        for position, name in op.writes:
            written = args[position] if position < len(args) else kwargs.get(name)
            if not isinstance(written, Tensor):
                self.is_plain = False
                continue
            old, sharers = self._current[id(written)], self._sharers(written)
            is_blank = old.op.name in ("new_zeros", "zeros") and release.can_release(old)
            before = release.StandIn(old) if is_blank else written.clone()
            self.is_plain &= position == 0 and not sharers
            if not self._foreign.isdisjoint(map(id, (written, *sharers))):
                self._overwritten.append((written, before))
            old.value = before
            for other in sharers:
                if (index := overlap(other, written)) is not None:
                    self._current[id(other)].value = other.clone()
                    aliases.append((other, written, index))
        return aliases

    def _overlay(self, old: Node, tensor: Tensor, new: Node, index: Tensor) -> Node:
        self.is_plain = False
        kept = None if index.all() else old
        trace = max(new.trace, old.trace if kept else _NONE)
        args = kept, new, Node(CONSTANT, (), _NOTHING, index)
        node = Node(OVERLAY, args, _NOTHING, tensor, trace, new.scope, new.line)
        self.nodes.append(node)
        return node

    def _rewrite(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs the user's rule in place of the operation, if they agree."""
        assert op.call is not None
        self.is_plain = False
        expected = op.call(*args, **kwargs)
        self._rewriting.add(op.name)
        try:
            with self:
                out = REWRITES[op.name](*args, **kwargs)
        finally:
            self._rewriting.remove(op.name)
        try:
            torch.testing.assert_close(out, expected, rtol=1e-4, atol=1e-5)
        except (AssertionError, TypeError) as error:
            scope, line = self._scopes.locate(sys._getframe(1))
            reason = f"the rule registered for it computes something else ({error})"
            raise Site(scope.path, *line).refuse(str(op), " ".join(reason.split())) from None
        if op.writes:
            with self:
                return args[0].copy_(out)
        return out


class Transcriber(Recorder):
    """Also keeps each call as the model made it."""

    def __init__(self, scopes: Scopes, *, falsify: bool) -> None:
        super().__init__(scopes, falsify=falsify)
        self.calls: list[Call] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        writes = describe(func).writes and args and isinstance(args[0], Tensor)
        old = self.node(args[0]) if writes else None
        out = super().__torch_dispatch__(func, types, args, kwargs)
        self.calls.append(Call(func, args, kwargs, out, old.value if old else None))
        return out
