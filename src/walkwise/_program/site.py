"""Where in the user's model something happened."""

from pathlib import PurePath
from typing import NamedTuple

from walkwise._errors import UnsupportedModelError


class Site(NamedTuple):
    """A module path and a source line."""

    module: str = ""
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        line = f" ({PurePath(self.file).name}:{self.line})" if self.file else ""
        return f"{self.module or 'the model'}{line}"

    def refuse(self, operation: str, reason: str) -> UnsupportedModelError:
        """The error for an operation at this site."""
        return UnsupportedModelError(
            f"cannot propagate relevance through {operation} in {self}: {reason}",
            operation,
            self.module,
            f"{self.file}:{self.line}" if self.file else "",
        )
