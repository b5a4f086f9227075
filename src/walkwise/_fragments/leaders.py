"""The fragments to show first: the best of each sign, without repeats of the same nodes."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from walkwise._fragments.study import Study
from walkwise._fragments.summary import Fragment, numbered
from walkwise.batch._folder import tables

_CANDIDATES = 60  # of each sign
_SAMPLE = 8  # parts
_OVERLAP, _MOSTLY = 0.5, 0.7  # of the larger one's nodes; of the matches, or the score
_GENERAL = 0.5  # of the score; a special case that is twice as strong is a finding of its own

Places = dict[int, list[frozenset[int]]]  # the matches in each row


class Leader(NamedTuple):
    """A fragment, and others that mostly match in the same places."""

    fragment: Fragment
    variants: list[Fragment]


def leaders(study: Study, sign: int, count: int) -> list[Leader]:
    """Without this, a nitro group with each of its neighbours would take all the places."""
    ranked = sorted(study.fragments, key=lambda fragment: -sign * fragment.score)
    ranked = [fragment for fragment in ranked if sign * fragment.score > 0]
    if study.given:
        return [Leader(fragment, []) for fragment in ranked]
    ranked = ranked[:_CANDIDATES]
    chosen: list[tuple[Leader, Places]] = []
    for fragment, places in zip(ranked, _places(study.result.folder, ranked), strict=True):
        for at, (leader, taken) in enumerate(chosen):
            if _takes_over(fragment, places, leader.fragment, taken):
                chosen[at] = Leader(fragment, [leader.fragment, *leader.variants]), places
                break
            if _repeats(places, taken, _OVERLAP):
                leader.variants.append(fragment)
                break
        else:
            chosen.append((Leader(fragment, []), places))
    best = sorted((leader for leader, _ in chosen), key=lambda one: -sign * one.fragment.score)
    return best[:count]


def _takes_over(new: Fragment, places: Places, old: Fragment, taken: Places) -> bool:
    """With much of the score of `old`, is `new` the better name for what both show?"""
    share = new.score / old.score
    if new.size == old.size:  # as carboxylic acid is for *C(=O)O
        return share >= _GENERAL and new.matches > old.matches and _repeats(taken, places, 1.0)
    if share < _MOSTLY:
        return False
    # as O-N-O is for N-O
    whole = new.size > old.size and abs(new.inside.mean / new.size) > abs(
        old.inside.mean / old.size
    )
    return whole and _repeats(taken, places, _OVERLAP) and _repeats(places, taken, _OVERLAP)


def _places(folder: Path, fragments: Sequence[Fragment]) -> list[Places]:
    found: list[Places] = [defaultdict(list) for _ in fragments]
    keys = [(fragment.kind, fragment.name) for fragment in fragments]
    parts = tables(folder, ["kind", "fragment", "row", "nodes"])
    for _, table in zip(range(_SAMPLE), parts, strict=False):
        table, positions = numbered(table, keys)
        for at, row, nodes in zip(
            positions.tolist(), table["row"].to_pylist(), table["nodes"].to_pylist(), strict=True
        ):
            found[at][row].append(frozenset(nodes))
    return found


def _repeats(places: Places, taken: Places, overlap: float) -> bool:
    overlaps = [
        any(len(a & b) >= overlap * max(len(a), len(b)) for b in taken.get(row, ()))
        for row, matches in places.items()
        for a in matches
    ]
    return bool(overlaps) and sum(overlaps) >= _MOSTLY * len(overlaps)
