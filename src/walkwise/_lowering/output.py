"""From what the model returned to the one number that is explained."""

import operator
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from walkwise._capture.tape import Node
from walkwise._errors import InvalidArgumentError
from walkwise._lowering.context import Lowering
from walkwise._lowering.draft import Signal
from walkwise._lowering.families import COPIES
from walkwise._lowering.layout import to_matrix
from walkwise._lowering.opaque import opaque
from walkwise._program.operations import Linear, Scale

_SQUASHES = {
    "_softmax": "softmax",
    "_log_softmax": "log_softmax",
    "sigmoid": "sigmoid",
    "log_sigmoid_forward": "logsigmoid",
}

_Picked = tuple[Tensor, Tensor, Tensor, Tensor, bool]


@dataclass(frozen=True)
class Question:
    """The arguments of `explain` that choose from the output, as the user gave them."""

    target: Any
    index: Any
    contrast: bool | None


@dataclass(frozen=True)
class Explained:
    """What they came to.

    Attributes:
        index, target: ``[explained rows]``, each row and its column.
        stripped: The final function that was taken off the output, if any.
    """

    index: Tensor
    target: Tensor
    contrast: bool
    stripped: str | None


def strip(output: Node) -> tuple[Node, str | None]:
    """The output as it would be without a final softmax or sigmoid, and that function's name."""
    chain, node = [], output
    while node.op.name in COPIES and isinstance(node.args[0], Node) and node.args[0].trace:
        chain.append(node)
        node = node.args[0]
    if node.op.name in ("log", "exp") and node.args[0].op.name in _SQUASHES:
        node = node.args[0]
    name = _SQUASHES.get(node.op.name)
    if node.op.name == "sub" and type(total := node.args[1]) is Node:
        is_total = total.op.name == "logsumexp" and total.args[0] is node.args[0]
        name = "log_softmax" if is_total else None
    if name is None:
        return output, None
    node = node.args[0]
    for copy in reversed(chain):
        node = replace(copy, args=(node, *copy.args[1:]))
        node.value = node.replay(lambda parent: parent.value)
    return node, name


def _ids(given: Any, name: str, limit: int, noun: str, device: torch.device) -> Tensor:
    if type(given) is int and 0 <= given < limit:
        return torch.full((1,), given, device=device)
    try:
        ids = torch.as_tensor(
            list(given) if isinstance(given, Set | Iterator) else given, device=device
        )
    except (TypeError, ValueError, RuntimeError):
        ids = None
    if ids is not None and name == "index" and ids.dtype is torch.bool and ids.shape == (limit,):
        ids = ids.nonzero()
    if ids is not None and not ids.numel():
        raise InvalidArgumentError(f"{name}={given!r} selects nothing")
    if ids is None or ids.is_floating_point() or ids.is_complex() or ids.dtype is torch.bool:
        raise InvalidArgumentError(f"{name} must be an integer or integers; got {given!r}")
    ids = ids.to(torch.long, copy=True).flatten()
    for extreme in map(int, ids.aminmax()):
        if not 0 <= extreme < limit:
            raise InvalidArgumentError(
                f"{name} {extreme} is out of range: the output's {noun} are 0 to {limit - 1}"
            )
    return ids


def _pick_from_row(table: Tensor, question: Question, dtype: torch.dtype) -> _Picked | None:
    """The usual case of `_pick` in plain Python, which for one row is several times quicker."""
    (row,), target = table.tolist(), question.target
    column = row.index(max(row)) if target is None else target
    contrast = target is None and len(row) > 1 if question.contrast is None else question.contrast
    if type(column) is not int or not 0 <= column < len(row) or (contrast and len(row) == 1):
        return None
    weights = [-1 / (len(row) - 1) if contrast else 0.0] * len(row)
    weights[column] = 1.0
    value = sum(map(operator.mul, weights, row)) if contrast else row[column]
    kind = np.float64 if dtype is torch.float64 else np.float32
    arrays = np.array([weights], kind), np.array([[value]], kind), np.array([0]), np.array([column])
    chosen, values, index, columns = map(torch.from_numpy, arrays)
    return chosen, values, index, columns, bool(contrast)


@opaque
def _pick(table: Tensor, question: Question, dtype: torch.dtype) -> _Picked:
    """The weight of each cell of the output, each row's value, the rows, columns and contrast."""
    (rows, columns), device = table.shape, table.device
    if (
        rows == 1
        and question.index is None
        and table.is_cpu
        and (found := _pick_from_row(table, question, dtype))
    ):
        return found
    if question.index is None:
        index = torch.arange(rows, device=device)
    else:
        index = _ids(question.index, "index", rows, "rows", device)
    if question.target is None:
        target = table[index].argmax(1)
    else:
        target = _ids(question.target, "target", columns, "columns", device)
        if len(target) not in (1, len(index), rows):
            raise InvalidArgumentError(
                f"target has {len(target)} entries, but {len(index)} rows are explained; "
                "give one column, or one for each row"
            )
        target = target.expand(len(index)) if len(target) in (1, len(index)) else target[index]
    contrast = question.contrast
    if contrast is None:
        contrast = question.target is None and columns > 1
    elif contrast and columns == 1:
        raise InvalidArgumentError("contrast=True needs other columns, but the output has only one")

    chosen = table.new_full(
        (len(index), columns), -1 / (columns - 1) if contrast else 0.0, dtype=dtype
    )
    chosen.scatter_(1, target.unsqueeze(1), 1.0)
    picked = table if question.index is None else table[index]
    values = (picked.masked_fill(chosen == 0, 0) * chosen).sum(1, keepdim=True)
    if question.index is not None:
        chosen = chosen.new_zeros(rows, columns).index_add_(0, index, chosen)
        values = values.new_zeros(rows, 1).index_add_(0, index, values)
    return chosen, values, index, target, bool(contrast)


def choose(
    cx: Lowering, signal: Signal, output: Tensor, question: Question, stripped: str | None
) -> tuple[Signal, Tensor, Explained]:
    """Appends the choice to the last layer. Returns its end, and the explained rows of that."""
    if not output.numel():
        raise InvalidArgumentError(
            f"the model's output is empty: its shape is {list(output.shape)}"
        )
    # A vector is one value for each row if it runs over rows, and otherwise one row of classes.
    table = output.reshape(-1, signal.shape[-1] if output.dim() > 1 else signal.value.width)
    chosen, values, index, target, contrast = _pick(table, question, cx.dtype)
    signal = cx.reshape(signal, table.shape)
    if signal.value.rows == table.shape[0] == 1:
        signal = cx.step(Linear(chosen), signal, ((), ()))
    else:
        weights = Scale(to_matrix(signal.dims, chosen, grouped=True))
        signal = cx.sum(cx.step(weights, signal), [1], may_send=False)
    signal = cx.activate(signal, "output", values, values)
    explained = cx.arange(signal.value.rows)
    if question.index is not None:
        mask = torch.zeros_like(values, dtype=torch.bool).index_fill_(0, index, True)
        explained = to_matrix(signal.dims, mask).any(1).nonzero().flatten()
    return signal, explained, Explained(index, target, contrast, stripped)
