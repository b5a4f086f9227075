"""Runs a model that is expected to repeat the operations of an earlier run."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from walkwise._capture.memory import is_shared
from walkwise._capture.record import Run
from walkwise._capture.state import borrowed
from walkwise._capture.tape import Call

_ATEN, _BASE = torch.ops.aten, torch._C.TensorBase
# For these, torch's Python binding takes the operation's own arguments, and parses them faster.
_BINDINGS = {
    **{
        getattr(_ATEN, name).default: getattr(_BASE, name)
        for name in "addmm mm t relu view expand index_select scatter_add_ new_zeros".split()  # noqa: SIM905
    },
    _ATEN.select.int: _BASE.select,
    _ATEN.add.Tensor: torch.add,
    _ATEN.mul.Tensor: torch.mul,
}


class Expected(NamedTuple):
    """An operation, and the quickest way to run it.

    Attributes:
        overwrites: If it works in place, the number of the one that made its first argument.
    """

    function: Any
    call: Callable[..., Any] | None
    overwrites: int | None

    @staticmethod
    def of(call: Call, overwrites: int | None) -> "Expected":
        if call.function is _ATEN.native_batch_norm.default:
            return Expected(call.function, _batch_norm, None)
        is_plain = all(type(t) in (Tensor, nn.Parameter) for t in (*call.args[:1], call.out))
        binding = _BINDINGS.get(call.function) if is_plain else None
        return Expected(call.function, binding or call.function._op, overwrites)


_END = Expected(None, None, None)


class _Astray(BaseException):
    """Passes the model's own `except Exception`."""


def _batch_norm(*args: Any) -> Any:
    if args[5]:  # It is training, and would write its statistics without declaring that.
        raise _Astray
    return torch.native_batch_norm(*args)


class _Follower(TorchDispatchMode):
    def __init__(self, expected: Sequence[Expected]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.log: list[tuple[Any, ...]] = []
        self._expected = iter(expected)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        function, call, overwrites = next(self._expected, _END)
        before = None
        if overwrites is not None and func is function:
            if args[0] is self.log[overwrites][2] and not is_shared(args[0]):
                before = args[0].clone()
            else:  # It might change the user's tensors, and nothing here could undo that.
                function = None
        if func is not function:
            self._expected = iter(())
            raise _Astray
        out = call(*args, **kwargs) if kwargs else call(*args)  # type: ignore[misc]
        self.log.append((args, kwargs, out, before))
        return out


def follow(
    run: Run, paths: dict[nn.Module, str], expected: Sequence[Expected]
) -> tuple[list[tuple[Any, ...]], Tensor] | None:
    """Each operation's arguments, keywords, result and overwritten value; and the output.

    It stops the model and returns None at the first operation that is not expected, or an error.
    """
    follower = _Follower(expected)
    try:
        with borrowed(run.model, paths), follower:
            result = run.call()
    except (_Astray, Exception):  # An error of the model's own comes again when it is recorded.
        return None
    return (follower.log, result) if len(follower.log) == len(expected) else None
