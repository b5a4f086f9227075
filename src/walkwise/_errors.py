"""Everything that walkwise raises or warns about."""


class WalkwiseError(Exception):
    """The base of everything that walkwise refuses."""


class InvalidArgumentError(WalkwiseError, ValueError):
    """An argument is out of range or of the wrong kind."""


class GraphIndexError(InvalidArgumentError, IndexError):
    """A batch has no such graph. It is an `IndexError` too, which ends `for graph in rel`."""


class MissingExtraError(WalkwiseError, ImportError):
    """An optional dependency is not installed. The message has the command that installs it."""


class UnsupportedModelError(WalkwiseError):
    """The model does something through which relevance cannot be followed.

    Attributes:
        operation: What the model did, such as ``"aten.sort"``.
        module: The path of the module that did it; ``""`` is the model itself.
        source: ``"file:line"`` of the nearest frame of the user's code, if there is one.
    """

    def __init__(
        self, message: str, operation: str = "", module: str = "", source: str = ""
    ) -> None:
        super().__init__(message)
        self.operation = operation
        self.module = module
        self.source = source


class WalkwiseWarning(UserWarning):
    """The result is exact, but probably not what was meant."""
