"""Describes a program to the kernels. They read its tensors where they lie, by their addresses."""

import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from walkwise._engine.native import fields as f
from walkwise._engine.native.indexing import index
from walkwise._engine.native.layouts import Layouts, layouts_of
from walkwise._engine.native.vectors import LANES
from walkwise._engine.schedule import KINDS
from walkwise._engine.sets import Floats, Ints
from walkwise._program.operations import Bias, Hop, Input, Stay
from walkwise._program.program import Program

_Pair = TypeVar("_Pair", bound=tuple[Tensor, Tensor])
_LIKE: dict[torch.dtype, Floats] = {
    torch.float32: np.empty(0, np.float32),
    torch.float64: np.empty(0, np.float64),
}
_TRAITS = {step: (int(kind), step in (Input, Hop, Stay)) for step, kind in KINDS.items()}
_ROW = struct.Struct(f"{f.GIVEN_FIELDS}q").pack
_NOTHING = (0,) * (f.GIVEN_FIELDS - f.DATA)


class Packed(NamedTuple):
    """A program's table of steps.

    Attributes:
        like: An empty array of the program's number type.
        held: What the addresses in `steps` point into.
    """

    steps: Ints
    layouts: Layouts
    like: Floats
    held: list[Any]


def pack(program: Program) -> Packed:
    dtype, long = program.output.dtype, torch.long
    held: list[Any] = [program]

    def address(tensor: Tensor, dtype: torch.dtype) -> int:
        if tensor.dtype is not dtype or not tensor.is_contiguous():
            held.append(tensor := tensor.to(dtype).contiguous())
        return tensor.data_ptr()

    given: list[bytes] = []
    outline = []
    owners: dict[int, int] = {id(None): 0}
    operation: Any
    rest: tuple[int, ...]  # the fields from DATA on
    for operation, sources, rows, width, depth, owner, _ in program.steps:
        kind, is_position = _TRAITS[type(operation)]
        if (nodes := owners.get(id(owner))) is None:
            nodes = owners[id(owner)] = address(owner, long) or -1  # type: ignore[arg-type]
        bias, rest = "", _NOTHING
        if kind == f.COPY:
            if type(operation) is Bias:
                bias, value = "batch norm" if operation.batch_norm else "plain", operation.value
                rest = address(value, dtype), 0, 0, 0, value.shape[0], 0, 0
        elif kind == f.LINEAR:
            rest = address(operation.weight, dtype), 0, 0, 0, 0, 0, 0
        elif kind == f.ACTIVATION:
            rest = address(operation.after, dtype), address(operation.before, dtype), 0, 0, 0, 0, 0
        elif kind == f.SCALE:
            rest = address(operation.factor, dtype), 0, 0, 0, *operation.factor.shape, 0
        elif kind == f.FINISH:
            rest = address(operation.value, dtype), 0, 0, 0, 0, 0, 0
        else:
            weight = operation.weight if kind == f.ROWS else None
            data, groups = (0, 0) if weight is None else (address(weight, dtype), weight.shape[1])
            source, target = address(operation.source, long), address(operation.target, long)
            rest = data, 0, source, target, operation.source.numel(), groups, kind == f.ROWS
        given.append(_ROW(rows, width, depth, nodes, *rest))
        outline.append((kind, sources, depth, is_position, bias))
    table = np.frombuffer(b"".join(given), np.int64)
    steps, memory = index(table, program.nodes + program.virtual_nodes)
    held.append(memory)
    return Packed(steps, layouts_of(tuple(outline)), _LIKE[dtype], held)


class Buffers(Mapping[int, _Pair], Generic[_Pair]):
    """Two channels for each of some steps, as the kernels lay them out. Items are tensor views.

    Attributes:
        addresses: By step, and 0 for the others.
    """

    def __init__(
        self,
        pair: Callable[[Tensor, Tensor], _Pair],
        steps: Ints,
        keys: list[int],
        memory: Floats,
        addresses: Ints,
    ) -> None:
        self._pair, self._steps, self._keys, self._memory = pair, steps, keys, memory
        self.addresses = addresses
        self._views: dict[int, _Pair] = {}

    @staticmethod
    def of(pairs: Mapping[int, _Pair], packed: Packed) -> "Buffers[_Pair]":
        """The same values; a copy if torch computed them."""
        if isinstance(pairs, Buffers):
            return pairs
        keys, steps, like = list(pairs), packed.steps, packed.like
        ends = np.cumsum([0, *(2 * steps[keys, f.HEIGHT] * steps[keys, f.PAD])])
        memory, addresses = np.zeros(ends[-1] + LANES, like.dtype), np.zeros(len(steps), np.int64)
        addresses[keys] = memory.ctypes.data + ends[:-1] * like.itemsize
        buffers = Buffers(type(pairs[keys[0]]), steps, keys, memory, addresses)
        for at, pair in pairs.items():
            for view, values in zip(buffers[at], pair, strict=True):
                view.copy_(values)
        return buffers

    def __getitem__(self, at: int) -> _Pair:
        if at not in self._views:
            if at not in self._keys:
                raise KeyError(at)
            rows, width, pad = self._steps[at, [f.HEIGHT, f.WIDTH, f.PAD]].tolist()
            first = (int(self.addresses[at]) - self._memory.ctypes.data) // self._memory.itemsize
            block = torch.from_numpy(self._memory[first : first + 2 * rows * pad])
            self._views[at] = self._pair(*block.view(rows, 2, pad)[:, :, :width].unbind(1))
        return self._views[at]

    def __iter__(self) -> Iterator[int]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
