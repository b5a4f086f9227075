"""The four data sets, their splits, and the examples that get explained.

Every example is a `Data` with `x`, `edge_index`, `y` and `truth`, the mask of its ground-truth
nodes. A node-level example is a neighbourhood, with the explained node in `centre_index`.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch.nn.functional import one_hot
from torch_geometric.data import Batch, Data
from torch_geometric.utils import degree, k_hop_subgraph

from benchmarks.paper import DATA, PAPER

HOPS = 3
MAX_DEGREE = 12
MAX_NODES = 60  # of an example: the cost of its curves grows with the square
SPLITS = ("train", "validation", "test")
SOURCES = {
    "BA-2motif": PAPER / "graphs" / "ba2motif.npz",
    "Mutagenicity": DATA / "data" / "Mutagenicity" / "raw",
    "Fluoride-carbonyl": DATA / "data" / "fluoride_carbonyl.npz",
    "BA-Shapes": DATA / "data" / "ba_shapes.npz",
}


@dataclass(frozen=True)
class Task:
    """A data set, split.

    Attributes:
        splits: By split, its graphs. A node-level task has one, with the split's nodes in `mask`.
        nitrogen_oxygen: The feature columns of these two elements, on molecules.
    """

    name: str
    classes: int
    splits: dict[str, list[Data]]
    node_level: bool = False
    nitrogen_oxygen: tuple[int, ...] = ()


def _degrees(edge_index, nodes):
    """These graphs have constant features, on which attention cannot count neighbours."""
    degrees = degree(edge_index[1], nodes, torch.long).clamp(max=MAX_DEGREE)
    return one_hot(degrees, MAX_DEGREE + 1).float()


def _shuffled(items, seed=0):
    return [items[at] for at in np.random.default_rng(seed).permutation(len(items))]


def _split(graphs, *sizes):
    graphs, ends = _shuffled(graphs), np.cumsum(sizes)
    return {s: graphs[end - size : end] for s, size, end in zip(SPLITS, sizes, ends, strict=True)}


def _packed(path):
    arrays = {key: torch.from_numpy(value) for key, value in np.load(path).items()}
    sizes, edges = (arrays[ptr].diff().tolist() for ptr in ("node_ptr", "edge_ptr"))
    truth = arrays.get("node_gt", torch.zeros(sum(sizes), dtype=torch.bool))
    columns = arrays["x"].float().split(sizes), arrays["edge_index"].long().split(edges, 1)
    return [
        Data(x=x, edge_index=edge_index, y=y, truth=mask)
        for x, edge_index, y, mask in zip(
            *columns, arrays["y"].split(1), truth.split(sizes), strict=True
        )
    ]


def _ba_2motif(name):
    graphs = _packed(SOURCES[name])
    for graph in graphs:
        graph.truth = torch.arange(graph.num_nodes) >= 20
        graph.x = _degrees(graph.edge_index, graph.num_nodes)
    return Task(name, 2, _split(graphs, 600, 200, 200))


def _mutagenicity(name):
    def table(part):
        path = SOURCES[name] / f"Mutagenicity_{part}.txt"
        return torch.from_numpy(np.loadtxt(path, np.int64, delimiter=","))

    edges, owner, labels = table("A").T - 1, table("graph_indicator") - 1, table("graph_labels")
    x = one_hot(table("node_labels")).float()
    truth = torch.zeros(len(x), dtype=torch.bool)
    truth[edges[:, table("edge_gt") > 0]] = True
    truth &= labels[owner] == 0  # NO2 and NH2 are the reason for the mutagenic class only
    sizes, counts = owner.bincount().tolist(), owner[edges[0]].bincount().tolist()
    local = edges - torch.searchsorted(owner, owner[edges[0]])
    columns = x.split(sizes), local.split(counts, 1), labels.split(1), truth.split(sizes)
    graphs = [Data(x=x, edge_index=e, y=y, truth=t) for x, e, y, t in zip(*columns, strict=True)]
    return Task(name, 2, _split(graphs, 1500, 400, 400), nitrogen_oxygen=(4, 1))


def _fluoride_carbonyl(name):
    graphs = _shuffled(_packed(SOURCES[name]))
    balanced = [g for label in (0, 1) for g in [g for g in graphs if g.y == label][:900]]
    return Task(name, 2, _split(balanced, 1200, 300, 300), nitrogen_oxygen=(1, 2))


def _ba_shapes(name):
    arrays = {key: torch.from_numpy(value) for key, value in np.load(SOURCES[name]).items()}
    edges, y = arrays["edge_index"].long(), arrays["y"]
    splits = {
        split: [Data(x=_degrees(edges, len(y)), edge_index=edges, y=y, mask=arrays[f"{key}_mask"])]
        for split, key in zip(SPLITS, ("train", "val", "test"), strict=True)
    }
    return Task(name, 4, splits, node_level=True)


@cache
def load(name):
    readers = _ba_2motif, _mutagenicity, _fluoride_carbonyl, _ba_shapes
    return dict(zip(SOURCES, readers, strict=True))[name](name)


def _neighbourhood(graph, node):
    nodes, edges, centre, _ = k_hop_subgraph(node, HOPS, graph.edge_index, relabel_nodes=True)
    # The houses follow the base graph's 300 nodes, five ids each.
    truth = nodes // 5 == node // 5
    y = graph.y[node : node + 1]
    return Data(x=graph.x[nodes], edge_index=edges, y=y, truth=truth, centre_index=centre)


def _relabelled(graph, generator):
    """Planted motifs have the last ids, so ties broken by id would give them away or hide them."""
    order = torch.randperm(graph.num_nodes, generator=generator)
    new_id, graph = order.argsort(), graph.clone()
    graph.x, graph.truth = graph.x[order], graph.truth[order]
    graph.edge_index = new_id[graph.edge_index]
    if "centre_index" in graph:
        graph.centre_index = new_id[graph.centre_index]
    return graph


def examples(task, split, count, seed):
    """`count` examples as one batch. Each seed takes the next ones, as far as the split reaches.

    On molecules, half have ground truth and half are of the other class.
    """
    graphs = task.splits[split]
    if task.node_level:
        motifs = (graphs[0].mask & (graphs[0].y > 0)).nonzero().flatten().tolist()
        pools = [[_neighbourhood(graphs[0], node) for node in _shuffled(motifs)]]
    else:
        pools = [[graph for graph in graphs if graph.truth.any()]]
        if task.nitrogen_oxygen:
            pools.append([graph for graph in graphs if graph.y != pools[0][0].y])
    pools = [[graph for graph in pool if graph.num_nodes <= MAX_NODES] for pool in pools]
    each = count // len(pools)
    chosen = [pool[(seed * each + at) % len(pool)] for pool in pools for at in range(each)]
    generator = torch.Generator().manual_seed(seed)
    return Batch.from_data_list([_relabelled(graph, generator) for graph in chosen])
