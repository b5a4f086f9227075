"""The target's logit on the subgraphs that an order passes through."""

import operator
from typing import Any

import torch
from torch import Tensor

from walkwise._api.calling import Pick
from walkwise._errors import InvalidArgumentError
from walkwise.evaluate._induced import Cutter
from walkwise.evaluate._running import Model, Runner

# A batch holds about this many values in one layer's nodes and messages: 32 MB in float32.
_BATCH_VALUES = 2**23
_USUAL_WIDTH = 128


class Logits:
    """One model, one graph and one target.

    Attributes:
        nodes: N.
        target: The output column.
        whole: Its logit on the whole graph.
    """

    def __init__(self, model: Model, data: Any, target: Any, index: Any, output: Pick) -> None:
        self._cutter, self._run = Cutter(data), Runner(model, output)
        self.nodes = self._cutter.nodes
        self._index = None if index is None else _one_id(index, "index", self.nodes, "nodes")
        self._all = self._cutter.edge_index.new_ones(1, self.nodes, dtype=torch.bool)
        self._columns: int | None = None
        self._row = self._alone(self._all)[0]
        self._columns = len(self._row)
        if target is None:
            target = self._row.argmax()
        self.target = _one_id(target, "target", self._columns, "output columns")
        self.whole = self._row[self.target]
        rows = self.nodes + self._cutter.edge_index.shape[1]
        self._size = max(1, _BATCH_VALUES // (rows * max(self._cutter.width, _USUAL_WIDTH)))
        self._batches = True

    def growing(self, orders: Tensor) -> Tensor:
        """``[Q, N]``: the logit on the first 1 to N nodes of each of the orders ``[Q, N]``."""
        places = orders.to(self._all.device).argsort(1)
        if self._index is not None:
            places[:, self._index] = 0
        values = self.whole.repeat(len(orders), self.nodes)
        steps = self.nodes - 1  # The last subgraph is the whole graph.
        for start in range(0, len(orders) * steps, self._size):
            stop = min(start + self._size, len(orders) * steps)
            cells = torch.arange(start, stop, device=places.device)
            order, step = cells // steps, cells % steps
            rows = self._rows(places[order] <= step.unsqueeze(1))
            values[order, step] = rows[:, self.target]
        return values

    def _rows(self, masks: Tensor) -> Tensor:
        """``[Q, columns]``."""
        if self._batches and len(masks) > 2:
            if (rows := self._together(masks)) is not None:
                return rows
            self._batches = False
        return torch.cat([self._alone(mask) for mask in masks.split(1)])

    def _together(self, masks: Tensor) -> Tensor | None:
        """None if the model does not keep the graphs of a batch apart.

        A signature does not tell: a norm layer may take its statistics over all rows. So the
        whole graph rides along, and must come out as it did alone.
        """
        masks = torch.cat([masks, self._all])
        try:
            logits = self._run(self._cutter.cut(masks))
        except Exception:  # If batching is not the cause, the single runs raise it again.
            return None
        count = len(masks) if self._index is None else int(masks.sum())
        if logits.numel() != count * len(self._row) or logits.shape[:1] != (count,):
            return None
        rows = self._explained(logits.reshape(count, -1), masks)
        slack = torch.finfo(rows.dtype).eps ** 0.6 * self._row.abs().max()
        return rows[:-1] if (rows[-1] - self._row).abs().max() <= slack else None

    def _alone(self, mask: Tensor) -> Tensor:
        logits, nodes = self._run(self._cutter.cut(mask)), int(mask.sum())
        if self._index is None:
            rows, fits = 1, logits.shape[:-1].numel() == 1
            advice = "one row for the graph; for a node-level model pass index="
        else:
            rows, fits = nodes, nodes == 1 or logits.shape[:1] == (nodes,)
            advice = "one row for each node, as index= is given"
        if not (fits and logits.numel()) or self._columns not in (None, logits.numel() // rows):
            raise InvalidArgumentError(
                f"the output has the shape {list(logits.shape)} on {nodes} nodes, "
                f"but must have {advice}"
            )
        return self._explained(logits.reshape(rows, -1), mask)

    def _explained(self, table: Tensor, masks: Tensor) -> Tensor:
        if self._index is None:
            return table
        return table[masks.nonzero()[:, 1] == self._index]


def _one_id(given: Any, name: str, limit: int, noun: str) -> int:
    value = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InvalidArgumentError(f"{name} must be one integer; got {given!r}")
    if not 0 <= (number := operator.index(value)) < limit:
        raise InvalidArgumentError(
            f"{name} {number} is out of range: there are {limit} {noun}, numbered 0 to {limit - 1}"
        )
    return number
