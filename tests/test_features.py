"""A model from `train` gets its features by name, or refuses by name."""

import json
import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from tests.test_commands import near, record, run
from walkwise._io.sources import open_source

SMALL = "--out m --layers 1 --hidden 4 --epochs 2"
TABLES = "edges.csv --features nodes.csv"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def nodes():
    ids = np.arange(20)
    table = pd.DataFrame({"id": ids, "a": ids % 2, "b": 3 + np.cos(ids), "never": 0})
    table.assign(label=ids % 2).to_csv("nodes.csv", index=False)
    pd.DataFrame({"source": ids[:-1], "target": ids[1:]}).to_csv("edges.csv", index=False)
    run(f"train {TABLES} {SMALL}")
    return table


@pytest.mark.parametrize(
    "command",
    [
        "explain --index 3",
        "check --index 3",
        "evaluate --index 3 --alphas 0",
    ],
)
def test_the_order_of_the_columns_changes_nothing(nodes, command):
    line = f"{command} {TABLES} --model m"
    expected = record(line)
    nodes[["id", "never", "b", "a"]].to_csv("nodes.csv", index=False)
    assert record(line) == expected


def test_other_columns_are_named(nodes):
    line = f"explain {TABLES} --model m --index 3 --json"
    expected = record(line)["output"]
    nodes.assign(never=1, new=5)[["id", "new", "a", "b", "never"]].to_csv("nodes.csv", index=False)
    result = run(line)
    assert json.loads(result.stdout)["output"] == near(expected)
    assert "not trained on 'new'" in result.stderr
    nodes.rename(columns={"b": "c"}).to_csv("nodes.csv", index=False)
    assert "trained on 'b', which the data lacks" in run(line, status=2).stderr
    nodes[["id", "b", "a", "a", "never"]].to_csv("nodes.csv", index=False)
    assert "several features are called 'a'" in run(line, status=2).stderr
    nodes.to_csv("nodes.csv", index=False, header=False)
    assert "does not name its own" in run(f"{line} --name-column 1").stderr


def write_tu(folder, graphs):
    """Each graph is one edge, given as its two node labels."""
    Path(folder).mkdir()
    pairs = np.arange(1, 2 * len(graphs) + 1).reshape(-1, 2)
    parts = {
        "A": np.r_[pairs, pairs[:, ::-1]],
        "graph_indicator": np.arange(1, len(graphs) + 1).repeat(2),
        "node_labels": np.ravel(graphs),
        "graph_labels": np.arange(len(graphs)) % 2,
    }
    for part, array in parts.items():
        np.savetxt(f"{folder}/t_{part}.txt", array, "%d", ",")


def logit(columns):
    """Of one edge whose nodes have these columns of the training set's one-hot code."""
    model = runpy.run_path("m/model.py")["model"]
    return near(model(torch.eye(4)[columns], torch.tensor([[0, 1], [1, 0]]))[0, 1].item())


def test_tu_labels_go_by_their_numbers_and_new_ones_are_refused():
    write_tu("old", [(0, 1), (1, 3)] * 10)
    write_tu("new", [(1, 3), (1, 4), (1, 2)])  # Its code is as wide, but starts at 1.
    run(f"train old {SMALL}")
    assert run("explain old --model m --graph 1").stderr == ""
    line = "explain new --model m --target 1 --graph"
    result = run(f"{line} 0 --json")
    assert json.loads(result.stdout)["output"] == logit([1, 3])
    assert "matched by their numbers" in result.stderr
    assert "trained without 'node label 4'" in run(f"{line} 1", status=2).stderr
    assert "trained without 'node label 2'" in run(f"{line} 2", status=2).stderr
    found = record("fragments new --model m --target 1 --out f.csv")
    assert [row["index"] for row in found["skipped"]] == [1, 2]
    (edge,) = (fragment for fragment in found["fragments"] if fragment["size"] == 2)
    assert edge["mean_relevance"] == near(json.loads(result.stdout)["total"])


def test_tu_labels_go_by_their_names_if_both_sides_have_them():
    write_tu("old", [(0, 1), (2, 3)] * 10)
    write_tu("new", [(0, 1), (0, 2)])
    run(f"train old {SMALL} --node-labels C,O,Cl,N")
    line = "explain new --model m --target 1 --node-labels N,C,S --graph"
    result = run(f"{line} 0 --json")
    assert (json.loads(result.stdout)["output"], result.stderr) == (logit([3, 0]), "")
    assert "trained without 'node label S'" in run(f"{line} 1", status=2).stderr


def test_the_graphs_of_a_graphml_file_agree_on_the_order():
    writer = nx.GraphMLWriter()
    for attributes in ({"a": 1.0, "b": 2.0}, {"b": 2.0, "a": 1.0}):
        graph = nx.path_graph(2)
        graph.add_nodes_from(graph, **attributes)
        writer.add_graph_element(graph)
    writer.dump("two.graphml")
    source = open_source("two.graphml")
    assert [feature.name for feature in source.features] == ["a", "b"]
    assert [item.data.x[0].tolist() for item in source] == [[1, 2], [1, 2]]
