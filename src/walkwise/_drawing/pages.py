"""HTML: the report and the view in a notebook. Templates escape all that they are given."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from walkwise._drawing import scale
from walkwise._drawing.scene import Floats
from walkwise._drawing.stage import CAPTION, HALO, Stage

if TYPE_CHECKING:
    from jinja2 import Environment


class Offer(NamedTuple):
    """A list of named sets for the reader to pick from.

    Attributes:
        fixed: The heading holds only at the opening α, so the values ignore the slider.
    """

    heading: str
    sets: list[tuple[str, list[int]]]
    fixed: bool = False


def _points(points: Floats) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())


def _base64(content: str | bytes) -> str:
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def templates_in(package: str) -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


@cache
def _templates() -> "Environment":
    templates = templates_in("walkwise._drawing")
    templates.filters.update(points=_points, base64=_base64, signed=scale.signed)
    templates.globals.update(scale=scale, HALO=HALO, CAPTION=CAPTION)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates


def report_page(
    title: str, summary: str, stage: Stage, offers: list[Offer], data: dict[str, Any], walks: float
) -> str:
    folder = files("walkwise._drawing") / "templates"
    script = (folder / "report.js").read_text("utf-8")
    return (
        _templates()
        .get_template("report.html")
        .render(
            title=title,
            summary=summary,
            stage=stage,
            offers=[offer for offer in offers if offer.sets],
            data=data,
            walks=walks,
            style=(folder / "report.css").read_text("utf-8"),
            script=script,
            digest=hashlib.sha256(script.encode()).digest(),
        )
    )


def notebook_page(
    summary: str, stage: Stage | None, graphs: list[tuple[float, float]], hint: str
) -> str:
    """`graphs` has the output and the total of the first graphs of a batch."""
    template = _templates().get_template("notebook.html")
    return template.render(summary=summary, stage=stage, graphs=graphs, hint=hint)
