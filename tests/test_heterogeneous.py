"""Heterogeneous graphs. Both types have equally many nodes, so no size can tell them apart."""

import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, HeteroData

import walkwise as ww
from tests.checks import ENGINES, RULES, assert_matches, close, random_graph, total, trained_like
from tests.oracle import Flow, Naive

KEYS = [("a", "to", "b"), ("b", "to", "a"), ("a", "to", "a")]
IDS = {"a": [0, 1, 2], "b": [3, 4, 5]}


def typed_graph(seed=0):
    data = HeteroData()
    for at, kind in enumerate(IDS):
        data[kind].x = random_graph(3, 1, 3, seed + at)[0]
    for at, key in enumerate(KEYS):
        data[key].edge_index = random_graph(3, 3, 1, seed + at)[1]
    return data


class Typed(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(
            gnn.HeteroConv({key: gnn.SAGEConv(3, 3) for key in KEYS}) for _ in range(2)
        )

    def forward(self, x_dict, edge_index_dict):
        for conv in self.convs:
            x_dict = {kind: x.tanh() for kind, x in conv(x_dict, edge_index_dict).items()}
        return x_dict

    def mirror(self, data):
        flows = {kind: Flow.input(data[kind].x, ids) for kind, ids in IDS.items()}
        for layer in self.convs:
            arrived = {kind: [] for kind in IDS}
            for key in KEYS:
                conv, (sender, receiver), ids = layer.convs[key], data[key].edge_index, IDS[key[2]]
                sent = flows[key[0]].move(sender, range(3), 3, torch.tensor(ids)[receiver]).step()
                mean = sent.reduce(receiver, 3, "mean", ids)
                arrived[key[2]].append(mean.linear(conv.lin_l) + flows[key[2]].linear(conv.lin_r))
            flows = {k: sum(fs[1:], fs[0]).activate(torch.tanh) for k, fs in arrived.items()}
        return flows


class AcrossTypes:
    """A `Relevance` that takes and gives ids across the types, as the oracle has them."""

    def __init__(self, rel):
        self.rel = rel

    def __getattr__(self, name):
        return getattr(self.rel, name)

    @staticmethod
    def typed(nodes):
        return {kind: [ids.index(n) for n in nodes if n in ids] for kind, ids in IDS.items()}

    def subgraph(self, nodes, alpha):
        return self.rel.subgraph(self.typed(nodes), alpha)

    def subgraphs(self, sets, alpha):
        return self.rel.subgraphs(map(self.typed, sets), alpha)

    def nodes(self, mode):
        return torch.cat(list(self.rel.nodes(mode).values()))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("rule", RULES, ids=str)
def test_hetero_conv_matches_the_oracle(rule, engine):
    model, data = trained_like(Typed()), typed_graph()
    rel = ww.explain(model, data, output="b", index=[0, 1, 2], target=1, rule=rule, engine=engine)
    naive = Naive(model.mirror(data)["b"], [0, 1, 0], rule, 6)
    assert_matches(AcrossTypes(rel), naive)
    assert rel.walk([("a", 0), ("a", 1), ("b", 2)]) == rel.walk([0, 1, 5])
    pairs = torch.diag(torch.cat(list(rel.stays().values())))
    for key, values in rel.edges().items():
        ends = [torch.tensor(IDS[key[end]])[data[key].edge_index[end]] for end in (0, -1)]
        pairs.index_put_(ends, values, accumulate=True)
    close(pairs, naive.by_pair())


@pytest.mark.parametrize("cls", [gnn.GraphSAGE, gnn.GIN])
def test_to_hetero_gives_gradient_times_input(cls):
    data = typed_graph()
    model = trained_like(gnn.to_hetero(cls(3, 3, 2), data.metadata()))
    rel = ww.explain(model, data, output="a", index=1, target=0, rule="gradient")
    xs = {kind: x.clone().requires_grad_() for kind, x in data.x_dict.items()}
    model(xs, data.edge_index_dict)["a"][1, 0].backward()
    assert rel.depth == 2
    for kind, x in xs.items():
        close(rel.features()[kind], x * x.grad)


def test_layers_that_join_all_types_give_gradient_times_input():
    data = typed_graph()

    class Body(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = gnn.GraphConv(3, 3)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index).relu()

    model = gnn.to_hetero_with_bases(Body(), data.metadata(), 2, {"x": 3}).double()
    model(data.x_dict, data.edge_index_dict)  # initialises its lazy layers
    rel = ww.explain(model, data, output="b", index=[0, 1, 2], target=0, rule="gradient")
    xs = {kind: x.clone().requires_grad_() for kind, x in data.x_dict.items()}
    model(xs, data.edge_index_dict)["b"][:, 0].sum().backward()
    assert rel.depth == 1
    assert rel.total != 0
    for kind, x in xs.items():
        close(rel.features()[kind], x * x.grad)


def test_a_graph_in_a_batch_equals_the_graph_alone():
    model, graphs = trained_like(Typed()), [typed_graph(0), typed_graph(5)]
    together = ww.explain(model, Batch.from_data_list(graphs), output="b", index=[1, 4])[1]
    alone = ww.explain(model, graphs[1], output="b", index=1)
    close(together.output, alone.output)
    close(*(rel.subgraph({"a": [0, 1], "b": [1]}, 0.5) for rel in (together, alone)))
    close(together.walks().nodes, alone.walks().nodes)
    close(together.edges()[KEYS[0]], alone.edges()[KEYS[0]])
    close(total(together.nodes()), alone.total)


def test_sets_must_name_known_types():
    rel = ww.explain(trained_like(Typed()), typed_graph(), output="b", index=1)
    top = rel.top_subgraphs(2)
    close(rel.subgraphs(top.nodes), top.relevance)
    for nodes, message in (
        ([0], "by type"),
        ({"c": [0]}, "'c'"),
        ({"b": [3]}, "node 3 of type 'b'"),
    ):
        with pytest.raises(ww.InvalidArgumentError, match=message):
            rel.subgraph(nodes)
