"""Validation, the choice, then the test. Models and finished rows are kept in a folder."""

import json
import sys
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.faithfulness import choice, data, explainers, models
from benchmarks.faithfulness.choice import ALPHAS, BASELINE, CANDIDATES, MODES, key
from benchmarks.faithfulness.measures import Trial

ALL_PROBES = ("head", "own", "other")
REFERENCES = ("paper", "gradient")
RIVALS = (BASELINE, choice.WITHOUT_MARGIN)
DIFFERENCE = "Difference of two Gamma(1), mean"


@dataclass(frozen=True)
class Plan:
    """What to run.

    Attributes:
        validation, test: The examples that each model explains; at most 14 on BA-Shapes,
            which has few motif nodes outside its training set.
        steps: Of training; `None` takes what each data set needs.
    """

    folder: Path
    tasks: tuple[str, ...] = tuple(data.SOURCES)
    architectures: tuple[str, ...] = models.ARCHITECTURES
    seeds: int = 3
    validation: int = 16
    test: int = 32
    steps: int | None = None

    def cells(self):
        return product(self.tasks, self.architectures, range(self.seeds))

    def steps_for(self, task):
        return self.steps or (3000 if task == "Fluoride-carbonyl" else 800)

    def trained(self, task, architecture, seed):
        steps, folder = self.steps_for(task), self.folder / "models"
        return models.trained(data.load(task), architecture, seed, steps, folder)

    def count(self, task, split):
        count = getattr(self, split)
        return min(count, 14) if data.load(task).node_level else count


def _measure(plan, split, jobs):
    """By (task, architecture, seed), all rows so far. `jobs` gives a task's `Trial.rows` calls."""
    found = {}
    for name, architecture, seed in plan.cells():
        task, count = data.load(name), plan.count(name, split)
        stem = f"{name}-{architecture}-{seed}-{plan.steps_for(name)}-{split}-{count}"
        path = plan.folder / f"{stem}.json"
        rows = json.loads(path.read_text()) if path.exists() else {}
        if missing := [job for job in jobs(task) if job[0] not in rows]:
            print(f"{stem}: {len(missing)} explainers", file=sys.stderr, flush=True)
            model = plan.trained(name, architecture, seed)[0]
            trial = Trial(model, data.examples(task, split, count, seed), seed)
            for job in missing:
                rows |= trial.rows(*job)
            path.write_text(json.dumps(rows))
        found[name, architecture, seed] = rows
    return found


def _nodes(rule, mode, probes=()):
    return key(rule, mode), partial(explainers.nodes, rule=rule, mode=mode), probes


def _greedy(rule, alpha, probes=()):
    return key(rule, alpha), partial(explainers.greedy, rule=rule, alpha=alpha), probes


def _others(task, probes):
    yield from (_nodes(rule, "mean", ALL_PROBES) for rule in REFERENCES)
    yield DIFFERENCE, partial(explainers.difference, rule=BASELINE, mode="mean"), ALL_PROBES
    for peer, settings in explainers.peers(task).items():
        for setting, explainer in settings.items():
            yield f"{peer}: {setting}", explainer, probes, True


def validate(plan):
    """The rows, and the rule, mode and α that they choose."""
    grid = [_nodes(r, m, ALL_PROBES if m == "mean" else ()) for r in CANDIDATES for m in MODES]
    rows = _measure(plan, "validation", lambda task: [*grid, *_others(task, ())])
    rule, mode = choice.default(list(rows.values()))
    rows = _measure(plan, "validation", lambda _: [_greedy(rule, alpha) for alpha in ALPHAS])
    return rows, (rule, mode, choice.alpha(list(rows.values()), rule))


def test(plan, rule, alpha):
    ours = [_nodes(rule, mode, ALL_PROBES) for mode in MODES]
    ours += [_greedy(rule, alpha, ALL_PROBES), *(_nodes(r, "mean", ALL_PROBES) for r in RIVALS)]
    return _measure(plan, "test", lambda task: [*ours, *_others(task, ALL_PROBES)])
