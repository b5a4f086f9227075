"""The models, graphs and expected values of Xiong et al. (2022), read where they lie.

The folder is `../shared` beside the checkout, or the one that WALKWISE_DATA names.
"""

import json
import math
import os
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch_geometric.nn import GCNConv, GINConv, global_add_pool

DATA = Path(os.environ.get("WALKWISE_DATA", Path(__file__).resolve().parents[2] / "shared"))
PAPER = DATA / "paper"
READOUT = 1 / math.sqrt(20)


def layers(name):
    """For each hop, the (weight, bias) of its linear maps."""
    state = load_file(PAPER / "models" / f"{name}.safetensors")
    found = {}
    for key in sorted(state, key=lambda key: [int(p) for p in key.split(".") if p.isdigit()]):
        if key.endswith(".weight"):
            bias = state[key.removesuffix("weight") + "bias"]
            found.setdefault(key.split(".")[1], []).append((state[key], bias))
    return list(found.values())


def _perceptron(maps, last):
    parts = []
    for weight, bias in maps:
        linear = nn.Linear(weight.shape[1], weight.shape[0])
        linear.load_state_dict({"weight": weight, "bias": bias})
        parts += [linear] if last else [linear, nn.ReLU()]
    return nn.Sequential(*parts)


class PaperGIN(nn.Module):
    def __init__(self, hops):
        super().__init__()
        self.convs = nn.ModuleList(GINConv(nn.Identity()) for _ in hops)
        for conv, maps in zip(self.convs, hops, strict=True):
            conv.nn = _perceptron(maps, last=maps is hops[-1])  # GINConv() would reset them

    def forward(self, x, edge_index, batch=None):
        for conv in self.convs:
            x = conv(x, edge_index)
        return global_add_pool(x, batch) * READOUT


class PaperGCN(nn.Module):
    """The same function, with the linear map before the aggregation and explicit self-loops."""

    def __init__(self, hops):
        super().__init__()
        self.convs, self.rest = nn.ModuleList(), nn.ModuleList()
        for maps in hops:
            weight, bias = maps[0]
            self.convs.append(GCNConv(weight.shape[1], weight.shape[0], normalize=False))
            self.convs[-1].load_state_dict({"lin.weight": weight, "bias": bias})
            self.rest.append(_perceptron(maps, last=maps is hops[-1])[1:])

    def forward(self, x, edge_index, batch=None):
        edge_index = torch.cat([edge_index, torch.arange(len(x)).expand(2, -1)], 1)
        for conv, rest in zip(self.convs, self.rest, strict=True):
            x = rest(conv(x, edge_index))
        return global_add_pool(x, batch) * READOUT


class PaperDense(nn.Module):
    """The same function in plain torch."""

    def __init__(self, hops):
        super().__init__()
        self.maps = nn.ModuleList(_perceptron(maps, last=maps is hops[-1]) for maps in hops)

    def forward(self, x, adj):
        for perceptron in self.maps:
            x = perceptron((adj + torch.eye(len(x))) @ x)
        return x.sum(0) * READOUT


@cache
def _graphs(name):
    return dict(np.load(PAPER / "graphs" / f"{name}.npz"))


def graph(name, number):
    """The features and edges of one graph."""
    data = _graphs(name)
    nodes, edges = (slice(*data[ptr][number : number + 2]) for ptr in ("node_ptr", "edge_ptr"))
    return torch.tensor(data["x"][nodes]).float(), torch.tensor(data["edge_index"][:, edges]).long()


def median_graph(name):
    sizes = np.diff(_graphs(name)["node_ptr"])
    return graph(name, np.argsort(sizes, kind="stable")[len(sizes) // 2])


def graph_of_size(name, nodes):
    return graph(name, np.abs(np.diff(_graphs(name)["node_ptr"]) - nodes).argmin())


def cases():
    """What the authors' implementation computed."""
    return [json.loads(line) for line in (PAPER / "relevance.jsonl").read_text().splitlines()]
