"""Runs a model that is expected to repeat the operations of an earlier run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from walkwise._capture.memory import is_shared
from walkwise._capture.record import Run
from walkwise._capture.state import borrowed


class Expected(NamedTuple):
    """An operation. If it works in place, `overwrites` is the one that made its first argument."""

    function: Any
    overwrites: int | None


class _Astray(BaseException):
    """Passes the model's own `except Exception`."""


class _Follower(TorchDispatchMode):
    def __init__(self, expected: Sequence[Expected]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.log: list[tuple[Any, ...]] = []
        self.is_astray = False
        self._expected = iter(expected)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        function, overwrites = next(self._expected, (None, None))
        before = None
        if overwrites is not None and func is function:
            if args[0] is self.log[overwrites][2] and not is_shared(args[0]):
                before = args[0].clone()
            else:  # It might change the user's tensors, and nothing here could undo that.
                function = None
        if func is not function:
            self.is_astray, self._expected = True, iter(())
            raise _Astray
        out = func._op(*args, **kwargs) if kwargs else func._op(*args)
        self.log.append((args, kwargs, out, before))
        return out


def follow(
    run: Run, paths: dict[nn.Module, str], expected: Sequence[Expected]
) -> tuple[list[tuple[Any, ...]], Tensor] | None:
    """Each operation's arguments, keywords, result and overwritten value; and the output.

    It stops the model and returns None at the first operation that is not expected.
    """
    follower = _Follower(expected)
    try:
        with borrowed(run.model, paths), follower:
            result = run.call()
    except BaseException:  # A script turns `_Astray` into an error of its own.
        if follower.is_astray:
            return None
        raise
    return (follower.log, result) if len(follower.log) == len(expected) else None
