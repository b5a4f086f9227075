"""The commands and their options. Each imports torch only when it runs, so that help is quick."""

import io
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from walkwise._cli.evaluate import evaluate
from walkwise._cli.explain import check, explain
from walkwise._cli.fragments import fragments
from walkwise._cli.running import reporting
from walkwise._cli.train import train

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("walkwise"))
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Exact walk and subgraph relevance for PyTorch Geometric models."""
    # Threads that spin while they wait starve each other once another job shares the cores.
    # Sleeping at once makes training three times slower, so GNU's OpenMP still spins briefly.
    # It reads both as torch loads it.
    if "torch" not in sys.modules and "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # A file that Windows redirects to may have no α, nor the letters of a user's names.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@app.command()
def demo(
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Decides the graphs and the model's weights.")
    ] = 0,
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where to write a picture and a report.")
    ] = Path("walkwise-demo"),
) -> None:
    """Train a GIN on generated graphs, and show that it relies on the planted motif."""
    from walkwise._cli.demo import run

    with reporting():
        run(seed, out)


for command in (train, check, explain, fragments, evaluate):
    app.command()(command)
