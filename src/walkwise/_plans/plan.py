"""Makes one function of the scripts of runs that differ only in their sizes.

A number that is the same in all of them is a constant. Any other must follow a size: as its
inverse, or as a multiple give or take 1. The function refuses a run in which a size varies that
never did, or falls below 2, where the lowering has special cases. Inputs whose sizes happen to
coincide are left to a new lowering too.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

from walkwise._capture.following import Expected
from walkwise._plans.script import GAP
from walkwise._plans.tracing import Trace

Column = tuple[float, ...]  # one number's value in each trace


class Plan(NamedTuple):
    """Both functions return None for a run that the plan does not cover.

    Attributes:
        fits: Takes the inputs. It returns False where only a coincidence of sizes is in the way.
        lower: Takes the log of the run too.
    """

    traces: tuple[Trace, ...]
    expected: tuple[Expected, ...]
    fits: Callable[..., bool | None]
    lower: Callable[..., Any]


def _are_alike(first: Trace, second: Trace) -> bool:
    return (
        first.expected == second.expected
        and first.script.lines == second.script.lines
        and first.script.constants == second.script.constants
        and first.sizes.keys() == second.sizes.keys()
    )


def _formula(column: Column, symbols: dict[Column, str]) -> str | None:
    if len(set(column)) == 1:
        return repr(column[0]) if abs(column[0]) < float("inf") else f"float('{column[0]}')"
    if column in symbols:
        return symbols[column] if type(column[0]) is int else f"float({symbols[column]})"
    for sizes, symbol in symbols.items():
        if min(sizes) > 0 and column == tuple(1 / size for size in sizes):
            return f"1 / {symbol}"
    for offset, (sizes, symbol) in product((0, 1, -1), symbols.items()):
        factor = (column[0] - offset) // max(sizes[0], 1)
        if type(factor) is int and column == tuple(factor * size + offset for size in sizes):
            return f"{factor} * {symbol} + {offset}"
    return None


def make_plan(traces: Sequence[Trace]) -> Plan | None:
    """None if they differ in more than their sizes."""
    latest = traces[-1]
    if not all(_are_alike(latest, trace) for trace in traces):
        return None
    symbols: dict[Column, str] = {}
    fixed = {0, 1}
    bindings: dict[int, list[str]] = defaultdict(list)
    early = []
    for place in latest.sizes:
        column = tuple(trace.sizes[place] for trace in traces)
        if len(set(column)) == 1:
            fixed.add(column[0])
        elif column not in symbols:
            symbols[column] = f"n{len(symbols)}"
            bindings[place[1]].append(f"{symbols[column]} = {place[0]}")
            early += [symbols[column]] * (place[1] < latest.before_run)
    columns = zip(*(trace.script.numbers for trace in traces), strict=True)
    formulas = [_formula(column, symbols) for column in columns]
    if None in formulas:
        return None

    gaps, lines, before_run = iter(formulas), [], 0
    for at, line in enumerate(latest.script.lines):
        first, *rest = line.split(GAP)
        lines += [*bindings[at], first + "".join(f"{next(gaps)}{part}" for part in rest)]
        before_run = len(lines) if at < latest.before_run else before_run
    lines.insert(-1, f"if min([2, {', '.join(symbols.values())}]) < 2: return None")
    checks = [*lines[:before_run], f"return len({{*[{', '.join(early)}]}} - fixed) == {len(early)}"]
    known = [line for line in lines[:before_run] if not line.startswith("if") or ":=" in line]
    source = "\n    ".join(["def fits(sizes, inputs, graph):", *checks]) + "\n    ".join(
        [
            "\ndef lower(sizes, inputs, graph, modules, traced, log, result, question):",
            *known,
            *lines[before_run:],
        ]
    )
    names: dict[str, Any] = {name: value for (_, value), name in latest.script.constants.items()}
    names["fixed"] = fixed
    exec(compile(source, "<walkwise plan>", "exec"), names)
    return Plan(tuple(traces), latest.expected, names["fits"], names["lower"])
