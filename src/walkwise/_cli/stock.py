"""The stock GIN or GCN of `walkwise train`. It needs only torch, PyG and safetensors."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch_geometric.nn import GCNConv, GINConv, global_add_pool, global_mean_pool

FORMAT = 1


class Categories(nn.Module):
    """Embeds integer features. A value that training never saw adds nothing."""

    first: Tensor
    last: Tensor

    def __init__(self, sizes: list[int], hidden: int) -> None:
        super().__init__()
        rows = torch.tensor(sizes) + 1  # Each column ends with a row for all larger values.
        self.register_buffer("first", rows.cumsum(0) - rows)
        self.register_buffer("last", rows.cumsum(0) - 1)
        self.table = nn.Embedding(int(rows.sum()), hidden)

    def rows(self, x: Tensor) -> Tensor:
        return (x.long() + self.first).clamp(self.first, self.last)

    def forward(self, x: Tensor) -> Tensor:
        vectors: Tensor = self.table(self.rows(x))
        return vectors.sum(1)


class Numbers(nn.Module):
    """Brings each feature to the scale of the training set, and maps it to the hidden width."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))
        self.linear = nn.Linear(features, hidden)

    def forward(self, x: Tensor) -> Tensor:
        # The clamp tames outliers. It also ends a layer, so a typical value gets little relevance.
        scaled = ((x.to(self.mean.dtype) - self.mean) / self.deviation).clamp(-20, 20)
        h: Tensor = self.linear(scaled)
        return h


class Network(nn.Module):
    """Returns one logit for each class, or the predicted value, for each graph or node."""

    def __init__(self, info: dict[str, Any]) -> None:
        super().__init__()
        self.walkwise_info = info
        self.features, self.pools = info["features"], info["level"] == "graph"
        self.offset, hidden = info["offset"], info["hidden"]
        self.encoder = (
            Categories(info["categories"], hidden)
            if info["categories"]
            else Numbers(self.features, hidden)
        )
        self.convs = nn.ModuleList(conv(info["arch"], hidden) for _ in range(info["layers"]))
        # A node's own label needs its features kept apart from those of its neighbours.
        self.roots = nn.ModuleList(nn.Linear(hidden, hidden) for _ in self.convs if not self.pools)
        self.norms = nn.ModuleList(nn.BatchNorm1d(hidden) for _ in self.convs)
        self.dropout = nn.Identity() if self.pools else nn.Dropout(0.2)
        # Without a bias, the whole output comes from the nodes, and relevance keeps its units.
        outputs = len(info["classes"]) if info["classes"] else 1
        self.head = nn.Linear(2 * hidden if self.pools else hidden, outputs, bias=False)
        self.typical_size = info["typical_size"]

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        if x.size(-1) != self.features:
            raise ValueError(
                f"it was trained on {self.features} features for each node, and got {x.size(-1)}; "
                "read the data as it was read for training"
            )
        h = self.encoder(x)
        for at, (layer, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            update = layer(h, edge_index)
            if self.roots:
                update = update + self.roots[at](h)
            h = self.dropout(norm(update).relu())
        if self.pools:
            total = global_add_pool(h, batch) / self.typical_size
            h = torch.cat([total, global_mean_pool(h, batch)], dim=1)
        out: Tensor = self.head(h)
        return out + self.offset if self.offset else out


def conv(arch: str, width: int) -> Any:
    if arch == "gcn":
        return GCNConv(width, width)
    inner = nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width)
    return GINConv(nn.Sequential(*inner))


def load(folder: Path) -> Network:
    info = json.loads((folder / "model.json").read_text("utf-8"))
    if info.get("format") != FORMAT:
        raise ValueError(f"model.json has format {info.get('format')!r}; this code reads {FORMAT}")
    network = Network(info)
    network.load_state_dict(load_file(folder / "weights.safetensors"))
    return network.eval()
