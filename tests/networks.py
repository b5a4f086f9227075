"""A family of ordinary models, each written twice: with PyG, and for the oracle."""

from dataclasses import dataclass

import torch
from hypothesis import strategies as st
from torch import nn
from torch_geometric import nn as gnn

from tests.checks import RULES, trained_like
from tests.oracle import Flow, cat

POOLS = {"sum": gnn.global_add_pool, "mean": gnn.global_mean_pool, "max": gnn.global_max_pool}


class Handwritten(gnn.MessagePassing):
    """A non-linearity on each edge, which sees both ends."""

    def __init__(self, width_in, width):
        super().__init__(aggr="mean")
        self.edge, self.root = nn.Linear(2 * width_in, width), nn.Linear(width_in, width)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x) + self.root(x)

    def message(self, x_i, x_j):
        return self.edge(torch.cat([x_i, x_j], -1)).relu()


def _gin(width_in, width):
    layers = nn.Linear(width_in, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width)
    return gnn.GINConv(nn.Sequential(*layers), train_eps=True)


CONVS = {
    "gcn": gnn.GCNConv,
    "gin": _gin,
    "sage": gnn.SAGEConv,
    "graph": gnn.GraphConv,
    "handwritten": Handwritten,
}


def gcn_edges(edges, weight, nodes):
    """Kipf and Welling's weights. PyG keeps one loop on each node, with the last weight given."""
    is_loop = edges[0] == edges[1]
    loops = torch.ones(nodes, dtype=torch.float64)
    for node, value in zip(edges[0, is_loop], weight[is_loop], strict=True):
        loops[node] = value
    edges = torch.cat([edges[:, ~is_loop], torch.arange(nodes).expand(2, -1)], 1)
    weight = torch.cat([weight[~is_loop], loops])
    degree = torch.zeros(nodes, dtype=torch.float64).index_add(0, edges[1], weight)
    return edges, weight / (degree[edges[0]] * degree[edges[1]]).sqrt()


def mirror_conv(conv, h, edges, weight):
    nodes = len(h.bias)
    if isinstance(conv, gnn.GCNConv):
        return h.linear(conv.lin).hop(*gcn_edges(edges, weight.abs(), nodes)).plus(conv.bias)
    if isinstance(conv, gnn.GINConv):
        return (h.hop(edges) + h.times(1 + conv.eps)).through(conv.nn)
    if isinstance(conv, gnn.SAGEConv):
        return h.hop(edges, how=conv.aggr).linear(conv.lin_l) + h.linear(conv.lin_r)
    if isinstance(conv, gnn.GraphConv):
        return h.hop(edges, weight).linear(conv.lin_rel) + h.linear(conv.lin_root)
    messages = cat([h.receivers(edges), h.senders(edges)]).linear(conv.edge).activate(torch.relu)
    return messages.deliver(edges, nodes, "mean") + h.linear(conv.root)


class Network(nn.Module):
    def __init__(
        self, convs, width=3, norm=False, residual=False, jump=False, pool="sum", act=nn.ReLU
    ):
        super().__init__()
        self.convs = nn.ModuleList(CONVS[name](width, width) for name in convs)
        self.after = nn.ModuleList(
            nn.Sequential(nn.BatchNorm1d(width) if norm else nn.Identity(), act(), nn.Dropout())
            for _ in convs
        )
        joined = width * len(convs) if jump else width
        self.head = nn.Sequential(nn.Linear(joined, width), act(), nn.Linear(width, 3))
        self.residual, self.jump, self.pool = residual, jump, pool

    def forward(self, x, edge_index, edge_weight, batch=None):
        layers = []
        for conv, after in zip(self.convs, self.after, strict=True):
            weights = {gnn.GCNConv: [edge_weight.abs()], gnn.GraphConv: [edge_weight]}
            h = after(conv(x, edge_index, *weights.get(type(conv), [])))
            x = x + h if self.residual else h
            layers.append(x)
        x = torch.cat(layers, 1) if self.jump else x
        return self.head(POOLS[self.pool](x, batch) if self.pool else x)

    def mirror(self, x, edge_index, edge_weight):
        flow, layers = Flow.input(x), []
        for conv, after in zip(self.convs, self.after, strict=True):
            h = mirror_conv(conv, flow, edge_index, edge_weight).through(after)
            flow = flow + h if self.residual else h
            layers.append(flow)
        flow = cat(layers) if self.jump else flow
        if self.pool:
            flow = flow.pool([0] * len(x), flow.depth, self.pool)
        return flow.through(self.head)


@dataclass
class Case:
    model: Network
    inputs: tuple
    rule: object

    @property
    def nodes(self):
        return len(self.inputs[0])

    @property
    def index(self):
        return None if self.model.pool else self.nodes - 1


def _inputs(draw, nodes, width):
    node = st.integers(0, nodes - 1)
    edges = draw(st.lists(st.tuples(node, node), max_size=9))
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    x = torch.randn(nodes, width, generator=generator, dtype=torch.float64)
    weight = torch.randn(len(edges), generator=generator, dtype=torch.float64)
    return x, torch.tensor(edges, dtype=torch.long).view(-1, 2).t(), weight


@st.composite
def cases(draw, acts=(nn.ReLU, nn.LeakyReLU, nn.Tanh, nn.Softplus), pools=(*POOLS, None)):
    """Sizes are so small that the nodes often equal the width, or the edges."""
    width, nodes = draw(st.integers(1, 3)), draw(st.integers(1, 5))
    pool = draw(st.sampled_from(pools))
    # With one column, many nodes tie for the max up to rounding, and any of them may win.
    width = 3 if pool == "max" else width
    model = Network(
        draw(st.lists(st.sampled_from(list(CONVS)), min_size=1, max_size=3)),
        width,
        *(draw(st.booleans()) for _ in ("norm", "residual", "jump")),
        pool,
        draw(st.sampled_from(acts)),
    )
    model = trained_like(model, draw(st.integers(0, 999)))
    return Case(model, _inputs(draw, nodes, width), draw(st.sampled_from(RULES)))
