"""How to build and call every layer that `torch_geometric.nn.conv` exports."""

import inspect

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.nn import conv

WIDTH, EDGE_WIDTH = 4, 2
NAMES = sorted(set(conv.__all__) - {"MessagePassing"})
EDGE_TYPES = [("a", "to", "a"), ("a", "to", "b"), ("b", "to", "a"), ("b", "to", "b")]


def _perceptron(width_in, width=WIDTH):
    return nn.Sequential(nn.Linear(width_in, width), nn.ReLU(), nn.Linear(width, width))


def _arguments(name):
    """Values for the constructor's parameters: for all layers, then those particular to one."""
    common = {
        **dict.fromkeys(("in_channels", "out_channels", "channels", "hidden_channels"), WIDTH),
        **dict.fromkeys(("K", "num_layers", "heads", "num_relations", "kernel_size", "k"), 2),
        **dict.fromkeys(("num_node_types", "num_edge_types", "edge_type_emb_dim"), 2),
        **dict.fromkeys(("edge_attr_emb_dim", "filter_size", "space_dimensions"), 2),
        **dict.fromkeys(("edge_dim", "dim", "propagate_dimensions"), EDGE_WIDTH),
        "alpha": 0.3,
        "metadata": (["a", "b"], EDGE_TYPES),
    }
    particular = {
        "ARMAConv": {"num_stacks": 2, "num_layers": 2},
        "CGConv": {"dim": EDGE_WIDTH},
        "DirGNNConv": {"conv": gnn.SAGEConv(WIDTH, WIDTH)},
        "DynamicEdgeConv": {"nn": _perceptron(2 * WIDTH)},
        "EGConv": {"num_heads": 2, "num_bases": 2},
        "EdgeConv": {"nn": _perceptron(2 * WIDTH)},
        "GATConv": {"heads": 2, "edge_dim": EDGE_WIDTH},
        "GATv2Conv": {"heads": 2, "edge_dim": EDGE_WIDTH},
        "GINConv": {"nn": _perceptron(WIDTH)},
        "GINEConv": {"nn": _perceptron(WIDTH), "edge_dim": EDGE_WIDTH},
        "GPSConv": {"conv": gnn.GCNConv(WIDTH, WIDTH), "heads": 2},
        "GatedGraphConv": {"num_layers": 1},
        "GeneralConv": {"in_edge_channels": EDGE_WIDTH, "attention": True, "heads": 2},
        "HeteroConv": {"convs": {key: gnn.SAGEConv(WIDTH, WIDTH) for key in EDGE_TYPES}},
        "NNConv": {"nn": _perceptron(EDGE_WIDTH, WIDTH * WIDTH)},
        "PNAConv": {
            "aggregators": ["mean", "min", "max", "std"],
            "scalers": ["identity", "amplification"],
            "deg": torch.tensor([1, 2, 3]),
            "towers": 2,
        },
        "FusedGATConv": {"in_channels": WIDTH, "out_channels": WIDTH, "add_self_loops": False},
        "PointGNNConv": {
            "mlp_h": _perceptron(WIDTH, 3),
            "mlp_f": _perceptron(WIDTH + 3),
            "mlp_g": _perceptron(WIDTH),
        },
        "PointNetConv": {"local_nn": _perceptron(WIDTH + 3)},
        "SignedConv": {"first_aggr": True},
        "TransformerConv": {"heads": 2, "edge_dim": EDGE_WIDTH, "beta": True},
        "XConv": {"dim": 3},
    }
    return common, particular.get(name, {})


def _required(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        p.name for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD
    ]


class OneLayer(nn.Module):
    """A linear encoder, the layer, a leaky ReLU, sum pooling and a linear head."""

    def __init__(self, name):
        super().__init__()
        cls, (common, particular) = getattr(conv, name), _arguments(name)
        wanted = [key for key in _required(cls.__init__)[1:] if key not in particular]
        self.conv = cls(**{key: common[key] for key in wanted}, **particular)
        self.encoder, self.head = nn.Linear(WIDTH, WIDTH), nn.LazyLinear(2)
        self.uses_edge_attr = any("edge_" in key for key in particular) or name in (
            "CGConv",
            "NNConv",
        )

    def forward(self, x, edge_index, edge_attr=None, pos=None, kinds=None):
        if isinstance(x, dict):
            out = self.conv({kind: self.encoder(part) for kind, part in x.items()}, edge_index)
            return self.head(sum(part.relu().sum(0, keepdim=True) for part in out.values()))
        h = self.encoder(x)
        edge_type = (edge_attr[:, 0] > 0).long()
        inputs = {
            "x": h,
            "x_0": h,
            "pos": pos,
            "normal": nn.functional.normalize(pos.flip(1)),
            "node_type": kinds,
            "edge_type": edge_type,
            "edge_attr": edge_attr,
            **dict.fromkeys(("edge_index", "hyperedge_index", "pos_edge_index"), edge_index),
            "neg_edge_index": edge_index,
        }
        if isinstance(self.conv, conv.DNAConv):
            inputs["x"] = h.unsqueeze(1)
        if isinstance(self.conv, conv.WLConv):  # takes colours, and returns colours
            colours = self.conv(x.argmax(1), edge_index)
            return self.head(nn.functional.one_hot(colours).to(x.dtype).sum(0, keepdim=True))
        names = _required(self.conv.forward)
        names += ["edge_attr"] * (
            self.uses_edge_attr
            or isinstance(self.conv, conv.GMMConv | conv.HEATConv | conv.PDNConv | conv.SplineConv)
        )
        names += ["edge_type"] * ("edge_type" in inspect.signature(self.conv.forward).parameters)
        out = self.conv(**{name: inputs[name] for name in names})
        out = out[0] if isinstance(out, tuple) else out
        return self.head(gnn.global_add_pool(nn.functional.leaky_relu(out, 0.2), None))

    @property
    def typed(self):
        return "x_dict" in _required(self.conv.forward) or isinstance(self.conv, conv.HeteroConv)
