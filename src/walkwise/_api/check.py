"""Says whether a model can be explained, and how walkwise reads it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from walkwise._api.explain import explain
from walkwise._api.relevance import Relevance
from walkwise._program.operations import Activation, Hop
from walkwise._queries.losses import by_layer


@dataclass(frozen=True, repr=False)
class Report:
    """What `check` found. Each place is a module path and a source line.

    Attributes:
        hops: For each hop, the places that make it.
        frozen: Each input-dependent value that counts as a constant: its kind, and its place.
        absorbed: By layer, the relevance that its bias absorbs or that meets a zero denominator.
            They sum to ``output - total``.
    """

    relevance: Relevance
    hops: tuple[tuple[str, ...], ...]
    frozen: tuple[tuple[str, str], ...]
    absorbed: tuple[tuple[str, float], ...]
    _text: str

    def __repr__(self) -> str:
        return self._text


def check(model: nn.Module | Callable[..., Any], /, *inputs: Any, **options: Any) -> Report:
    """Prints the hops, the frozen factors and what biases absorbed. It takes what `explain` takes.

    Raises:
        UnsupportedModelError: The model cannot be explained.
    """
    relevance = explain(model, *inputs, **options)
    prepared = relevance._solved.prepared
    program = prepared.program
    hops: list[dict[str, None]] = [{} for _ in range(program.depth)]
    products: dict[str, None] = {}
    for step in program.steps:
        if isinstance(step.operation, Hop):
            hops[step.depth - 1][str(step.site)] = None
        elif isinstance(step.operation, Activation) and step.operation.name == "factor":
            products[str(step.site)] = None
    frozen = tuple(dict.fromkeys((what, str(site)) for what, site in program.frozen))

    absorbed, losses = [], []
    for at, to_bias, to_zero in by_layer(prepared):
        step = program.steps[at]
        assert isinstance(step.operation, Activation)
        layer = f"the layer that ends in {step.operation.name}, in {step.site}"
        absorbed.append((layer, to_bias + to_zero))
        for amount, cause in ((to_bias, "bias"), (to_zero, "zero denominators")):
            if abs(amount) > program.precision**0.5 * abs(relevance.output):  # else, rounding
                losses.append(f"{amount:+.4g}  {cause} of {layer}")

    sections = {
        "Hops": [f"{number}  {', '.join(places)}" for number, places in enumerate(hops, 1)],
        "Frozen at their values on this input": [f"{what} in {site}" for what, site in frozen],
        "Products whose factors share evenly": list(products),
        "Relevance that no walk holds": losses,
    }
    lines = [repr(relevance), "The lowered program reproduces every layer of the model."]
    if program.virtual_nodes:
        lines.append(f"Virtual nodes: {program.virtual_nodes}, from id {program.nodes} on")
    for title, rows in sections.items():
        lines += [f"{title}:", *(f"  {row}" for row in rows)] if rows else [f"{title}: none"]
    report = Report(relevance, tuple(map(tuple, hops)), frozen, tuple(absorbed), "\n".join(lines))
    print(report)
    return report
