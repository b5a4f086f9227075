"""Small explanations of each kind that the pictures and the report must handle."""

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.utils import from_smiles, to_undirected

import walkwise as ww
from tests.checks import trained_like
from tests.test_heterogeneous import Typed, typed_graph

AWKWARD = ["</script><b>x</b>", '"quoted" & <i>', "$5 or $6", "_{\\x} {{ 7*7 }}", "a\x00b", "Zoë"]


class Pooled(nn.Module):
    def __init__(self, width=3, hops=2, virtual=False):
        super().__init__()
        self.shared = nn.Linear(width, width) if virtual else None
        self.convs = nn.ModuleList(gnn.GraphConv(width, width) for _ in range(hops))
        self.head = nn.Linear(width, 2)

    def forward(self, x, edge_index, batch):
        if self.shared is not None:
            x = x + 5 * self.shared(gnn.global_add_pool(x, batch)).tanh()[batch]
        for conv in self.convs:
            x = conv(x, edge_index).tanh()
        return self.head(gnn.global_add_pool(x, batch))


def features(nodes, width=3):
    return torch.randn(nodes, width, generator=torch.Generator().manual_seed(1)).double()


def chain(nodes):
    return to_undirected(torch.stack([torch.arange(nodes - 1), torch.arange(1, nodes)]))


def pooled(nodes=6, edges=None, x=None, batch=None, **options):
    x = features(nodes) if x is None else x
    batch = torch.zeros(nodes, dtype=torch.long) if batch is None else batch
    edges = chain(nodes) if edges is None else edges
    return ww.explain(trained_like(Pooled(**options)), x, edges, batch, target=1, rule="gradient")


def molecule(smiles, **options):
    data = from_smiles(smiles, **options)
    return pooled(data.num_nodes, data.edge_index)


def typed():
    return ww.explain(trained_like(Typed()), typed_graph(), output="a", index=[0, 1, 2], target=1)


def second_of_a_batch(**options):
    edges = torch.cat([chain(4), chain(6) + 4], 1)
    return pooled(10, edges, batch=torch.tensor([0] * 4 + [1] * 6), **options)[1]


def one_node_of(nodes, index):
    return ww.explain(trained_like(gnn.GCN(3, 4, 2, 2)), features(nodes), chain(nodes), index=index)
