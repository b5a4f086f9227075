"""Finds fragments in molecules: those of given SMARTS, or groups, rings and BRICS pieces."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import rdkit
from rdkit import Chem

from walkwise._fragments.groups import GROUPS
from walkwise._fragments.job import Match
from walkwise._io.items import Item
from walkwise.chem import matches

_PATTERNS = {name: Chem.MolFromSmarts(smarts) for name, smarts in GROUPS.items()}
_ALL_MATCHES = Chem.SubstructMatchParameters()
_ALL_MATCHES.maxMatches = 0  # RDKit would stop silently at 1,000.


@dataclass(frozen=True)
class Given:
    patterns: tuple[str, ...]

    def __post_init__(self) -> None:
        for smarts in self.patterns:
            matches("C", smarts)  # refuses an invalid one now

    def identity(self) -> Any:
        return list(self.patterns)

    def __call__(self, item: Item) -> Iterator[Match]:
        for smarts in self.patterns:
            for atoms in matches(item.mol, smarts):
                yield "smarts", smarts, atoms


class Discovered:
    def identity(self) -> Any:
        # Canonical SMILES can change with RDKit's version.
        return f"groups, rings and BRICS by RDKit {rdkit.__version__}"

    def __call__(self, item: Item) -> Iterator[Match]:
        mol = item.mol
        for name, pattern in _possible_groups(frozenset(item.node_labels or ())):
            for atoms in mol.GetSubstructMatches(pattern, _ALL_MATCHES):
                yield "group", name, atoms
        for ring in _ring_systems(mol):
            smiles = Chem.MolFragmentToSmiles(mol, ring, isomericSmiles=False, canonical=False)
            yield "ring", _canonical(smiles), ring
        yield from _pieces(mol)


@lru_cache(maxsize=1024)
def _possible_groups(elements: frozenset[str]) -> list[tuple[str, Any]]:
    """The patterns that ask for no other element. An atom with a choice of them has number 0."""
    symbol = Chem.GetPeriodicTable().GetElementSymbol
    return [
        (name, pattern)
        for name, pattern in _PATTERNS.items()
        if {symbol(atom.GetAtomicNum()) for atom in pattern.GetAtoms()} <= elements | {"*"}
    ]


def _ring_systems(mol: Any) -> list[list[int]]:
    """Rings that share an atom are one system. It includes what is doubly bonded to it."""
    systems: list[set[int]] = []
    for ring in map(set, mol.GetRingInfo().AtomRings()):
        fused = [system for system in systems if system & ring]
        systems = [system for system in systems if not system & ring] + [ring.union(*fused)]
    for inside, outside in matches(mol, "[R]=[D1]") if systems else ():
        next(system for system in systems if inside in system).add(outside)
    return sorted(map(sorted, systems))


def _pieces(mol: Any) -> Iterator[Match]:
    """What is left between the BRICS bonds, with * where one was cut; and a salt's small parts."""
    cut, count = Chem.FragmentOnBRICSBonds(mol), mol.GetNumAtoms()
    pieces = Chem.GetMolFrags(cut)
    if len(pieces) < 2:
        return
    # One SMILES for all pieces is much quicker than a molecule for each.
    texts = Chem.MolToSmiles(cut, isomericSmiles=False, canonical=False).split(".")
    order = json.loads(cut.GetProp("_smilesAtomOutputOrder").replace(",]", "]"))
    piece_of = {atom: piece for piece in pieces for atom in piece}
    largest, at = max(pieces, key=len), 0
    for text in texts:
        piece = piece_of[order[at]]
        at += len(piece)
        atoms = [atom for atom in piece if atom < count]
        if len(atoms) < len(piece) or piece is not largest:
            yield "brics", _canonical(text), atoms


@lru_cache(maxsize=2**15)
def _canonical(smiles: str) -> str:
    """A ring cut out of its molecule need not be a valid one, so it is not sanitised."""
    return str(Chem.MolToSmiles(Chem.MolFromSmiles(smiles, sanitize=False)))
