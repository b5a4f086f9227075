"""`walkwise demo`: from nothing to an explanation."""

import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table
from torch_geometric.data import Batch, Data

from walkwise import plot
from walkwise._api.explain import explain
from walkwise._api.relevance import Relevance
from walkwise._atomic import checked_destination
from walkwise._cli.motifs import CLASSES, MOTIF, motif_graph, train
from walkwise._errors import InvalidArgumentError, MissingExtraError

TRAINING_GRAPHS, TEST_GRAPHS, GRAPHS_RANKED = 800, 200, 20
PICTURE, REPORT = "picture.png", "report.html"

# The CPU kernels are faster, but would double the demo's time by compiling on first use.
_explain = partial(explain, engine="torch")


def connected_sets(graph: Data, size: int) -> list[list[int]]:
    edges = graph.edge_index.t().tolist()
    sets = {frozenset([node]) for node in range(graph.num_nodes)}
    for _ in range(size - 1):
        sets = {nodes | {b} for nodes in sets for a, b in edges if a in nodes and b not in nodes}
    return sorted(map(sorted, sets))


def _ranked(rel: Relevance, sets: list[list[int]]) -> list[tuple[list[int], float]]:
    return sorted(zip(sets, rel.subgraphs(sets).tolist(), strict=True), key=lambda pair: -pair[1])


def _table(ranked: list[tuple[list[int], float]]) -> Table:
    table = Table("Rank", "Nodes", "In the motif", "Relevance", box=None, padding=(0, 2))
    table.columns[0].justify = table.columns[3].justify = "right"
    apart = [at for at, (nodes, _) in enumerate(ranked) if not set(nodes) & set(MOTIF)]
    motif = [nodes for nodes, _ in ranked].index(MOTIF)
    for at in sorted({0, 1, 2, motif, apart[0], apart[len(apart) // 2], len(ranked) - 1}):
        nodes, relevance = ranked[at]
        shared = "the planted motif" if at == motif else f"{len(set(nodes) & set(MOTIF))} of 5"
        cells = str(at + 1), " ".join(map(str, nodes)), shared, f"{relevance:+.3f}"
        table.add_row(*cells, style="bold" if at == motif else None)
    return table


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidArgumentError(
            f"cannot make the folder {folder}: {error.strerror}; choose another with --out"
        ) from error
    checked_destination(folder / REPORT)


def _write(rel: Relevance, motif: str, folder: Path) -> list[str]:
    """Returns what to tell the reader."""
    title = f"Why the GIN says that this graph has a {motif}"
    writers: dict[str, Callable[[Path], None]] = {
        PICTURE: lambda path: plot.save(plot.graph(rel, nodes=MOTIF, walks=2, title=title), path),
        REPORT: lambda path: plot.report(rel, path, sets={f"the {motif}": MOTIF}, title=title),
    }
    lines = []
    for name, write in writers.items():
        try:
            write(folder / name)
        except MissingExtraError as error:
            lines.append(f"No {name}. {error}")
        else:
            lines.append(f"Wrote {folder / name}" + "; open it, and click nodes" * (name == REPORT))
    return lines


def run(seed: int, out: Path = Path("walkwise-demo")) -> None:
    _make_folder(out)
    console, progress = Console(highlight=False, markup=False), Console(stderr=True)
    generator = random.Random(seed)
    torch.manual_seed(seed)
    graphs = [motif_graph(at % 2, generator) for at in range(TRAINING_GRAPHS + TEST_GRAPHS)]
    held_out = graphs[TRAINING_GRAPHS:]
    with progress.status("Training a GIN"):
        model = train(graphs[:TRAINING_GRAPHS])
    batch = Batch.from_data_list(held_out)
    with torch.no_grad():
        accuracy = (
            (model(batch.x, batch.edge_index, batch.batch).argmax(1) == batch.y).float().mean()
        )
    console.print(
        f"Trained a GIN to tell trees with a {CLASSES[0]} from trees with a {CLASSES[1]}."
    )
    console.print(f"Accuracy on {TEST_GRAPHS} new graphs: {accuracy:.0%}\n")

    graph = held_out[1]
    rel, sets = _explain(model, graph), connected_sets(graph, len(MOTIF))
    ranked = _ranked(rel, sets)
    start = time.perf_counter()
    rel.subgraphs(sets)
    each = (time.perf_counter() - start) / len(sets)
    console.print(f"A new graph with a {CLASSES[int(graph.y)]} on nodes {MOTIF[0]} to {MOTIF[-1]}:")
    console.print(
        f"{rel}\n\nAll its {len(sets):,} connected sets of 5 nodes, at {each * 1e6:.0f} µs each:"
    )
    console.print(_table(ranked), "")
    with progress.status("Drawing"):
        written = _write(rel, CLASSES[int(graph.y)], out)

    for label, name in enumerate(CLASSES):
        ranks = []
        for graph in held_out[label : 2 * GRAPHS_RANKED : 2]:
            ranked = _ranked(_explain(model, graph), connected_sets(graph, len(MOTIF)))
            ranks.append([nodes for nodes, _ in ranked].index(MOTIF))
        console.print(
            f"The {name} ranks first in {ranks.count(0)} of {len(ranks)} new graphs that have one."
        )
    console.print("", *written, sep="\n", soft_wrap=True)
