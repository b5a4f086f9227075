"""The flags that several commands share. Nothing here imports torch until it is called.

A command takes a whole group by naming its class, as in ``def check(data: DataSet, model: Model)``;
`running.command` turns each field into a flag.
"""

from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from walkwise._errors import InvalidArgumentError

if TYPE_CHECKING:
    from torch import nn

    from walkwise._io.items import Source
    from walkwise._io.options import Reading

_DATA = (
    "A table of SMILES, an SDF file, a TU folder, an edge list, a GraphML or .npz file, or the "
    "name of a PyG data set."
)


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


def _reading(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Reading the data")


def _model(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="The model")


@dataclass(frozen=True)
class DataSet:
    """DATA, and how to read it."""

    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA)]
    smiles_column: Annotated[str | None, _reading("The column of SMILES.", "NAME")] = None
    label_column: Annotated[str | None, _reading("The column of labels.", "NAME")] = None
    name_column: Annotated[str | None, _reading("The column of names.", "NAME")] = None
    sheet: Annotated[str | None, _reading("The sheet of a workbook.", "NAME")] = None
    delimiter: Annotated[str | None, _reading("What separates the columns.", "CHAR")] = None
    decimal: Annotated[str | None, _reading("The decimal mark, . or ,", "CHAR")] = None
    encoding: Annotated[str | None, _reading("The text encoding, such as cp1252.", "NAME")] = None
    featuriser: Annotated[
        str | None,
        _reading(
            "Your function that makes a graph of a molecule, in place of PyG's from_smiles. "
            "This runs that file.",
            "FILE.py:NAME",
        ),
    ] = None
    features: Annotated[Path | None, _reading("The node table of an edge list.", "FILE")] = None
    edge_columns: Annotated[
        str | None, _reading("The columns of an edge list.", "FROM,TO[,WEIGHT]")
    ] = None
    feature_columns: Annotated[
        str | None, _reading("The columns or attributes that are node features.", "NAMES")
    ] = None
    task: Annotated[
        Task | None, _reading("Read labels for classification or regression.", "KIND")
    ] = None
    node_labels: Annotated[
        str | None, _reading("Names for a TU data set's node labels, such as C,N,O.", "NAMES")
    ] = None
    directed: Annotated[
        bool, _reading("Keep the edges of an edge list one-way.", None, "--directed")
    ] = False
    root: Annotated[Path | None, _reading("Where PyG keeps its data sets.", "FOLDER")] = None

    @property
    def reading(self) -> "Reading":
        from walkwise._io.options import Reading

        flags = {field.name: getattr(self, field.name) for field in fields(DataSet)[1:]}
        given = {name: value for name, value in flags.items() if value not in (None, False)}
        if self.task:
            given["task"] = self.task.value
        return Reading(**given)

    def open(self, *, labels: bool = False) -> "Source":
        from walkwise._io.sources import open_source

        return open_source(self.data, self.reading, labels=labels)


@dataclass(frozen=True)
class Model:
    """The user's model, and its weights."""

    model: Annotated[
        str,
        _model(
            "A module, or a class or function that builds one; or a folder from `walkwise train`. "
            "This runs that file, so use only files that you trust.",
            "FILE.py:NAME",
            "--model",
        ),
    ]
    weights: Annotated[
        Path | None, _model("A safetensors file, or a torch or Lightning checkpoint.", "FILE")
    ] = None
    allow_pickle: Annotated[
        bool,
        _model("Load a whole pickled model, which can run any code.", None, "--allow-pickle"),
    ] = False

    def load(self, source: "Source") -> "tuple[nn.Module, Source]":
        """The model, and the source with its features in the order that the model takes."""
        from walkwise._io.features import matched
        from walkwise._io.models import load_model

        model = load_model(self.model, self.weights, allow_pickle=self.allow_pickle)
        return model, matched(source, model)


Target = Annotated[
    str | None,
    typer.Option(
        metavar="T",
        help="The output column to explain, or the name of its class. Without it: the predicted "
        "class, minus the mean of the others.",
    ),
]
Rule = Annotated[
    str | None,
    typer.Option(
        metavar="R",
        help="paper, gradient, or a γ rule such as gamma=0.5 or gamma=1,head=0.1 (the default).",
    ),
]
Output = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="The position or key to take, if the model returns several."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides all that is random.")]


@dataclass(frozen=True)
class Graphs(DataSet):
    """A data set and a choice from it, or else one molecule."""

    data: Annotated[str, typer.Argument(metavar="DATA", help=_DATA, show_default=False)] = ""
    graph: Annotated[
        str | None, typer.Option(metavar="I", help="The graph's position from 0, or its name.")
    ] = None
    smiles: Annotated[
        str | None, typer.Option("--smiles", metavar="SMILES", help="A molecule, in place of DATA.")
    ] = None

    def open(self, *, labels: bool = False) -> "Source":
        if bool(self.data) == (self.smiles is not None):
            raise InvalidArgumentError("give either DATA, or one molecule with --smiles")
        if self.smiles is None:
            return super().open(labels=labels)
        from walkwise._io.molecules import Entry, molecule_source

        entries = [Entry(1, self.smiles.strip())]
        return molecule_source(
            Path("--smiles"), self.reading, entries.__iter__, labelled=None, needs_label=False
        )


@dataclass(frozen=True)
class Question:
    """What to explain, and how."""

    target: Target = None
    contrast: Annotated[
        bool, typer.Option("--contrast", help="With --target: subtract the mean of the others.")
    ] = False
    index: Annotated[
        str | None,
        typer.Option(metavar="NODE", help="For a node-level model: the node to explain."),
    ] = None
    rule: Rule = None
    output: Output = None
    edge_features: Annotated[
        bool, typer.Option("--edge-features", help="Give relevance to edge features too.")
    ] = False
    freeze: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE", help="A submodule that counts as a constant. Repeatable."),
    ] = None


Link = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", help="For a model that takes edge_label_index: the link to explain."
    ),
]
