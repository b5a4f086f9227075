"""The tables, in Markdown."""

import numpy as np

from benchmarks.faithfulness import choice
from benchmarks.faithfulness.choice import ALPHAS, CANDIDATES, MODES, SIGNS, key
from benchmarks.faithfulness.run import DIFFERENCE, REFERENCES, RIVALS

AREAS = ["AUROC ↑", "AUAC ↑", "AUPC ↓"]
TRAITS = ["Total", "Sign kept", "Peak", "Negative", "Head", "Class"]


def _table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _where(rows, part):
    return [found for cell, found in rows.items() if part in cell]


def _areas(models, name):
    return [f"{np.nanmean(choice.by_model(models, name, measure)):.2f}" for measure in SIGNS]


def _traits(models, name):
    def cell(measure, summary, form=".2f"):
        values = choice.pooled(models, name, measure)
        return format(summary(values), form) if len(values) else ""

    return [
        cell("total", np.median),
        cell("total", lambda values: np.mean(values > 0), ".1%"),
        cell("peak", lambda values: np.percentile(values, 95), ".1f"),
        cell("negative", np.mean, ".0%"),
        cell("head", np.mean),
        cell("class", np.mean),
    ]


def accuracies(plan):
    def cell(task, architecture):
        runs = (plan.trained(task, architecture, seed) for seed in range(plan.seeds))
        return ", ".join(f"{accuracy:.2f}" for _, accuracy, _ in runs)

    rows = [[task, *(cell(task, a) for a in plan.architectures)] for task in plan.tasks]
    return _table("Test accuracy by seed", ["Data set", *plan.architectures], rows)


def rules(validation):
    models = list(validation.values())
    ranks = choice.mean_ranks(models, [key(rule, mode) for rule in CANDIDATES for mode in MODES])
    rows = []
    for rule in (*CANDIDATES, *REFERENCES, None):
        name = key(rule, "mean") if rule else DIFFERENCE
        verdict = [""] * 4
        if rule in CANDIDATES:
            verdict = [f"{ranks[key(rule, mode)]:.1f}" for mode in MODES]
            passes = choice.is_stable(models, rule), choice.is_more_selective(models, rule)
            verdict.append(", ".join(str(step + 1) for step in np.flatnonzero(passes)))
        cells = *_areas(models, name), *_traits(models, name), *verdict
        rows.append([name.removesuffix(", mean"), *cells])
    header = ["Rule", *AREAS, *TRAITS, *(f"Rank, {mode}" for mode in MODES), "Passes"]
    return _table("Rules on validation examples", header, rows)


def alphas(validation, rule):
    models = list(validation.values())
    ranks = choice.mean_ranks(models, [key(rule, alpha) for alpha in ALPHAS])
    rows = [[f"{a:g}", *_areas(models, key(rule, a)), f"{ranks[key(rule, a)]:.2f}"] for a in ALPHAS]
    return _table("Greedy orders on validation examples", ["α", *AREAS, "Rank"], rows)


def compared(validation, test, rule, alpha):
    """The test rows to show. Each measure of a peer comes from its best setting on validation.

    Its other columns come from the setting with the best AUAC.
    """
    ours = [*(key(rule, mode) for mode in (*MODES, alpha)), *(key(r, "mean") for r in RIVALS)]
    ours += [DIFFERENCE, *(key(reference, "mean") for reference in REFERENCES)]
    found = {}
    for cell, rows in test.items():
        found[cell], models = {name: rows[name] for name in ours}, _where(validation, cell[0])
        for peer in dict.fromkeys(name.split(":")[0] for name in rows if ":" in name):
            best = {measure: rows[choice.setting(models, peer, measure)] for measure in SIGNS}
            found[cell][peer] = best["auac"] | {
                measure: best[measure][measure] for measure in SIGNS
            }
    return found


def _names(shown):
    return list(dict.fromkeys(name for rows in shown.values() for name in rows))


def results(shown, title, groups, names):
    """A column for each group of models: a data set or an architecture."""

    def cell(group, name):
        models = [rows for rows in _where(shown, group) if name in rows]
        return " / ".join(_areas(models, name)) if models else ""

    rows = [[name, *(cell(group, name) for group in groups)] for name in names]
    return _table(f"Test {title}: AUROC ↑ / AUAC ↑ / AUPC ↓", ["Explainer", *groups], rows)


def traits(shown):
    rows = []
    for name in _names(shown):
        models = [found for found in shown.values() if name in found]
        milliseconds = 1000 * np.median(choice.pooled(models, name, "seconds"))
        rows.append([name, f"{milliseconds:.2f}", *_traits(models, name)])
    return _table("Test cost and behaviour", ["Explainer", "ms", *TRAITS], rows)


def wins(shown, ours):
    def cell(name, peer):
        models = [rows for rows in shown.values() if peer in rows]
        leads = (
            sign * (choice.by_model(models, name, m) - choice.by_model(models, peer, m))
            for m, sign in SIGNS.items()
        )
        return " / ".join(f"{np.sum(lead > 0)}:{np.sum(lead < 0)}" for lead in leads)

    peers = [name for name in _names(shown) if "," not in name]
    rows = [[peer, *(cell(name, peer) for name in ours)] for peer in peers]
    return _table("Models won:lost on AUROC / AUAC / AUPC", ["Against", *ours], rows)


def everything(plan, validation, test, chosen):
    rule, mode, alpha = chosen
    shown, ours = compared(validation, test, rule, alpha), [key(rule, mode), key(rule, alpha)]
    everywhere = [name for name in _names(shown) if all(name in rows for rows in shown.values())]
    return "\n".join(
        [
            f"Chosen on validation: {choice.label(rule)}, nodes({mode!r}), α = {alpha:g}\n",
            accuracies(plan),
            rules(validation),
            alphas(validation, rule),
            results(shown, "by data set", plan.tasks, _names(shown)),
            results(shown, "by architecture", plan.architectures, everywhere),
            wins(shown, ours),
            traits(shown),
        ]
    )
