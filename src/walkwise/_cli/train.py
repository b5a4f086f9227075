"""`walkwise train`: a stock model, for those who have data and no model yet."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from walkwise._cli.options import DataSet, Seed
from walkwise._cli.running import Answer, command, note, tracked
from walkwise._extras import require


class Arch(StrEnum):
    GIN = "gin"
    GCN = "gcn"


@command
def train(
    data: DataSet,
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where to save the model, for --model.")
    ],
    arch: Annotated[Arch, typer.Option(case_sensitive=False, help="The layers' kind.")] = Arch.GIN,
    layers: Annotated[int, typer.Option(min=1, max=64, help="The number of hops.")] = 3,
    hidden: Annotated[int, typer.Option(min=1, max=4096, help="The layers' width.")] = 64,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="By default 30 for graphs, and 200 for nodes.")
    ] = None,
    seed: Seed = 0,
) -> Answer:
    """Train a stock GIN or GCN on labelled graphs, or on the labelled nodes of one graph."""
    require("Saving a model", "safetensors")
    from walkwise._cli.fitting import Examples, Settings, fit
    from walkwise._cli.graphs import read_all
    from walkwise._cli.trained import check_folder, save_folder
    from walkwise._io.features import stored

    check_folder(out)
    source = data.open(labels=True)
    items, skipped = read_all(source)
    if "edge_weight" in items[0].data:
        note("Warning: the stock models leave the edges' weights out")
    examples = Examples([item.data for item in items], source.classes())
    settings = Settings(arch.value, layers, hidden, epochs, seed)
    network = fit(examples, settings, lambda steps: tracked(steps, "Training", len(steps)))
    network.walkwise_info |= stored(source.features, examples.x)
    save_folder(network, out)
    info = network.walkwise_info
    if info["offset"]:
        note(
            f"Warning: the model adds the constant {info['offset']:.4g}, which no node causes; "
            "explain it with --rule gamma=1,head=0.1,bias=absorb"
        )
    return Answer({"model": str(out), **info, "skipped": skipped}, _summary(info, out))


def _summary(info: dict[str, Any], out: Path) -> list[str]:
    counts, scores, things = info["split"], info["scores"], f"{info['level']}s"
    if info["classes"]:
        name, score = "Accuracy", f"{scores['accuracy']:.1%}"
        baseline = f"always the largest class: {scores['baseline']:.1%}"
    else:
        name, score = "RMSE", f"{scores['rmse']:.4g}"
        baseline = f"always the mean: {scores['baseline']:.4g}"
    classes = ", ".join(info["classes"] or ())
    return [
        f"Trained a {info['arch'].upper()} on {counts['training']:,} {things}; "
        f"{counts['validation']:,} others chose epoch {info['best_epoch']} of {info['epochs']}.",
        f"{name} on {counts['test']:,} held-out {things}: {score} ({baseline})",
        f"Use it with --model {shlex.quote(str(out))}"
        + (f" (its columns are the classes {classes})" if classes else ""),
    ]
