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
        sets: list[list[int]] = []  # in the ids of the batch
        named: list[list[str] | None] = []
        counts = np.zeros(len(batch.items), np.int64)
        for at, (item, first) in enumerate(zip(batch.items, batch.starts, strict=False)):
            try:
                matches = list(self.find(item))
            except InvalidArgumentError as error:
                skip(item, error)
                continue
            found += matches
            counts[at] = len(matches)
            sets += [[first + node for node in nodes] for _, _, nodes in matches]
            if (own := item.node_names) is None:
                named += [None] * len(matches)
            else:
                named += [[own[node] for node in nodes] for _, _, nodes in matches]
        kinds, names, members = zip(*found, strict=True) if found else ((), (), ())
        inside, touching = (
            batch.rel.subgraphs(sets, alpha).double().numpy(force=True) for alpha in (0.0, 1.0)
        )
        graphs = table_of(batch.items, {}).take(np.repeat(np.arange(len(counts)), counts))
        return pa.table(
            {
                "row": graphs["row"],
                "name": graphs["name"],
                "kind": pa.array(kinds, pa.string()),
                "fragment": pa.array(names, pa.string()),
                "nodes": pa.array(members, pa.list_(pa.int32())),
                "node_names": pa.array(named, pa.list_(pa.string())),
                "relevance": inside,
                "touching": touching,
            }
        )
