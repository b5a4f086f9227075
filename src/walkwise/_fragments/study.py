"""One run of `fragments`: what is explained, what is looked for, and what came of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from walkwise._errors import InvalidArgumentError
from walkwise._extras import require
from walkwise._fragments import summary
from walkwise._fragments.job import Finder, Matches
from walkwise._fragments.subgraphs import Connected
from walkwise._io.items import Source
from walkwise.batch._explainer import Explainer
from walkwise.batch._folder import Result, manifest
from walkwise.batch._jobs import Overview
from walkwise.batch._runner import run
from walkwise.batch._work import BATCH_SIZE, Work

DEFAULT_SIZE = 4
_PART_SIZE = {True: 2000, False: 500}  # Other graphs have many more matches than molecules.


class Settings(NamedTuple):
    """What a resumed run may change."""

    fewest: int | None = None
    seed: int = 0
    batch_size: int = BATCH_SIZE
    ray: str | None = None


def finder(source: Source, smarts: Sequence[str], size: int | None) -> Finder:
    if not source.molecules:
        if smarts:
            raise InvalidArgumentError(
                "--smarts needs molecules, from SMILES or SDF; without it, this data set's "
                "connected subgraphs are listed"
            )
        return Connected(size or DEFAULT_SIZE)
    require("Finding fragments", "rdkit")
    from walkwise._fragments.molecules import Discovered, Given

    if smarts and size:
        raise InvalidArgumentError("--smarts and --size each choose the fragments; give only one")
    if smarts:
        return Given(tuple(dict.fromkeys(smarts)))
    return Connected(size) if size else Discovered()


def with_target(model: nn.Module, source: Source, options: Mapping[str, Any]) -> Explainer:
    """Each graph's own predicted class would mix signs, so all get the same target."""
    if options["target"] is not None:
        return Explainer(model, options)
    trial = Explainer(model, {**options, "target": 0})
    (item, _), *_ = Work(source.build, trial, Overview(), 1).probe(source.rows())
    if (columns := trial.columns(item)) > 2:
        raise InvalidArgumentError(
            f"the model has {columns} outputs; choose one with --target, from 0 to {columns - 1}"
        )
    return trial if columns == 1 else Explainer(model, {**options, "target": 1, "contrast": True})


def explained_value(options: Mapping[str, Any], classes: Sequence[str] | None) -> str:
    target = options["target"]
    name = f"output {target}"
    if classes and 0 <= target < len(classes):
        name = f"class {classes[target]}" + (f" ({name})" if classes[target] != str(target) else "")
    return f"{name} against the rest" if options["contrast"] else name


@dataclass(frozen=True)
class Study:
    """A finished run, and its summary.

    Attributes:
        fragments: Given patterns in their order, or found ones by falling score.
        found: How many different fragments had a match.
        fewest: The number of molecules that a found fragment needs to be listed.
    """

    source: Source
    explainer: Explainer
    result: Result
    fragments: list[summary.Fragment]
    given: bool
    found: int
    fewest: int
    seed: int

    @property
    def things(self) -> str:
        return "molecules" if self.source.molecules else "graphs"

    @property
    def facts(self) -> dict[str, Any]:
        kept = manifest(self.result.folder)
        names = "rule", "target", "contrast", "weights", "input", "rows", "graphs"
        return {name: kept[name] for name in names} | {"seed": self.seed}


@contextmanager
def study(
    explainer: Explainer,
    source: Source,
    find: Finder,
    folder: Path,
    settings: Settings,
    advance: Callable[[int], None] = lambda _: None,
) -> Iterator[Study]:
    """No other run can change the folder while the study is open."""
    fewest, seed, batch_size, ray = settings
    work = Work(source.build, explainer, Matches(find), batch_size)
    part_size = _PART_SIZE[not isinstance(find, Connected)]
    with run(work, source, folder, part_size, ray, advance) as result:
        counts = summary.count_molecules(folder)
        fewest = fewest or min(max(result.graphs // 200, 1), 100)
        given = [("smarts", pattern) for pattern in getattr(find, "patterns", ())]
        fragments = summary.summarise(folder, given or summary.frequent(counts, fewest), seed)
        if not given:
            fragments.sort(key=lambda fragment: -fragment.score)
        yield Study(source, explainer, result, fragments, bool(given), len(counts), fewest, seed)
