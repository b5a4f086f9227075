"""The tutorials run as they are written, and the reference lists every flag."""

import json
import re
import shlex
import sys
from itertools import product
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from walkwise._cli.main import app

DOCS = Path(__file__).resolve().parents[1] / "docs"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a page's blocks in order. Returns its Python names, and what each command printed."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(page):
        names, printed = {"__name__": "__main__"}, []
        for language, block in re.findall(
            r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S
        ):
            if file := re.match(r"# (\w+\.py)\n", block):
                Path(file[1]).write_text(block)
            elif language == "python":
                sys.path_importer_cache.pop(str(tmp_path), None)
                exec(compile(block, page, "exec"), names)
            else:
                for program, *arguments in map(shlex.split, block.splitlines()):
                    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                    assert (program, result.exit_code) == ("walkwise", 0), result.stderr
                    assert "Warning" not in result.stderr
                    printed.append(result.stdout)
        return names, printed

    yield run
    for name in ("net", "mules", "mules.model"):
        sys.modules.pop(name, None)


def test_the_tutorial_for_molecules(follow, tmp_path):
    stems = ["C", "CCC", "CC(C)C", "c1ccccc1", "C1CCCCC1", "c1ccncc1", "COCC", "ClCC"]
    ends = {"C(=O)O": 0, "CC(=O)O": 0, "C": 1, "CF": 1, "CN": 1}
    rows = [(stem + end, ends[end]) for stem, end in product(stems, ends)]
    table = pd.DataFrame(rows, columns=["smiles", "p_np"]).assign(name=lambda t: "m" + t.smiles)
    table.rename_axis("num").to_csv(tmp_path / "BBBP.csv")

    names, printed = follow("molecules.md")
    (acid,) = json.loads(printed[-1])["subgraphs"]
    assert acid["relevance"] == pytest.approx(names["rel"].subgraph(names["acid"]), rel=1e-5)
    assert re.search(r"-\S+ +C10, O11, O12", printed[2])  # Acids speak against class 1.
    assert pd.read_csv("acids.csv").molecules.tolist() == [16]
    for name in ("molecule.png", "molecule.html", "fragments.html", "aspirin.svg", "aspirin.html"):
        assert Path(name).stat().st_size > 1000


def test_the_tutorial_for_nodes(follow):
    names, (_, searched, asked) = follow("nodes.md")
    assert re.search(r"Top walks.*\n.*\n +\+\S+ +acct-007 → .*acct-200", searched)
    reported, other = json.loads(asked)["subgraphs"]
    assert reported["relevance"] == pytest.approx(names["rel"].subgraph([7], alpha=1), rel=1e-5)
    assert reported["relevance"] > 10 * abs(other["relevance"])
    assert "acct-007" in Path("acct-200.html").read_text("utf-8")


def test_the_example_of_a_sentence(follow):
    _, (_, printed) = follow("pictures.md")
    assert re.search(r"class 1\n.*\n +\+\S+ +very, good", printed, re.S)
    assert "good" in Path("sentence.html").read_text("utf-8")
    assert Path("sentence.png").read_bytes().startswith(b"\x89PNG")


def test_the_tutorial_for_pyg(follow):
    names, _ = follow("pyg.md")
    assert names["rel"].total == pytest.approx(names["rel"].output, rel=1e-4)
    assert 8 in names["explanation"].get_explanation_subgraph().n_id
    assert Path("node-8.png").read_bytes().startswith(b"\x89PNG")


def test_the_reference_has_every_flag_and_no_other():
    def flags(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    shared, *sections = re.split(r"\n## `(\w+)`\n", (DOCS / "commands.md").read_text("utf-8"))
    pages = dict(zip(sections[::2], sections[1::2], strict=True))
    commands = typer.main.get_command(app).commands
    assert pages.keys() == commands.keys()
    real = {
        name: flags(" ".join(flag for parameter in command.params for flag in parameter.opts))
        for name, command in commands.items()
    }
    assert flags(shared + "".join(pages.values())) <= {"--help", "--version"}.union(*real.values())
    pages["fragments"] += (DOCS / "fragments.md").read_text("utf-8")
    for name in commands:
        assert real[name] - flags(shared + pages[name]) == set(), name
