"""Reproduces the evaluation of α in Xiong et al. (2022), from the authors' trained models.

    python -m benchmarks.reproduce

It explains the true label under rule="paper", prints each result beside the published one, and
draws the curves over α.
"""

import argparse
import csv
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch_geometric.data import Data

import walkwise as ww
from benchmarks import paper
from walkwise import evaluate

RESULTS = Path(__file__).parent / "results"
MOTIF = range(20, 25)
NAMES = {"auac": "AUAC", "aupc": "AUPC", "accuracy": "accuracy", "auroc": "AUROC"}


@dataclass(frozen=True)
class Experiment:
    """One data set of the paper.

    Attributes:
        labels: The names of the classes, if each is reported by itself.
        goal: The largest deviation that counts as met; None where only the shape compares.
        relative: Whether deviations are shares of the published value.
    """

    title: str
    model: str
    metrics: tuple[str, str]
    labels: tuple[str, ...] = ()
    goal: float | None = None
    relative: bool = True


EXPERIMENTS = {
    "ba2motif": Experiment(
        "BA-2motif", "gin-3-ba2motif", ("accuracy", "auroc"), goal=0.02, relative=False
    ),
    "mutag": Experiment(
        "MUTAG", "gin-3-mutag", ("auac", "aupc"), ("mutagenic", "not mutagenic"), goal=0.01
    ),
    "sst2": Experiment("SST-2", "gcn-3-sst2", ("auac", "aupc"), ("negative", "positive")),
}


@dataclass(frozen=True)
class Column:
    """One curve over α, and the authors' version of it."""

    metric: str
    label: str
    ours: np.ndarray
    theirs: np.ndarray

    @property
    def title(self):
        return NAMES[self.metric] + (f", {self.label}" if self.label else "")

    def optimum(self, values):
        return int(values.argmin() if self.metric == "aupc" else values.argmax())

    def deviations(self, relative):
        return np.abs(self.ours - self.theirs) / (np.abs(self.theirs) if relative else 1)


def published():
    with (paper.PAPER / "curves.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}


def load(name, limit=None):
    """The graphs and their labels; `limit` of them, evenly spread, if it is given."""
    labels = np.load(paper.PAPER / "graphs" / f"{name}.npz")["y"]
    count = min(limit or len(labels), len(labels))
    numbers = np.linspace(0, len(labels) - 1, count).round().astype(int)
    return [Data(*paper.graph(name, n)) for n in numbers], torch.tensor(labels[numbers]).long()


def measure(name, table, limit=None):
    """The experiment's columns, the number of graphs, and the seconds that the sweep took."""
    experiment = EXPERIMENTS[name]
    model = paper.PaperGIN(paper.layers(experiment.model))
    graphs, labels = load(name, limit)
    truth = [MOTIF] * len(graphs) if "auroc" in experiment.metrics else None
    # Loading the compiled kernels is no part of the sweep.
    ww.explain(model, graphs[0], rule="paper").order(0.5)
    start = time.perf_counter()
    result = evaluate.sweep(
        model, graphs, alphas=table["alpha"], target=labels, truth=truth, rule="paper"
    )
    seconds = time.perf_counter() - start
    columns = []
    for metric in experiment.metrics:
        key = f"{name}_{metric}"
        if not experiment.labels:
            columns.append(Column(metric, "", result.mean(metric).numpy(), table[key]))
        for number, label in enumerate(experiment.labels):
            ours = result.scores[metric][labels == number].mean(0).numpy()
            columns.append(Column(metric, label, ours, table[f"{key}_{number}"]))
    return columns, len(graphs), seconds


def report(experiment, alphas, columns, *, judge):
    print("     ", *(f"{column.title:>21} " for column in columns))
    print("alpha", *(f"{'ours':>10} {'paper':>10} " for _ in columns))
    for at, alpha in enumerate(alphas):
        cells = (
            f"{values[at]:10.4f}{'*' if column.optimum(values) == at else ' '}"
            for column in columns
            for values in (column.ours, column.theirs)
        )
        pairs = map("".join, zip(cells, cells, strict=True))
        print(f"{alpha:5.2f}", *pairs)
    for column in columns:
        ours, theirs = (alphas[column.optimum(v)] for v in (column.ours, column.theirs))
        line = f"{column.title}: optimum (*) at alpha {ours:.2f}, in the paper {theirs:.2f}"
        if judge and experiment.goal is not None:
            off = column.deviations(experiment.relative)
            form = ".2%" if experiment.relative else ".4f"
            line += (
                f"; off by at most {off.max():{form}}, at {alphas[off.argmax()]:.2f}; "
                f"{(off <= experiment.goal).sum()} of {len(off)} within {experiment.goal:{form}}"
            )
        print(line)
    if experiment.goal is None:
        print("These are other sentences than the authors', so only the shapes compare.")


def draw(alphas, results, path):
    """A row for each data set, and a panel for each of its columns."""
    figure = Figure(figsize=(13, 2.9 * len(results)), layout="constrained")
    rows = figure.subfigures(len(results), squeeze=False)[:, 0]
    for row, (name, columns) in zip(rows, results.items(), strict=True):
        experiment = EXPERIMENTS[name]
        note = " (other sentences than the paper's)" if experiment.goal is None else ""
        row.suptitle(experiment.title + note, fontweight="bold")
        for axes, column in zip(row.subplots(1, len(columns)), columns, strict=True):
            # The paper's line is the wider, so that it shows where ours lies on top of it.
            for values, label, colour, width in (
                (column.theirs, "paper", "0.75", 4.5),
                (column.ours, "walkwise", "C0", 1.5),
            ):
                best = column.optimum(values)
                axes.plot(alphas, values, color=colour, linewidth=width, label=label)
                axes.plot(alphas[best], values[best], "^", color=colour, markersize=6 + 2 * width)
            arrow = "↓" if column.metric == "aupc" else "↑"
            axes.set(title=f"{column.title} {arrow}", xlabel="α", ymargin=0.1)
        row.axes[0].legend(title="▲ optimum", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--graphs", type=int, help="take only this many graphs of each data set")
    parser.add_argument("--figure", type=Path, default=RESULTS / "alpha.png")
    options = parser.parse_args(arguments)
    if options.graphs is not None and options.graphs < 10:
        parser.error(f"--graphs must be at least 10, to meet both labels; got {options.graphs}")
    if not (paper.PAPER / "curves.csv").is_file():
        sys.exit(
            f"The authors' models, graphs and curves.csv are not in {paper.PAPER}. Set "
            "WALKWISE_DATA to the folder that holds paper/; docs/evaluation.md describes it."
        )
    torch.set_num_threads(1)
    table, results = published(), {}
    for name in options.only:
        experiment = EXPERIMENTS[name]
        results[name], count, seconds = measure(name, table, options.graphs)
        print(
            f"{experiment.title}: {count} graphs, {len(table['alpha'])} values of alpha, "
            f"{seconds:.1f} s on one thread"
        )
        report(experiment, table["alpha"], results[name], judge=options.graphs is None)
        print(flush=True)
    draw(table["alpha"], results, options.figure)
    print(f"Figure: {options.figure}")


if __name__ == "__main__":
    main()
