"""`train`: what it learns, what it reports, and the folder that it writes."""

import json
import random
import re
import runpy
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import from_smiles

from tests.test_commands import near, record, run
from walkwise._cli.fitting import Examples, Settings, fit, split

STEMS = ["C", "CC", "CCC", "CC(C)C", "c1ccccc1", "C1CCCCC1", "c1ccncc1", "COC", "FC", "NC"]
ENDS = ["Cl", "CCl", "C(C)Cl", "O", "CO", "C(C)O", "C", "N"]
SMILES = [stem + end for stem, end in product(STEMS, ENDS)]
QUICK = "train mols.csv --out m --layers 1 --hidden 4 --epochs 1"


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(lambda smiles: "toxic" if "Cl" in smiles else "safe")


def write(label, smiles=SMILES):
    pd.DataFrame({"smiles": smiles, "label": map(label, smiles)}).to_csv("mols.csv", index=False)


@pytest.mark.parametrize("arch", ["gin", "gcn"])
def test_it_learns_a_rule_that_the_explanation_then_shows(arch):
    write(lambda smiles: "toxic" if "Cl" in smiles else "safe", [*SMILES, "C1CC"])
    info = record(f"train mols.csv --out new/m --arch {arch} --layers 2 --hidden 16 --epochs 80")
    assert info["scores"] == {"accuracy": 1.0, "baseline": 5 / 8}
    assert (info["classes"], info["skipped"]) == (["safe", "toxic"], 1)

    line = "explain --smiles OCCCCCCl.[U] --target toxic --model"  # Training saw no uranium.
    found = record(f"{line} new/m")
    assert (found["target"], found["class"]) == (1, "toxic")
    assert found["output"] > 0
    assert found["total"] == pytest.approx(found["output"], rel=0.15)
    assert found["node_names"][torch.tensor(found["node_relevance"]).argmax()] in ("C5", "Cl6")
    assert record(f"{line} new/m/model.py:model") == found
    assert record(f"{line} new/m/model.py:model --weights new/m/weights.safetensors") == found

    assert not re.search(r"(import|from) walkwise", Path("new/m/model.py").read_text("utf-8"))
    model, data = runpy.run_path("new/m/model.py")["model"], from_smiles("OCCCCCCl.[U]")
    assert model(data.x, data.edge_index)[0].tolist() == near([-found["output"], found["output"]])


@pytest.mark.parametrize("constant", [0, 1000])
def test_a_regression_predicts_in_the_labels_units(constant):
    write(lambda smiles: constant + 10.5 * smiles.count("Cl") - 7.25 * smiles.count("O"))
    result = run("train mols.csv --out m --task regression --layers 1 --epochs 150 --json")
    scores = json.loads(result.stdout)["scores"]
    assert scores["rmse"] < scores["baseline"] / 4
    assert ("bias=absorb" in result.stderr) == bool(constant)
    found = record("explain --smiles CCCCl --model m")
    assert found["output"] == pytest.approx(constant + 10.5, abs=2)
    assert found["total"] == near(found["output"])


def test_the_scored_graphs_play_no_part_in_training():
    edges = torch.tensor([[0, 1], [1, 0]])
    graphs = [Data(torch.randn(2, 3), edges, y=torch.tensor([at % 2])) for at in range(60)]
    settings, classes = Settings("gin", 1, 8, 5, 0), ["a", "b"]
    parts = split(Examples(graphs, classes), 0)
    assert sorted(torch.cat(parts).tolist()) == list(range(60))
    first = fit(Examples(graphs, classes), settings)
    right = [first(graphs[at].x, edges).argmax() == at % 2 for at in parts.test]
    assert first.walkwise_info["scores"]["accuracy"] == near(float(sum(right)) / 6)
    for at in parts.test:
        graphs[at].x = 100 * torch.randn(2, 3)
    torch.testing.assert_close(
        fit(Examples(graphs, classes), settings).state_dict(), first.state_dict(), rtol=0, atol=0
    )


def test_nodes_without_a_label_are_left_out():
    values = [random.Random(at).uniform(-1, 1) for at in range(60)]
    labels = [None if at % 3 == 0 else 5 + 2 * (value > 0) for at, value in enumerate(values)]
    pd.DataFrame({"id": range(60), "a": values, "label": labels}).to_csv("nodes.csv", index=False)
    pd.DataFrame({"source": range(59), "target": range(1, 60)}).to_csv("edges.csv", index=False)
    info = record("train edges.csv --features nodes.csv --out m --epochs 2")
    assert (info["level"], sum(info["split"].values())) == ("node", 40)
    line = "explain edges.csv --features nodes.csv --model m --index 3 --target"
    assert record(f"{line} class:7")["target"] == 1
    assert "--target class:7" in run(f"{line} 7", status=2).stderr


def test_it_replaces_only_what_it_wrote():
    Path("m").mkdir()
    Path("m/notes.txt").write_text("mine")
    run(QUICK)
    before = Path("m/weights.safetensors").read_bytes()
    run(f"{QUICK} --seed 1")
    assert Path("m/weights.safetensors").read_bytes() != before
    assert Path("m/notes.txt").read_text() == "mine"
    for name in ("model.py", "weights.safetensors", "model.json"):
        path = Path("m", name)
        written = path.read_bytes()
        path.write_bytes(b"{}")
        assert "left alone" in run(QUICK, status=2).stderr
        assert path.read_bytes() == b"{}"
        path.write_bytes(written)
    assert "not a folder" in run(f"{QUICK} --out mols.csv/m", status=2).stderr


def test_a_later_format_and_other_features_are_refused():
    run(QUICK)
    Path("nodes.csv").write_text("id,a\nx,1\ny,2\n")
    Path("edges.csv").write_text("source,target\nx,y\n")
    result = run("check edges.csv --features nodes.csv --model m", status=2)
    assert "trained on 9 features for each node, and got 1" in result.stderr
    info = Path("m/model.json")
    info.write_text(json.dumps(json.loads(info.read_text()) | {"format": 2}))
    assert "has format 2" in run("check mols.csv --model m", status=2).stderr


@pytest.mark.parametrize(
    ("label", "count", "message"), [(lambda _: 1, 80, "all labels"), (len, 9, "at least 10")]
)
def test_data_that_can_teach_nothing_is_refused(label, count, message):
    write(label, SMILES[:count])
    assert message in run(QUICK, status=2).stderr
    assert not Path("m").exists()
