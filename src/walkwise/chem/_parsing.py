"""SMILES, mol blocks and SMARTS, with the cause where RDKit refuses one."""

from functools import cache, lru_cache
from typing import Any

from walkwise._errors import InvalidArgumentError
from walkwise._extras import require

MAX_SMILES = 10_000
MAX_ATOMS = 5_000
MAX_MATCHES = 100_000


class MoleculeError(InvalidArgumentError):
    """One molecule gives no graph. A reader skips it and goes on."""

    def __init__(self, reason: str, text: str = "") -> None:
        super().__init__(f"{reason}: {shortened(text)!r}" if text else reason)
        self.reason = reason


def shortened(text: str) -> str:
    return text if len(text) <= 300 else f"{text[:300]}..."


@cache
def toolkit() -> Any:
    """`rdkit.Chem`."""
    require("Reading molecules", "rdkit")
    from rdkit import Chem

    return Chem


@cache
def element_symbols() -> list[str]:
    return [toolkit().GetPeriodicTable().GetElementSymbol(number) for number in range(119)]


def _quiet() -> Any:
    return toolkit().rdBase.BlockLogs()


@cache
def _parameters(sanitize: bool) -> Any:
    parameters = toolkit().SmilesParserParams()
    parameters.parseName = False  # or else "CC O" is ethane, named O
    parameters.sanitize = parameters.removeHs = sanitize
    return parameters


def from_smiles(smiles: str) -> Any:
    if not smiles:
        raise MoleculeError("no SMILES")
    if len(smiles) > MAX_SMILES:
        raise MoleculeError(f"the SMILES has more than {MAX_SMILES:,} characters", smiles)
    if not (smiles.isascii() and smiles.isprintable()):  # RDKit would drop some of them
        odd = next(c for c in smiles if not (c.isascii() and c.isprintable()))
        raise MoleculeError(f"invalid SMILES (it holds {odd!a})", smiles)
    with _quiet():
        mol = toolkit().MolFromSmiles(smiles, _parameters(True))
        if mol is None:
            raw = toolkit().MolFromSmiles(smiles, _parameters(False))
            raise MoleculeError(f"invalid SMILES{_cause(raw)}", smiles)
    return _sized(mol, smiles)


def from_block(block: str) -> Any:
    with _quiet():
        raw = toolkit().MolFromMolBlock(block, sanitize=False)
        mol = None if raw is None else _sized(raw, "") and toolkit().MolFromMolBlock(block)
        if mol is None:
            raise MoleculeError(f"invalid mol block{_cause(raw)}")
    return mol


def _cause(raw: Any) -> str:
    problems = () if raw is None else toolkit().DetectChemistryProblems(raw)
    return f" ({' '.join(problems[0].Message().split())})" if problems else ""


def _sized(mol: Any, text: str) -> Any:
    if not mol.GetNumAtoms():
        raise MoleculeError("the molecule has no atoms", text)
    if mol.GetNumAtoms() > MAX_ATOMS:
        raise MoleculeError(f"the molecule has more than {MAX_ATOMS:,} atoms", text)
    return mol


def molecule(mol_or_smiles: Any) -> Any:
    if isinstance(mol_or_smiles, str):
        return from_smiles(mol_or_smiles.strip())
    if not isinstance(mol_or_smiles, toolkit().Mol):
        raise InvalidArgumentError(
            f"expected a SMILES or an RDKit molecule, got {shortened(repr(mol_or_smiles))}"
        )
    return _sized(mol_or_smiles, "")


@lru_cache(maxsize=1024)
def _pattern(smarts: str) -> Any:
    text = smarts.strip()
    plain = text.isascii() and len(text.split()) == 1 and len(text) <= MAX_SMILES
    with _quiet():
        pattern = toolkit().MolFromSmarts(text) if plain else None
    if pattern is None:
        raise InvalidArgumentError(f"invalid SMARTS: {shortened(smarts)!r}")
    return pattern


def matches(mol_or_smiles: Any, smarts: str) -> list[tuple[int, ...]]:
    """The atoms of each match of a SMARTS pattern, in the pattern's order.

    Each set of atoms comes once. The result suits `Relevance.subgraphs`.
    """
    if not isinstance(smarts, str):
        raise InvalidArgumentError(f"smarts must be a string, got {smarts!r}")
    pattern = _pattern(smarts)
    found = molecule(mol_or_smiles).GetSubstructMatches(pattern, maxMatches=MAX_MATCHES + 1)
    if len(found) > MAX_MATCHES:
        raise InvalidArgumentError(
            f"{smarts!r} matches more than {MAX_MATCHES:,} times; make the pattern narrower"
        )
    return list(found)
