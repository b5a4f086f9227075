"""Puts one explainer to one model, and returns rows: by measure, a value for each example."""

import time
from dataclasses import replace

import numpy as np
import torch

from benchmarks.faithfulness.explainers import Answer, Question, Rows
from benchmarks.faithfulness.models import with_random_head
from walkwise import evaluate


def _ranks(scores):
    return (scores[None] < scores[:, None]).sum(1) + (scores[None] == scores[:, None]).sum(1) / 2


def _spearman(question, first, second):
    """For each example on which neither is constant."""
    pairs = zip(question.split(first.scores), question.split(second.scores), strict=True)
    values = torch.stack([torch.stack([_ranks(a), _ranks(b)]).corrcoef()[0, 1] for a, b in pairs])
    return values[~values.isnan()]


def _magnitudes(answer):
    return Answer(answer.scores.abs(), answer.scores.abs(), answer.shares)


class Trial:
    """One model and its examples. The explained quantity is the predicted class's contrast."""

    def __init__(self, model, batch, seed):
        logits = Rows(model, batch.get("centre_index"))(batch.x, batch.edge_index, batch.batch)
        target, runner_up = logits.topk(2).indices.T
        self.question = asked = Question(model, batch, target)
        self.graphs, self.outputs = batch.to_data_list(), asked.values()
        # With two classes, the other class's contrast is the negative; raw logits can differ more.
        self.probes = {
            "head": replace(asked, model=with_random_head(model, seed)),
            "own": replace(asked, contrast=False),
            "other": replace(asked, target=runner_up, contrast=False),
        }
        self._areas = {}

    def rows(self, name, explainer, probes=(), magnitudes=False):
        start = time.process_time()
        answer = explainer(self.question)
        seconds = (time.process_time() - start) / len(self.graphs)
        probed = {probe: explainer(self.probes[probe]) for probe in probes}
        rows = {name: self._row(answer, probed, seconds)}
        if magnitudes and (answer.scores < 0).any():
            probed = {probe: _magnitudes(other) for probe, other in probed.items()}
            rows[f"{name}, magnitude"] = self._row(_magnitudes(answer), probed, seconds)
        return rows

    def _curves(self, at, scores, importance):
        """AUAC and AUPC, in units of the model's mean output so that models can be averaged."""
        order, pruning = evaluate.ranking(scores), evaluate.ranking(importance).flip(0)
        key = at, *order.tolist(), *pruning.tolist()
        if key not in self._areas:
            graph, asked = self.graphs[at], self.question
            curves = evaluate.curves(
                asked.function,
                graph,
                order,
                target=asked.target[at],
                index=graph.get("centre_index"),
                pruning_order=pruning,
            )
            self._areas[key] = np.array([curves.auac, curves.aupc]) / self.outputs.mean().item()
        return self._areas[key]

    def _row(self, answer, probed, seconds):
        asked = self.question
        scores, importance = asked.split(answer.scores), asked.split(answer.importance)
        areas = [self._curves(at, scores[at], importance[at]) for at in range(len(scores))]
        row = dict(zip(("auac", "aupc"), np.transpose(areas), strict=True))
        row["seconds"] = [seconds]
        # Ground truth is the reason for the label, so it says nothing about a wrong prediction.
        row["auroc"] = [
            evaluate.auroc(evaluate.ranking(values), graph.truth)
            for values, graph, target in zip(scores, self.graphs, asked.target, strict=True)
            if graph.y == target and graph.truth.any() and not graph.truth.all()
        ]
        if answer.shares is not None:
            shares = [
                s / out for s, out in zip(asked.split(answer.shares), self.outputs, strict=True)
            ]
            row["total"] = [share.sum() for share in shares]
            row["peak"] = [share.abs().max() for share in shares]
            row["negative"] = [(share < 0).float().mean() for share in shares]
        if "head" in probed:
            # A random head often just flips the sign, which must not pass for a change.
            row["head"] = _spearman(asked, answer, probed["head"]).abs()
        if "own" in probed:
            row["class"] = _spearman(asked, probed["own"], probed["other"])
        return {measure: list(map(float, values)) for measure, values in row.items()}
