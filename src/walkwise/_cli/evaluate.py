"""`walkwise evaluate`: how faithful the explanations are, and at which α."""

from pathlib import Path
from typing import Annotated

import typer

from walkwise._cli.options import Graphs, Model, Question, Seed
from walkwise._cli.parsing import check_output, parse_alphas
from walkwise._cli.running import Answer, command, note
from walkwise._errors import InvalidArgumentError
from walkwise._extras import require


@command
def evaluate(
    data: Graphs,
    model: Model,
    question: Question,
    sample: Annotated[
        int, typer.Option(min=1, metavar="N", help="Without --graph: how many graphs to draw.")
    ] = 50,
    alphas: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="By default 0, 0.1, … 1.")
    ] = None,
    max_nodes: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Skip larger graphs; the cost grows with N²."),
    ] = 500,
    seed: Seed = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each graph's scores: .csv.")
    ] = None,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the scores against α.")
    ] = None,
    curves: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw one graph's activation and pruning curves."),
    ] = None,
) -> Answer:
    """Measure the activation and pruning curves at each alpha, beside a random order."""
    check_output("--out", out, (".csv",), inputs=(data.data, data.features))
    for flag, path in (("--picture", picture), ("--curves", curves)):
        check_output(flag, path, (".png", ".svg", ".pdf"))
        if path is not None:
            require("Drawing a chart", "matplotlib")
    from walkwise._api.arguments import checked_alphas
    from walkwise._cli import graphs, scoring
    from walkwise._cli.asking import Asking, Subject

    values = checked_alphas(parse_alphas(alphas))
    network, source = model.load(data.open())
    if data.graph is None and question.index is None:
        items, _ = graphs.read_all(source, graphs.drawn(source, sample, seed))
    else:
        items = [graphs.one_graph(source, data.graph)]
    if curves is not None and len(items) > 1:
        raise InvalidArgumentError("--curves draws one graph; choose it with --graph")
    subjects = [Subject(item, question.index, None) for item in items]
    scores = scoring.score(Asking(network, question), subjects, values, max_nodes, seed)
    for path, write in ((out, scores.write), (picture, scores.draw), (curves, scores.draw_curves)):
        if path is not None:
            write(path)
            note(f"Wrote {path}")
    return Answer(scores.record(), scores.text())
