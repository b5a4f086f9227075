"""The command, the code in the docs, and the benchmark."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import walkwise as ww
from benchmarks import paper, scale, speed, workloads
from benchmarks.baselines import ForwardHook
from walkwise._cli.main import app

ROOT = Path(__file__).resolve().parents[1]


def test_the_demo_finds_the_planted_motif(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0
    assert int(re.search(r"new graphs: (\d+)%", result.stdout)[1]) >= 95
    assert re.search(r" 1 +20 21 22 23 24 +the planted motif +\+", result.stdout)
    assert (tmp_path / "walkwise-demo" / "picture.png").read_bytes().startswith(b"\x89PNG")
    assert "the house" in (tmp_path / "walkwise-demo" / "report.html").read_text("utf-8")


def test_help_does_not_wait_for_torch():
    code = "import sys, walkwise._cli.main; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in (*ww.__all__, *(name for name in vars(ww.Relevance) if name[0] != "_")):
        assert re.search(rf"`(ww\.)?{name}\b", reference), name
    assert all(getattr(ww, name) for name in ww.__all__)


@pytest.mark.parametrize("page", ["README.md", "docs/models.md", "docs/search.md"])
def test_the_code_in_the_docs_runs(page, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {"__name__": "__main__"}
    try:
        exec(compile("\n".join(blocks), page, "exec"), names)
    finally:
        ww.register_rule("aten.cumsum", None)
    rel = names["rel"]
    assert rel.subgraph(range(len(rel.nodes()))) == pytest.approx(rel.total, rel=1e-4)
    assert "Relevance over" in capsys.readouterr().out


def test_the_benchmark_runs_without_the_papers_files(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(paper, "PAPER", tmp_path / "absent")
    monkeypatch.setattr(speed, "POSTER", workloads.POSTER[:1])
    monkeypatch.setattr(speed, "NAIVE_WALKS", 2)
    monkeypatch.setattr(
        sys, "argv", ["speed", "--rounds", "1", "--figure", str(tmp_path / "a.png")]
    )
    speed.main()
    out = capsys.readouterr().out
    assert "generated" in out
    assert re.search(r"BA-2motif .* GIN-3 .* \d+\*", out)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_the_naive_baseline_sums_to_the_forward_hook():
    work = workloads.paper_workload("gin-3-ba2motif")
    hook = ForwardHook(work.hops, work.inputs[0].to(torch.float64), work.edge_index, 0)
    (nodes,) = workloads.connected_sets(work.edge_index, 4, 1)
    assert hook.naive_subgraph(nodes) == pytest.approx(hook.subgraph(nodes), rel=1e-9)


def test_the_benchmark_of_scale_runs_without_the_papers_files(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(paper, "PAPER", tmp_path / "absent")
    tables = [name for name in scale.TABLES if name != "large"]  # which starts three processes
    scale.main(["--nodes", "2000", "--molecules", "20", "--rounds", "1", "--only", *tables])
    assert capsys.readouterr().out.count("┏") == len(tables)


def test_it_works_with_numba_switched_off():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    run = [sys.executable, "-c", code + "rel.order(), rel.top_subgraphs(2)"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert "Relevance over" in subprocess.check_output(run, env=environment, text=True)
