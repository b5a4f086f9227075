"""The summary as records, as CSV and as Parquet."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from walkwise._atomic import replacing
from walkwise._fragments.groups import GROUPS
from walkwise._fragments.study import Study
from walkwise._fragments.summary import Example, Fragment
from walkwise._io.writing import write_csv

FORMAT = 1

_NUMBERS = (
    "size",
    *("mean_relevance", "relevance_low", "relevance_high"),
    *("mean_touching", "touching_low", "touching_high"),
    *("effect", "effect_low", "effect_high"),
    "score",
)
COLUMNS = pa.schema(
    [
        ("fragment", pa.string()),
        ("kind", pa.string()),
        ("molecules", pa.int64()),
        ("matches", pa.int64()),
        *((name, pa.float64()) for name in _NUMBERS),
        ("smarts", pa.string()),
        ("examples", pa.string()),
        ("explained", pa.string()),
    ]
)


def smarts_of(fragment: Fragment) -> str | None:
    if fragment.kind == "group":
        return GROUPS[fragment.name]
    return fragment.name if fragment.kind == "smarts" else None


def label_of(example: Example) -> str:
    names = example.node_names
    return example.name if names is None else f"{example.name} ({', '.join(names)})"


def record(fragment: Fragment) -> dict[str, Any]:
    numbers = fragment.size, *fragment.inside, *fragment.touching, *fragment.effect, fragment.score
    return {
        "fragment": fragment.name,
        "kind": fragment.kind,
        "molecules": fragment.molecules,
        "matches": fragment.matches,
        **{name: n if n == n else None for name, n in zip(_NUMBERS, numbers, strict=True)},
        "smarts": smarts_of(fragment),
        "examples": [example._asdict() for example in fragment.examples],
    }


def write_table(path: Path, study: Study, explained: str) -> None:
    records = [
        record(f) | {"examples": "; ".join(map(label_of, f.examples)), "explained": explained}
        for f in study.fragments
    ]
    facts = json.dumps({"format": FORMAT, **study.facts})
    table = pa.Table.from_pylist(records, COLUMNS.with_metadata({"walkwise": facts}))
    if path.suffix.lower() == ".csv":
        write_csv(path, table.to_pydict())
    else:
        with replacing(path) as draft:
            pq.write_table(table, draft)
