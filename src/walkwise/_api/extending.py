"""How users teach walkwise one more operation, or mark a value as a constant."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from walkwise._capture import rewrites
from walkwise._capture.tape import describe
from walkwise._errors import InvalidArgumentError
from walkwise._lowering import operations  # noqa: F401  (registers the rules)
from walkwise._lowering.context import RULES
from walkwise._lowering.operations.activations import unknown_activation
from walkwise._plans.reuse import forget_plans

_BUILT_IN = dict(RULES)


def frozen(tensor: Tensor) -> Tensor:
    """A copy that counts as a constant in `explain`. Values and gradients pass unchanged."""
    if not isinstance(tensor, Tensor):
        raise InvalidArgumentError(f"frozen takes a tensor; got {tensor!r}")
    return rewrites.frozen(tensor)  # type: ignore[no-any-return]


def register_rule(
    operation: Any, rule: Literal["activation", "frozen"] | Callable[..., Any] | None
) -> None:
    """Says how relevance passes an operation, in place or not, for the rest of the process.

    Args:
        operation: Such as ``torch.ops.aten.cumsum``, or the name that an error gave.
        rule: ``"activation"`` for an element-wise function; ``"frozen"`` to count the result as a
            constant; or a function of the operation's arguments that computes the same from
            operations that have rules, with `frozen` around its constants. That it computes the
            same is checked on each use. None takes a registration back.
    """
    name = _name(operation)
    forget_plans()
    if not (rule is None or callable(rule) or rule in ("activation", "frozen")):
        raise InvalidArgumentError(
            f"rule must be 'activation', 'frozen', a function or None; got {rule!r}"
        )
    rewrites.REWRITES.pop(name, None)
    RULES.pop(name, None)
    if name in _BUILT_IN:
        RULES[name] = _BUILT_IN[name]
    if callable(rule):
        rewrites.REWRITES[name] = rule
    elif rule == "activation":
        RULES[name] = unknown_activation
    elif rule == "frozen":
        RULES[name] = lambda *_, **__: None


def _name(operation: Any) -> str:
    found = getattr(operation, "_opoverload", operation)  # from torch.library.custom_op
    if isinstance(found, str):
        namespace, _, name = found.replace("::", ".").rpartition(".")
        found = getattr(getattr(torch.ops, namespace or "aten"), name, None)
    if hasattr(found, "overloads"):
        found = getattr(found, found.overloads()[0])
    if not hasattr(found, "_schema"):
        raise InvalidArgumentError(
            f"operation must be one of torch.ops, or its name, such as 'aten.cumsum'; "
            f"got {operation!r}"
        )
    return describe(found).name
