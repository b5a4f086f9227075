"""The candidates for the default, and the criterion that picks one from validation rows alone.

1. A rule must be stable: on 95% of the examples no node holds more than `PEAK` times the output,
   and on 95% the total has the output's sign.
2. It must follow the head more than `BASELINE` does, and mark more nodes negative, each by
   `MARGIN`. If no stable rule does, this step is skipped.
3. Of those rules and the three modes, the pair with the best mean rank wins. Ranks are taken for
   each model and each of AUROC, AUAC and AUPC. The greedy order's α is ranked in the same way.

Step 2 was first fixed without a margin. That chose `WITHOUT_MARGIN`, which passed by 0.01 and 0.02
and so mends nothing. The margin and the last four candidates were added after those validation
results, and before any test example was explained. The test reports both rules.
"""

import numpy as np

import walkwise as ww

PEAK = 5
MARGIN = 0.1
MODES = ("start", "mean", "touch")
ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0)
SIGNS = {"auroc": 1, "auac": 1, "aupc": -1}
BASELINE = ww.Gamma(1.0, bias="ignore", head=None)
CANDIDATES = [
    ww.Gamma(gamma, bias=bias, head=head)
    for bias in ("ignore", "absorb")
    for gamma in (0.1, 0.25, 1.0)
    for head in (None, 0.0)
]
CANDIDATES += [
    ww.Gamma(gamma, bias="ignore", head=head)
    for gamma, head in ((0.5, None), (0.5, 0.1), (1.0, 0.1), (1.0, 0.25))
]
WITHOUT_MARGIN = ww.Gamma(1.0, bias="absorb", head=None)


def label(rule):
    if isinstance(rule, str):
        return f'"{rule}"'
    bias = ', bias="absorb"' if rule.bias == "absorb" else ""
    head = "" if rule.head is None else f", head={rule.head:g}"
    return f"Gamma({rule.gamma:g}{bias}{head})"


def key(rule, mode):
    """The name of a row; `mode` is a mode of `nodes`, or the α of a greedy order."""
    return f"{label(rule)}, {mode if mode in MODES else f'order at α = {mode:g}'}"


def pooled(models, name, measure):
    """A measure of every example, over `models`: for each, a dictionary of rows by name."""
    return np.array([value for rows in models for value in rows[name].get(measure, [])])


def by_model(models, name, measure):
    return np.array([np.mean(rows[name].get(measure) or np.nan) for rows in models])


def mean_ranks(models, names):
    """By name; 1 is best, and ties share their places."""
    table = np.hstack([[sign * by_model(models, n, m) for n in names] for m, sign in SIGNS.items()])
    table = table[:, ~np.isnan(table).any(0)]
    ranks = (table[None] > table[:, None]).sum(1) + ((table[None] == table[:, None]).sum(1) + 1) / 2
    return dict(zip(names, ranks.mean(1), strict=True))


def is_stable(models, rule):
    peak, total = (pooled(models, key(rule, "mean"), measure) for measure in ("peak", "total"))
    return np.mean(peak <= PEAK) >= 0.95 and np.mean(total > 0) >= 0.95


def is_more_selective(models, rule):
    def change(measure):
        new, old = (pooled(models, key(r, "mean"), measure).mean() for r in (rule, BASELINE))
        return new - old

    return change("head") <= -MARGIN and change("negative") >= MARGIN


def default(models):
    """The rule and the mode."""
    stable = [rule for rule in CANDIDATES if is_stable(models, rule)] or [BASELINE]
    rules = [rule for rule in stable if is_more_selective(models, rule)] or stable
    ranks = mean_ranks(models, [key(rule, mode) for rule in CANDIDATES for mode in MODES])
    return min(((r, mode) for r in rules for mode in MODES), key=lambda pair: ranks[key(*pair)])


def alpha(models, rule):
    ranks = mean_ranks(models, [key(rule, value) for value in ALPHAS])
    return min(ALPHAS, key=lambda value: ranks[key(rule, value)])


def setting(models, peer, measure):
    """The name of the peer's best row. A peer gets one for each data set and measure."""
    names = [name for name in models[0] if name.startswith(f"{peer}: ")]
    return max(names, key=lambda n: SIGNS[measure] * np.nanmean(by_model(models, n, measure)))
