"""Activation and pruning curves (Schnake et al. 2022; Xiong et al. 2022)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.data import Data

from walkwise._api.calling import Pick
from walkwise.evaluate._logits import Logits
from walkwise.evaluate._rankings import Order, checked_order
from walkwise.evaluate._running import Model


@dataclass(frozen=True, eq=False)
class Curves:
    """What a ranking does to f, the target's raw logit on an induced subgraph.

    Attributes:
        activation: ``[N]``, f on the best k = 1 … N nodes.
        pruning: ``[N]``, the distance of f from f(G) once k = 0 … N − 1 nodes are removed.
        target: The output column that f reads.
    """

    activation: Tensor
    pruning: Tensor
    target: int

    @property
    def auac(self) -> float:
        """The mean of the activation curve. Higher is better."""
        return float(self.activation.double().mean())

    @property
    def aupc(self) -> float:
        """The mean of the pruning curve. Lower is better."""
        return float(self.pruning.double().mean())

    def __repr__(self) -> str:
        return (
            f"Curves(auac={self.auac:.4g}, aupc={self.aupc:.4g}, target={self.target}, "
            f"nodes={len(self.activation)})"
        )


def curves(
    model: Model,
    data: Data,
    order: Order,
    *,
    target: int | Tensor | None = None,
    index: int | Tensor | None = None,
    output: Pick = None,
    pruning_order: Order | None = None,
) -> Curves:
    """Runs the model on the subgraphs that a ranking builds up and prunes down to.

    The model runs in eval mode, without its caches, and is left as it was found. A final softmax
    or sigmoid is taken off. Subgraphs run in batches if the model keeps the graphs of a batch
    apart, and otherwise one by one.

    Args:
        model: A trained module, or one of its methods.
        data: One graph. Node and edge attributes follow their nodes and edges.
        order: All node ids, best first. Activation adds them in this order.
        target: An output column. None takes the class predicted on the whole graph.
        index: For a node-level model, the explained node. It is in every subgraph.
        output: The part of what `forward` returns to read, as in `explain`.
        pruning_order: All node ids in the order of their removal, least important first, such as
            ``rel.order(mode="pruning")``. None removes from the end of `order`.

    Raises:
        InvalidArgumentError: An argument or an input is wrong.
        UnsupportedModelError: The model has a cache that cannot be switched off.
    """
    logits = Logits(model, data, target, index, output)
    orders = [checked_order(order, logits.nodes)]
    if pruning_order is not None:
        orders.append(checked_order(pruning_order, logits.nodes, "pruning_order").flip(0))
    values = logits.growing(torch.stack(orders))
    return Curves(values[0], pruning_curve(values[-1]), logits.target)


def pruning_curve(growing: Tensor) -> Tensor:
    """Pruning passes through the subgraphs that its reversed order grows, the other way round."""
    return (growing - growing[..., -1:]).abs().flip(-1)
