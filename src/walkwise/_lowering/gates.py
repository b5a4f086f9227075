"""Which factor of a product of two input-dependent values is frozen."""

from enum import IntEnum

from walkwise._capture.tape import CACHED, Node, Tape, Trace
from walkwise._lowering.families import ARITHMETIC, COPIES, SUMS


class Gate(IntEnum):
    """Of two factors, the one that ranks higher is frozen."""

    NO = 0
    SQUASHED = 1  # a sigmoid can be a feature too, and is then weighted by attention
    WEIGHT = 2
    CERTAIN = 3  # attention, or a gate of a recurrent cell: frozen even if it scales a constant


_SOURCES = {
    **dict.fromkeys(("sigmoid", "hardsigmoid"), Gate.SQUASHED),
    **dict.fromkeys(("_softmax", "_safe_softmax"), Gate.CERTAIN),
    **dict.fromkeys(("exp", "reciprocal", "rsqrt"), Gate.WEIGHT),
    **dict.fromkeys(("var", "std", "linalg_vector_norm", "norm"), Gate.WEIGHT),
}
# A gate stays one when it is moved, summed, clipped or combined with constants and other gates.
_KEEPING = (COPIES | SUMS | ARITHMETIC) | {
    *("where", "masked_fill", "clamp", "clamp_min", "clamp_max", "nan_to_num", "sqrt", "pow"),
    *("index_put", "scatter", "copy", "a write through a view"),
    *("_sparse_coo_tensor_with_dims_and_tensors", "sparse_compressed_tensor", "_coalesce"),
    *("_to_sparse", "_to_sparse_csr", "_to_dense", "_values", "values"),
}


def _data(node: Node) -> list[Node]:
    return [p for p in node.parents() if p.trace and p.value.is_floating_point()]


def has_attention(tape: Tape) -> bool:
    """False if no node can rank as `Gate.CERTAIN`; much quicker than ranking them."""
    return any(node.op.name in _SOURCES for node in tape.nodes)


def rank_gates(tape: Tape) -> dict[Node, Gate]:
    """Nodes that are no gates are left out."""
    ranks: dict[Node, Gate] = {}

    def rank(node: Node) -> Gate:
        return Gate.WEIGHT if node.op is CACHED else ranks.get(node, Gate.NO)

    for node in tape.nodes:
        name = node.op.name
        if not node.trace:
            continue
        data = _data(node)
        if node.trace is Trace.DECISION:
            found = Gate.WEIGHT
        elif name in _SOURCES:
            found = Gate.CERTAIN if node.scope.recurrent else _SOURCES[name]
        elif name == "pow" and isinstance(node.args[1], int | float) and node.args[1] < 0:
            found = Gate.WEIGHT
        elif name == "div":
            numerator = node.args[0]
            found = rank(numerator) if getattr(numerator, "trace", 0) else Gate.WEIGHT
            if len(data) == 2 and _comes_from_exp(numerator):  # a softmax, written out
                found = Gate.CERTAIN
        elif name in _KEEPING or (name in ("mm", "bmm") and len(data) == 2):
            found = min(map(rank, data), default=Gate.NO)
        else:
            continue
        if found:
            ranks[node] = found
    ranks |= {p: Gate.WEIGHT for n in tape.nodes for p in n.parents() if p.op is CACHED}
    return ranks


def _comes_from_exp(node: Node) -> bool:
    while node.op.name in COPIES or node.op.name in ("mul", "masked_fill"):
        parents = _data(node)
        if len(parents) != 1:
            break
        node = parents[0]
    return node.op.name == "exp"


def is_statistic(mean: Node, of: Node) -> bool:
    """Whether `mean` is a scaled sum of `of`, spread out again."""
    node = mean
    while node.op.name in COPIES or node.op.name in SUMS or node.op.name in ("mul", "div"):
        parents = _data(node)
        if len(parents) != 1:
            break
        if parents[0] is of:
            return node.op.name in SUMS
        node = parents[0]
    return False
