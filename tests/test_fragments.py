"""`walkwise fragments`, against the library on each graph alone."""

import csv
import json
import re
import shlex
from collections import Counter, defaultdict
from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rdkit import Chem
from rdkit.Chem import BRICS
from torch_geometric.utils import from_networkx, from_smiles
from typer.testing import CliRunner

import walkwise as ww
from benchmarks import library, paper
from walkwise._cli.main import app
from walkwise._fragments import leaders, study, subgraphs, summary
from walkwise._fragments.groups import GROUPS
from walkwise._fragments.molecules import Discovered
from walkwise._io.items import Item
from walkwise._io.models import load_model
from walkwise.batch._folder import Folder

ROOT = Path(__file__).resolve().parents[1]
MODELS = """
import torch
from torch_geometric.nn import GIN, SimpleConv, global_add_pool
from benchmarks.library import MoleculeGIN

def seeded(model):
    numbers = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data = (torch.rand(parameter.shape, generator=numbers) - 0.45) * 1.1
    return model

class Plain(GIN):
    def forward(self, x, edge_index, batch):
        return global_add_pool(super().forward(x, edge_index), batch)

class ForCarbon(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.elements, self.conv = torch.nn.Embedding(119, 1), SimpleConv(combine_root="sum")
        self.elements.weight.data.fill_(-3)[6] = 1

    def forward(self, x, edge_index, batch):
        return global_add_pool(self.conv(self.elements(x[:, 0]), edge_index), batch)

signed = ForCarbon()
one, two, three = (seeded(MoleculeGIN(8, outputs)) for outputs in (1, 2, 3))
plain = seeded(Plain(2, 8, 2, 1))
"""
SMILES = [*library.generated_smiles(14), "[Na+].[Cl-]", "C", "CC(=O)[O-].[K+]"]
PATTERNS = "c1ccccc1", "C(=O)[N,O]", "[Na,K]", "[U]"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models.py").write_text(MODELS)
    rows = [f"{smiles},m{at}" for at, smiles in enumerate(SMILES)]
    Path("a.csv").write_text("\n".join(["smiles,name", *rows]))


def invoke(*arguments, data="a.csv", model="models.py:two", out="out.parquet"):
    command = ["fragments", str(data), "--model", model, "--out", out, *map(str, arguments)]
    return CliRunner().invoke(app, command)


def fragments(*arguments, **files):
    result = invoke(*arguments, "--json", **files)
    assert result.exit_code == 0, (result.output, result.exception)
    return json.loads(result.stdout)


def refusal(*arguments, **files):
    result = invoke(*arguments, **files)
    assert result.exit_code == 2, (result.output, result.exception)
    return result.stderr


@pytest.mark.parametrize(
    ("name", "flags", "options"),
    [
        ("two", ["--target", 0], {"target": 0}),
        ("two", [], {"target": 1, "contrast": True}),
        ("one", ["--rule", "gradient"], {"rule": "gradient"}),
        ("three", ["--target", 2, "--contrast"], {"target": 2, "contrast": True}),
    ],
)
def test_the_means_are_those_of_the_library(name, flags, options):
    flags = [*flags, *(f"--smarts={pattern}" for pattern in PATTERNS)]
    answer = fragments(*flags, model=f"models.py:{name}", out="out.csv")
    assert (answer["target"], answer["contrast"]) == (
        options.get("target", 0),
        "contrast" in options,
    )
    model, table = load_model(f"models.py:{name}"), pd.read_csv("out.csv")
    rels = [ww.explain(model, from_smiles(smiles), **options) for smiles in SMILES]
    assert tuple(table["fragment"]) == PATTERNS
    assert set(table["explained"]) == {answer["explained"]}
    for row in table.itertuples():
        pattern = Chem.MolFromSmarts(row.fragment)
        found = [Chem.MolFromSmiles(smiles).GetSubstructMatches(pattern) for smiles in SMILES]
        assert (row.molecules, row.matches) == (sum(map(bool, found)), sum(map(len, found)))
        for alpha, mean in ((0, row.mean_relevance), (1, row.mean_touching)):
            values = [r.subgraph(m, alpha) for r, ms in zip(rels, found, strict=True) for m in ms]
            assert mean == pytest.approx(np.mean(values or np.nan), rel=1e-4, nan_ok=True)
    for example in answer["fragments"][0]["examples"]:
        assert example["name"] == f"m{example['row']}"
        value = rels[example["row"]].subgraph(example["nodes"])
        assert example["relevance"] == pytest.approx(value, rel=1e-4)
    assert answer["fragments"][-1]["mean_relevance"] is None
    assert {path.name for path in Path().iterdir()} == {"a.csv", "models.py", "out.csv"}


def test_batches_and_parts_change_nothing_and_the_seed_only_the_intervals(monkeypatch):
    fragments("--parts", "matches")
    first, matches = pd.read_parquet("out.parquet"), pd.read_parquet("matches")
    means = matches.groupby(["kind", "fragment"])["relevance"].mean()
    assert first.set_index(["kind", "fragment"])["mean_relevance"].to_dict() == pytest.approx(
        means.to_dict()
    )
    assert list(first["score"]) == sorted(first["score"], reverse=True)
    assert set(first["kind"]) == {"group", "ring", "brics"}
    assert json.loads(pq.read_schema("out.parquet").metadata[b"walkwise"])["format"] == 1
    fragments("--parts", "matches", "--seed", 1)
    other = pd.read_parquet("out.parquet")
    assert sorted(other["mean_relevance"]) == sorted(first["mean_relevance"])
    assert other["relevance_low"].sum() != first["relevance_low"].sum()
    monkeypatch.setitem(study._PART_SIZE, True, 5)
    fragments("--batch-size", 2)
    key = ["kind", "fragment"]
    pd.testing.assert_frame_equal(
        *(t.set_index(key).sort_index() for t in (first, pd.read_parquet("out.parquet"))), rtol=1e-4
    )


def test_the_interval_resamples_molecules_and_not_matches(tmp_path):
    numbers = np.random.default_rng(0)
    counts = numbers.integers(1, 9, 1200)
    rows = np.repeat(np.arange(1200), counts)
    values = numbers.normal(1, 2, 1200)[rows]  # A molecule's matches all agree.
    table = pd.DataFrame({"row": rows, "relevance": values, "touching": 3 * values})
    table = table.assign(name="", kind="k", fragment="f", node_names=None, nodes=[[0]] * len(rows))
    for number, part in table.groupby(rows // 700):
        pq.write_table(
            pa.Table.from_pylist(part.to_dict("records")), tmp_path / f"part-{number:08}.parquet"
        )
    (found,) = summary.summarise(tmp_path, [("k", "f")], seed=0)
    picks = numbers.integers(1200, size=(4000, 1200))
    means = np.bincount(rows, values)[picks].sum(1) / counts[picks].sum(1)
    low, high = np.quantile(means, [0.025, 0.975])
    assert found.inside == pytest.approx((values.mean(), low, high), abs=0.08 * (high - low))
    assert found.touching == pytest.approx(3 * np.array(found.inside))
    assert found.effect == pytest.approx(2 * np.array(found.inside))
    assert found.score == pytest.approx(found.effect.low * 1200 / 1210)
    assert len({example.row for example in found.examples}) == 3
    assert all(abs(e.relevance / values.mean() - 1) < 0.25 for e in found.examples)


def found_in(mol):
    item = Item(0, "", None, node_labels=[atom.GetSymbol() for atom in mol.GetAtoms()], mol=mol)
    return [(kind, name, frozenset(atoms)) for kind, name, atoms in Discovered()(item)]


DRUGS = (
    "CC1(C)SC2C(NC(=O)Cc3ccccc3)C(=O)N2C1C(=O)O",
    "CN(C)CCCN1c2ccccc2Sc2ccc(Cl)cc21.Cl",
    "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
    "O=C(N[C@H](CO)[C@H](O)c1ccc([N+](=O)[O-])cc1)C(Cl)Cl",
    "CC(C)NCC(O)COc1cccc2[nH]ccc12",
)


@pytest.mark.parametrize("smiles", [*DRUGS, *SMILES[:6]])
def test_found_fragments_agree_with_rdkit_in_any_order_of_atoms(smiles):
    mol = Chem.MolFromSmiles(smiles)
    found = found_in(mol)
    order = np.random.default_rng(0).permutation(mol.GetNumAtoms()).tolist()
    shuffled = found_in(Chem.RenumberAtoms(mol, order))
    assert Counter(found) == Counter((k, n, frozenset(order[a] for a in s)) for k, n, s in shuffled)
    assert {(name, atoms) for kind, name, atoms in found if kind == "group"} == {
        (name, frozenset(atoms))
        for name, smarts in GROUPS.items()
        for atoms in mol.GetSubstructMatches(Chem.MolFromSmarts(smarts))
    }
    cuts = [mol.GetBondBetweenAtoms(*ends).GetIdx() for ends, _ in BRICS.FindBRICSBonds(mol)]
    pieces = Chem.GetMolFrags(Chem.FragmentOnBonds(mol, cuts, addDummies=False)) if cuts else ()
    assert {atoms for kind, _, atoms in found if kind == "brics"} == set(map(frozenset, pieces))
    for kind, name, atoms in found:
        if kind != "group":
            named = Chem.MolFromSmiles(name, sanitize=False).GetAtoms()
            elements = Counter(mol.GetAtomWithIdx(atom).GetAtomicNum() for atom in atoms)
            assert Counter(filter(None, (atom.GetAtomicNum() for atom in named))) == elements


def test_groups_and_rings_have_the_names_that_a_chemist_expects():
    def names(smiles, wanted):
        return sorted(n for kind, n, _ in found_in(Chem.MolFromSmiles(smiles)) if kind == wanted)

    assert names(DRUGS[3], "group") == [*["alcohol"] * 2, *["alkyl chloride"] * 2, "amide", "nitro"]
    assert names(DRUGS[4], "group") == ["alcohol", "ether", "methyl", "methyl", "secondary amine"]
    assert names("Nc1ccc(O)cc1C(=O)OC", "group") == ["aromatic amine", "ester", "methyl", "phenol"]
    assert names(DRUGS[0], "ring") == [Chem.CanonSmiles("O=C1CC2SCCN12"), "c1ccccc1"]


def test_subgraphs_are_all_found_and_share_a_name_only_if_they_are_the_same():
    graph = nx.gnm_random_graph(11, 19, seed=1)
    labels = ["a", "b", "a-b"] * 4
    nx.set_node_attributes(graph, dict(enumerate(labels)), "label")
    item = Item(0, "", from_networkx(graph), node_labels=labels)
    found = list(subgraphs.Connected(5)(item))
    assert sorted(tuple(sorted(nodes)) for _, _, nodes in found) == sorted(
        nodes
        for size in range(1, 6)
        for nodes in combinations(graph, size)
        if nx.is_connected(graph.subgraph(nodes))
    )
    by_name, by_hash = defaultdict(list), defaultdict(list)
    for _, name, nodes in found:
        by_name[name].append(graph.subgraph(nodes))
    for first, *others in by_name.values():
        assert all(nx.vf2pp_is_isomorphic(first, other, "label") for other in others)
        by_hash[tuple(sorted((labels[n], degree) for n, degree in first.degree))].append(first)
    for alike in by_hash.values():
        assert not any(nx.vf2pp_is_isomorphic(*two, "label") for two in combinations(alike, 2))


def test_a_sentences_fragments_are_its_words():
    item = Item(0, "", from_networkx(nx.path_graph(2)), ["not", "good"], sentence=True)
    assert {name for _, name, _ in subgraphs.Connected(2)(item)} == {"not", "good", "good-not"}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = Counter(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.text.append(text.strip())


def test_a_users_text_stays_text_and_skipped_rows_are_listed():
    names = '=1+1 "<script>alert(1)</script>', "@é<img src=x>"
    with Path("b.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [("smiles", "name"), ("CCO", names[0]), ("<iframe>", "bad"), ("CCO", names[1])]
        csv.writer(file).writerows(rows)
    answer = fragments("--smarts", "CO", "--smarts", "[U]", data="b.csv", out="out.html")
    assert [(row["line"], row["text"]) for row in answer["skipped"]] == [(3, "<iframe>")]
    page = Page("out.html")
    assert {*names, "<iframe>", "line 3", "[U]"} <= set(page.text)
    assert not {"script", "img", "iframe", "link"} & page.tags.keys()
    assert page.tags["figure"] == 2
    assert all(link.startswith("#") for link in page.links)
    assert f"{answer['fragments'][0]['mean_relevance']:+.3g}".replace("-", "−") in page.text
    result = invoke("--smarts", "CO", data="b.csv", out="out.csv")
    assert "line 3" in result.stderr
    assert pd.read_csv("out.csv")["examples"][0].startswith(("'=", "'@"))


def test_the_terminal_and_the_page_keep_the_signs_apart(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    flags, model = ("--rule", "gradient", "--parts", "parts"), "models.py:signed"
    found = {row["fragment"]: row for row in fragments(*flags, model=model)["fragments"]}
    _, *tables, _ = invoke(*flags, model=model, out="out.html").stdout.split("\n\n")
    for sign, verb, table in zip((1, -1), ("Raises", "Lowers"), tables, strict=True):
        header, *lines = (re.split(r"  +", line.strip()) for line in table.splitlines())
        assert header[:4] == [f"{verb} it", "molecules", "effect", "95% interval"]
        rows = [found[line[0]] for line in lines]
        scores = [sign * row["score"] for row in rows]
        assert scores == sorted(scores, reverse=True)
        assert scores[-1] > 0
        assert lines[0][3] == "{effect_low:+.3g} to {effect_high:+.3g}".format(**rows[0])
    bar = r'<rect x="(\S+)%" y="2" width="(\S+)%".*\n.*"zero" x1="(\S+)%"'
    bars = np.array(re.findall(bar, Path("out.html").read_text("utf-8")), float)
    assert set(bars[:, 2]) == {0, 100}
    for left, width, zero in bars:
        assert left + width * (zero == 100) == pytest.approx(zero, abs=0.11)
    assert "Wrote 1 fragment to" in invoke("--smarts", "C").stdout


@pytest.mark.parametrize(("score", "names"), [(-0.6, ["acid"]), (-0.4, ["*C(=O)O", "acid"])])
def test_a_group_stands_for_its_special_case_unless_that_is_far_stronger(monkeypatch, score, names):
    piece = SimpleNamespace(name="*C(=O)O", score=-1, size=3, matches=1)
    group = SimpleNamespace(name="acid", score=score, size=3, matches=3)
    atoms = [frozenset({1, 2, 3})]
    monkeypatch.setattr(leaders, "_places", lambda *_: [{0: atoms}, dict.fromkeys(range(3), atoms)])
    run = SimpleNamespace(
        fragments=[group, piece], given=False, result=SimpleNamespace(folder=None)
    )
    assert [leader.fragment.name for leader in leaders.leaders(run, -1, 5)] == names


def test_other_graphs_keep_their_node_names_and_a_hub_is_skipped(monkeypatch):
    graph = nx.relabel_nodes(nx.lollipop_graph(3, 2), lambda node: f"<b>{node}")
    nx.set_node_attributes(graph, 1.0, "a")
    nx.set_node_attributes(graph, 0.5, "b")
    nx.write_graphml(graph, "a.graphml")
    answer = fragments("--size", 3, data="a.graphml", model="models.py:plain", out="out.html")
    counts = {found["fragment"]: found["matches"] for found in answer["fragments"]}
    assert counts == {"o": 5, "o-o": 5, "o-o-o": 3, "o@1-o-o@1": 1}
    (triangle,) = (found for found in answer["fragments"] if "@" in found["fragment"])
    assert triangle["examples"][0]["node_names"] == ["<b>0", "<b>1", "<b>2"]
    assert "needs molecules" in refusal("--smarts", "C", data="a.graphml")
    monkeypatch.setattr(subgraphs, "MOST_SUBGRAPHS", 30)
    answer = fragments("--size", 3)
    assert answer["graphs"] == 3
    assert "smaller --size" in answer["skipped"][0]["reason"]


def test_the_same_command_resumes_without_parts(monkeypatch):
    monkeypatch.setitem(study._PART_SIZE, True, 6)
    whole, added, add = fragments("--smarts", "C"), [], Folder.add

    def add_until_stopped(folder, part):
        added.append(part.number)
        if added == [0, 1]:
            raise KeyboardInterrupt
        add(folder, part)

    monkeypatch.setattr(Folder, "add", add_until_stopped)
    assert invoke("--smarts", "C").exit_code != 0
    assert "cannot resume: out.parquet.parts was begun with another job" in refusal("--smarts", "N")
    assert fragments("--smarts", "C") == whole
    assert added == [0, 1, 1, 2]
    assert not Path("out.parquet.parts").exists()


def test_mistakes_are_refused_before_any_work():
    assert "3 outputs; choose one with --target" in refusal(model="models.py:three")
    assert "target 5 is out of range" in refusal("--target", 5)
    assert "'C(('" in refusal("--smarts", "C((")
    assert "give only one" in refusal("--smarts", "C", "--size", 2)
    assert "must end in .csv" in refusal(out="out.txt")
    assert "no folder" in refusal(out="absent/out.csv")
    assert "would replace the input" in refusal(out="a.csv")
    assert "folder of its own" in refusal("--parts", ".")
    assert "the model failed" in refusal(model="models.py:plain")
    assert {path.name for path in Path().iterdir()} == {"a.csv", "models.py"}


@pytest.mark.skipif(not paper.PAPER.is_dir(), reason="the paper's files are absent")
def test_the_papers_mutagenicity_model_relies_on_the_nitro_group():
    Path("gin.py").write_text(
        "from benchmarks import paper\nmodel = paper.PaperGIN(paper.layers('gin-3-mutagenicity'))"
    )
    arrays = dict(np.load(paper.PAPER / "graphs" / "mutagenicity.npz"))
    nodes, edges = arrays["node_ptr"][:201], arrays["edge_ptr"][:201]
    some = {"x": arrays["x"][: nodes[-1]], "edge_index": arrays["edge_index"][:, : edges[-1]]}
    np.savez("some.npz", node_ptr=nodes, edge_ptr=edges, **some)
    flags = "--node-labels", "C,O,Cl,N,F,Br,S,P,I,Na,K,Li,Ca", "--target", 0, "--size", 3
    flags += "--min-molecules", 10
    answer = fragments(*flags, data="some.npz", model="gin.py:model", out="out.html")
    assert "O-N-O" in [found["fragment"] for found in answer["fragments"][:3]]
    page = Page("out.html")
    assert page.tags["circle"] > 10 * page.tags["figure"] > 0


def test_the_commands_and_the_code_in_the_docs_run(capsys):
    page = (ROOT / "docs" / "fragments.md").read_text("utf-8")
    rows = [f"{smiles},{at % 2}" for at, smiles in enumerate(library.generated_smiles(24))]
    Path("BBBP.csv").write_text("\n".join(["smiles,p_np", *rows]))
    for line in re.findall(r"^walkwise (\w+ BBBP.*)$", page, re.MULTILINE):
        quick = ["--epochs", "1", "--hidden", "8"] if line.startswith("train") else []
        result = CliRunner().invoke(app, shlex.split(line) + quick)
        assert result.exit_code == 0, result.output
    assert Page("report.html").tags["figure"]
    names = {"model": load_model("bbbp-model")}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    table = pd.read_csv("groups.csv")
    assert float(capsys.readouterr().out) == pytest.approx(table["mean_relevance"][0], rel=1e-4)
    assert all(f"`{column}`" in page for column in (*table, *pd.read_parquet("matches")))


@pytest.mark.parametrize("job", library.JOBS)
def test_the_benchmark_accounts_for_its_time(job):
    rate, peak, shares = library.measure(job, 12, 8)
    assert min(rate, peak, shares["explain"], shares["relevance"], shares["other"]) > 0
    assert (shares["find"] > 0) == ("fragments" in job)
