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


def quoted(name: str) -> str:
    """For a list, where a bare comma would read as a separator."""
    return f'"{name}"' if "," in name else name


def text_width(text: str, size: float) -> float:
    """An estimate, as the font of a page is the reader's."""

    def ems(character: str) -> float:
        if character in "mwMW@%…" or unicodedata.east_asian_width(character) == "W":
            return 1.0
        return 0.36 if character in " !'(),-./:;Iijlfrt|" else 0.72 if character.isupper() else 0.63

    return size * sum(map(ems, text))


def _is_symbol(label: str) -> bool:
    """Such a label joins the id, as chemists write "N7"."""
    return label.isalpha() and len(label) <= 2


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
        prefix = f"{kind} " if kind else label if _is_symbol(label) else ""
        return self._given(self.names, node) or f"{prefix}{number}"

    def brief(self, node: int) -> str:
        return quoted(shortened(self.of(node)))

    def listed(self, nodes: Sequence[int], most: int = 8) -> str:
        more = f" and {len(nodes) - most:,} more" if len(nodes) > most else ""
        return ", ".join(map(self.brief, nodes[:most])) + more or "no nodes"

    def in_full(self, node: int) -> str:
        """With the type, the id and the label."""
        _, kind, number = self.place(node)
        parts = self._given(self.names, node), f"{kind or 'node'} {number}"
        return ", ".join(filter(None, (*parts, self._given(self.labels, node))))

    def written(self, nodes: Sequence[int]) -> list[tuple[str, str]]:
        """What stands inside each node's shape, and what stands below it."""
        names = [self._given(self.names, node) for node in nodes]
        # If one name must go below its node, all do.
        fit = None in self.types and all(len(name) <= _FITS_INSIDE for name in names)
        texts = []
        for node, name in zip(nodes, names, strict=True):
            _, kind, number = self.place(node)
            label = self._given(self.labels, node)
            if name and fit:
                inside, below = name, [label]
            elif _is_symbol(label) and not kind:
                inside, below = f"{label}{number}", [name]
            else:
                inside, below = str(number), [name or kind, label]
            texts.append((inside, shortened(" · ".join(filter(None, below)))))
        return texts
