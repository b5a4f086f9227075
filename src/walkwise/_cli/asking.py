"""Puts the question of a command line to the library."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from walkwise._api.calling import pick_output
from walkwise._api.relevance import Relevance
from walkwise._cli.nodes import Nodes
from walkwise._cli.options import Question
from walkwise._cli.parsing import class_names, parse_output, parse_rule, parse_target
from walkwise._drawing.names import printable, shortened
from walkwise._errors import InvalidArgumentError
from walkwise._io.casts import cast, first_that_fits, number_like
from walkwise._io.items import Item

T = TypeVar("T")

# The link is asked for this many times, so that a model that ignores it shows by its rows.
_LINK_COPIES = 3


class Asking:
    """One model, and the options for `explain` that hold for all graphs."""

    def __init__(self, model: nn.Module, question: Question) -> None:
        self.model, self.classes = model, class_names(model)
        self.options: dict[str, Any] = {
            "target": parse_target(question.target, self.classes),
            "contrast": question.contrast or None,
            "rule": parse_rule(question.rule),
            "output": parse_output(question.output),
            "edge_features": question.edge_features,
            "freeze": question.freeze or (),
        }
        self._like = number_like(model)

    def with_types_that_fit(self, work: Callable[[Data], T], data: Data) -> T:
        """Floats take the model's precision. Integers become floats if it fails on them."""
        return first_that_fits(lambda floats: work(cast(data, self._like, floats)))[1]

    def one(self, call: Callable[..., T], item: Item, index: int | None, link: list[int]) -> T:
        """`call` is `explain`, or takes what that takes."""
        data = item.data
        if link:
            data = copy.copy(data)
            data.edge_label_index = torch.tensor([link] * _LINK_COPIES).t()

        def output(result: Any) -> Tensor:
            out = pick_output(result, self.options["output"])
            if link and out.shape[:1] != (_LINK_COPIES,):
                raise InvalidArgumentError(
                    "--link needs a model whose forward takes edge_label_index, and returns one "
                    "row for each of its links"
                )
            if index is not None and out.shape[:1] != (data.num_nodes,):
                raise InvalidArgumentError(
                    f"--index needs an output for each of the {data.num_nodes} nodes, but the "
                    f"model's has the shape {list(out.shape)}; for a whole graph, leave it out"
                )
            return out

        options = self.options | {"output": output, "index": 0 if link else index}
        return self.with_types_that_fit(lambda typed: call(self.model, typed, **options), data)


class Subject:
    """The graph that is explained, and the node or link in it."""

    def __init__(self, item: Item, index: str | None, link: str | None) -> None:
        self.item, self.nodes = item, Nodes(item)
        self.index = None if index is None else self.nodes.one(index, "--index")
        self.link = [] if link is None else self.nodes.several(link, "--link")
        if link is not None and (index is not None or len(self.link) != 2):
            raise InvalidArgumentError("--link takes two nodes, as A,B, and goes without --index")

    def record(self, rel: Relevance, classes: list[str] | None) -> dict[str, Any]:
        columns = rel.target.unique().tolist()
        target = columns[0] if len(columns) == 1 else None
        ends = self.link if self.index is None else [self.index]
        return {
            "graph": {"index": self.item.index, "name": self.item.name, "smiles": self.item.smiles},
            "explained": {"nodes": ends, "names": [*map(self.nodes.name, ends)]} if ends else None,
            "target": target,
            "class": classes[target] if classes and target is not None else None,
            "rule": str(rel.rule),
            "depth": rel.depth,
            "output": rel.output,
            "total": rel.total,
        }

    def title(self, record: dict[str, Any]) -> str:
        item, parts = self.item, []
        if self.link:
            parts.append(f"link {self.nodes.listed(self.link, ' → ')}")
        elif self.index is not None:
            parts.append(f"node {self.nodes.listed([self.index])}")
        if record["class"] is not None:
            parts.append(f"class {record['class']}")
        elif record["target"] is not None:
            parts.append(f"target {record['target']}")
        name = f"Graph {item.index}" if item.name == str(item.index) else shortened(item.name, 80)
        return printable(f"{name}: {', '.join(parts)}" if parts else name)
