"""Gives a model from `train` the features that it was trained on, by their names."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from walkwise._errors import InvalidArgumentError, WalkwiseWarning
from walkwise._io.columns import listed
from walkwise._io.items import Feature, Item, Row, Skipped, Source


def stored(features: Sequence[Feature] | None, xs: Iterable[torch.Tensor]) -> dict[str, Any]:
    """For `walkwise_info`. A node label that no node has gets no name, as it was never learnt."""
    if features is None:
        return {"feature_names": None, "node_labels": None}
    occurs = torch.stack([x.ne(0).any(0) for x in xs]).any(0).tolist()
    known = [f if seen or not f.one_hot else None for f, seen in zip(features, occurs, strict=True)]
    labels = [f and f.label for f in known]
    return {
        "feature_names": [f and f.name for f in known],
        "node_labels": labels if any(labels) else None,
    }


def matched(source: Source, model: object) -> Source:
    """The source with its features in the model's order, if the model has their names."""
    info = getattr(model, "walkwise_info", None)
    if not isinstance(info, dict) or not (wanted := info.get("feature_names")):
        return source
    if (features := source.features) is None:
        _warn(
            f"the model was trained on the features {_listed(wanted)}; this data does not name "
            "its own, so they are taken to be those, in that order"
        )
        return source
    given: list[str | None] = [feature.name for feature in features]
    labels, one_hot = info.get("node_labels"), any(feature.one_hot for feature in features)
    if by_label := bool(labels) and any(feature.label for feature in features):
        wanted = [_called(*pair) for pair in zip(wanted, labels or (), strict=True)]
        given = [_called(feature.name, feature.label) for feature in features]
    if given == wanted:
        return source

    counts = Counter(filter(None, given)) | Counter(filter(None, wanted))
    if repeated := [name for name in filter(None, wanted) if counts[name] > 1]:
        raise InvalidArgumentError(
            f"several features are called {repeated[0]!r}, so they cannot be matched with the "
            "model's; give each a name of its own"
        )
    places, needed = {name: at for at, name in enumerate(given)}, set(wanted)
    missing = [name for name in wanted if name and name not in places]
    if lacking := [name for name in missing if not (one_hot and Feature(name).one_hot)]:
        raise InvalidArgumentError(
            f"the model was trained on {_listed(lacking)}, which the data lacks; its features are "
            f"{_listed(given)}. Add or rename the columns (a category that no node has needs a "
            "column of zeros), or choose them with --feature-columns"
        )
    extra = [at for at, name in enumerate(given) if name not in needed]
    unknown = {at: str(given[at]) for at in extra if features[at].one_hot}
    if unused := [given[at] for at in extra if at not in unknown]:
        _warn(f"the model was not trained on {_listed(unused)}, so that is left out")
    # The same span of labels is no cause to warn, though its gaps count as unknown.
    if not by_label and (missing or (unknown and len(given) != len(wanted))):
        _warn(
            "the data has other node labels than the model was trained on. They are matched by "
            "their numbers, which is right only if both data sets number them alike; to match "
            "them by name, pass --node-labels here and to train"
        )
    columns = [places.get(name, -1) for name in wanted]
    return replace(source, build=_Reordered(source.build, columns, unknown), features=None)


@dataclass(frozen=True)
class _Reordered:
    """`columns` has −1 for zeros. A graph with a label in `unknown` is skipped."""

    build: Callable[[Row], Item | Skipped]
    columns: list[int]
    unknown: dict[int, str]

    def __call__(self, row: Row) -> Item | Skipped:
        if isinstance(item := self.build(row), Skipped):
            return item
        x = item.data.x
        if new := [name for at, name in self.unknown.items() if x[:, at].any()]:
            cause = f"the model was trained without {listed(new)}"
            return Skipped(row.index, row.line, item.name, cause)
        item.data.x = torch.cat([x, x.new_zeros(len(x), 1)], 1)[:, self.columns]
        return item


def _called(name: str | None, label: str | None) -> str | None:
    return Feature.of_label(label).name if label else name


def _listed(names: Iterable[str | None]) -> str:
    return listed([name for name in names if name])


def _warn(message: str) -> None:
    warnings.warn(message, WalkwiseWarning, stacklevel=3)
