"""Functions that a plan calls whole, so that the values which they read may differ between runs."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

_F = TypeVar("_F", bound=Callable[..., Any])


def opaque(function: _F) -> _F:
    """A function mode then sees one call of `function`, whose first argument is a tensor."""

    @wraps(function)
    def call(tensor: Tensor, *rest: Any) -> Any:
        if has_torch_function_unary(tensor):
            return handle_torch_function(function, (tensor,), tensor, *rest)
        return function(tensor, *rest)

    return cast(_F, call)
