"""The summary as one HTML file, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from walkwise._atomic import replacing
from walkwise._drawing import scale
from walkwise._drawing.pages import templates_in
from walkwise._fragments import examples, summary
from walkwise._fragments.leaders import Leader
from walkwise._fragments.study import Study
from walkwise._fragments.table import label_of, smarts_of
from walkwise._io.items import Skipped

_KINDS = {
    "group": "functional group",
    "ring": "ring system",
    "brics": "BRICS piece",
    "smarts": "SMARTS",
    "subgraph": "connected subgraph",
}


def write_page(
    path: Path,
    study: Study,
    best: Mapping[int, list[Leader]],
    skipped: Sequence[Skipped],
    *,
    title: str,
    explained: str,
) -> None:
    templates = templates_in("walkwise._fragments")
    templates.filters.update(signed=_signed, count="{:,}".format, label=label_of, smarts=smarts_of)
    unclear = [Leader(f, []) for f in study.fragments if study.given and f.matches and not f.score]
    shown = [leader.fragment for leader in (*best[1], *best[-1], *unclear)]
    page = templates.get_template("fragments.html").render(
        title=title,
        explained=explained,
        study=study,
        facts=study.facts,
        sections=[("for", 1, best[1]), ("against", -1, best[-1]), ("unclear", 0, unclear)],
        reach=scale.limit_of(number for fragment in shown for number in fragment.effect),
        gallery=examples.Gallery(study, (e for fragment in shown for e in fragment.examples)),
        skipped=skipped,
        kinds=_KINDS,
        scale=scale,
        examples=examples,
        summary=summary,
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _signed(value: float) -> str:
    return scale.signed(value) if value == value else ""
