"""Explains every graph of a library, in flat memory, into a folder of Parquet parts."""

from walkwise._extras import require as _require

_require("Explaining a library", "filelock", "pyarrow")

from walkwise._io.items import Item, Skipped  # noqa: E402
from walkwise.batch._explain import explain  # noqa: E402
from walkwise.batch._folder import Result  # noqa: E402

__all__ = ["Item", "Result", "Skipped", "explain"]
