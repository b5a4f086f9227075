"""Which papers and walks make a GCN with a dot-product decoder predict one citation in Cora.

    python examples/cora_links.py [FOLDER] [--epochs N] [--link I]

Cora comes as the Planetoid files (Yang et al. 2016), from
https://github.com/kimiyoung/planetoid. With no folder, PyG downloads them.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import seed_everything
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import negative_sampling

import walkwise as ww

FILES = [f"ind.cora.{p}" for p in ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")]


class LinkPredictor(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.encoder = GCN(features, 64, num_layers=2, out_channels=32)

    def forward(self, x, edge_index, pairs):
        z = self.encoder(x, edge_index)
        return (z[pairs[0]] * z[pairs[1]]).sum(-1)


def load(folder):
    """Reads Cora through a temporary copy, because PyG writes beside the raw files."""
    with tempfile.TemporaryDirectory() as root:
        if folder is not None:
            places = [folder, folder / "raw", folder / "Cora" / "raw"]
            raw = next((p for p in places if all((p / name).is_file() for name in FILES)), None)
            if raw is None:
                raise FileNotFoundError(
                    f"no Cora in {folder}: it, its raw/ or its Cora/raw/ must hold "
                    + ", ".join(FILES)
                )
            copy = Path(root, "Cora", "raw")
            copy.mkdir(parents=True)
            for name in FILES:
                shutil.copyfile(raw / name, copy / name)
        return Planetoid(root, "Cora")[0]


def train(model, graph, epochs):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    links = graph.pos_edge_label_index
    for _ in range(epochs):
        optimizer.zero_grad()
        others = negative_sampling(graph.edge_index, graph.num_nodes, links.shape[1])
        scores = model(graph.x, graph.edge_index, torch.cat([links, others], dim=1))
        labels = torch.cat([torch.ones(links.shape[1]), torch.zeros(others.shape[1])])
        F.binary_cross_entropy_with_logits(scores, labels).backward()
        optimizer.step()
    model.eval()


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="Cora's folder (default: download it)")
    parser.add_argument("--epochs", type=int, default=50, help="default: %(default)s")
    parser.add_argument("--link", type=int, default=0, help="a held-out link (default: the first)")
    args = parser.parse_args(argv)
    try:
        cora = load(args.data)
    except FileNotFoundError as error:
        parser.error(str(error))

    seed_everything(0)
    split = RandomLinkSplit(num_val=0, num_test=0.1, is_undirected=True, split_labels=True)
    graph, _, test = split(cora)
    links = test.pos_edge_label_index
    if not 0 <= args.link < links.shape[1]:
        parser.error(f"--link must be from 0 to {links.shape[1] - 1}; got {args.link}")

    model = LinkPredictor(cora.num_features)
    train(model, graph, args.epochs)
    scores = model(graph.x, graph.edge_index, links)
    others = model(graph.x, graph.edge_index, test.neg_edge_label_index)
    print(f"Held-out AUROC: {(scores[:, None] > others).float().mean():.3f}")
    ends = links[:, args.link].tolist()
    print(f"Held-out link between papers {ends[0]} and {ends[1]}: score {scores[args.link]:.3f}\n")

    # The model has one output row for each pair, and index= picks one.
    rel = ww.explain(model, graph.x, graph.edge_index, links, index=args.link)
    print(rel)

    # The dot product gives half of the score to each side, so a walk ends at one of the two papers.
    walks = rel.walks()
    print("\nWalks by where they end")
    for paper in ends:
        values = walks.relevance[walks.nodes[:, -1] == paper]
        print(f"  {len(values):4} end at {paper:<4} {values.sum():+8.3f}")

    print("\nOther papers that count most, by the walks that visit them")
    by_paper = rel.nodes("touch")
    by_paper[ends] = 0
    for paper in by_paper.abs().topk(5).indices.tolist():
        print(f"  paper {paper:<4} {by_paper[paper]:+8.3f}")

    print(f"\nStrongest of the {len(walks)} walks")
    for i in walks.relevance.abs().argsort(descending=True)[:5]:
        path = " -> ".join(f"{paper:4}" for paper in walks.nodes[i].tolist())
        print(f"  {path} {walks.relevance[i]:+8.3f}")


if __name__ == "__main__":
    main()
