"""`walkwise fragments`: which fragments drive the predictions across a data set."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import RenderableType
from rich.table import Table

from walkwise._atomic import checked_destination
from walkwise._cli.options import DataSet, Model, Output, Rule, Seed
from walkwise._cli.parsing import class_names, parse_output, parse_rule, parse_target
from walkwise._cli.running import Answer, command, note, progress
from walkwise._errors import InvalidArgumentError
from walkwise._extras import require

if TYPE_CHECKING:
    from walkwise._fragments.leaders import Leader
    from walkwise._fragments.study import Study
    from walkwise._fragments.summary import Fragment

_SUFFIXES = ".csv", ".parquet", ".html"
_PRINTED, _LEADERS = 6, 10  # of each sign
_SKIPS_PRINTED, _SKIPS_LISTED = 20, 1000


@command
def fragments(
    data: DataSet,
    model: Model,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The summary: a .csv, .parquet or .html file.")
    ],
    smarts: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="A fragment to measure; repeat it for more. Without it: functional groups, ring "
            "systems and BRICS pieces.",
        ),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=6,
            metavar="K",
            help="Take all connected subgraphs of up to K nodes. Data other than molecules has 4 "
            "by default.",
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="T",
            help="The output column to explain, or the name of its class. Without it: the only "
            "one, or of two, column 1 minus column 0.",
        ),
    ] = None,
    contrast: Annotated[
        bool, typer.Option("--contrast", help="Subtract the mean of the other columns.")
    ] = False,
    rule: Rule = None,
    output: Output = None,
    edge_features: Annotated[
        bool, typer.Option("--edge-features", help="Let bond features receive relevance too.")
    ] = False,
    min_molecules: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Leave out found fragments in fewer molecules. By default 1 in 200, at most 100.",
        ),
    ] = None,
    seed: Seed = 0,
    parts: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Keep a row for each match there, as Parquet parts."),
    ] = None,
    batch_size: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most graphs in one run of the model.")
    ] = 128,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Work on this Ray cluster: HOST:PORT, or auto."),
    ] = None,
) -> Answer:
    """Rank the fragments of a whole data set by relevance. Run it again to resume."""
    _check_out(out, data)
    require("Ranking fragments", "pyarrow")
    from walkwise._fragments import study as studies
    from walkwise.batch._folder import remove

    # Beside the output, where the same command finds it again after a kill.
    folder = parts or out.with_name(f"{out.name}.parts")
    if folder.resolve() in (out.resolve(), out.resolve().parent):
        raise InvalidArgumentError(f"--parts needs a folder of its own, apart from --out {out}")
    options = {"rule": parse_rule(rule), "contrast": contrast, "output": parse_output(output)}
    source = data.open()
    find = studies.finder(source, smarts or (), size)
    network, source = model.load(source)
    classes = class_names(network)
    options |= {"target": parse_target(target, classes), "edge_features": edge_features}
    explainer = studies.with_target(network, source, options)
    explained = studies.explained_value(explainer.options, classes)
    settings = studies.Settings(min_molecules, seed, batch_size, ray)
    with progress() as bars:
        advance = partial(bars.advance, bars.add_task("Explaining", total=source.count))
        with studies.study(explainer, source, find, folder, settings, advance) as study:
            answer = _reported(study, out, Path(data.data).absolute().name, explained)
            if parts is None:
                remove(folder)
    return answer


def _reported(study: "Study", out: Path, title: str, explained: str) -> Answer:
    from walkwise._fragments.leaders import leaders
    from walkwise._fragments.table import FORMAT, record, write_table

    skipped = list(islice(study.result.skipped(), _SKIPS_LISTED))
    for row in skipped[1:_SKIPS_PRINTED]:  # The run has warned of the first.
        note(f"Skipped {row}")
    best = {sign: leaders(study, sign, _LEADERS) for sign in (1, -1)}
    if out.suffix.lower() == ".html":
        from walkwise._fragments.page import write_page

        write_page(out, study, best, skipped, title=title, explained=explained)
    else:
        write_table(out, study, explained)
    answer = {"format": FORMAT, "out": str(out), "explained": explained, **study.facts}
    answer["skipped"] = list(map(vars, skipped))
    answer["fragments"] = list(map(record, study.fragments))
    return Answer(answer, _text(study, best, explained, out))


def _check_out(out: Path, data: DataSet) -> None:
    if out.suffix.lower() not in _SUFFIXES:
        raise InvalidArgumentError(f"--out must end in {', '.join(_SUFFIXES)}; got {str(out)!r}")
    checked_destination(out)
    for given in filter(None, (Path(data.data).expanduser(), data.features)):
        if out.exists() and given.exists() and out.samefile(given):
            raise InvalidArgumentError(f"--out {out} would replace the input; name another file")


def _text(
    study: "Study", best: dict[int, list["Leader"]], explained: str, out: Path
) -> list[RenderableType]:
    graphs, count = study.result.graphs, len(study.fragments)
    things = study.things[:-1] if graphs == 1 else study.things
    text: list[RenderableType] = [f"Mean relevance for {explained}, in {graphs:,} {things}"]
    if study.given:
        text += ["", _table("fragment", study.fragments, study.things)]
    else:
        for sign, verb, side in ((1, "Raises", "above"), (-1, "Lowers", "below")):
            shown = [leader.fragment for leader in best[sign][:_PRINTED]]
            none = f"{verb} it: no fragment's interval lies {side} zero."
            text += ["", _table(f"{verb} it", shown, study.things) if shown else none]
    node = "atom" if study.source.molecules else "node"
    text += ["", f"The effect lies halfway between inside and touching, for each {node}."]
    if not study.given:
        text.append("The order favours an effect that is large, firm and frequent.")
    return [*text, f"Wrote {count:,} fragment{'s' * (count != 1)} to {out}"]


def _table(heading: str, shown: Sequence["Fragment"], things: str) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(heading, overflow="fold")
    for name in (things, "effect", "95% interval", "inside", "touching"):
        table.add_column(name, justify="right", no_wrap=True)
    for fragment in shown:
        mean, low, high = fragment.effect
        others = (f"{one.mean:+.3g}" for one in (fragment.inside, fragment.touching))
        cells = f"{mean:+.3g}", f"{low:+.3g} to {high:+.3g}", *others
        known = ("" if "nan" in cell else cell for cell in cells)
        table.add_row(fragment.name, f"{fragment.molecules:,}", *known)
    return table
