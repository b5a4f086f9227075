"""From the text of a flag to the library's argument."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from walkwise._atomic import checked_destination
from walkwise._errors import InvalidArgumentError, WalkwiseWarning

if TYPE_CHECKING:
    from walkwise._rules import Gamma


def whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\s*-?[0-9]{1,18}\s*", text) else None


def parse_rule(text: str | None) -> "Gamma | Literal['paper', 'gradient'] | None":
    """``paper``, ``gradient``, ``default``, or `Gamma`'s fields: ``gamma=2/1/0,head=0.1``."""
    from walkwise._rules import Gamma

    spelled = "default" if text is None else text.lower().replace(" ", "")
    if spelled == "default":
        return None
    if spelled in ("paper", "gradient"):
        return "paper" if spelled == "paper" else "gradient"
    fields: dict[str, Any] = {}
    try:
        for part in [] if spelled == "gamma" else spelled.split(","):
            name, _, value = part.rpartition("=")
            name = name or "gamma"
            if name in fields or name not in ("gamma", "head", "bias"):
                raise ValueError(name)
            if name == "gamma" and "/" in value:
                fields[name] = [float(hop) for hop in value.split("/")]
            else:
                fields[name] = value if name == "bias" else float(value)
    except ValueError:
        raise InvalidArgumentError(
            "--rule must be paper, gradient, default, or a γ rule such as gamma=0.5 or "
            f"gamma=1,head=0.1,bias=absorb; got {text!r}"
        ) from None
    return Gamma(**fields)


def class_names(model: object) -> list[str] | None:
    """The class of each output column, for a model from `walkwise train`."""
    info = getattr(model, "walkwise_info", None)
    classes = info.get("classes") if isinstance(info, dict) else None
    return list(map(str, classes)) if classes else None


def parse_target(text: str | None, classes: Sequence[str] | None) -> int | None:
    """A whole number is always a column, as in the library. ``class:NAME`` is always a name."""
    if text is None:
        return None
    if (column := whole_number(text)) is not None:
        if classes and str(column) in classes and classes.index(str(column)) != column:
            warnings.warn(
                f"--target {column} is output column {column}; for the class called {column}, "
                f"write --target class:{column}",
                WalkwiseWarning,
                stacklevel=2,
            )
        return column
    name = text.removeprefix("class:").strip()
    for matches in (
        [at for at, known in enumerate(classes or ()) if known == name],
        [at for at, known in enumerate(classes or ()) if known.casefold() == name.casefold()],
    ):
        if len(matches) == 1:
            return matches[0]
    choices = f" or one of {', '.join(map(repr, classes))}" if classes else ""
    raise InvalidArgumentError(f"--target must be a column number{choices}; got {text!r}")


def parse_output(text: str | None) -> int | str | None:
    position = None if text is None else whole_number(text)
    return text if position is None else position


def parse_alphas(text: str | None) -> list[float]:
    if text is None:
        return [step / 10 for step in range(11)]
    try:
        return list(dict.fromkeys(map(float, text.split(","))))
    except ValueError:
        raise InvalidArgumentError(
            f"--alphas takes numbers such as 0,0.5,1; got {text!r}"
        ) from None


def check_output(
    flag: str, path: Path | None, suffixes: Sequence[str], inputs: Sequence[str | Path | None] = ()
) -> None:
    """Refuses, before any work is done, a file that should not or cannot be written."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise InvalidArgumentError(f"{flag} must end in {' or '.join(suffixes)}; got {path}")
    checked_destination(path)
    for given in filter(None, inputs):
        if path.exists() and Path(given).exists() and path.samefile(given):
            raise InvalidArgumentError(f"{flag} {path} is the input; choose another name")
