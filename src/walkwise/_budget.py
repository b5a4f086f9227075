"""How much working memory a query may take."""

from numbers import Real

from walkwise._errors import InvalidArgumentError

_budget = 512 << 20


def set_memory_budget(size: int) -> int:
    """Sets the bytes of working memory for each query, in all threads. Returns the former value.

    Queries run in chunks that fit. The budget does not cover their results, what a `Relevance`
    holds for all its queries, or the least that one set needs.
    """
    global _budget
    if isinstance(size, bool) or not isinstance(size, Real) or not 1 <= size < 2**63:
        raise InvalidArgumentError(f"the memory budget must be a number of bytes; got {size!r}")
    former, _budget = _budget, int(size)
    return former


def memory_budget() -> int:
    return _budget


def message_bytes() -> int:
    """The most for one message of the torch engine, which holds several at a time."""
    return max(1, _budget // 8)


def chunk_rows(row_bytes: int) -> int:
    """How many per-edge rows to make at a time. Beyond 16 MB, more only miss the cache."""
    return max(1, min(_budget // 8, 16 << 20) // max(row_bytes, 1))
