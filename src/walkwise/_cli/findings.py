"""What `explain` reports about one graph: its sets and walks, as records, tables and pictures."""

from pathlib import Path
from typing import Any, NamedTuple

from rich.console import RenderableType

from walkwise._api.relevance import By, Relevance
from walkwise._cli.asking import Subject
from walkwise._cli.running import note, table
from walkwise._drawing.names import printable
from walkwise._errors import InvalidArgumentError

Record = dict[str, Any]

SEARCH_BUDGET = 20_000  # sets; the library's default takes many seconds on a graph with hubs


class Chosen(NamedTuple):
    nodes: list[int]
    smarts: str | None = None


def chosen_sets(subject: Subject, listed: list[str], patterns: list[str]) -> list[Chosen]:
    """Each --nodes, and then each match of each --smarts."""
    sets = [Chosen([*dict.fromkeys(subject.nodes.several(text, "--nodes"))]) for text in listed]
    for pattern in patterns:
        if subject.item.mol is None:
            raise InvalidArgumentError("--smarts needs SMILES or SDF; for this graph use --nodes")
        from walkwise.chem import matches

        if not (found := matches(subject.item.mol, pattern)):
            note(f"Warning: {pattern!r} matches nothing in {subject.item.smiles}")
        sets += [Chosen(sorted(atoms), pattern) for atoms in found]
    return sets


def _record(subject: Subject, nodes: list[int], relevance: float, **more: Any) -> Record:
    names = [subject.nodes.name(node) for node in nodes]
    return {"nodes": nodes, "names": names, **more, "relevance": relevance}


def of_sets(rel: Relevance, subject: Subject, sets: list[Chosen], alpha: float) -> Record:
    return {
        "subgraphs": [
            _record(subject, nodes, rel.subgraph(nodes, alpha), smarts=smarts, alpha=alpha)
            for nodes, smarts in sets
        ]
    }


def searched(rel: Relevance, subject: Subject, size: int, top: int, by: By, alpha: float) -> Record:
    """The top subgraphs and walks, without those that have no relevance of the wanted sign."""
    # At α = 0 only a set with an explained node has relevance, and the sets do not overlap.
    ends = len(subject.link) + (subject.index is not None)
    count = min(top, ends) if ends and not alpha else top
    for nodes in range(min(size, subject.nodes.count), 0, -1):  # A salt has only small sets.
        if len(sets := rel.top_subgraphs(nodes, count, by, alpha, SEARCH_BUDGET)):
            break
    walks = rel.top_walks(top, by)

    def records(found: Any, **more: Any) -> list[Record]:
        return [
            _record(subject, nodes, value, **more)
            for nodes, value in zip(found.nodes.tolist(), found.relevance.tolist(), strict=True)
            if {"positive": value > 0, "negative": value < 0, "absolute": value != 0}[by]
        ]

    return {
        "subgraphs": records(sets, smarts=None, alpha=alpha),
        "walks": records(walks),
        "exact": {"subgraphs": sets.exact, "walks": walks.exact},
    }


def tables(found: Record, subject: Subject, alpha: float) -> list[RenderableType]:
    def section(key: str, title: str, separator: str) -> list[RenderableType]:
        if not found.get("exact", {}).get(key, True):
            title += " (the search was cut short, so better ones may exist)"
        patterns = any(row.get("smarts") for row in found[key])
        rows = [
            [f"{row['relevance']:+.4g}", subject.nodes.listed(row["nodes"], separator)]
            + [printable(row.get("smarts") or "")] * patterns
            for row in found[key]
        ]
        header = ["Relevance", "Nodes"] + ["SMARTS"] * patterns
        return ["", title, table(header, rows, numbers=1) if rows else "  none"]

    if "walks" not in found:
        return section("subgraphs", f"Your sets, at α = {alpha:g}", ", ")
    return [
        *section("subgraphs", f"Top connected sets, at α = {alpha:g}", ", "),
        *section("walks", "Top walks, from the input to the output", " → "),
    ]


def write_picture(path: Path, rel: Relevance, subject: Subject, record: Record) -> None:
    """It marks the first set."""
    from walkwise import plot

    item, title = subject.item, subject.title(record)
    marked = {key: row[key] for row in record["subgraphs"][:1] for key in ("nodes", "alpha")}
    picture: Any
    if item.mol is not None:
        picture = plot.molecule(rel, item.mol, numbered=True, title=title, **marked)
    elif item.sentence and item.node_names is not None:
        picture = plot.sentence(rel, item.node_names, title=title, **marked)
    else:
        names, labels = item.node_names, item.node_labels
        picture = plot.graph(rel, names=names, labels=labels, title=title, **marked)
    plot.save(picture, path)


def write_report(
    path: Path,
    rel: Relevance,
    subject: Subject,
    record: Record,
    sets: list[Chosen],
    alpha: float,
    size: int,
) -> None:
    """It opens on the first set, which the picture marks."""
    from walkwise import plot

    item = subject.item
    named = {
        (f"{smarts}: " if smarts else "") + subject.nodes.listed(nodes): nodes
        for nodes, smarts in sets
    }
    called: dict[str, Any] = {"tokens" if item.sentence else "names": item.node_names}
    called |= {"mol": item.mol, "labels": item.node_labels}
    first = next((row["nodes"] for row in record["subgraphs"]), None)
    title = subject.title(record)
    plot.report(rel, path, sets=named, nodes=first, alpha=alpha, size=size, title=title, **called)
