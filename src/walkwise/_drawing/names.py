"""What nodes are called in a picture."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

# XML has no way to write these, and fonts have no glyphs for them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_FITS_INSIDE = 4


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(" ", str(text))


def shortened(text: str, length: int = 22) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def text_width(text: str, size: float) -> float:
    """An estimate, as the font of a page is the reader's."""

    def ems(character: str) -> float:
        if character in "mwMW@%…" or unicodedata.east_asian_width(character) == "W":
            return 1.0
        return 0.36 if character in " !'(),-./:;Iijlfrt|" else 0.72 if character.isupper() else 0.63

    return size * sum(map(ems, text))


@dataclass(frozen=True)
class Names:
    """Nodes are numbered across the types, and virtual ones follow.

    Attributes:
        names: The user's name for each node.
        labels: The category of each node, such as its element.
    """

    types: dict[str | None, range]
    names: Sequence[object] | None = None
    labels: Sequence[object] | None = None

    @property
    def nodes(self) -> int:
        return sum(map(len, self.types.values()))

    def place(self, node: int) -> tuple[int, str, int]:
        """The number and the name of the node's type, and its id within that type."""
        for at, (kind, ids) in enumerate(self.types.items()):
            if node in ids:
                return at, printable(kind or ""), node - ids.start
        return 0, "virtual", node

    def _given(self, texts: Sequence[object] | None, node: int) -> str:
        if texts is None or node >= self.nodes or texts[node] is None:
            return ""
        return printable(texts[node])

    def of(self, node: int) -> str:
        """As running text has it: "Ada", "N7", "author 3" or "7"."""
        _, kind, number = self.place(node)
        label = self._given(self.labels, node)
        prefix = f"{kind} " if kind else label if label.isalpha() and len(label) <= 2 else ""
        return self._given(self.names, node) or f"{prefix}{number}"

    def listed(self, nodes: Sequence[int], most: int = 8) -> str:
        more = f" and {len(nodes) - most:,} more" if len(nodes) > most else ""
        return ", ".join(shortened(self.of(node)) for node in nodes[:most]) + more or "no nodes"

    def in_full(self, node: int) -> str:
        """With the type, the id and the label."""
        _, kind, number = self.place(node)
        parts = self._given(self.names, node), f"{kind or 'node'} {number}"
        return ", ".join(filter(None, (*parts, self._given(self.labels, node))))

    def written(self, node: int) -> tuple[str, str]:
        """What stands inside the node's shape, and what stands below it."""
        if node >= self.nodes:
            return "", "virtual"
        _, kind, number = self.place(node)
        name, label = self._given(self.names, node), self._given(self.labels, node)
        inside = str(number) if kind else self.of(node)
        if len(inside) > _FITS_INSIDE and name:
            inside = label if 0 < len(label) <= _FITS_INSIDE else ""
        if name == inside:
            name = ""
        if label and not name and inside == f"{label}{number}":
            label = ""
        below = [name or kind, "" if label == inside else label]
        return inside, shortened(" · ".join(filter(None, below)))
