"""Finds a column by its header, however that is spelled."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from walkwise._errors import InvalidArgumentError

LABELS = ("label", "labels", "class", "y", "target")
NOTES = ("comment", "comments", "description", "note", "notes", "remark", "remarks")


def key(header: str) -> str:
    """The header without case, spaces and punctuation."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\W_]+", "", folded) or folded


def listed(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:80]) for name in list(names)[:12])
    return f"{shown} and {len(names) - 12:,} more" if len(names) > 12 else shown or "none"


@dataclass(frozen=True)
class Columns:
    """The headers of a table. `where` names the table in messages."""

    where: str
    names: Sequence[str]

    def named(self, wanted: str, flag: str) -> int:
        """The column that the user gave: by its header, or else by its number from 1."""
        wanted = wanted.strip()
        found = [i for i, name in enumerate(self.names) if name == wanted]
        found = found or [i for i, name in enumerate(self.names) if key(name) == key(wanted)]
        if found:
            return self.only(found, f"are called {wanted!r}", flag)
        if re.fullmatch("[0-9]{1,9}", wanted) and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        raise InvalidArgumentError(
            f"{self.where} has no column {wanted!r} ({flag}); it has {listed(self.names)}"
        )

    def find(
        self, wanted: str | None, usual: Sequence[str], flag: str, taken: Collection[object] = ()
    ) -> int | None:
        """The column that the user gave, or else the one with the first of the usual headers."""
        if wanted is not None:
            return self.named(wanted, flag)
        keys = [None if i in taken else key(name) for i, name in enumerate(self.names)]
        for name in usual:
            if found := [i for i, other in enumerate(keys) if other == name]:
                return self.only(found, f"are called {self.names[found[0]]!r}", flag)
        return None

    def only(self, found: Sequence[int], claim: str, flag: str) -> int:
        if len(found) > 1:
            choices = ", ".join(f"{self.names[i][:80]!r} (column {i + 1})" for i in found[:12])
            raise InvalidArgumentError(
                f"{self.where}: {len(found)} columns {claim}: {choices}; choose one with {flag}"
            )
        return found[0]
