"""Runs a featuriser, and checks that its nodes are the molecule's atoms."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch_geometric.data import Data

from walkwise._errors import InvalidArgumentError
from walkwise.chem._features import default_graph
from walkwise.chem._parsing import MoleculeError, from_smiles, molecule, toolkit

# No renumbering of its atoms keeps its bonds, and it is not written in canonical order.
_PROBE = "c1c(CCO)c(N)ccc1OC"
_OGB_NAMES = {"node_feat": "x", "edge_feat": "edge_attr"}


class _FeaturiserError(MoleculeError):
    """The featuriser raised, or returned None."""


class Featuriser:
    """A user's function from a molecule or a SMILES to a graph."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        if not callable(function):
            raise InvalidArgumentError(f"the featuriser must be a function, got {function!r}")
        self.function = function
        self.name = f"the featuriser {getattr(function, '__name__', type(function).__name__)}"
        self.takes_smiles = _takes_smiles(function)
        # Ethanol backwards has ethanol's bonds, so a check of each molecule is not enough.
        try:
            self(from_smiles(_PROBE), _PROBE)
        except _FeaturiserError:
            pass  # it may need coordinates, or know other elements only
        except MoleculeError as error:
            raise InvalidArgumentError(f"{error.reason} (tried on {_PROBE})") from None

    def __call__(self, mol: Any, smiles: str | None) -> tuple[Any, Data]:
        """The molecule, with its hydrogens if the graph has them, and the graph."""
        if not self.takes_smiles:
            data = self._run(toolkit().Mol(mol))  # a copy: Kekulize and others work in place
        elif smiles is not None:
            data = self._run(smiles)
        else:
            data = self._run_on_written(toolkit().Mol(mol))
        return self._aligned(mol, data), data

    def _run_on_written(self, mol: Any) -> Data:
        """Writing a SMILES renumbers the atoms, so the nodes are numbered back."""
        data = self._run(toolkit().MolToSmiles(mol))
        written = list(mol.GetPropsAsDict(True, True)["_smilesAtomOutputOrder"])
        if data.num_nodes == len(written):
            return data.subgraph(torch.tensor(written).argsort())
        full = toolkit().AddHs(mol)
        written += [
            other.GetIdx()
            for atom in written
            for other in full.GetAtomWithIdx(atom).GetNeighbors()
            if other.GetIdx() >= mol.GetNumAtoms()
        ]
        fits = data.num_nodes == len(written)
        return data.subgraph(torch.tensor(written).argsort()) if fits else data

    def _run(self, given: Any) -> Data:
        try:
            result = self.function(given)
        except Exception as error:
            kind = "a SMILES" if self.takes_smiles else "an RDKit molecule"
            raise _FeaturiserError(
                f"{self.name}, given {kind}, raised {type(error).__name__}: {error}"
            ) from error
        if result is None:
            raise _FeaturiserError(f"{self.name} returned None")
        data = _as_data(result)
        if data is None:
            raise MoleculeError(
                f"{self.name} must return a Data with x [atoms, ...] and an integer edge_index "
                f"[2, edges], but returned {result if isinstance(result, Data) else type(result)}"
            )
        return data

    def _aligned(self, mol: Any, data: Data) -> Any:
        nodes = len(data.x)
        if nodes != mol.GetNumAtoms():
            full = toolkit().AddHs(mol, addCoords=True)
            if nodes != full.GetNumAtoms():
                raise MoleculeError(
                    f"{self.name} made {nodes} nodes, but RDKit has {mol.GetNumAtoms()} atoms "
                    f"({full.GetNumAtoms()} with hydrogens); it must make one node for each atom"
                )
            mol = full
        edges = set(zip(*data.edge_index.tolist(), strict=True))
        if not all(0 <= i < nodes and 0 <= j < nodes for i, j in edges):
            raise MoleculeError(f"{self.name} made an edge to a node outside 0 to {nodes - 1}")
        advice = "it must keep RDKit's order of atoms"
        for bond in map(mol.GetBondWithIdx, range(mol.GetNumBonds())):
            i, j = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
            if (i, j) not in edges and (j, i) not in edges:
                raise MoleculeError(
                    f"{self.name} made no edge for the bond between atoms {i} and {j}; {advice}"
                )
        if "z" in data and torch.is_tensor(data.z) and data.z.shape == (nodes,):
            for i, number in enumerate(data.z.tolist()):
                if number != (atom := mol.GetAtomWithIdx(i)).GetAtomicNum():
                    raise MoleculeError(
                        f"{self.name} gave z = {number} to atom {i} ({atom.GetSymbol()}); {advice}"
                    )
        return mol


def _takes_smiles(function: Callable[[Any], Any]) -> bool:
    try:
        first = next(iter(inspect.signature(function).parameters.values()))
    except (StopIteration, TypeError, ValueError):
        return False
    return first.annotation in (str, "str") or first.name.lower().startswith("smi")


def _as_data(result: Any) -> Data | None:
    if isinstance(result, Mapping):
        fields = {_OGB_NAMES.get(key, str(key)): value for key, value in result.items()}
        arrays = {k: torch.as_tensor(v) for k, v in fields.items() if hasattr(v, "shape")}
        result = Data(**arrays)
    if not isinstance(result, Data):
        return None
    x, edges = result.x, result.edge_index
    if not (torch.is_tensor(x) and x.dim() and torch.is_tensor(edges)):
        return None
    data = copy.copy(result)  # the featuriser may keep what it returns
    if not edges.numel():  # torch.tensor([]).t(), for a molecule without bonds
        edges = torch.empty(2, 0, dtype=torch.long)
    if edges.dim() != 2 or len(edges) != 2 or edges.is_floating_point():
        return None
    data.edge_index = edges.long()
    return data


def featurised(mol: Any, smiles: str | None, featuriser: Featuriser | None) -> tuple[Any, Data]:
    """`smiles` is the text that `mol` was parsed from, if it was."""
    return (mol, default_graph(mol)) if featuriser is None else featuriser(mol, smiles)


def to_graph(mol_or_smiles: Any, featuriser: Callable[[Any], Any] | None = None) -> Data:
    """A molecule as a graph whose node i is atom i.

    Args:
        mol_or_smiles: An RDKit molecule or a SMILES.
        featuriser: Makes a `Data` from an RDKit molecule, or from a SMILES if its parameter is
            annotated `str` or its name starts with "smi". `None` gives the features of PyG's
            `from_smiles`.

    Raises:
        InvalidArgumentError: The SMILES is invalid, or the nodes are not the atoms.
    """
    mol = molecule(mol_or_smiles)
    if mol.NeedsUpdatePropertyCache():
        raise InvalidArgumentError("the molecule is not sanitised; call Chem.SanitizeMol on it")
    smiles = mol_or_smiles.strip() if isinstance(mol_or_smiles, str) else None
    try:
        return featurised(mol, smiles, None if featuriser is None else Featuriser(featuriser))[1]
    except MoleculeError as error:
        raise MoleculeError(error.reason, smiles or toolkit().MolToSmiles(mol)) from error.__cause__
