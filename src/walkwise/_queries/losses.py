"""Where the relevance goes that no walk holds."""

from collections.abc import Iterator

from walkwise._engine import whole
from walkwise._engine.prepare import Channels, Prepared, layers


def by_layer(prepared: Prepared) -> Iterator[tuple[int, float, float]]:
    """Each activation's step, what its bias absorbs, and what meets a zero denominator there."""
    messages = whole.backward(prepared, activations=True)
    for at, activation, flow in layers(prepared):
        relevance, shares = messages[at].dot(prepared.emitted(activation)), prepared.shares[at]
        lost = relevance * (1 - Channels(flow.signed, flow.magnitude).dot(shares))
        stuck = shares.signed == 0
        yield at, float((lost * ~stuck).sum()), float((lost * stuck).sum())
