"""Which papers, walks and words make a GAT assign one paper of Cora to its class.

    python examples/cora_nodes.py [FOLDER] [--epochs N] [--node I]

Cora comes as the Planetoid files (Yang et al. 2016), from
https://github.com/kimiyoung/planetoid. With no folder, PyG downloads them.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GAT
from torch_geometric.utils import k_hop_subgraph

import walkwise as ww

FILES = [f"ind.cora.{p}" for p in ("x", "tx", "allx", "y", "ty", "ally", "graph", "test.index")]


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


def train(model, cora, epochs):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
    for _ in range(epochs):
        optimizer.zero_grad()
        logits = model(cora.x, cora.edge_index)
        F.cross_entropy(logits[cora.train_mask], cora.y[cora.train_mask]).backward()
        optimizer.step()
    model.eval()


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="Cora's folder (default: download it)")
    parser.add_argument("--epochs", type=int, default=50, help="default: %(default)s")
    parser.add_argument("--node", type=int, default=1709, help="the paper (default: %(default)s)")
    args = parser.parse_args(argv)
    try:
        cora = load(args.data)
    except FileNotFoundError as error:
        parser.error(str(error))
    node = args.node
    if not 0 <= node < cora.num_nodes:
        parser.error(f"--node must be from 0 to {cora.num_nodes - 1}; got {node}")

    torch.manual_seed(0)
    model = GAT(cora.num_features, 64, num_layers=2, out_channels=7, heads=8, dropout=0.6)
    train(model, cora, args.epochs)
    predicted = model(cora.x, cora.edge_index).argmax(1)
    print(f"Held-out accuracy: {(predicted == cora.y)[cora.test_mask].float().mean():.3f}")
    print(f"Paper {node}: predicted class {predicted[node]}, true class {cora.y[node]}\n")

    # index= picks the node's row of the output. With no target, the predicted class is explained.
    rel = ww.explain(model, cora.x, cora.edge_index, index=node)
    print(rel)

    print("\nWalks that stay inside a neighbourhood of the paper")
    for hops in range(rel.depth + 1):
        papers = k_hop_subgraph(node, hops, cora.edge_index)[0]
        print(f"  radius {hops}, size {len(papers):<5} {rel.subgraph(papers):+8.3f}")

    print("\nPapers whose words count most")
    by_paper = rel.nodes("start")
    for paper in by_paper.abs().topk(5).indices.tolist():
        print(f"  paper {paper:<4} of class {cora.y[paper]} {by_paper[paper]:+8.3f}")

    print("\nWords that count most, as columns of x")
    by_word = rel.features().sum(0)
    for word in by_word.abs().topk(5).indices.tolist():
        print(f"  word {word:<4} {by_word[word]:+8.3f}")

    walks = rel.top_walks(5, by="absolute")
    print("\nStrongest walks")
    for nodes, relevance in zip(walks.nodes.tolist(), walks.relevance, strict=True):
        path = " -> ".join(f"{paper:4}" for paper in nodes)
        print(f"  {path} {relevance:+8.3f}")


if __name__ == "__main__":
    main()
