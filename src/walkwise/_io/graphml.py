"""GraphML. networkx reads it too, but reorders the edges, and knows no lines for messages."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import numpy as np

from walkwise._errors import InvalidArgumentError
from walkwise._io import limits, text
from walkwise._io.columns import LABELS, Columns, key, listed
from walkwise._io.edges import WEIGHTS, joined
from walkwise._io.fingerprints import fingerprint
from walkwise._io.items import Feature, Row, Source
from walkwise._io.labels import learn_labels
from walkwise._io.nodes import CATEGORIES, Nodes, nodes_from, numbers_in, read_nodes
from walkwise._io.options import Reading
from walkwise._io.records import Record
from walkwise._io.stacked import Graph, build
from walkwise._io.tables import Table


class _Element(NamedTuple):
    """A node, edge or graph: its XML attributes, and its data by key."""

    line: int
    attributes: dict[str, str]
    data: dict[str, str]


@dataclass
class _Graph:
    own: _Element
    nodes: list[_Element] = field(default_factory=list)
    edges: list[_Element] = field(default_factory=list)


class _Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.keys: list[_Element] = []
        self.graphs: list[_Graph] = []
        self._open: list[tuple[str, _Element]] = []
        self._text: list[str] = []
        parser = self._parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text.append
        parser.EntityDeclHandler = lambda *_: self._refuse("XML entities are not read")
        limits.check_size(path, path.stat().st_size, limits.GRAPHML)
        with text.opened(path) as file:
            try:
                while block := file.read(1 << 20):
                    limits.check_size(f"unpacked, {path}", file.tell(), limits.GRAPHML)
                    parser.Parse(block)
                parser.Parse(b"", True)
            except InvalidArgumentError:
                raise
            except (expat.ExpatError, LookupError, ValueError) as error:  # also of encodings
                raise InvalidArgumentError(f"{path} is not valid XML: {error}") from None

    def _refuse(self, cause: str) -> None:
        raise InvalidArgumentError(f"{self.path}, line {self._parser.CurrentLineNumber}: {cause}")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.removeprefix("graphml:")
        element = _Element(self._parser.CurrentLineNumber, attributes, {})
        parent = self._open[-1][0] if self._open else ""
        for name in {"key": ("id",), "node": ("id",), "edge": ("source", "target")}.get(tag, ()):
            if parent in ("graphml", "graph") and name not in attributes:
                self._refuse(f"this {tag} has no {name}")
        if not parent and tag != "graphml":
            self._refuse(f"expected <graphml>, got <{tag}>")
        elif tag == "hyperedge" or (tag == "graph" and parent in ("node", "edge")):
            self._refuse("hyperedges and nested graphs are not read; save a flat graph")
        elif (parent, tag) == ("graphml", "key"):
            self.keys.append(element)
        elif (parent, tag) == ("graphml", "graph"):
            self.graphs.append(_Graph(element))
        elif parent == "graph" and len(self._open) == 2 and tag in ("node", "edge"):
            (self.graphs[-1].nodes if tag == "node" else self.graphs[-1].edges).append(element)
        if len(self._open) > limits.XML_DEPTH:
            self._refuse(f"elements are nested more than {limits.XML_DEPTH} deep")
        self._open.append((tag, element))
        self._text.clear()

    def _end(self, _: str) -> None:
        tag, element = self._open.pop()
        if tag in ("data", "default"):
            self._open[-1][1].data[element.attributes.get("key", tag)] = "".join(self._text).strip()
        self._text.clear()

    def table(self, scope: str, elements: list[_Element]) -> tuple[Table, list[bool]]:
        """A column for each attribute, and whether it is numeric.

        networkx declares a name twice where some values are whole and others not.
        """
        keys: dict[str, list[_Element]] = {}
        # The order of the data is the user's; networkx declares the keys backwards.
        fullest = max(elements, key=lambda element: len(element.data)).data if elements else {}
        places = {name: i for i, name in enumerate(fullest)}
        for declared in sorted(
            self.keys, key=lambda k: places.get(k.attributes["id"], len(places))
        ):
            given = declared.attributes
            if given.get("for", "all") in (scope, "all") and "yfiles.type" not in given:
                keys.setdefault(given.get("attr.name", given["id"]), []).append(declared)

        def cell(element: _Element, named: list[_Element]) -> str:
            values = (element.data.get(declared.attributes["id"]) for declared in named)
            return next(filter(None, values), named[0].data.get("default", ""))

        rows = [Record(e.line, [cell(e, named) for named in keys.values()]) for e in elements]
        numeric = [
            any(declared.attributes.get("attr.type", "string") != "string" for declared in named)
            for named in keys.values()
        ]
        return Table(
            Columns(str(self.path), list(keys)), rows.__iter__, None, 0, True, rows
        ), numeric


def open_graphml(path: Path, reading: Reading, labels: bool) -> Source:
    document = _Document(path)
    if not document.graphs:
        raise InvalidArgumentError(f"{path} has no graph")
    given, reading = reading, replace(reading, decimal=reading.decimal or ".")
    table, _ = document.table("graph", [graph.own for graph in document.graphs])
    wanted = LABELS if reading.label_column is None else [key(reading.label_column)]
    label = table.columns.find(None, wanted, "--label-column")
    targets = [] if label is None else [(row.line, row.cells[label]) for row in table]
    read = learn_labels(lambda: targets, reading, None, str(path)) if targets else None
    if read is not None:
        reading, labels = replace(reading, label_column=None), False

    rows, classes, features = [], set(), None
    for index, graph in enumerate(document.graphs):
        if given.features is None:
            nodes, ids = _nodes(document, graph, reading, labels)
        else:
            nodes = read_nodes(Path(given.features).expanduser(), given, labels)
            ids = nodes.ids
        features = features or nodes.features
        nodes = _in_order(nodes, features, f"{path}, line {graph.own.line}")
        content = _graph(document, graph, nodes, ids, reading)
        if read is not None:
            fields = {name: value for name, value in content.fields.items() if name != "y"}
            if (y := read(targets[index][1])) is not None:
                fields["y"] = np.array([y], np.float32 if read.classes is None else np.int64)
            content = content._replace(fields=fields)
        classes.add(nodes.classes if read is None else read.classes)
        name = graph.own.attributes.get("id", path.name if len(document.graphs) == 1 else None)
        rows.append(Row(index, graph.own.line, content, name))
    if len(classes) > 1:
        raise InvalidArgumentError(f"the graphs in {path} have different sets of node labels")
    names = classes.pop()
    digest = cache(partial(fingerprint, [path], given))
    return Source(rows.__iter__, build, digest, False, len(rows), lambda: names, features)


def _in_order(nodes: Nodes, features: Sequence[Feature] | None, where: str) -> Nodes:
    """Each graph lists its attributes in an order of its own; that of the first one holds."""
    if features is None or nodes.features is None or nodes.features == features:
        return nodes
    if differing := set(features) ^ set(nodes.features):
        raise InvalidArgumentError(
            f"{where}: this graph and the first differ in the features "
            f"{listed(sorted(f.name for f in differing))}; choose them with --feature-columns"
        )
    return replace(nodes, x=nodes.x[:, list(map(nodes.features.index, features))])


def _nodes(
    document: _Document, graph: _Graph, reading: Reading, labels: bool
) -> tuple[Nodes, dict[str, int]]:
    """The nodes, and the row of each XML id."""
    table, numeric = document.table("node", graph.nodes)
    columns = table.columns
    name = columns.find(reading.name_column, ("name",), "--name-column")
    ids = [node.attributes["id"] for node in graph.nodes]
    names = ids if name is None else [row.cells[name] for row in table]
    if reading.name_column is None and len(set(filter(None, names))) < len(ids):
        names = ids
    # Text is no feature, so it is kept only where it may be a label or a category.
    useful = {*LABELS, *CATEGORIES, key(reading.label_column or "label")}
    kept = [
        i
        for i, header in enumerate(columns.names)
        if i != name and (numeric[i] or key(header) in useful or reading.feature_columns)
    ]
    rows = [
        Record(row.line, [*(row.cells[i] for i in kept), called])
        for row, called in zip(table, names, strict=True)
    ]
    headers = Columns(columns.where, [*(columns.names[i] for i in kept), "<id>"])
    nodes = nodes_from(
        Table(headers, rows.__iter__, None, 0, True, rows), len(kept), reading, labels
    )
    positions = {xml_id: i for i, xml_id in enumerate(ids)}
    if len(positions) < len(ids):
        twice = next(xml_id for i, xml_id in enumerate(ids) if positions[xml_id] != i)
        raise InvalidArgumentError(f"{columns.where} has two nodes with the id {twice!r}")
    return nodes, positions


def _graph(
    document: _Document, graph: _Graph, nodes: Nodes, ids: dict[str, int], reading: Reading
) -> Graph:
    table, _ = document.table("edge", graph.edges)
    weight = table.columns.find(None, WEIGHTS, "the attribute's name")
    default = str(graph.own.attributes.get("edgedefault") == "directed").lower()
    ways = {edge.attributes.get("directed", default) in ("true", "1") for edge in graph.edges}
    if len(ways) > 1 and not reading.directed:
        raise InvalidArgumentError(
            f"{document.path} mixes directed and undirected edges; --directed takes all as one-way"
        )
    pairs, weights = [], []
    for edge, row in zip(graph.edges, table, strict=True):
        ends = edge.attributes["source"], edge.attributes["target"]
        if unknown := [end for end in ends if end not in ids]:
            raise InvalidArgumentError(
                f"{document.path}, line {edge.line}: there is no node {unknown[0][:80]!r}"
                + (f" in {reading.features}" if reading.features else "")
            )
        pairs.append([ids[end] for end in ends])
        if weight is not None:
            advice = "give it one, or give the key a default"
            mark = reading.decimal or "."
            weights += numbers_in(row, [weight], mark, table.columns, advice, " to ".join(ends))
    edge_index = np.array(pairs, np.int64).reshape(-1, 2).T
    given = None if weight is None else np.array(weights, np.float32)
    return joined(
        nodes, edge_index, given, bool(reading.directed) or True in ways, str(document.path)
    )
