"""Pictures of one explanation."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from walkwise._api.arguments import checked_alpha
from walkwise._api.relevance import NodeSet, Relevance
from walkwise._api.scenes import floats, scene_of
from walkwise._drawing.graphs import graph_stage
from walkwise._drawing.names import Names
from walkwise._drawing.scale import signed
from walkwise._drawing.scene import Scene
from walkwise._drawing.sentences import sentence_stage
from walkwise._drawing.stage import Stage
from walkwise._extras import require
from walkwise.plot import _checks
from walkwise.plot._saving import Svg

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Texts = Iterable[object] | Mapping[str, Iterable[object]]


def graph(
    rel: Relevance,
    *,
    nodes: NodeSet | None = None,
    alpha: float = 0.0,
    walks: int = 3,
    names: Texts | None = None,
    labels: Texts | None = None,
    limit: float | None = None,
    max_nodes: int = 50,
    title: str | None = None,
) -> "Figure":
    """The nodes, coloured by `rel.nodes()`, with the strongest walks as arrows.

    Args:
        nodes: A subgraph to mark. The legend gives its relevance at `alpha`.
        walks: How many to draw, by absolute relevance; from inside `nodes`, if that has any.
        names: One for each node, or lists of them by node type.
        labels: Each node's category, such as its element, in the same form.
        limit: The end of the colour scale. None takes the largest value that is shown.
        max_nodes: Of a larger graph, only the relevant neighbourhood is drawn.
    """
    _checks.one_graph(rel)
    called = _checks.names_of(rel, names, labels)
    return _figure(graph_stage, rel, called, nodes, alpha, walks, limit, max_nodes, title)


def sentence(
    rel: Relevance,
    tokens: Iterable[object],
    *,
    nodes: NodeSet | None = None,
    alpha: float = 0.0,
    walks: int = 3,
    limit: float | None = None,
    max_nodes: int = 100,
    title: str | None = None,
) -> "Figure":
    """One token for each node, with the walks above and the edges below. Options are `graph`'s."""
    _checks.one_graph(rel)
    called = _checks.tokens_of(rel, tokens)
    return _figure(sentence_stage, rel, called, nodes, alpha, walks, limit, max_nodes, title)


def _figure(
    staged: Callable[[Scene], Stage],
    rel: Relevance,
    names: Names,
    nodes: NodeSet | None,
    alpha: float,
    walks: int,
    limit: float | None,
    max_nodes: int,
    title: str | None,
) -> "Figure":
    require("Drawing a picture", "matplotlib")
    from walkwise._drawing.figures import paint

    chosen = _checks.members(rel, nodes)
    about = _about(rel, chosen, alpha, "node")
    scene = scene_of(
        rel,
        names,
        chosen=chosen,
        walks=_checks.checked_between("walks", walks, 0, _checks.MOST_WALKS),
        max_nodes=_checks.checked_between("max_nodes", max_nodes, 1, _checks.MOST_NODES),
        limit=_checks.checked_limit(limit),
    )
    return paint(staged(scene), title, about)


def _about(rel: Relevance, chosen: list[int], alpha: float, noun: str) -> str:
    alpha = checked_alpha(alpha)
    if not chosen:
        return ""
    value = rel.subgraph(torch.tensor(chosen), alpha)
    marked = f"marked {noun}" if len(chosen) == 1 else f"{len(chosen):,} marked {noun}s"
    return f"{signed(value)}  the {marked}, at α = {alpha:g}"


def molecule(
    rel: Relevance,
    mol: Any,
    *,
    nodes: NodeSet | None = None,
    alpha: float = 0.0,
    limit: float | None = None,
    numbered: bool = False,
    title: str | None = None,
) -> Svg:
    """The structure as RDKit draws it, with each atom coloured by `rel.nodes()`.

    Args:
        mol: A SMILES or an RDKit molecule, whose atom i is node i.
        nodes, alpha, limit, title: As in `graph`.
        numbered: Write each atom's id beside it.
    """
    _checks.one_graph(rel)
    mol, chosen = _checks.matching_molecule(rel, mol), _checks.members(rel, nodes)
    from walkwise._drawing.molecules import molecule_png, molecule_svg

    values = floats(rel.nodes()).tolist()
    options = {
        "marked": chosen,
        "limit": _checks.checked_limit(limit),
        "numbered": numbered,
        "title": "" if title is None else str(title),
        "note": _about(rel, chosen, alpha, "atom"),
    }
    picture = Svg(molecule_svg(mol, values, **options))
    picture._png = partial(molecule_png, mol, values, **options)
    return picture
