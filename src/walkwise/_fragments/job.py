"""The job for the streaming runner: one row for each match of a fragment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from walkwise._errors import InvalidArgumentError
from walkwise._io.items import Item
from walkwise.batch._explainer import Explained, Skip
from walkwise.batch._jobs import table_of

Match = tuple[str, str, Sequence[int]]  # the kind of fragment, its name, and its nodes


class Finder(Protocol):
    def identity(self) -> Any:
        """JSON that differs whenever the matches would."""

    def __call__(self, item: Item) -> Iterable[Match]:
        """Raises `InvalidArgumentError` for a graph that it cannot search."""


@dataclass(frozen=True)
class Matches:
    find: Finder

    def identity(self) -> Any:
        return {"fragments": self.find.identity()}

    def rows(self, batch: Explained, skip: Skip) -> pa.Table:
        found: list[Match] = []
        named: list[list[str] | None] = []
        counts = np.zeros(len(batch.items), np.int64)
        for at, item in enumerate(batch.items):
            try:
                matches = list(self.find(item))
            except InvalidArgumentError as error:
                skip(item, error)
            else:
                found += matches
                counts[at] = len(matches)
                if (own := item.node_names) is None:
                    named += [None] * len(matches)
                else:
                    named += [[own[node] for node in nodes] for _, _, nodes in matches]
        kinds, names, sets = zip(*found, strict=True) if found else ((), (), ())
        graph_of = np.repeat(np.arange(len(counts)), counts)
        nodes = pa.array(sets, pa.list_(pa.int32()))
        inside, touching = _relevance(batch, graph_of, nodes)
        table = table_of(batch.items, {}).take(graph_of)
        columns = {
            "kind": pa.array(kinds, pa.string()),
            "fragment": pa.array(names, pa.string()),
            "nodes": nodes,
            "node_names": pa.array(named, pa.list_(pa.string())),
            "relevance": inside,
            "touching": touching,
        }
        return pa.table({"row": table["row"], "name": table["name"], **columns})


def _relevance(batch: Explained, graph_of: Any, nodes: pa.ListArray) -> Any:
    """``[2, matches]``: at α = 0 and α = 1. Sets of one size are asked for as one array."""
    offsets, members = nodes.offsets.to_numpy(), nodes.values.to_numpy()
    sizes, firsts = np.diff(offsets), np.array(batch.starts)[graph_of]
    values = np.zeros((2, len(sizes)))
    for size in np.unique(sizes):
        chosen = np.flatnonzero(sizes == size)
        sets = members[offsets[chosen, None] + np.arange(size)] + firsts[chosen, None]
        for alpha in (0, 1):
            values[alpha, chosen] = batch.rel.subgraphs(sets, alpha).numpy(force=True)
    return values
