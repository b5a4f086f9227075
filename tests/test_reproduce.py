"""The command that reproduces the paper's evaluation of α."""

import re

import pytest

from benchmarks import paper, reproduce

needs_data = pytest.mark.skipif(
    not paper.PAPER.is_dir(), reason="the paper's data is absent; set WALKWISE_DATA"
)


def test_without_the_data_it_says_what_to_set(monkeypatch, tmp_path):
    monkeypatch.setattr(paper, "PAPER", tmp_path / "absent")
    with pytest.raises(SystemExit, match="WALKWISE_DATA"):
        reproduce.main([])


@needs_data
def test_it_prints_each_table_and_draws_the_figure(tmp_path, capsys):
    reproduce.main(["--graphs", "10", "--figure", str(tmp_path / "a.png")])
    out = capsys.readouterr().out
    assert len(re.findall(r"^ [01]\.\d\d ", out, re.MULTILINE)) == 3 * 21
    assert len(re.findall(r"\d\*", out)) == 2 * 10
    assert "nan" not in out
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@needs_data
def test_mutag_meets_the_published_curves():
    table = {name: values[[0, 10]] for name, values in reproduce.published().items()}
    columns, count, _ = reproduce.measure("mutag", table)
    assert count == 188
    for column in columns:
        assert column.ours == pytest.approx(column.theirs, rel=0.01), column.title
