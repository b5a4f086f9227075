"""The two methods of Xiong et al. (2022), for the paper's own models.

Both rest on the forward-hook trick. Each layer computes z↑ with the γ-modified weights and
passes on z↑ · detach(activation / z↑). The value is unchanged, and gradient × input is now the LRP
relevance. Detaching the rows outside a mask cuts the walks through them.
"""

import torch
import torch.nn.functional as F
from torch_geometric.utils import to_dense_adj

from benchmarks.paper import READOUT


class ForwardHook:
    """The adjacency matrix and the modified weights are built once, outside of any timing."""

    def __init__(self, hops, x, edge_index, target):
        self.x, self.target = x, target
        self.adjacency = to_dense_adj(edge_index, max_num_nodes=len(x))[0].t().to(x.dtype)
        self.adjacency += torch.eye(len(x))
        gammas = torch.linspace(3, 0, len(hops), dtype=torch.float64).tolist()
        self.hops = [
            [
                [p.to(x.dtype) for p in (*maps, *(p + gamma * p.relu().to(x.dtype) for p in maps))]
                for maps in hop
            ]
            for hop, gamma in zip(hops, gammas, strict=True)
        ]

    def one_pass(self, masks):
        """The walks' relevance, each times masks[l][its node at position l]."""
        h = x = self.x.detach().requires_grad_()
        for hop, mask in zip(self.hops, masks[1:], strict=True):
            h = self.adjacency @ h
            for weight, bias, lifted_weight, lifted_bias in hop:
                if hop is self.hops[-1]:  # γ is 0, and no activation follows
                    h = F.linear(h, weight, bias)
                    continue
                lifted = F.linear(h, lifted_weight, lifted_bias)
                with torch.no_grad():
                    ratio = (F.linear(h, weight, bias).relu() / lifted).nan_to_num(0.0, 0.0, 0.0)
                h = lifted * ratio
            h = torch.lerp(h.detach(), h, mask)
        (gradient,) = torch.autograd.grad(h[:, self.target].sum() * READOUT, x)
        return float((gradient * self.x * masks[0]).sum())

    def _mask(self, nodes, inside=1.0, outside=0.0):
        mask = self.x.new_full((len(self.x), 1), outside)
        mask[nodes] = inside
        return mask

    def subgraph(self, nodes, alpha=0.0):
        """sGNN-LRP: one pass, and for α > 0 another for the walks that avoid the set."""
        positions = len(self.hops) + 1
        relevance = self.one_pass([self._mask(nodes, 1.0, alpha)] * positions)
        if alpha:
            relevance -= self.one_pass([self._mask(nodes, 0.0, alpha)] * positions)
        return relevance

    def walk(self, nodes):
        return self.one_pass([self._mask(node) for node in nodes])

    def walks_inside(self, nodes):
        """Only those that follow edges: the other sequences of nodes have no relevance."""
        linked = self.adjacency[nodes][:, nodes].t().tolist()
        walks = [[at] for at in range(len(nodes))]
        for _ in self.hops:
            walks = [[*walk, at] for walk in walks for at, w in enumerate(linked[walk[-1]]) if w]
        return [[nodes[at] for at in walk] for walk in walks]

    def naive_subgraph(self, nodes):
        """Naive GNN-LRP: one pass for each walk."""
        return sum(map(self.walk, self.walks_inside(nodes)))
