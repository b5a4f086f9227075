"""The work of `evaluate`: the sweep over α, the curves at the best α, and a random baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from rich.console import RenderableType
from torch_geometric.data import Data
from torch_geometric.utils import k_hop_subgraph

from walkwise import evaluate
from walkwise._api.explain import explain
from walkwise._api.relevance import Relevance
from walkwise._cli.asking import Asking, Subject
from walkwise._cli.running import note, table, tracked
from walkwise._errors import InvalidArgumentError
from walkwise._io.writing import write_csv
from walkwise.evaluate._logits import Logits
from walkwise.evaluate._running import without_caches

METRICS = "auac", "aupc"


@dataclass(frozen=True, eq=False)
class Case:
    """A graph as the model takes it. For a node-level model it is that node's neighbourhood."""

    subject: Subject
    data: Data
    index: int | None


@dataclass(frozen=True, eq=False)
class Scores:
    """`greedy` and `random` hold one entry for each case."""

    cases: Sequence[Case]
    sweep: evaluate.Sweep
    greedy: Sequence[evaluate.Curves]
    random: Sequence[evaluate.Curves]

    def _chance(self, metric: str) -> float:
        return fmean(getattr(curves, metric) for curves in self.random)

    def record(self) -> dict[str, Any]:
        return {
            "alphas": self.sweep.alphas,
            **{metric: self.sweep.mean(metric).tolist() for metric in METRICS},
            "best_alpha": {metric: self.sweep.best(metric) for metric in METRICS},
            "random": {metric: self._chance(metric) for metric in METRICS},
            "graphs": [
                {
                    "index": case.subject.item.index,
                    "name": case.subject.item.name,
                    "size": case.data.num_nodes,
                    "target": curves.target,
                    **{metric: self.sweep.scores[metric][at].tolist() for metric in METRICS},
                    "activation": curves.activation.tolist(),
                    "pruning": curves.pruning.tolist(),
                }
                for at, (case, curves) in enumerate(zip(self.cases, self.greedy, strict=True))
            ],
        }

    def text(self) -> list[RenderableType]:
        def cell(metric: str, at: int) -> str:
            is_best = self.sweep.alphas[at] == self.sweep.best(metric)
            return f"{'* ' * is_best}{float(self.sweep.mean(metric)[at]):.4f}"

        rows = [
            [f"{alpha:g}", *(cell(metric, at) for metric in METRICS)]
            for at, alpha in enumerate(self.sweep.alphas)
        ]
        rows.append(["random order", *(f"{self._chance(metric):.4f}" for metric in METRICS)])
        header, count = ["α", "AUAC (higher is better)", "AUPC (lower is better)"], len(self.cases)
        footer = f"* the best mean over {count:,} graph{'s' * (count != 1)}"
        return [table(header, rows, numbers=3), footer]

    def write(self, path: Path) -> None:
        record = self.record()
        rows = [
            {key: graph[key] for key in ("index", "name", "target")}
            | {"alpha": alpha, **{metric: graph[metric][at] for metric in METRICS}}
            for graph in record["graphs"]
            for at, alpha in enumerate(record["alphas"])
        ]
        write_csv(path, {column: [row[column] for row in rows] for column in rows[0]})

    def draw(self, path: Path) -> None:
        from walkwise import plot

        chance = {metric: self._chance(metric) for metric in METRICS}
        plot.save(plot.sweep(self.sweep, random=chance), path)

    def draw_curves(self, path: Path) -> None:
        from walkwise import plot

        plot.save(plot.curves({"best α": self.greedy[0], "random": self.random[0]}), path)


def _explained(asking: Asking, data: Data, index: int | None) -> Relevance:
    with without_caches(asking.model):
        return explain(asking.model, data, index=index, **asking.options)


def _case(asking: Asking, subject: Subject) -> Case:
    target, output, index = asking.options["target"], asking.options["output"], subject.index

    def fitted(data: Data) -> tuple[Data, Logits]:
        return data, Logits(asking.model, data, target, index, output)

    data, whole = asking.with_types_that_fit(fitted, subject.item.data)
    if index is not None:
        # One hop more than the model makes keeps the degrees that a GCN divides by.
        hops = _explained(asking, data, index).depth + 1
        near, _, place, _ = k_hop_subgraph(index, hops, data.edge_index, num_nodes=data.num_nodes)
        part = data.subgraph(near)
        cut = Logits(asking.model, part, target, int(place), output)
        if cut.target == whole.target and math.isclose(cut.whole, whole.whole, rel_tol=1e-4):
            return Case(subject, part, int(place))
    return Case(subject, data, index)


def score(
    asking: Asking, subjects: Sequence[Subject], alphas: Sequence[float], max_nodes: int, seed: int
) -> Scores:
    every = [_case(asking, subject) for subject in subjects]
    cases = [case for case in every if case.data.num_nodes <= max_nodes]
    if not cases:
        smallest = min(case.data.num_nodes for case in every)
        raise InvalidArgumentError(
            f"the curves would run over {smallest:,} nodes, and their cost grows with the square "
            f"of that; to go on, pass --max-nodes {smallest}"
        )
    if len(cases) < len(every):
        note(f"Skipped {len(every) - len(cases):,} graphs of more than {max_nodes:,} nodes")
    model, options = asking.model, asking.options
    parts = [
        evaluate.sweep(model, case.data, alphas=alphas, index=case.index, **options).scores
        for case in tracked(cases, "Sweeping α", len(cases))
    ]
    scores = {metric: torch.cat([part[metric] for part in parts]) for metric in METRICS}
    sweep = evaluate.Sweep(tuple(alphas), scores)

    generator, greedy, random = torch.Generator().manual_seed(seed), [], []
    for case in tracked(cases, "Measuring curves", len(cases)):
        rel = _explained(asking, case.data, case.index)
        adding, removing = rel.order(sweep.best("auac")), rel.order(sweep.best("aupc"), "pruning")
        shuffled = torch.randperm(case.data.num_nodes, generator=generator)
        same = {"target": options["target"], "index": case.index, "output": options["output"]}
        greedy.append(evaluate.curves(model, case.data, adding, pruning_order=removing, **same))
        random.append(evaluate.curves(model, case.data, shuffled, **same))
    return Scores(cases, sweep, greedy, random)
