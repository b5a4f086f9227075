"""How a data set is read. It imports no torch, so that `--help` can use it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Reading:
    """What the files themselves may leave open. Each field is a flag, with dashes.

    Attributes:
        smiles_column: Columns go by their header, in any case, or by their number from 1.
        label_column: The column, SDF field or GraphML attribute to predict.
        name_column: The names of the molecules, or of the nodes in a feature table.
        sheet: The sheet of a workbook.
        delimiter: One character, or "tab" or "space".
        decimal: "." or ",".
        encoding: Any that Python knows.
        featuriser: "FILE.py:NAME", or the function itself.
        features: The feature table of an edge list.
        node_labels: Comma-separated names of the node categories, one for each column of `x`.
        directed: Whether an edge list's edges go one way only.
        root: The folder for PyG's data sets.
        edge_columns: "SOURCE,TARGET" or "SOURCE,TARGET,WEIGHT".
        feature_columns: Comma-separated columns or attributes that make up `x`, in order.
        task: "classification" or "regression".
    """

    smiles_column: str | None = None
    label_column: str | None = None
    name_column: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    featuriser: str | Callable[[Any], Any] | None = None
    features: Path | None = None
    node_labels: str | None = None
    directed: bool | None = None
    root: Path | None = None
    edge_columns: str | None = None
    feature_columns: str | None = None
    task: str | None = None
