"""The faithfulness benchmark runs from end to end, and asks every explainer the same question."""

import pytest
import torch

from benchmarks.paper import DATA

pytest.importorskip("captum")

from benchmarks.faithfulness import choice, data, explainers, models, report, run
from benchmarks.faithfulness.measures import Trial

needs_data = pytest.mark.skipif(
    not all(path.exists() for path in data.SOURCES.values()),
    reason=f"the data sets are not in {DATA}; WALKWISE_DATA names their folder",
)


@needs_data
def test_a_tiny_run_reports_every_explainer_and_is_not_repeated(tmp_path, monkeypatch):
    plan = run.Plan(tmp_path, ("BA-2motif",), ("GCN",), seeds=1, validation=2, test=2, steps=100)
    validation, (rule, mode, alpha) = run.validate(plan)
    test = run.test(plan, rule, alpha)
    text = report.everything(plan, validation, test, (rule, mode, alpha))
    for name in (choice.key(rule, mode), *explainers.peers(data.load("BA-2motif"))):
        assert f"| {name} |" in text

    monkeypatch.delattr(Trial, "rows")
    assert run.test(plan, rule, alpha) == test


@needs_data
@pytest.mark.parametrize("name", ["BA-2motif", "BA-Shapes"])
def test_peers_explain_the_same_quantity(name):
    task = data.load(name)
    torch.manual_seed(0)
    model = models.Classifier(task, "GIN").eval().requires_grad_(False)
    question = Trial(model, data.examples(task, "validation", 3, 0), 0).question

    ours = explainers.nodes(question, "gradient", "start").scores
    torch.testing.assert_close(ours, explainers.saliency(question, times_input=True).scores)
    shares = question.split(explainers.nodes(question, choice.BASELINE, "mean").shares)
    torch.testing.assert_close(torch.stack([share.sum() for share in shares]), question.values())


def test_the_choice_passes_over_a_rule_that_is_unstable_or_no_more_selective():
    row = {"auroc": [0.5], "auac": [0.5], "aupc": [0.5], "total": [1], "peak": [1]}
    row |= {"head": [0.9], "negative": [0.1]}
    rows = {choice.key(rule, mode): row for rule in choice.CANDIDATES for mode in choice.MODES}
    unstable, blunt, good = choice.CANDIDATES[:3]
    selective = row | {"head": [0.5], "negative": [0.3]}
    rows[choice.key(unstable, "mean")] = selective | {"auac": [3], "peak": [100]}
    rows[choice.key(blunt, "mean")] = row | {"auac": [2]}
    rows[choice.key(good, "mean")] = selective
    rows[choice.key(good, "touch")] = selective | {"auac": [1]}
    assert choice.default([rows]) == (good, "touch")
