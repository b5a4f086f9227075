"""Times walkwise on batches and large graphs: python -m benchmarks.scale

The unit G is one forward pass of the PyG model and one backward pass to its input. Each job whose
peak memory is reported has a process of its own. A million nodes need about 10 GB.
"""

import argparse
import copy
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from rich.console import Console
from rich.table import Table
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GIN

import walkwise as ww
from benchmarks import paper
from benchmarks.large_order import peak_megabytes
from benchmarks.speed import gradient_pass, seconds
from benchmarks.workloads import Pooled, Workload, connected_sets, paper_graphs, paper_workload

WIDTH, DEGREE = 64, 10


def large(nodes, device="cpu", depth=3, degree=DEGREE, width=WIDTH, act="relu"):
    """A GIN with random weights and a sum readout, on random edges."""
    torch.manual_seed(0)
    model = Pooled(GIN(width, width, depth, act=act)).eval().to(device)
    x, edges = torch.randn(nodes, width), torch.randint(nodes, (2, degree * nodes))
    return Workload(model, (x.to(device), edges.to(device)), edges)


def paths(edges, count, size=5):
    """``[count, size]``: each set follows edges backwards from a random one, so it is connected."""
    sender = torch.arange(int(edges.max()) + 1).index_put_((edges[1],), edges[0])
    nodes = [edges[1, torch.randint(edges.shape[1], (count,))]]
    while len(nodes) < size:
        nodes.append(sender[nodes[-1]])
    return torch.stack(nodes, 1)


def explain(work, **options):
    return ww.explain(work.model, *work.inputs, target=0, **options)


def waiting(device, job):
    """The job, until the device has finished it."""
    if device == "cpu":
        return job
    return lambda: (job(), torch.accelerator.synchronize())


def _peak(device):
    return peak_megabytes() if device == "cpu" else torch.accelerator.max_memory_allocated() / 1e6


def _alone(what, nodes, device):
    """Runs in a fresh process. Returns seconds, and the peak megabytes beyond the imports."""
    torch.set_num_threads(1)
    job = {"G": gradient_pass, "explain": explain, "set": lambda w: explain(w).subgraph(range(5))}
    job[what](large(100, device))
    before, work = _peak(device), large(nodes, device)
    start = time.perf_counter()
    waiting(device, partial(job[what], work))()
    return time.perf_counter() - start, _peak(device) - before


def batch_table(options):
    table = Table("Molecules", "G, ms", "α", "explain and one fragment each, G", title="A batch")
    graphs = [Data(*graph) for graph in paper_graphs("mutagenicity", options.molecules)]
    batch = Batch.from_data_list(graphs).to(options.device)
    model = paper_workload("gin-3-mutagenicity").model.to(options.device)
    work = Workload(model, (batch.x, batch.edge_index, batch.batch), batch.edge_index)
    sets = [
        (paths(graph.edge_index, 1, 3)[0] + first).tolist() if graph.num_edges else [first]
        for graph, first in zip(graphs, batch.ptr.tolist(), strict=False)
    ]

    def ours(alpha):
        return explain(work).subgraphs(sets, alpha)

    for alpha in (0, 1):
        jobs = {"G": partial(gradient_pass, work), "ours": partial(ours, alpha)}
        t = seconds(options.rounds, **{k: (waiting(options.device, j), 2) for k, j in jobs.items()})
        table.add_row(
            f"{len(graphs):,}", f"{t['G'] * 1e3:.0f}", str(alpha), f"{t['ours'] / t['G']:.2f}"
        )
    return table


def large_table(options):
    title = (
        f"GIN-3 of width {WIDTH} on {options.nodes:,} nodes and {DEGREE * options.nodes:,} edges"
    )
    table = Table("Work", "Seconds", "G", "Peak MB", "Times that of G", title=title)
    found = {}
    for what, name in (("G", "G"), ("explain", "explain"), ("set", "explain and a set")):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            took, peak = found[what] = pool.submit(
                _alone, what, options.nodes, options.device
            ).result()
        ratios = took / found["G"][0], peak / max(found["G"][1], 1)
        table.add_row(name, f"{took:.1f}", f"{ratios[0]:.2f}", f"{peak:,.0f}", f"{ratios[1]:.2f}")
    return table


def local_table(options):
    table = Table(
        "Nodes", "α", "µs for a set of 5", "float32 off by, median", "and at most",
        title="Sets on graphs of equal degree",
    )  # fmt: skip
    for nodes in (options.nodes // 100, options.nodes // 10, options.nodes):
        work = large(nodes)
        rel, exact = explain(work), None
        if nodes < options.nodes:  # float64 on the largest would need twice the memory
            x, edges = work.inputs
            exact = ww.explain(copy.deepcopy(work.model).double(), x.double(), edges, target=0)
        for alpha, count in ((0, 2000), (0.5, 20)):
            # Each set is new, so none finds its rows in the cache.
            fresh = iter(paths(work.edge_index, (count + 1) * options.rounds).tolist())
            job = lambda: rel.subgraph(next(fresh), alpha)  # noqa: B023, E731
            each, errors = seconds(options.rounds, job=(job, count))["job"], ("", "")
            if exact is not None:
                sets = paths(work.edge_index, 100)
                off = (rel.subgraphs(sets, alpha) / exact.subgraphs(sets, alpha) - 1).abs()
                errors = f"{off.median():.1e}", f"{off.max():.1e}"
            table.add_row(f"{nodes:,}", str(alpha), f"{each * 1e6:,.0f}", *errors)
    return table


def node_table(options):
    table = Table(
        "Nodes", "Receptive field", "Forward, s", "explain beyond it, ms", "A set at α = 0.5, µs",
        title="One node's prediction",
    )  # fmt: skip
    for nodes in (options.nodes // 100, options.nodes // 10, options.nodes):
        work, marks = large(nodes), []
        body = work.model.body
        ww.explain(body, *large(2000).inputs, index=7).subgraph([7], 0.5)
        body.register_forward_pre_hook(lambda *_: marks.append(time.perf_counter()))  # noqa: B023
        body.register_forward_hook(lambda *_: marks.append(time.perf_counter()))  # noqa: B023
        start = time.perf_counter()
        rel = ww.explain(body, *work.inputs, index=7)
        forward = marks[1] - marks[0]
        beyond = time.perf_counter() - start - forward
        each = seconds(options.rounds, job=(partial(rel.subgraph, [7, 1, 2, 3, 4], 0.5), 20))["job"]
        field = int(rel.features().any(1).sum())
        table.add_row(
            f"{nodes:,}", str(field), f"{forward:.2f}", f"{beyond * 1e3:.0f}", f"{each * 1e6:.0f}"
        )
    return table


def threads_table(options):
    table = Table("Graph", "Sets", "α", "One thread, ms", "Two are faster by", title="Two threads")
    reddit, big = paper_workload("gin-5-reddit"), large(options.nodes // 10)
    count = options.nodes // 10
    for name, work, sets, alpha in (
        ("REDDIT-B", reddit, torch.tensor(connected_sets(reddit.edge_index, 5, count // 2)), 0),
        (f"{count:,} nodes", big, paths(big.edge_index, count), 0),
        (f"{count:,} nodes", big, paths(big.edge_index, max(count // 300, 2)), 0.5),
    ):
        rel = explain(work)

        def on(threads, rel=rel, sets=sets, alpha=alpha):
            torch.set_num_threads(threads)
            rel.subgraphs(sets, alpha)

        on(1)
        t = seconds(options.rounds, one=(partial(on, 1), 1), two=(partial(on, 2), 1))
        torch.set_num_threads(1)
        cells = f"{len(sets):,}", str(alpha), f"{t['one'] * 1e3:.0f}", f"{t['one'] / t['two']:.2f}"
        table.add_row(name, *cells)
    return table


def growth_table(options):
    table = Table(
        "Depth", "Edges", "explain, ms", "ns for each hop and edge", "µs for a set", "each hop",
        title=f"Growth on {options.nodes // 50:,} nodes",
    )  # fmt: skip
    for depth, degree in ((2, 10), (4, 10), (8, 10), (16, 10), (4, 20), (4, 40), (4, 80)):
        work = large(options.nodes // 50, depth=depth, degree=degree)
        rel, sets = explain(work), paths(work.edge_index, 2000)
        t = seconds(3, explain=(partial(explain, work), 1), sets=(partial(rel.subgraphs, sets), 2))
        edges, each = work.edge_index.shape[1], t["sets"] / len(sets) * 1e6
        table.add_row(
            str(depth), f"{edges:,}", f"{t['explain'] * 1e3:.0f}",
            f"{t['explain'] / depth / edges * 1e9:.0f}", f"{each:.1f}", f"{each / depth:.1f}",
        )  # fmt: skip
    return table


def rate_table(options):
    table = Table(
        "Width", "torch.mm, GFLOP/s", "Sets, GFLOP/s", "Share",
        title="The row kernel with every neuron active (tanh)",
    )  # fmt: skip
    for width in (32, 64, 128, 256, 512):
        work = large(1000, depth=3, degree=3, width=width, act="tanh")
        rel, sets = explain(work), paths(work.edge_index, 200)
        rows = sum(len(set(nodes)) for nodes in sets.tolist())
        x, weight = torch.randn(2048, width), torch.randn(width, width)
        t = seconds(
            options.rounds,
            mm=(partial(torch.mm, x, weight), 5),
            sets=(partial(rel.subgraphs, sets), 5),
        )
        # A set runs two channels through the four linear maps before the last hop.
        ours, theirs = 2 * width**2 * 8 * rows / t["sets"], 2 * width**2 * len(x) / t["mm"]
        table.add_row(
            str(width), f"{theirs / 1e9:.0f}", f"{ours / 1e9:.0f}", f"{ours / theirs:.0%}"
        )
    return table


TABLES = {
    "batch": batch_table,
    "large": large_table,
    "local": local_table,
    "node": node_table,
    "threads": threads_table,
    "growth": growth_table,
    "rate": rate_table,
}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--nodes", type=int, default=1_000_000, help="of the largest graph")
    parser.add_argument("--molecules", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=7, help="timings of which to take the median")
    parser.add_argument("--device", default="cpu", help="for the tables batch and large")
    options = parser.parse_args(argv)
    torch.set_num_threads(1)
    console = Console(width=110)
    if not paper.PAPER.is_dir():
        console.print("The paper's files are absent: timing generated graphs and models instead.")
    for name in options.only:
        console.print(TABLES[name](options))


if __name__ == "__main__":
    main()
