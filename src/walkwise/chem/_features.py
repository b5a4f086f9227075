"""The features of PyG's `from_smiles`, without its conversions to text and searches of lists."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils.smiles import e_map, x_map

from walkwise.chem._parsing import MoleculeError, toolkit

_LOWEST = -16  # below any charge in PyG's table
_SPAN = 256


class _Codes:
    """Turns RDKit's values into their positions in PyG's tables, a column for each table."""

    def __init__(self, tables: dict[str, list[Any]], enums: dict[str, Any]) -> None:
        self.names = list(tables)
        self.enums = enums
        self.starts = np.arange(len(tables)) * _SPAN - _LOWEST
        self.codes = np.full(len(tables) * _SPAN, -1, dtype=np.int64)
        for start, (name, values) in zip(self.starts, tables.items(), strict=True):
            for code, value in enumerate(values):
                number = enums[name].names.get(value) if name in enums else value
                if number is not None:
                    self.codes[start + int(number)] = code

    def __call__(self, values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        # No table reaches either end of its span, so whatever is clipped gets -1.
        inside = np.minimum(np.maximum(values, _LOWEST), _LOWEST + _SPAN - 1)
        codes: np.ndarray[Any, Any] = self.codes[inside + self.starts]
        if codes.min(initial=0) < 0:
            row, column = np.argwhere(codes < 0)[0]
            name, value = self.names[column], int(values[row, column])
            shown = self.enums[name].values[value] if name in self.enums else value
            raise MoleculeError(f"PyG's from_smiles has no code for {name} {shown}")
        return codes


@cache
def _tables() -> tuple[_Codes, _Codes]:
    chem = toolkit()
    atoms = {"chirality": chem.ChiralType, "hybridization": chem.HybridizationType}
    bonds = {"bond_type": chem.BondType, "stereo": chem.BondStereo}
    return _Codes(x_map, atoms), _Codes(e_map, bonds)


def default_graph(mol: Any) -> Data:
    atom_codes, bond_codes = _tables()
    count = mol.GetNumAtoms()
    atoms: list[int] = []
    for atom in map(mol.GetAtomWithIdx, range(count)):  # GetAtoms() iterates in Python
        atoms += (
            atom.GetAtomicNum(),
            atom.GetChiralTag(),
            atom.GetTotalDegree(),
            atom.GetFormalCharge(),
            atom.GetTotalNumHs(),
            atom.GetNumRadicalElectrons(),
            atom.GetHybridization(),
            atom.GetIsAromatic(),
            atom.IsInRing(),
        )
    bonds: list[int] = []
    for bond in map(mol.GetBondWithIdx, range(mol.GetNumBonds())):
        bonds += (
            bond.GetBeginAtomIdx(),
            bond.GetEndAtomIdx(),
            bond.GetBondType(),
            bond.GetStereo(),
            bond.GetIsConjugated(),
        )
    x = atom_codes(np.fromiter(atoms, np.int64, len(atoms)).reshape(-1, 9))
    table = np.fromiter(bonds, np.int64, len(bonds)).reshape(-1, 5)
    sources, targets = table[:, :2].ravel(), table[:, 1::-1].ravel()
    order = (sources * count + targets).argsort()
    return Data(
        x=torch.from_numpy(x),
        edge_index=torch.from_numpy(np.array((sources[order], targets[order]))),
        edge_attr=torch.from_numpy(bond_codes(table[:, 2:])[order >> 1]),
    )
