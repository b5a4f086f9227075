"""Runs the searches on a view: checks their arguments, and chooses their method by cost."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor

from walkwise._api.arguments import checked_alpha, checked_alphas, checked_choice, checked_count
from walkwise._api.results import Subgraphs
from walkwise._api.view import View
from walkwise._engine.sets import Floats, Ints, Sets
from walkwise._queries import best_walks, connected, greedy
from walkwise._queries.greedy_queries import Greedy
from walkwise._queries.twins import Twins

# Up to this many walks, or this many for each move, an order is taken from the table of walks.
TABLE_WALKS, TABLE_WALKS_PER_MOVE = 5_000_000, 32


def order(view: View, alpha: Any, mode: Any, progress: bool) -> Tensor:
    solved, alpha = view.solved, checked_alpha(alpha)
    pruning = checked_choice("mode", mode, ("activation", "pruning")) == "pruning"
    like = solved.program.output
    precision = torch.finfo(like.dtype).eps
    count = float(view.walk_counts.sum())
    if count <= TABLE_WALKS or count <= TABLE_WALKS_PER_MOVE * view.moves.shape[1]:
        found = greedy.from_table(*view.table, view.nodes, alpha, pruning, precision)
        return torch.from_numpy(found).to(like.device)
    ids, depth = view.inward_array(np.arange(view.nodes)), solved.program.depth
    twins = Twins.among(solved.prepared, ids)
    folded = twins.fold(solved.prepared, ids)
    engine = solved.engine_class(folded)
    steps = Greedy(engine, twins, ids, view.moves, depth, alpha, pruning, precision).order()
    shown = track(
        steps, "Ordering nodes", view.nodes, console=Console(stderr=True), disable=not progress
    )
    return torch.tensor(list(shown), device=like.device)


def top_walks(view: View, k: Any, by: Any, budget: Any) -> tuple[Tensor, Tensor, bool]:
    solved = view.solved
    arguments = checked_count("k", k), checked_choice("by", by, tuple(best_walks.SCORES))
    budget = checked_count("budget", budget)
    ends = view.walk_counts.nonzero().flatten().to(solved.program.output.device)
    nodes, relevance, exact = best_walks.search(
        solved.lister, solved.bounds, ends, *arguments, budget
    )
    return view.outward(nodes), relevance, exact


def top_subgraphs(view: View, size: Any, k: Any, by: Any, alpha: Any, budget: Any) -> Subgraphs:
    size, alpha = checked_count("size", size), checked_alpha(alpha)
    rank = best_walks.SCORES[checked_choice("by", by, tuple(best_walks.SCORES))]

    def relevance(sets: Ints) -> Tensor:
        starts = np.arange(len(sets) + 1) * sets.shape[1]
        return view.solved.engine.subgraphs(Sets(starts, view.inward_array(sets.ravel())), alpha)

    def score(sets: Ints) -> Floats:
        return rank(relevance(sets).unsqueeze(1).expand(-1, 2)).numpy(force=True)

    count, budget = checked_count("k", k), checked_count("budget", budget)
    sets, exact = connected.best_apart(view.links, view.nodes, size, count, score, budget)
    values = relevance(sets)
    return Subgraphs(torch.from_numpy(sets).to(values.device), values, exact)


def alpha_curve(view: View, nodes: list[int], alphas: Any) -> Tensor:
    """The relevance is a polynomial of degree L. Chebyshev points keep its interpolation stable."""
    program, engine = view.solved.program, view.solved.engine
    wanted = np.linspace(0, 1, 21) if alphas is None else np.array(checked_alphas(alphas))
    points = (1 - np.cos(np.linspace(0, np.pi, max(program.depth, 1) + 1))) / 2
    values = [engine.subgraph(nodes, alpha) for alpha in points.tolist()]
    curve = np.polynomial.Chebyshev.fit(points, values, len(points) - 1)
    return torch.from_numpy(curve(wanted)).to(program.output)


def interactions(view: View, groups: list[list[int]], kind: Any) -> Tensor:
    """By inclusion and exclusion, from the walks that touch each group and each union of two."""
    checked_choice("kind", kind, ("both", "only"))
    count, pairs = len(groups), list(combinations(range(len(groups)), 2))
    sets = groups + [groups[i] + groups[j] for i, j in pairs]
    members = np.array([node for nodes in sets for node in nodes], np.int64)
    touching = view.solved.engine.subgraphs(Sets(np.cumsum([0, *map(len, sets)]), members), 1.0)
    alone, union = touching[:count], torch.diag(touching[:count])
    rows, columns = torch.triu_indices(count, count, 1, device=touching.device)
    union[rows, columns] = union[columns, rows] = touching[count:]
    only = union - alone
    return only if kind == "only" else alone.unsqueeze(1) - only
