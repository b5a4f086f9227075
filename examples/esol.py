"""What atoms, bonds and functional groups contribute to the solubility that a GINE predicts.

    python examples/esol.py [delaney-processed.csv] [--epochs N]

It needs RDKit (walkwise's `chem` extra). ESOL is part of MoleculeNet (Wu et al. 2018), at
https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/delaney-processed.csv. With no file, PyG
downloads it.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from rdkit import Chem
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.datasets import MoleculeNet
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MLP, GINEConv, global_add_pool
from torch_geometric.utils.smiles import e_map, from_smiles, x_map

import walkwise as ww

SOLUBILITY = "measured log solubility in mols per litre"
PARACETAMOL = "CC(=O)Nc1ccc(O)cc1"
GROUPS = {
    "hydroxyl": "[OX2H]",
    "ether": "[OX2;$(O([#6])[#6]);!$(OC=O)]",
    "carbonyl": "[CX3]=O",
    "NH2": "[NX3H2]",
    "nitro": "[N+](=O)[O-]",
    "methyl": "[CH3]",
    "chlorine": "Cl",
    "benzene": "c1ccccc1",
}


class ColumnEmbedding(nn.Module):
    """The sum of one embedding for each integer column."""

    def __init__(self, columns, width):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(len(values), width) for values in columns.values())
        for table in self.tables:
            nn.init.xavier_uniform_(table.weight)

    def forward(self, codes):
        return sum(table(codes[:, column]) for column, table in enumerate(self.tables))


class Regressor(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.atoms, self.bonds = ColumnEmbedding(x_map, width), ColumnEmbedding(e_map, width)
        self.convs = nn.ModuleList(GINEConv(MLP([width] * 3, norm=None)) for _ in range(3))
        self.head = nn.Linear(width, 1)

    def forward(self, x, edge_index, edge_attr, batch=None):
        x, edge_attr = self.atoms(x), self.bonds(edge_attr)
        for conv in self.convs:
            x = conv(x, edge_index, edge_attr).relu()
        return self.head(global_add_pool(x, batch))


def load(path):
    if path is None:
        with tempfile.TemporaryDirectory() as root:
            return list(MoleculeNet(root, "ESOL"))
    with path.open(newline="", encoding="utf-8", errors="replace") as file:
        rows = list(csv.DictReader(file, restval=""))
    if len(rows) < 5 or not {"smiles", SOLUBILITY} <= rows[0].keys():
        raise ValueError(f"it needs the columns 'smiles' and {SOLUBILITY!r}, and 5 rows or more")
    molecules = [from_smiles(row["smiles"]) for row in rows]
    for molecule, row in zip(molecules, rows, strict=True):
        if molecule.num_nodes == 0:
            raise ValueError(f"{row['smiles']!r} is not a valid SMILES string")
        molecule.y = torch.tensor([[float(row[SOLUBILITY])]])
    return molecules


def train(model, molecules, epochs):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    loader = DataLoader(molecules, batch_size=32, shuffle=True)
    for _ in range(epochs):
        for batch in loader:
            optimizer.zero_grad()
            predicted = model(batch.x, batch.edge_index, batch.edge_attr, batch.batch)
            F.mse_loss(predicted, batch.y).backward()
            optimizer.step()
        schedule.step()
    model.eval()


def report_groups(model, molecules):
    # Bond features are constants by default, and what they alone bring would be on no walk.
    rel = ww.explain(model, Batch.from_data_list(molecules), edge_features=True)
    structures = [Chem.MolFromSmiles(molecule.smiles) for molecule in molecules]
    print("\nMean relevance in the held-out molecules, of the walks that stay inside a group")
    print("and of all that touch it. Negative means less soluble. The default rule plays down")
    print("what opposes the prediction, and most predictions here are negative.\n")
    print(f"{'group':<10} {'count':>6} {'inside':>8} {'touching':>8}")
    for name, smarts in GROUPS.items():
        pattern = Chem.MolFromSmarts(smarts)
        values = [
            (rel[i].subgraph(atoms), rel[i].subgraph(atoms, alpha=1.0))
            for i, structure in enumerate(structures)
            for atoms in structure.GetSubstructMatches(pattern)
        ]
        if values:
            inside, touching = torch.tensor(values).mean(0)
            print(f"{name:<10} {len(values):6} {inside:+8.3f} {touching:+8.3f}")


def report_molecule(model, smiles):
    molecule = from_smiles(smiles)
    rel = ww.explain(model, molecule, edge_features=True)
    print(f"\n{smiles}\n{rel}\n\nBy atom")
    for atom, value in zip(Chem.MolFromSmiles(smiles).GetAtoms(), rel.nodes(), strict=True):
        print(f"  {atom.GetIdx():2} {atom.GetSymbol():<2} {value:+8.3f}")
    for kind, names, values in (
        ("atom", x_map, rel.features()),
        ("bond", e_map, rel.edge_features()),
    ):
        print(f"\nBy {kind} feature")
        for name, value in zip(names, values.sum(0), strict=True):
            print(f"  {name:<22} {value:+8.3f}")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="ESOL's table (default: download it)")
    parser.add_argument("--epochs", type=int, default=40, help="default: %(default)s")
    args = parser.parse_args(argv)
    try:
        molecules = load(args.data)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"cannot read ESOL from {args.data or 'MoleculeNet'}: {error}")

    torch.manual_seed(0)
    shuffled, split = [molecules[i] for i in torch.randperm(len(molecules))], len(molecules) // 5
    model = Regressor()
    train(model, shuffled[split:], args.epochs)
    test = Batch.from_data_list(shuffled[:split])
    rmse = F.mse_loss(model(test.x, test.edge_index, test.edge_attr, test.batch), test.y).sqrt()
    print(f"Held-out RMSE: {rmse:.3f} log mol/L on {split} molecules", end=" ")
    print(f"(standard deviation {test.y.std(correction=0):.3f})")

    report_groups(model, shuffled[:split])
    report_molecule(model, PARACETAMOL)


if __name__ == "__main__":
    main()
