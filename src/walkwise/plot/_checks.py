"""Checks what users pass to the pictures."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from torch import Tensor

from walkwise._api.arguments import Types, node_set
from walkwise._api.relevance import Relevance
from walkwise._drawing.names import Names, printable
from walkwise._errors import InvalidArgumentError
from walkwise._extras import require
from walkwise.chem._parsing import molecule

MOST_NODES, MOST_WALKS, MOST_ATOMS = 500, 50, 2_000


def checked_kind(name: str, value: Any, kind: type, maker: str) -> None:
    if not isinstance(value, kind):
        raise InvalidArgumentError(
            f"{name} must be what {maker} returns; got {reprlib.repr(value)}"
        )


def one_graph(rel: Any) -> None:
    checked_kind("rel", rel, Relevance, "ww.explain")
    if len(rel) > 1:
        raise InvalidArgumentError(
            f"this is a batch of {len(rel):,} graphs, and a picture shows one; pass rel[i]"
        )


def checked_between(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InvalidArgumentError(f"{name} must be an integer from {low} to {high}; got {value!r}")
    return int(value)


def checked_limit(limit: Any) -> float | None:
    value = limit.item() if isinstance(limit, Tensor) and limit.numel() == 1 else limit
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InvalidArgumentError(f"limit must be a positive number or None; got {limit!r}")
    return None if value is None else float(value)


def members(rel: Relevance, nodes: Any, where: str = "") -> list[int]:
    """A set as `subgraph` takes it, as distinct ids across the types."""
    return [] if nodes is None else sorted(set(node_set(nodes, rel._view.types, where)))


def named_sets(rel: Relevance, sets: Any) -> list[tuple[str | None, list[int]]]:
    """From a list of sets, or a dictionary of them by name."""
    if isinstance(sets, Mapping):
        return [(printable(k), members(rel, nodes, f" in set {k!r}")) for k, nodes in sets.items()]
    if not isinstance(sets, Iterable) or isinstance(sets, str):
        raise InvalidArgumentError(
            f"sets must be a list of node sets, or a dictionary of them by name; got {sets!r}"
        )
    return [(None, members(rel, nodes, f" in set {at}")) for at, nodes in enumerate(sets)]


def names_of(rel: Relevance, names: Any, labels: Any = None) -> Names:
    types = rel._view.types
    return Names(types, _by_node("names", names, types), _by_node("labels", labels, types))


def tokens_of(rel: Relevance, tokens: Any, labels: Any = None) -> Names:
    return names_of(rel, _listed("tokens", tokens, rel._view.nodes), labels)


def _by_node(option: str, given: Any, types: Types) -> list[Any] | None:
    if given is None:
        return None
    if None in types or not isinstance(given, Mapping):
        return _listed(option, given, sum(map(len, types.values())))
    for kind in given.keys() - types.keys():
        raise InvalidArgumentError(f"{option} has the node type {kind!r}; there are {list(types)}")
    return [
        text
        for kind, ids in types.items()
        for text in _listed(f"{option}[{kind!r}]", given.get(kind, [None] * len(ids)), len(ids))
    ]


def _listed(option: str, given: Any, count: int) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(given, Iterable) or isinstance(given, str | bytes | Mapping | set):
        raise InvalidArgumentError(
            f"{option} must be a list with one entry for each node; got {reprlib.repr(given)}"
        )
    if len(texts := list(given)) != count:
        raise InvalidArgumentError(
            f"{option} has {len(texts)} entries, but there are {count} nodes"
        )
    return texts


def matching_molecule(rel: Relevance, given: Any) -> Any:
    """The RDKit molecule whose atom i is node i, with hydrogens if the graph has them."""
    require("Drawing a molecule", "rdkit")
    from rdkit import Chem

    mol = molecule(given)
    view, atoms = rel._view, mol.GetNumAtoms()
    named = (
        f"the molecule {reprlib.repr(given if isinstance(given, str) else Chem.MolToSmiles(mol))}"
    )
    if atoms < view.nodes and not mol.NeedsUpdatePropertyCache():
        mol = Chem.AddHs(mol)
    if mol.GetNumAtoms() != view.nodes:
        raise InvalidArgumentError(
            f"{named} has {atoms} atoms, but the graph has {view.nodes} nodes; "
            "pass the molecule that the graph was made from"
        )
    if view.nodes > MOST_ATOMS:
        raise InvalidArgumentError(
            f"{named} has {view.nodes:,} atoms, and at most {MOST_ATOMS:,} are drawn; "
            "draw it as a graph, which shows the relevant part"
        )
    # A graph may have more edges than bonds, as one made from distances does. A model that
    # finds its own edges gives nothing to compare.
    links = set(zip(*view.links.tolist(), strict=True))
    for bond in mol.GetBonds() if view.solved.graph.edge_sets else ():
        if (ends := (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())) not in links:
            raise InvalidArgumentError(
                f"{named} has a bond between atoms {ends[0]} and {ends[1]}, but the graph has no "
                "edge there; its atoms must be in the order of the nodes, so pass the very SMILES "
                "or molecule that the graph was made from"
            )
    return mol
