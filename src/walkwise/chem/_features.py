"""The features of PyG's `from_smiles`, without its conversions to text and searches of lists."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils.smiles import e_map, x_map

from walkwise.chem._parsing import MoleculeError, toolkit

_LOWEST = -16  # below any charge in PyG's table
_SPAN = 256


Array = np.ndarray[Any, Any]

# For each of PyG's tables: the method that gives its value, and RDKit's enumeration if it is one.
_ATOM = {
    "atomic_num": ("GetAtomicNum", ""),
    "chirality": ("GetChiralTag", "ChiralType"),
    "degree": ("GetTotalDegree", ""),
    "formal_charge": ("GetFormalCharge", ""),
    "num_hs": ("GetTotalNumHs", ""),
    "num_radical_electrons": ("GetNumRadicalElectrons", ""),
    "hybridization": ("GetHybridization", "HybridizationType"),
    "is_aromatic": ("GetIsAromatic", ""),
    "is_in_ring": ("IsInRing", ""),
}
_BOND = {
    "bond_type": ("GetBondType", "BondType"),
    "stereo": ("GetStereo", "BondStereo"),
    "is_conjugated": ("GetIsConjugated", ""),
}


def _values(things: list[Any], methods: Sequence[Any]) -> Array:
    """`[things, methods]`, with no Python step for each value."""
    values = chain.from_iterable([map(method, things) for method in methods])
    flat = np.fromiter(values, np.int64, len(methods) * len(things))
    return flat.reshape(len(methods), len(things)).T


class _Codes:
    """Gives each atom or bond its positions in PyG's tables."""

    def __init__(
        self, kind: Any, columns: dict[str, tuple[str, str]], tables: dict[str, list[Any]]
    ) -> None:
        self.names = list(columns)
        self.methods = [getattr(kind, method) for method, _ in columns.values()]
        self.enums = {name: getattr(toolkit(), enum) for name, (_, enum) in columns.items() if enum}
        self.starts = np.arange(len(columns)) * _SPAN - _LOWEST
        self.codes = np.full(len(columns) * _SPAN, -1, dtype=np.int64)
        for start, name in zip(self.starts, columns, strict=True):
            for code, value in enumerate(tables[name]):
                number = self.enums[name].names.get(value) if name in self.enums else value
                if number is not None:
                    self.codes[start + int(number)] = code

    def __call__(self, things: list[Any]) -> Array:
        values = _values(things, self.methods)
        # No table reaches either end of its span, so whatever is clipped gets -1.
        inside = np.minimum(np.maximum(values, _LOWEST), _LOWEST + _SPAN - 1)
        codes = self.codes.take(inside + self.starts)
        if codes.min(initial=0) < 0:
            row, column = np.argwhere(codes < 0)[0]
            name, value = self.names[column], int(values[row, column])
            shown = self.enums[name].values[value] if name in self.enums else value
            raise MoleculeError(f"PyG's from_smiles has no code for {name} {shown}")
        return codes


@cache
def _tables() -> tuple[_Codes, _Codes]:
    return _Codes(toolkit().Atom, _ATOM, x_map), _Codes(toolkit().Bond, _BOND, e_map)


def default_graph(mol: Any) -> Data:
    atom_codes, bond_codes = _tables()
    atoms = list(map(mol.GetAtomWithIdx, range(mol.GetNumAtoms())))  # GetAtoms() loops in Python
    bonds = list(map(mol.GetBondWithIdx, range(mol.GetNumBonds())))
    ends = _values(bonds, (toolkit().Bond.GetBeginAtomIdx, toolkit().Bond.GetEndAtomIdx))
    sources, targets = ends.ravel(), ends[:, ::-1].ravel()
    order = (sources * len(atoms) + targets).argsort()
    return Data(
        x=torch.from_numpy(atom_codes(atoms)),
        edge_index=torch.from_numpy(np.array((sources[order], targets[order]))),
        edge_attr=torch.from_numpy(bond_codes(bonds)[order >> 1]),
    )
