"""The interactive report: what its page needs to give the exact relevance of any set."""

import os
import sys
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import torch

from walkwise._api.arguments import checked_alpha
from walkwise._api.relevance import NodeSet, Relevance
from walkwise._api.scenes import floats, scene_of
from walkwise._atomic import checked_destination, replacing
from walkwise._drawing.graphs import graph_stage, molecule_stage
from walkwise._drawing.names import printable
from walkwise._drawing.pages import Offer, report_page
from walkwise._drawing.scene import Floats, Ints, Scene
from walkwise._drawing.sentences import sentence_stage
from walkwise._engine.sets import Sets
from walkwise._errors import InvalidArgumentError
from walkwise._queries.connected import best_apart
from walkwise.plot import _checks
from walkwise.plot._charts import NodeSets
from walkwise.plot._pictures import Texts

FORMAT = 1
# The most walks that are listed, and the most rows that they may come to in the page.
LISTED_WALKS, PAGE_ROWS = 5_000_000, 150_000
OUTSIDE, VIRTUAL = -1, -2
_WALKS, _SUBGRAPHS, _SEARCH_BUDGET, _FEW_WALKS = 5, 3, 20_000, 100_000


def report(
    rel: Relevance,
    path: str | os.PathLike[str],
    *,
    mol: Any = None,
    names: Texts | None = None,
    labels: Texts | None = None,
    tokens: Iterable[object] | None = None,
    sets: NodeSets = (),
    nodes: NodeSet | None = None,
    alpha: float = 0.0,
    size: int | None = None,
    max_nodes: int = 80,
    title: str | None = None,
) -> None:
    """Writes one HTML file, in which the reader builds a set of nodes and sees its relevance.

    Args:
        mol: Draw this SMILES or RDKit molecule in place of a graph.
        tokens: Draw this sentence in place of a graph.
        sets: Sets to offer, as a list or a dictionary by name.
        nodes: The set that the page opens on. None takes the first that it lists.
        alpha: Where the slider starts, and where the top subgraphs are found and measured.
        size: The nodes in a top subgraph. None takes 2 to 5, by the size of the graph.
        names, labels, max_nodes: As in `graph`. A molecule is always drawn whole.
    """
    _checks.one_graph(rel)
    checked_destination(path)
    alpha, given = checked_alpha(alpha), _checks.named_sets(rel, sets)
    max_nodes = _checks.checked_between("max_nodes", max_nodes, 1, _checks.MOST_NODES)
    opening = None if nodes is None else _checks.members(rel, nodes)
    if size is None:
        size = min(5, max(2, rel._view.nodes // 4))
    size = _checks.checked_between("size", size, 1, sys.maxsize)
    if mol is not None and tokens is not None:
        raise InvalidArgumentError("a report shows a molecule or a sentence; give mol or tokens")
    if mol is not None:
        mol, max_nodes = _checks.matching_molecule(rel, mol), rel._view.nodes
        labels = [atom.GetSymbol() for atom in mol.GetAtoms()] if labels is None else labels
    if tokens is None:
        called = _checks.names_of(rel, names, labels)
    else:
        called = _checks.tokens_of(rel, tokens, labels)

    # Small sets first, so that one large set does not crowd out the others.
    asked = [opening or [], *(ids for _, ids in given)]
    wanted = (node for ids in sorted(asked, key=len) for node in ids)
    scene = scene_of(rel, called, walks=_WALKS, max_nodes=max_nodes, wanted=wanted)
    offers = [Offer("Your sets", [(name or called.listed(n), n) for name, n in given])]
    offers += [_top_subgraphs(rel, scene, sign, size, alpha) for sign in (1, -1)]
    offered = [ids for offer in offers for _, ids in offer.sets]
    if opening is None:
        opening = offered[0] if offered else []
    if mol is not None:
        stage, noun = molecule_stage(scene, mol), "atom"
    elif tokens is not None:
        stage, noun = sentence_stage(scene), "token"
    else:
        stage, noun = graph_stage(scene), "node"

    known = sorted({*scene.drawn, *opening, *chain.from_iterable(offered)})
    table, singles = _table(rel, known), [[node] for node in scene.drawn]
    data = {
        "format": FORMAT,
        "depth": rel.depth,
        "total": rel.total,
        "alpha": alpha,
        "noun": noun,
        "names": {node: called.of(node) for node in known},
        "sets": offered,
        "opening": opening,
        "table": table,
        "curves": None if table else _curves(rel, [*offered, opening, *singles]),
    }
    heading = f"Relevance of {noun}s" if title is None else printable(title)
    page = report_page(heading, repr(rel), stage, offers, data, float(rel._view.walk_counts.sum()))
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _top_subgraphs(rel: Relevance, scene: Scene, sign: int, most: int, alpha: float) -> Offer:
    """As `top_subgraphs` finds them, but among the drawn nodes, which is quick on any graph."""
    view, drawn = rel._view, np.array(scene.drawn)
    pairs = np.searchsorted(drawn, view.links[:, np.isin(view.links, drawn).all(0)])

    def score(sets: Ints) -> Floats:
        flat = Sets(
            np.arange(len(sets) + 1) * sets.shape[1], view.inward_array(drawn[sets.ravel()])
        )
        return sign * floats(view.solved.engine.subgraphs(flat, alpha))

    for size in range(min(most, len(drawn)), 0, -1):  # A salt has only small ones.
        found, exact = best_apart(pairs, len(drawn), size, _SUBGRAPHS, score, _SEARCH_BUDGET)
        if len(found):
            break
    heading = f"Top subgraphs {'for' if sign > 0 else 'against'}, at α = {alpha:g}"
    heading += "" if exact else ", by a limited search"
    heading += "" if len(drawn) == view.nodes else ", among the nodes shown"
    best = drawn[found[score(found) > 0]].tolist()
    return Offer(heading, [(scene.names.listed(nodes), nodes) for nodes in best], fixed=True)


def _table(rel: Relevance, known: list[int]) -> dict[str, Any] | None:
    """The walks that touch a known node, or None if there are too many.

    A set's relevance depends neither on the order within a walk, nor on which of the other nodes
    it passes. So walks that differ only in that are summed into one row.
    """
    view = rel._view
    if (count := float(view.walk_counts.sum())) > LISTED_WALKS:
        return None
    if count > _FEW_WALKS:
        walks, relevance = view.table
    else:  # Slower for each walk, but it has no kernel to compile first.
        listed = rel.walks()
        walks, relevance = listed.nodes.numpy(force=True), floats(listed.relevance)
    code = np.full(view.all_nodes, OUTSIDE, np.int32)
    code[view.nodes :], code[known] = VIRTUAL, known
    rows = code[walks]
    touching = (rows >= 0).any(1)
    rows, relevance = np.sort(rows[touching], 1), relevance[touching]
    order = np.lexsort(rows.T)
    rows = rows[order]
    first = np.r_[True, (rows[1:] != rows[:-1]).any(1)][: len(rows)]
    if first.sum() > PAGE_ROWS:
        return None
    summed = np.bincount(first.cumsum() - 1, relevance[order])
    return {"nodes": rows[first].ravel().tolist(), "relevance": summed.tolist()}


def _curves(rel: Relevance, sets: list[list[int]]) -> dict[str, Any]:
    """Each set at L + 1 values of α, which fix its polynomial. Chebyshev's keep that stable."""
    alphas = ((1 - np.cos(np.linspace(0, np.pi, max(rel.depth, 1) + 1))) / 2).tolist()
    tensors = [torch.tensor(nodes, dtype=torch.long) for nodes in sets]
    values = np.stack([floats(rel.subgraphs(tensors, alpha)) for alpha in alphas], 1)
    return {"alphas": alphas, "sets": sets, "relevance": values.tolist()}
