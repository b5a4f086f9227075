"""`explain`, `check` and `evaluate`: the library's numbers, under the user's names."""

import dataclasses
import json
import os
import re
import runpy
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import from_smiles, to_undirected
from typer.testing import CliRunner

import walkwise as ww
from walkwise._cli.main import app
from walkwise._cli.options import DataSet
from walkwise._io.options import Reading

MODELS = """
import torch
from torch import nn
from torch_geometric import nn as gnn

class Net(nn.Module):
    def __init__(self, width=9, ending=None):
        super().__init__()
        self.convs = nn.ModuleList([gnn.GCNConv(width, 8), gnn.GraphConv(8, 8)])
        self.head = nn.Linear(8, 3)
        self.ending = ending or (lambda h: h)
        generator = torch.Generator().manual_seed(0)
        for weight in self.parameters():
            weight.data = 0.3 * torch.randn(weight.shape, generator=generator).add(0.1)

    def nodes(self, x, edge_index):
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return x

    def forward(self, x, edge_index, batch=None):
        return self.ending(self.head(gnn.global_add_pool(self.nodes(x, edge_index), batch)))

class ByNode(Net):
    def forward(self, x, edge_index):
        return self.head(self.nodes(x, edge_index))

class ByLink(Net):
    def forward(self, x, edge_index, edge_label_index):
        h = self.nodes(x, edge_index)
        return self.head(h[edge_label_index[0]] + 2 * h[edge_label_index[1]])[:, 0]

class Bonds(Net):
    def __init__(self):
        super().__init__(3)
        self.atoms, self.first = nn.Embedding(119, 3), gnn.GINEConv(nn.Linear(3, 3), edge_dim=3)
        for weight in (*self.atoms.parameters(), *self.first.parameters()):
            weight.data = torch.linspace(0, 1, weight.numel()).view_as(weight)

    def forward(self, x, edge_index, edge_attr):
        return super().forward(self.first(self.atoms(x[:, 0]), edge_index, edge_attr), edge_index)

def loud(out):
    print("from Python")
    return out

model, double, by_node, by_link, by_word = Net(), Net().double(), ByNode(2), ByLink(2), Net(2)
several = Net(ending=lambda out: {"hidden": -out, "logits": out})
unsupported = Net(ending=lambda out: out.cumsum(1))
failing = Net(ending=lambda out: {}["[red]oops"])
noisy = Net(ending=loud)
"""
SMILES = {"ethanol": "CCO", "[bold]acid": "OC(=O)c1cc[nH]c1C(=O)O", "bad": "C1CC", "salt": "[Na+]"}
ACID = "mols.csv --model models.py:model --graph 1"
ACCOUNTS = ["Ada", "Smith, J.", "[red]x[/red]", "0", "Eve", "Fay", "Gus"]
PATH = "edges.csv --features nodes.csv --model models.py:by_node"


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models.py").write_text(MODELS)
    pd.DataFrame({"name": [*SMILES], "smiles": [*SMILES.values()]}).to_csv("mols.csv", index=False)
    write_path(ACCOUNTS)
    return runpy.run_path("models.py")


def write_path(names):
    """Writes a path through these nodes, and returns the same as a `Data`."""
    x = torch.arange(1.0, 2 * len(names) + 1).view(-1, 2).cos()
    pd.DataFrame({"id": names, "a": x[:, 0], "b": x[:, 1]}).to_csv("nodes.csv", index=False)
    pd.DataFrame({"source": names[:-1], "target": names[1:]}).to_csv("edges.csv", index=False)
    ids = torch.arange(len(names))
    return Data(x=x, edge_index=to_undirected(torch.stack([ids[:-1], ids[1:]])))


def molecule(name="[bold]acid", dtype=torch.float):
    data = from_smiles(SMILES[name])
    return data.update({"x": data.x.to(dtype)})


def run(line, *more, status=0):
    result = CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def record(line, *more):
    return json.loads(run(line, *more, "--json").stdout)


def near(value):
    return pytest.approx(value, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--target 2", {"target": 2}),
        ("--target 0 --contrast --rule paper", {"target": 0, "contrast": True, "rule": "paper"}),
        ("--rule 0.5", {"rule": ww.Gamma(0.5)}),
        ("--rule gamma=2/0,head=1,bias=absorb", {"rule": ww.Gamma([2, 0], "absorb", 1.0)}),
        ("--freeze convs.1.lin_root", {"freeze": "convs.1.lin_root"}),
        ("--model models.py:several --output logits", {}),
    ],
)
def test_the_numbers_are_the_librarys(models, flags, options):
    found = record(f"explain {ACID} --nodes 0,3,4 --nodes N6,7 --alpha 0.25 {flags}")
    rel = ww.explain(models["model"], molecule(), **options)
    assert (found["output"], found["total"]) == near((rel.output, rel.total))
    assert [(s["nodes"], s["alpha"], s["relevance"]) for s in found["subgraphs"]] == [
        (nodes, 0.25, near(rel.subgraph(nodes, 0.25))) for nodes in ([0, 3, 4], [6, 7])
    ]
    assert found["node_relevance"] == near(rel.nodes().tolist())


def test_a_float64_model_keeps_its_precision(models):
    found = record(f"explain {ACID} --model models.py:double --target 1")
    data = molecule(dtype=torch.double)
    output = models["double"](data.x, data.edge_index)[0, 1].item()
    assert found["output"] == pytest.approx(output, rel=1e-13)


def test_only_the_integers_that_a_model_fails_on_become_floats(models):
    found = record(f"explain {ACID} --model models.py:Bonds --edge-features")
    data = molecule(dtype=torch.long)
    data.edge_attr = data.edge_attr.float()
    rel = ww.explain(models["Bonds"](), data, edge_features=True)
    assert found["node_relevance"] == near(rel.nodes().tolist())


def test_each_match_is_a_set_and_text_is_not_markup():
    line = "explain mols.csv --model models.py:model --graph [bold]acid --smarts"
    result = run(f"{line} C(=O)[OH] --smarts [nH] --smarts Br")
    for text in ("[bold]acid", "O0, C1, O2", "C8, O9, O10", "[nH]"):
        assert text in result.stdout
    assert "'Br' matches nothing" in result.stderr
    assert record(f"{line} Br")["subgraphs"] == []


def test_the_search_finds_what_brute_force_finds(models):
    found = record("explain --model models.py:model --size 3 --smiles", SMILES["[bold]acid"])
    rel = ww.explain(models["model"], molecule())
    graph = nx.Graph(molecule().edge_index.t().tolist())
    sets = [s for s in combinations(range(11), 3) if nx.is_connected(graph.subgraph(s))]
    assert abs(found["subgraphs"][0]["relevance"]) == near(max(abs(rel.subgraph(s)) for s in sets))
    best = rel.walks().relevance.abs().topk(5).values.tolist()
    assert [abs(walk["relevance"]) for walk in found["walks"]] == near(best)


def test_a_single_atom_is_its_own_top_set():
    found = record("explain mols.csv --model models.py:model --graph salt")
    assert [(s["names"], s["relevance"]) for s in found["subgraphs"]] == [
        (["Na0"], near(found["total"]))
    ]


def test_nodes_go_by_the_users_names_in_every_output(models):
    flags = "--nodes", 'Ada, "Smith, J.",2', "--nodes", "name:0,id:0", "--index", "Smith, J."
    found = record(f"explain {PATH} --picture a.svg --report a.html", *flags)
    rel = ww.explain(models["by_node"], write_path(ACCOUNTS), index=1)
    assert [s["nodes"] for s in found["subgraphs"]] == [[0, 1, 2], [3, 0]]
    assert found["subgraphs"][0]["names"] == ACCOUNTS[:3]
    assert found["subgraphs"][0]["relevance"] == near(rel.subgraph([0, 1, 2]))
    texts = run(f"explain {PATH} --index 1").stdout, *map(Path.read_text, Path().glob("a.*"))
    assert ["[red]x[/red]" in text for text in texts] == [True] * 3


def test_names_that_are_all_numbers_are_not_positions():
    write_path([2, 0, 1, 70])
    found = record(f"explain {PATH} --index 0 --nodes 70,2")
    assert (found["explained"]["nodes"], found["subgraphs"][0]["nodes"]) == ([1], [3, 0])
    assert "no node is called '3'" in run(f"explain {PATH} --index 3", status=2).stderr


def test_a_sentence_shows_its_tokens_and_tells_repeats_apart():
    data, tokens = write_path([0, 1, 2]), ["very", "very", "good"]
    arrays = {"x": data.x, "edge_index": data.edge_index, "node_ptr": [0, 3], "edge_ptr": [0, 4]}
    np.savez("text.npz", tokens=tokens, **arrays)
    line = "explain text.npz --model models.py:by_word"
    assert "very (id:1), good" in run(f"{line} --nodes 1,good --picture a.svg").stdout
    assert Path("a.svg").read_text("utf-8").count(">very<") >= 2
    assert "id:0, id:1" in run(f"{line} --nodes very", status=2).stderr


def test_a_link(models):
    found = record(f"explain {PATH} --model models.py:by_link --link Eve,Ada --nodes Eve,Fay")
    link = torch.tensor([[4], [0]])
    rel = ww.explain(models["by_link"], write_path(ACCOUNTS), edge_label_index=link)
    assert found["output"] == near(rel.output)
    assert found["subgraphs"][0]["relevance"] == near(rel.subgraph([4, 5]))


def test_a_node_level_model_without_a_node_warns_of_the_flag():
    assert "pass --index to explain" in run(f"explain {PATH}").stderr


def test_json_is_alone_on_standard_output():
    result = run(f"explain {ACID} --model models.py:noisy --json")
    assert "subgraphs" in json.loads(result.stdout)
    assert "from Python" in result.stderr


def test_compiled_code_cannot_reach_standard_output_and_any_encoding_will_do():
    code = """
import os
from walkwise._cli.main import app
from walkwise._cli.running import Answer, command

@app.command()
@command
def loud():
    os.write(1, b"from compiled code")
    return Answer({}, ["\\u03b1 = 0"])

app(["loud"])
"""
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, env=ascii_only)
    assert (result.stdout, result.stderr) == (b"\\u03b1 = 0\n", b"from compiled code")


@pytest.mark.parametrize(("given", "used"), [(None, "PASSIVE 1000"), ("ACTIVE", "ACTIVE None")])
def test_only_the_command_line_lets_waiting_threads_sleep(given, used):
    code = """
import os, sys
from walkwise._cli.main import app

show = lambda: print(*map(os.getenv, ["OMP_WAIT_POLICY", "GOMP_SPINCOUNT"]), "torch" in sys.modules)
show()
app.command("show")(show)
app(["show"])
"""
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    env |= {"OMP_WAIT_POLICY": given} if given else {}
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, env=env, text=True)
    assert result.stdout.splitlines() == [f"{given} None False", f"{used} False"]


@pytest.mark.parametrize("flags", ["--size 3", "--size 5 --alpha 0.5 --target 1"])
def test_the_report_opens_on_the_set_that_is_printed_first(flags):
    first = record(f"explain {ACID} {flags} --report a.html")["subgraphs"][0]["nodes"]
    page = Path("a.html").read_text("utf-8")
    data = json.loads(re.search(r'id="data".*?>(.*?)</script>', page)[1])
    assert data["opening"] == sorted(first)
    assert data["opening"] in data["sets"]


def test_titles_name_the_graph_and_the_target(monkeypatch):
    titles, draw = [], ww.plot.molecule

    def noted(*arguments, title, **options):
        titles.append(title)
        return draw(*arguments, title=title, **options)

    monkeypatch.setattr(ww.plot, "molecule", noted)
    run(f"explain {ACID} --target 2 --picture a.svg --report a.html")
    assert titles == ["[bold]acid: target 2"]
    assert "<h1>[bold]acid: target 2</h1>" in Path("a.html").read_text("utf-8")


def test_check_accounts_for_what_biases_absorb():
    line = "check mols.csv --model models.py:model --rule gradient"
    found = record(line)
    lost = sum(layer["relevance"] for layer in found["absorbed"])
    assert abs(lost) > 0.01
    assert lost == pytest.approx(found["output"] - found["total"], rel=1e-3)
    assert run(line).stdout.count("Hops:") == 1


def test_evaluate_gives_the_librarys_sweep(models):
    line = "evaluate mols.csv --model models.py:model --alphas 0,1 --target 1"
    result = run(f"{line} --out scores.csv --picture sweep.png --json")
    found = json.loads(result.stdout)
    graphs = [molecule(name) for name in SMILES if name != "bad"]
    sweep = ww.evaluate.sweep(models["model"], graphs, alphas=[0, 1], target=1)
    saved = pd.read_csv("scores.csv")
    for metric, curve in (("auac", "activation"), ("aupc", "pruning")):
        assert found[metric] == near(sweep.mean(metric).tolist())
        assert saved[metric].tolist() == near(sweep.scores[metric].flatten().tolist())
        at_best = sweep.scores[metric][:, int(sweep.best(metric))].tolist()
        assert [np.mean(graph[curve]) for graph in found["graphs"]] == near(at_best)
    assert "line 4" in result.stderr
    assert Path("sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "over 2 graphs" in run(f"{line} --max-nodes 5 --picture sweep.svg").stdout
    assert Path("sweep.svg").read_text("utf-8").count(">random order<") == 2
    assert len(record(f"{line} --sample 1 --seed 1")["graphs"]) == 1


def test_evaluate_cuts_out_a_nodes_neighbourhood(models):
    (found,) = record(f"evaluate {PATH} --index Ada --target 2 --curves c.svg")["graphs"]
    data = write_path(ACCOUNTS)
    assert found["size"] == 4
    assert found["activation"][-1] == near(models["by_node"](data.x, data.edge_index)[0, 2].item())
    assert "AUPC" in Path("c.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("explain mols.csv --model models.py:model", "choose one with --graph"),
        ("explain --model models.py:model", "either DATA"),
        ("explain --model models.py:model --smiles C1CC", "C1CC"),
        (f"explain {ACID} --model nope", "there is no file or folder nope"),
        (f"explain {ACID} --graph bad", "line 4"),
        (f"explain {ACID} --nodes 11", "numbered 0 to 10"),
        (f"explain {ACID} --nodes ,", "names no node"),
        (f"explain {ACID} --smarts C(", "C("),
        (f"explain {ACID} --alpha nan", "from 0 to 1"),
        (f"explain {ACID} --target 3", "0 to 2"),
        (f"explain {ACID} --target toxic", "column number"),
        (f"explain {ACID} --rule gamma=x", "--rule must be"),
        (f"explain {ACID} --index 0", "leave it out"),
        (f"explain {ACID} --link 0,1", "edge_label_index"),
        (f"explain {ACID} --report mols.csv", ".html"),
        (f"explain {ACID} --picture absent/a.png", "no folder"),
        (f"explain {ACID} --model models.py:several", "--output"),
        (f"explain {ACID} --model models.py:failing", "KeyError: '[red]oops' ("),
        (f"explain {ACID} --model models.py:by_word", "cannot be multiplied"),
        (f"check {ACID} --model models.py:unsupported", "aten.cumsum"),
        (f"explain {PATH} --index Eva", "did you mean 'Eve'"),
        (f"explain {PATH} --index 0", "name:0 or id:0"),
        (f"explain {PATH} --link Ada", "two nodes"),
        (f"explain {PATH} --smarts C", "needs SMILES"),
        (f"evaluate {PATH}", "pass --index"),
        (f"evaluate {ACID} --alphas 0;1", "--alphas"),
        (f"evaluate {ACID} --out mols.csv", "is the input"),
        (f"evaluate {ACID} --max-nodes 2", "--max-nodes 11"),
    ],
)
def test_bad_input_ends_with_one_message(line, message):
    result = run(f"{line} --json", status=2)
    assert result.stdout == ""
    assert result.stderr.startswith("Error: ")
    assert result.stderr.count("\n") == 1
    assert message in result.stderr


@pytest.mark.parametrize("command", ["explain", "check", "evaluate", "fragments"])
def test_help_says_that_files_are_run(command):
    words = run(f"{command} --help").stdout.replace("│", " ").split()
    assert " ".join(words).count("This runs that file") == 2


def test_each_option_of_the_readers_is_a_flag():
    given = {field.name: f"{field.name}!" for field in dataclasses.fields(Reading)} | {"task": None}
    assert DataSet("data", **given).reading == Reading(**given)
