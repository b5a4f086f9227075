"""The models and graphs that are timed."""

import random
from dataclasses import dataclass

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.utils import to_undirected

from benchmarks import paper

# The rows of the poster's table: a data set and a model.
POSTER = [
    ("BA-2motif", "gin-3-ba2motif"),
    ("BA-2motif", "gin-5-ba2motif"),
    ("BA-2motif", "gin-7-ba2motif"),
    ("MUTAG", "gin-3-mutag"),
    ("Mutagenicity", "gin-3-mutagenicity"),
    ("REDDIT-B", "gin-5-reddit"),
    ("Graph-SST2", "gcn-3-sst2"),
]
# Nodes, directed edges, features and width, for when the paper's files are absent.
SHAPES = {
    "ba2motif": (25, 52, 1, 20),
    "mutag": (18, 40, 7, 128),
    "mutagenicity": (16, 36, 13, 128),
    "reddit": (305, 686, 1, 64),
    "sst2": (19, 36, 768, 20),
}


@dataclass
class Workload:
    """`edge_index` numbers the nodes from which sets are drawn; `wrap` makes a set of such ids.

    `others` are the inputs of other graphs for the same model.
    """

    model: nn.Module
    inputs: tuple
    edge_index: torch.Tensor
    hops: list | None = None
    wrap: object = list
    others: tuple = ()


def generated_graph(nodes, edges):
    """A random tree and further random edges, in both directions."""
    tree = torch.stack(
        [torch.arange(1, nodes), (torch.rand(nodes - 1) * torch.arange(1, nodes)).long()]
    )
    return to_undirected(torch.cat([tree, torch.randint(nodes, (2, edges // 2 - nodes + 1))], 1))


def paper_graphs(data, count):
    """The first graphs of a data set, or generated ones around its median size."""
    if paper.PAPER.is_dir():
        return [paper.graph(data, number) for number in range(count)]
    nodes, edges, features, _ = SHAPES[data]
    return [
        (torch.rand(nodes + extra, features), generated_graph(nodes + extra, edges + 2 * extra))
        for extra in torch.randint(-4, 5, (count,)).tolist()
    ]


def paper_workload(name):
    kind, depth, data = name.split("-")
    if paper.PAPER.is_dir():
        hops, (x, edge_index) = paper.layers(name), paper.median_graph(data)
    else:
        torch.manual_seed(0)
        nodes, edges, features, width = SHAPES[data]
        x, edge_index = torch.rand(nodes, features), generated_graph(nodes, edges)
        sizes = [
            [(width if hop else features, width)] + [(width, width)] * (kind == "gin")
            for hop in range(int(depth) - 1)
        ]
        hops = [
            [(torch.randn(o, i) / i**0.5, -torch.rand(o) / 10) for i, o in hop]
            for hop in [*sizes, [(width, 2)]]
        ]
    model, others = paper.PaperGIN(hops).eval(), tuple(paper_graphs(data, 8))
    return Workload(model, (x, edge_index), edge_index, hops, others=others)


def connected_sets(edge_index, size, count, seed=0):
    """Each grows from a random node by random neighbours."""
    generator, neighbours = random.Random(seed), {}
    for a, b in edge_index.t().tolist():
        neighbours.setdefault(a, []).append(b)
    starts, sets = list(neighbours), []
    while len(sets) < count:
        nodes = [generator.choice(starts)]
        while len(nodes) < size:
            border = [b for a in nodes for b in neighbours[a] if b not in nodes]
            if not border:
                break
            nodes.append(generator.choice(border))
        if len(nodes) == size:
            sets.append(nodes)
    return sets


class Pooled(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body.eval()

    def forward(self, x, edge_index):
        return gnn.global_add_pool(self.body(x, edge_index), None)


class _Stack(nn.Module):
    def __init__(self, convs, width):
        super().__init__()
        self.convs, self.head = nn.ModuleList(convs), nn.Linear(width, 2)

    def forward(self, x, edge_index, *edge_attr):
        for conv in self.convs:
            x = conv(x, edge_index, *edge_attr).relu()
        return self.head(gnn.global_add_pool(x, None))


class _Typed(_Stack):
    def forward(self, x_dict, edge_index_dict):
        for conv in self.convs:
            x_dict = {kind: x.relu() for kind, x in conv(x_dict, edge_index_dict).items()}
        return self.head(sum(gnn.global_add_pool(x, None) for x in x_dict.values()))


def other_workloads(nodes=26, edges=56, width=64):
    """Three layers of width 64 with random weights, on a graph the size of a drug molecule."""
    torch.manual_seed(0)
    x, edge_index = torch.randn(nodes, width), generated_graph(nodes, edges)

    def perceptron():
        return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    gat = _Stack([gnn.GATConv(width, width // 4, heads=4) for _ in range(3)], width)
    gine = _Stack([gnn.GINEConv(perceptron(), edge_dim=4) for _ in range(3)], width)
    half, kinds = nodes // 2, "ab"
    typed = {
        (kinds[i], "to", kinds[j]): edge_index[
            :, (edge_index // half == torch.tensor([[i], [j]])).all(0)
        ]
        % half
        for i in (0, 1)
        for j in (0, 1)
    }
    sage = _Typed(
        [gnn.HeteroConv({key: gnn.SAGEConv(width, width) for key in typed}) for _ in range(3)],
        width,
    )

    def by_type(ids):
        return {"a": [i for i in ids if i < half], "b": [i - half for i in ids if i >= half]}

    bonds = torch.randn(edge_index.shape[1], 4)
    return {
        "GAT, 4 heads": Workload(gat.eval(), (x, edge_index), edge_index),
        "GINE": Workload(gine.eval(), (x, edge_index, bonds), edge_index),
        "heterogeneous SAGE": Workload(
            sage.eval(), ({"a": x[:half], "b": x[half:]}, typed), edge_index, wrap=by_type
        ),
    }
