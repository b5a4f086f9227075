"""What each nitro group (NO2) contributes to a GIN's prediction that a molecule is mutagenic.

    python examples/mutag.py [FOLDER] [--epochs N]

MUTAG (Debnath et al. 1991) is one of the TU data sets (Morris et al. 2020), at
https://www.chrsmrrs.com/graphkerneldatasets/MUTAG.zip. With no folder, PyG downloads it.
"""

import argparse
import shutil
import tempfile
from itertools import combinations
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN, global_add_pool

import walkwise as ww

FILES = [f"MUTAG_{part}.txt" for part in ("A", "graph_indicator", "graph_labels", "node_labels")]
ELEMENTS = ["C", "N", "O", "F", "I", "Cl", "Br"]
MUTAGENIC = 1  # TUDataset turns the labels -1 and 1 into 0 and 1; 125 of the 188 have label 1


class Classifier(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.gnn = GIN(len(ELEMENTS), width, num_layers=3)
        self.head = nn.Linear(width, 2)

    def forward(self, x, edge_index, batch):
        return self.head(global_add_pool(self.gnn(x, edge_index).relu(), batch))


def load(folder):
    """Reads MUTAG through a temporary copy, because PyG writes beside the raw files."""
    with tempfile.TemporaryDirectory() as root:
        if folder is not None:
            places = [folder, folder / "raw", folder / "MUTAG" / "raw"]
            raw = next((p for p in places if all((p / name).is_file() for name in FILES)), None)
            if raw is None:
                raise FileNotFoundError(
                    f"no MUTAG in {folder}: it, its raw/ or its MUTAG/raw/ must hold "
                    + ", ".join(FILES)
                )
            copy = Path(root, "MUTAG", "raw")
            copy.mkdir(parents=True)
            for name in FILES:
                shutil.copyfile(raw / name, copy / name)
        return TUDataset(root, "MUTAG")


def train(model, molecules, epochs):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    loader = DataLoader(molecules, batch_size=32, shuffle=True)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(batch.x, batch.edge_index, batch.batch), batch.y).backward()
            optimizer.step()
    model.eval()


def groups_of_three(molecule):
    """Yields the name and the atoms of every atom with two of its neighbours, such as O-N-O."""
    element = [ELEMENTS[i] for i in molecule.x.argmax(1)]
    neighbours = [[] for _ in element]
    for atom, other in molecule.edge_index.T.tolist():
        neighbours[atom].append(other)
    for centre, around in enumerate(neighbours):
        for ends in combinations(around, 2):
            left, right = sorted(element[atom] for atom in ends)
            name = f"{left}-{element[centre]}-{right}"
            is_nitro = name == "O-N-O" and all(len(neighbours[atom]) == 1 for atom in ends)
            yield "NO2" if is_nitro else name, [centre, *ends]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="MUTAG's folder (default: download it)")
    parser.add_argument("--epochs", type=int, default=100, help="default: %(default)s")
    args = parser.parse_args(argv)
    try:
        molecules = load(args.data)
    except FileNotFoundError as error:
        parser.error(str(error))

    torch.manual_seed(0)
    shuffled, split = molecules.shuffle(), len(molecules) // 5
    model = Classifier()
    train(model, shuffled[split:], args.epochs)
    test = Batch.from_data_list(shuffled[:split])
    right = model(test.x, test.edge_index, test.batch).argmax(1) == test.y
    mutagenic = int((molecules.y == MUTAGENIC).sum())
    print(f"{len(molecules)} molecules, {mutagenic} mutagenic (class {MUTAGENIC})")
    print(f"Held-out accuracy: {right.float().mean():.3f} on {len(right)} molecules")

    # One run explains every molecule. With the contrast, the explained value is the log-odds.
    rel = ww.explain(model, Batch.from_data_list(molecules), target=MUTAGENIC, contrast=True)

    print("\nRelevance for the log-odds of being mutagenic, of the walks that stay inside a group")
    print("and of all that touch it. Molecules and atoms count from 0.\n")
    print(f"{'molecule':>8}  {'atoms (N,O,O)':<13} {'inside':>8} {'touching':>8}")
    by_name = {}
    for number, molecule in enumerate(molecules):
        names, groups = zip(*groups_of_three(molecule), strict=True)
        inside = rel[number].subgraphs(groups).tolist()
        touching = rel[number].subgraphs(groups, alpha=1.0).tolist()
        for name, atoms, *values in zip(names, groups, inside, touching, strict=True):
            by_name.setdefault(name, []).append(values)
            if name == "NO2":
                ids = ",".join(map(str, atoms))
                print(f"{number:8}  {ids:<13} {values[0]:+8.3f} {values[1]:+8.3f}")

    print("\nMeans for NO2 and for the other groups of three atoms that occur at least 20 times.")
    print("Groups overlap: a nitro group's N is also in C-N-O and C-C-N.\n")
    print(f"{'group':<8} {'count':>6} {'inside':>8} {'touching':>8}")
    means = {name: torch.tensor(values).mean(0).tolist() for name, values in by_name.items()}
    for name in sorted(means, key=means.get, reverse=True):
        if (count := len(by_name[name])) >= 20:
            print(f"{name:<8} {count:6} {means[name][0]:+8.3f} {means[name][1]:+8.3f}")


if __name__ == "__main__":
    main()
