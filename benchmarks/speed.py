"""Times walkwise beside the paper's methods: python -m benchmarks.speed

The unit G is one forward pass of the PyG model and one backward pass to its input, on one thread.
"""

import argparse
import itertools
import operator
import platform
import random
import statistics
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table
from torch_geometric import nn as gnn

import walkwise as ww
from benchmarks import paper
from benchmarks.baselines import ForwardHook
from benchmarks.workloads import POSTER, Pooled, connected_sets, other_workloads, paper_workload
from walkwise._plans.reuse import forget_plans

NAIVE_WALKS = 200  # Beyond this many, the naive time is extrapolated from them.


def timings(rounds, **jobs):
    """The times of each job. They take turns, so a busy spell slows all of them alike."""
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, (job, repeats) in jobs.items():
            if repeats > 1:
                job()
            start = time.perf_counter()
            for _ in range(repeats):
                job()
            times[name].append((time.perf_counter() - start) / repeats)
    return times


def seconds(rounds, **jobs):
    return {name: statistics.median(found) for name, found in timings(rounds, **jobs).items()}


def ratio(rounds, job, unit):
    """The median over the rounds of one time in units of the other."""
    return statistics.median(map(operator.truediv, *timings(rounds, job=job, unit=unit).values()))


def gradient_pass(work, *, to_weights=False):
    x, *rest = work.inputs
    parts = x if isinstance(x, dict) else {None: x}
    leaves = {key: part.detach().requires_grad_() for key, part in parts.items()}
    output = work.model(leaves.get(None, leaves), *rest)
    weights = [w for w in work.model.parameters() if w.requires_grad] if to_weights else []
    output = output[0, 0] if len(output) == 1 else output[:, 0].sum()
    return torch.autograd.grad(output, [*leaves.values(), *weights], allow_unused=True)


def explain_anew(work, rule):
    """As for a model that was never seen."""
    forget_plans()
    return ww.explain(work.model, *work.inputs, target=0, rule=rule)


def measure(work, rule, rounds, size=5, count=10_000):
    """The cells of a row of `ratio_table`."""
    ids = connected_sets(work.edge_index, size, count)
    sets = [work.wrap(nodes) for nodes in ids]
    nodes, generator = int(work.edge_index.max()) + 1, random.Random(0)
    scattered = [work.wrap(generator.sample(range(nodes), size)) for _ in range(count)]

    def explain():
        return ww.explain(work.model, *work.inputs, target=0, rule=rule)

    # The plan is made on other graphs than the one that is timed.
    for inputs in work.others:
        ww.explain(work.model, *inputs, target=0, rule=rule)
    rel, fresh = explain(), itertools.cycle(sets)
    for batch in (sets, scattered):
        rel.subgraphs(batch)
    unit, first = (lambda: gradient_pass(work), 10), (lambda: explain().subgraph(next(fresh)), 10)
    in_g = partial(ratio, 3 * rounds, unit=unit)
    seen = in_g(first), in_g(first, unit=(lambda: gradient_pass(work, to_weights=True), 10))
    further = 1 / in_g((lambda: rel.subgraph(next(fresh)), 500))
    many = [count / in_g((lambda b=b: explain().subgraphs(b), 1)) for b in (sets, scattered)]
    new = in_g((lambda: explain_anew(work, rule).subgraph(next(fresh)), 5))
    milliseconds, distinct = seconds(rounds, G=unit)["G"] * 1e3, len(set(map(frozenset, ids)))
    return (
        f"{milliseconds:.2f}", f"{new:.1f}", f"{seen[0]:.2f}", f"{seen[1]:.2f}",
        f"{further:.0f}", f"{many[0]:,.0f}", f"{distinct:,}", f"{many[1]:,.0f}",
    )  # fmt: skip


def compare(work, rounds, size=5):
    """Seconds for one set by each method, which must agree, and whether naive is extrapolated."""
    hook = ForwardHook(work.hops, *work.inputs, target=0)
    nodes = connected_sets(work.edge_index, size, 1)[0]
    walks = hook.walks_inside(nodes)
    rel = ww.explain(work.model, *work.inputs, target=0, rule="paper")
    torch.testing.assert_close(rel.subgraph(nodes), hook.subgraph(nodes), rtol=1e-2, atol=1e-3)
    timed = walks[:NAIVE_WALKS]
    times = seconds(
        rounds,
        naive=(lambda: [hook.walk(walk) for walk in timed], 1),
        hook=(lambda: hook.subgraph(nodes), 10),
        first=(
            lambda: ww.explain(work.model, *work.inputs, target=0, rule="paper").subgraph(nodes),
            10,
        ),
        further=(lambda: rel.subgraph(nodes), 200),
    )
    return times | {"naive": times["naive"] * len(walks) / len(timed), "estimated": timed != walks}


def poster_table(rounds):
    table = Table(
        "Data set", "Model", "Naive", "Forward hook", "walkwise, seen before", "walkwise, further",
        title="Milliseconds for one connected set of 5 nodes",
        caption=f"* extrapolated from the first {NAIVE_WALKS} walks",
    )  # fmt: skip
    for data, name in POSTER:
        t = compare(paper_workload(name), rounds)
        table.add_row(
            data, name[:5].upper(), f"{t['naive'] * 1e3:,.0f}{'*' * t['estimated']}",
            f"{t['hook'] * 1e3:.2f}", f"{t['first'] * 1e3:.2f}", f"{t['further'] * 1e3:.4f}",
        )  # fmt: skip
    return table


def ratio_table(title, workloads, rule, rounds):
    table = Table(
        "Model", "G, ms", "New model, G", "Seen before, G", "In passes to the weights too",
        "Further sets in 1 G", "10,000 connected, in 1 G", "Distinct", "10,000 random, in 1 G",
        title=title,
    )  # fmt: skip
    for name, work in workloads.items():
        table.add_row(name, *measure(work, rule, rounds))
    return table


def search_table(rounds):
    table = Table("Work", "Model", "Walks", "Rule", "explain + work, G", title="Searches")
    molecule = paper_workload("gin-3-mutag")
    torch.manual_seed(0)
    deep = gnn.GIN(molecule.inputs[0].shape[1], 32, 7)
    jobs = [
        ("order at α = 0.5", "gin-3-mutag", molecule, lambda rel: rel.order(0.5)),
        ("top 100 walks", "gin-7-ba2motif", paper_workload("gin-7-ba2motif"), proven_top),
        (
            "top 100 walks",
            "GIN-7, random, MUTAG",
            replace(molecule, model=Pooled(deep)),
            proven_top,
        ),
        ("top 3 sets of 5", "gin-3-mutag", molecule, lambda rel: rel.top_subgraphs(5)),
    ]
    for (what, name, work, job), rule in itertools.product(jobs, ("paper", None)):
        explain = partial(ww.explain, work.model, *work.inputs, target=0, rule=rule)
        job(explain())
        t = seconds(rounds, G=(partial(gradient_pass, work), 20), job=(lambda: job(explain()), 2))  # noqa: B023
        table.add_row(
            what, name, f"{len(explain().walks()):,}", rule or "default", f"{t['job'] / t['G']:.1f}"
        )
    return table


def proven_top(rel):
    if not rel.top_walks(100).exact:
        raise RuntimeError("the search ran out of budget")


def draw(path, rounds):
    from matplotlib.figure import Figure

    by_depth = {L: compare(paper_workload(f"gin-{L}-ba2motif"), rounds) for L in range(2, 8)}
    work = paper_workload("gin-3-ba2motif")
    by_size = {size: compare(work, rounds, size) for size in (2, 5, 10, 15, 20, 25)}
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    labels = {
        "naive": "naive (hollow: extrapolated)",
        "first": "walkwise: explain and a set, model seen before",
        "hook": "forward hook",
        "further": "walkwise: each further set",
    }
    colours = "#D55E00", "#56B4E9", "#E69F00", "#0072B2"
    titles = "depth L, with 5 nodes in the set", "nodes in the set, with L = 3"
    for axis, results, title in zip(axes, (by_depth, by_size), titles, strict=True):
        for (key, label), colour in zip(labels.items(), colours, strict=True):
            points = {at: t[key] * 1e3 for at, t in results.items()}
            axis.semilogy(points.keys(), points.values(), "o-", color=colour, label=label)
            hollow = [at for at, t in results.items() if key == "naive" and t["estimated"]]
            axis.plot(hollow, [points[at] for at in hollow], "o", color=colour, mfc="white")
        axis.set(xlabel=title, xticks=list(results))
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("milliseconds for one set")
    figure.suptitle("GIN on BA-2motif" + ("" if paper.PAPER.is_dir() else " (generated)"))
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize=9
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main():
    parts = ["poster", "paper", "default", "others", "search", "figure"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=7, help="timings of which to take the median")
    parser.add_argument("--figure", type=Path, default=Path("benchmarks/results/speed.png"))
    options = parser.parse_args()
    torch.set_num_threads(1)
    console = Console(width=130)
    console.print(f"{platform.machine()}, one thread, torch {torch.__version__}, float32, α = 0")
    if not paper.PAPER.is_dir():
        console.print(
            "The paper's files are absent: timing generated graphs and models of the same shapes."
        )
    rows = {name: paper_workload(name) for _, name in POSTER}
    if "poster" in options.only:
        console.print(poster_table(options.rounds))
    if "paper" in options.only:
        console.print(ratio_table("rule='paper'", rows, "paper", options.rounds))
    if "default" in options.only:
        console.print(ratio_table("The default rule", rows, None, options.rounds))
    if "others" in options.only:
        console.print(
            ratio_table("Other layers, default rule", other_workloads(), None, options.rounds)
        )
    if "search" in options.only:
        console.print(search_table(options.rounds))
    if "figure" in options.only:
        draw(options.figure, options.rounds)
        console.print(f"Wrote {options.figure}")


if __name__ == "__main__":
    main()
