"""The nodes of one graph, as the user writes and reads them."""

import csv
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property

from walkwise._cli.parsing import whole_number
from walkwise._drawing.names import Names, quoted
from walkwise._errors import InvalidArgumentError
from walkwise._io.items import Item

_MOST_COMPARED = 20_000  # names, for a suggestion


class Nodes:
    """An id is a node's position from 0. ``id:3`` and ``name:3`` leave no doubt."""

    def __init__(self, item: Item) -> None:
        self.count: int = item.data.num_nodes
        self._given = item.node_names
        self._names = Names({None: range(self.count)}, item.node_names, item.node_labels)

    def name(self, node: int) -> str:
        """The user's own name, exactly, or else one such as "N7"."""
        if self._given is not None and node < self.count:
            return str(self._given[node])
        return self._names.of(node)

    def listed(self, nodes: Sequence[int], separator: str = ", ") -> str:
        return separator.join(map(self._shown, nodes))

    def _shown(self, node: int) -> str:
        """For a terminal. A name that several nodes share gets the id beside it."""
        name, is_shared = self._names.of(node), len(self._ids.get(self.name(node), ())) > 1
        return quoted(name) + f" (id:{node})" * is_shared

    @cached_property
    def _ids(self) -> dict[str, list[int]]:
        ids: dict[str, list[int]] = {}
        for node in range(self.count):
            ids.setdefault(self.name(node), []).append(node)
        return ids

    @cached_property
    def _numbered(self) -> bool:
        """Whether the user's file calls its nodes by numbers, which are then not positions."""
        return self._given is not None and all(whole_number(n) is not None for n in self._ids)

    def several(self, text: str, flag: str) -> list[int]:
        """From a list with commas, in which a name that has one is in double quotes."""
        if text.strip() in self._ids:
            return [self.one(text, flag)]
        entries = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
        if not (nodes := [self.one(entry, flag) for entry in entries if entry.strip()]):
            raise InvalidArgumentError(f"{flag} names no node; got {text!r}")
        return nodes

    def one(self, text: str, flag: str) -> int:
        text = text.strip()
        if text.startswith("id:") and (number := whole_number(text[3:])) is not None:
            return self._checked(number, flag)
        if (number := whole_number(text)) is not None and not self._numbered:
            if self._ids.get(text, [number]) == [number]:
                return self._checked(number, flag)
            if 0 <= number < self.count:
                raise InvalidArgumentError(
                    f"{flag} {text} is the name of one node and the id of another; write "
                    f"name:{text} or id:{text}"
                )
        name = text if text in self._ids else text.removeprefix("name:")
        if len(ids := self._ids.get(name, [])) == 1:
            return ids[0]
        if ids:
            choices = ", ".join(f"id:{node}" for node in ids[:10])
            raise InvalidArgumentError(
                f"{flag}: several nodes are called {name!r}; write {choices}"
            )
        near = get_close_matches(name, list(self._ids)[:_MOST_COMPARED], 1)
        hint = f"did you mean {near[0]!r}?" if near else f"the first is called {self.name(0)!r}"
        raise InvalidArgumentError(f"{flag}: no node is called {name!r}; {hint}")

    def _checked(self, node: int, flag: str) -> int:
        if not 0 <= node < self.count:
            raise InvalidArgumentError(
                f"{flag}: node {node} is out of range: there are {self.count} nodes, numbered 0 "
                f"to {self.count - 1}"
            )
        return node
