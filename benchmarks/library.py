"""Times a library from SMILES to table, on one thread: python -m benchmarks.library

The molecules are generated and the GIN-3 is untrained, so it needs no files. Each run has a process
of its own, for its peak memory. Imports and the loading of kernels are left out of the times.
"""

import argparse
import dataclasses
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import torch
from rich.console import Console
from rich.table import Table
from torch import nn
from torch_geometric.nn import GIN, global_add_pool

import walkwise as ww
from benchmarks.large_order import peak_megabytes
from walkwise._fragments import study
from walkwise._fragments.table import write_table
from walkwise._io.sources import open_source
from walkwise.batch import _explain, _folder
from walkwise.batch._explainer import Explainer
from walkwise.batch._work import BATCH_SIZE

JOBS = {
    "batch.explain": None,
    "fragments, 2 SMARTS": ["C(=O)N", "c1ccccc1"],
    "fragments, found": [],
}
STAGES = "SMILES to graph", "explain", "find", "relevance", "write parts", "summary", "other"

# Each piece joins the one before it at its first atom, and the one after it at its last.
ENDS = (
    "C",
    "CC",
    "CO",
    "F",
    "Cl",
    "N#C",
    "FC(F)(F)",
    "OC(=O)",
    "CN(C)",
    "[O-][N+](=O)",
    "CS(=O)(=O)",
)
RINGS = "c1ccc(cc1)", "c1cccc(n1)", "C1CCN(CC1)", "c1ccc(s1)", "C1CCC(CC1)", "c1ccc2cc(ccc2c1)"
LINKS = "", "C", "CC", "CO", "C(=O)N", "CNC(=O)", "C(C)", "S(=O)(=O)N", "C(=O)", "CC(O)C"


def generated_smiles(count, seed=0):
    """Drug-like chains of two or three rings."""
    pick = random.Random(seed).choice
    for _ in range(count):
        middle = "".join(pick(RINGS) + pick(LINKS) for _ in range(pick((2, 3))))
        yield pick(ENDS) + middle + pick(("C", "CO", "CF", "C(C)C", "CC#N", "C(=O)O"))


class MoleculeGIN(nn.Module):
    """For the nine integer features of PyG's `from_smiles`."""

    def __init__(self, width=64, outputs=2):
        super().__init__()
        self.atoms = nn.ModuleList(nn.Embedding(119, width) for _ in range(9))
        self.gin, self.head = GIN(width, width, 3), nn.Linear(width, outputs)

    def forward(self, x, edge_index, batch=None):
        h = sum(table(x[:, column]) for column, table in enumerate(self.atoms))
        return self.head(global_add_pool(self.gin(h, edge_index).relu(), batch))


class Stopwatch(Counter):
    """Seconds by stage."""

    def timed(self, stage, function):
        def run(*arguments, **options):
            start = time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                self[stage] += time.perf_counter() - start

        return run

    def watch(self, stage, owner, *names):
        return mock.patch.multiple(
            owner, **{n: self.timed(stage, getattr(owner, n)) for n in names}
        )


def run_job(model, path, patterns, batch_size, watch):
    source, folder = open_source(path), path.with_suffix(".parts")
    source = dataclasses.replace(source, build=watch.timed("SMILES to graph", source.build))
    if patterns is None:
        with mock.patch.object(_explain, "source_of", return_value=source):
            return ww.batch.explain(model, path, folder, batch_size=batch_size, progress=False)
    find = study.finder(source, patterns, None)
    search = watch.timed("find", lambda item: list(find(item)))
    timed = type("Timed", (), {"__call__": staticmethod(search), "identity": find.identity})()
    timed.patterns = patterns
    explainer, settings = Explainer(model, {"target": 1}), study.Settings(batch_size=batch_size)
    with study.study(explainer, source, timed, folder, settings) as done:
        write_table(path.with_suffix(".csv"), done, "output 1")
    return done.result


def measure(job, rows, batch_size):
    """Runs in a fresh process."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, watch = MoleculeGIN().eval(), Stopwatch()
    with (
        watch.watch("explain", Explainer, "_explain"),
        watch.watch("relevance", ww.Relevance, "subgraphs", "nodes", "totals"),
        watch.watch("write parts", _folder.Folder, "add", "finish"),
        watch.watch("summary", study.summary, "count_molecules", "summarise"),
        tempfile.TemporaryDirectory() as scratch,
    ):
        for name, count in (("warm.smi", 10), ("library.smi", rows)):
            path = Path(scratch, name)
            with path.open("w") as file:
                file.writelines(f"{s} m{at}\n" for at, s in enumerate(generated_smiles(count)))
            watch.clear()
            start = time.perf_counter()
            result = run_job(model, path, JOBS[job], batch_size, watch)
            seconds = time.perf_counter() - start
    assert result.graphs == rows
    watch["other"] = seconds - watch.total()
    return rows / seconds, peak_megabytes(), {stage: watch[stage] / seconds for stage in STAGES}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=4000, help="and then 10 times as many")
    parser.add_argument("--job", choices=JOBS, action="append", help="default: all")
    parser.add_argument("--batch-size", type=int, default=BATCH_SIZE)
    options = parser.parse_args(argv)
    table = Table("job", "rows", "molecules/s", "peak MB", *STAGES, box=None)
    context = multiprocessing.get_context("spawn")
    for job in options.job or JOBS:
        for rows in (options.rows, 10 * options.rows):
            with ProcessPoolExecutor(1, context) as pool:
                rate, peak, shares = pool.submit(measure, job, rows, options.batch_size).result()
            cells = (f"{share:.0%}" for share in shares.values())
            table.add_row(job, f"{rows:,}", f"{rate:,.0f}", f"{peak:,.0f}", *cells)
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
