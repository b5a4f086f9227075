"""Which tensors share memory, so that a write through one shows in the others."""

import torch
from torch import Tensor


def storage(tensor: Tensor) -> int:
    """The identity of a tensor's memory; 0 if it has none of its own, as a sparse tensor."""
    if tensor.layout is not torch.strided:
        return 0
    return torch._C._storage_id(tensor)  # type: ignore[attr-defined,no-any-return]


def is_shared(tensor: Tensor) -> bool:
    """False if no other tensor can see this one's memory."""
    memory = storage(tensor)
    return memory != 0 and torch._C._storage_Use_Count(memory) > 1


def overlap(reader: Tensor, written: Tensor) -> Tensor | None:
    """For each element of `reader`, 1 + its flat place in `written` or 0; None if all are 0."""
    if not reader.numel() or not written.numel() or reader.itemsize != written.itemsize:
        return None
    spans = [
        (start, start + 1 + sum((n - 1) * s for n, s in zip(t.shape, t.stride(), strict=True)))
        for t in (reader, written)
        for start in [int(t.storage_offset())]
    ]
    (reader_start, reader_end), (written_start, written_end) = spans
    if reader_end <= written_start or written_end <= reader_start:
        return None
    low = min(reader_start, written_start)
    cells = torch.zeros(max(reader_end, written_end) - low, dtype=torch.long, device=reader.device)
    places = torch.arange(1, written.numel() + 1, device=reader.device).view(written.shape)
    offsets = torch.arange(len(cells), device=reader.device)
    cells[offsets.as_strided(written.shape, written.stride(), written_start - low)] = places
    index = cells.as_strided(reader.shape, reader.stride(), reader_start - low)
    return index if index.any() else None
