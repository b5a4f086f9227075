"""Writes a picture to a file."""

import os
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from walkwise._atomic import replacing
from walkwise._errors import InvalidArgumentError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Svg(str):
    """The text of an SVG picture, which shows itself in Jupyter. `molecule` makes it."""

    _png: Callable[[], bytes] | None = None

    def _repr_svg_(self) -> str:
        return str(self)


def save(picture: "Figure | Svg", path: str | os.PathLike[str]) -> None:
    """Writes .png or .svg, and for a figure .pdf too. The file appears whole or not at all."""
    if isinstance(picture, Svg):
        suffix = _suffix(path, (".png", ".svg") if picture._png else (".svg",))
        content = picture._png() if suffix == ".png" and picture._png else picture.encode()
        with replacing(path) as draft:
            draft.write_bytes(content)
    elif hasattr(picture, "savefig"):
        from matplotlib import rc_context

        suffix = _suffix(path, (".png", ".svg", ".pdf"))
        # Text stays text, which can be searched and edited.
        with replacing(path) as draft, rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
            picture.savefig(draft, format=suffix[1:], dpi=1.5 * picture.dpi)
    else:
        raise InvalidArgumentError(
            f"picture must be what a function of ww.plot returns; got {reprlib.repr(picture)}"
        )


def _suffix(path: str | os.PathLike[str], known: tuple[str, ...]) -> str:
    if (suffix := Path(path).suffix.lower()) not in known:
        raise InvalidArgumentError(
            f"cannot write {path}: the name of this picture must end in {' or '.join(known)}"
        )
    return suffix
