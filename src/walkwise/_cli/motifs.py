"""BA-2motif (Luo et al. 2020), and a GIN that learns it."""

import random

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINConv, global_add_pool

BASE_NODES = 20
MOTIF = list(range(BASE_NODES, BASE_NODES + 5))
CLASSES = ("five-cycle", "house")


def motif_graph(label: int, generator: random.Random) -> Data:
    """A Barabási-Albert tree, with the motif joined to it by one edge."""
    edges = [(0, 1)]
    for node in range(2, BASE_NODES):  # An end of a random edge is a node drawn by its degree.
        edges.append((node, generator.choice(generator.choice(edges))))
    edges += zip(MOTIF, MOTIF[1:] + MOTIF[:1], strict=True)
    if CLASSES[label] == "house":
        edges.append((MOTIF[1], MOTIF[4]))
    edges.append((MOTIF[0], generator.randrange(BASE_NODES)))
    index = torch.tensor(edges).t()
    x = torch.ones(BASE_NODES + len(MOTIF), 1)
    return Data(x=x, edge_index=torch.cat([index, index.flip(0)], 1), y=torch.tensor([label]))


class GIN(nn.Module):
    def __init__(self, width: int = 32, depth: int = 3) -> None:
        super().__init__()

        def block(width_in: int) -> list[nn.Module]:
            return [nn.Linear(width_in, width), nn.BatchNorm1d(width), nn.ReLU()]

        self.convs = nn.ModuleList(
            GINConv(nn.Sequential(*block(width if layer else 1), *block(width)))
            for layer in range(depth)
        )
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, len(CLASSES))
        )

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        for conv in self.convs:
            x = conv(x, edge_index)
        logits: Tensor = self.head(global_add_pool(x, batch))
        return logits


def train(graphs: list[Data], epochs: int = 10) -> GIN:
    model, loader = GIN(), DataLoader(graphs, batch_size=32, shuffle=True)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-2)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * len(loader))
    for _ in range(epochs):
        for batch in loader:
            optimiser.zero_grad()
            logits = model(batch.x, batch.edge_index, batch.batch)
            nn.functional.cross_entropy(logits, batch.y).backward()
            optimiser.step()
            decay.step()
    return model.eval()
