"""`walkwise explain` and `walkwise check`: one graph."""

import io
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from walkwise._cli.options import Graphs, Link, Model, Question
from walkwise._cli.parsing import check_output
from walkwise._cli.running import Answer, command, note


class By(StrEnum):
    ABSOLUTE = "absolute"
    POSITIVE = "positive"
    NEGATIVE = "negative"


def _search(text: str, **limits: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="The search, when no set is given", **limits)


@command
def explain(
    data: Graphs,
    model: Model,
    question: Question,
    link: Link = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="A set of nodes, by id or by name. Repeatable."),
    ] = None,
    smarts: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Each match is a set of atoms. Repeatable."),
    ] = None,
    alpha: Annotated[
        float,
        typer.Option(
            metavar="A", help="0 counts the walks that stay inside a set, and 1 all that touch it."
        ),
    ] = 0.0,
    size: Annotated[int, _search("The nodes in a set.", min=1, metavar="N")] = 4,
    top: Annotated[int, _search("How many sets and walks.", min=1, metavar="K")] = 5,
    by: Annotated[By, _search("Rank by this relevance.", case_sensitive=False)] = By.ABSOLUTE,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a picture: .png or .svg.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an interactive page: .html.")
    ] = None,
) -> Answer:
    """Explain one graph: the relevance of your sets of nodes, or else the top sets and walks."""
    check_output("--picture", picture, (".png", ".svg", ".pdf"))
    check_output("--report", report, (".html", ".htm"))
    from walkwise._api import explain as library
    from walkwise._api.arguments import checked_alpha
    from walkwise._cli import findings
    from walkwise._cli.asking import Asking, Subject
    from walkwise._cli.graphs import one_graph

    checked_alpha(alpha)
    network, source = model.load(data.open())
    subject = Subject(one_graph(source, data.graph), question.index, link)
    sets = findings.chosen_sets(subject, nodes or [], smarts or [])
    asking = Asking(network, question)
    rel = asking.one(library.explain, subject.item, subject.index, subject.link)
    record = subject.record(rel, asking.classes)
    if nodes or smarts:
        record |= findings.of_sets(rel, subject, sets, alpha)
    else:
        record |= findings.searched(rel, subject, size, top, by.value, alpha)
    record["node_names"] = [subject.nodes.name(node) for node in range(subject.nodes.count)]
    record["node_relevance"] = rel.nodes().tolist()
    title = subject.title(record)
    if picture is not None:
        findings.write_picture(picture, rel, subject, record)
        note(f"Wrote {picture}")
    if report is not None:
        findings.write_report(report, rel, subject, record, sets, alpha, size)
        note(f"Wrote {report}")
    return Answer(record, [title, repr(rel), *findings.tables(record, subject, alpha)])


@command
def check(data: Graphs, model: Model, question: Question, link: Link = None) -> Answer:
    """Say whether a model can be explained, and how: its hops, frozen factors and losses."""
    from walkwise._api import check as library
    from walkwise._cli.asking import Asking, Subject
    from walkwise._cli.graphs import first_graph, one_graph

    network, source = model.load(data.open())
    item = first_graph(source) if data.graph is None else one_graph(source, data.graph)
    subject, asking = Subject(item, question.index, link), Asking(network, question)
    with redirect_stdout(io.StringIO()):  # It prints the report that it returns.
        report = asking.one(library.check, item, subject.index, subject.link)
    record = subject.record(report.relevance, asking.classes) | {
        "hops": report.hops,
        "frozen": [{"what": what, "where": where} for what, where in report.frozen],
        "absorbed": [{"layer": layer, "relevance": value} for layer, value in report.absorbed],
    }
    return Answer(record, ["The model can be explained.", subject.title(record), repr(report)])
