"""`walkwise.batch`: the rows, their independence of batches, and resuming."""

import json
import re
import signal
import subprocess
import sys
import threading
import tracemalloc
from functools import partial
from pathlib import Path

import networkx as nx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.datasets import FakeDataset

import walkwise as ww
from benchmarks.library import MoleculeGIN, generated_smiles
from benchmarks.workloads import generated_graph
from walkwise._io.models import weights_hash

ROOT = Path(__file__).resolve().parents[1]
refused = partial(pytest.raises, ww.InvalidArgumentError)


class Net(nn.Module):
    def __init__(self, pool=gnn.global_add_pool):
        super().__init__()
        torch.manual_seed(1)
        self.gcn, self.head, self.pool = gnn.GCN(3, 8, 2), nn.Linear(8, 3), pool

    def forward(self, x, edge_index, batch=None):
        return self.head(self.pool(self.gcn(x, edge_index).relu(), batch))


class TakesNoBatch(Net):
    def forward(self, x, edge_index):
        return self.head(self.gcn(x, edge_index).relu().sum(0))


class CentresAllNodes(Net):
    def forward(self, x, edge_index, batch=None):
        return super().forward(x - x.mean(0), edge_index, batch)


class ScalesByAllNodes(Net):
    """The graphs meet in a frozen factor only."""

    def forward(self, x, edge_index, batch=None):
        return super().forward(x / x.norm(), edge_index, batch)


class NeedsOneGraph(Net):
    def forward(self, x, edge_index, batch):
        assert not batch.any()
        return super().forward(x, edge_index, batch)


def graphs(count=12):
    torch.manual_seed(2)
    sizes = torch.randint(3, 9, (count,)).tolist()
    return [Data(x=torch.randn(n, 3), edge_index=generated_graph(n, 2 * n)) for n in sizes]


def first_two(rel, item):
    return {"pair": rel.subgraph([0, 1], 0.5), "output": rel.output}


def assert_as_alone(folder, model, data, rows=None, **options):
    table = pd.read_parquet(folder)
    assert list(table["row"]) == list(rows or range(len(data)))
    for row in table.itertuples():
        rel = ww.explain(model, data[row.row], **options)
        assert row.target == rel.target
        assert (row.output, row.total) == pytest.approx((rel.output, rel.total), abs=1e-5)
        assert row.nodes == pytest.approx(rel.nodes().numpy(), abs=1e-5)


@pytest.mark.parametrize("batch_size", [1, 4, 100])
@pytest.mark.parametrize("options", [{}, {"target": 2, "rule": "gradient"}])
def test_each_row_is_what_the_graph_gets_alone(batch_size, options, tmp_path):
    model, data = Net(), graphs()
    result = ww.batch.explain(model, data, tmp_path, batch_size=batch_size, part_size=5, **options)
    assert (result.rows, result.graphs, list(result.skipped())) == (12, 12, [])
    assert_as_alone(tmp_path, model, data, **options)


def test_graphs_really_share_a_run_of_the_model(tmp_path):
    model, sizes = Net(), []
    model.head.register_forward_hook(lambda _, given, __: sizes.append(len(given[0])))
    ww.batch.explain(model, graphs(60), tmp_path, batch_size=30)
    assert sizes.count(30) == 2
    assert len(sizes) < 20


@pytest.mark.parametrize("kind", [TakesNoBatch, CentresAllNodes, ScalesByAllNodes, NeedsOneGraph])
def test_a_model_that_mixes_graphs_gets_one_at_a_time(kind, tmp_path):
    with pytest.warns(ww.WalkwiseWarning, match="each is explained alone"):
        ww.batch.explain(kind(), graphs(), tmp_path)
    assert_as_alone(tmp_path, kind(), graphs())


def test_mixing_that_shows_only_in_a_later_batch_is_caught(tmp_path):
    class ScalesByTheLargest(Net):
        def forward(self, x, edge_index, batch=None):
            return super().forward(x / x.abs().max(), edge_index, batch)

    data = graphs(1) * 10 + graphs()
    with pytest.warns(ww.WalkwiseWarning, match="each is explained alone"):
        ww.batch.explain(ScalesByTheLargest(), data, tmp_path, batch_size=10)
    assert_as_alone(tmp_path, ScalesByTheLargest(), data)


def test_a_graph_that_breaks_its_batch_is_skipped_alone(tmp_path):
    data = graphs()
    data[0].x[1, 1] = float("nan")
    data[3].x = torch.ones(len(data[3].x), 5)
    data[4] = "CCO"
    data[7].x = data[7].x.double()
    data[9].name = "ninth"
    data[9].edge_index[:, 0] = len(data[9].x)  # In a batch, that is a node of the next graph.
    data[2].y = torch.ones(1)
    with pytest.warns(ww.WalkwiseWarning, match="skipped 4 of 12 rows; the first is row 0"):
        result = ww.batch.explain(Net(), data, tmp_path)
    skipped = {row.index: row for row in result.skipped()}
    assert "NaN" in skipped[0].reason
    assert "RuntimeError" in skipped[3].reason
    assert "no Data" in skipped[4].reason
    assert (skipped[9].text, "names node" in skipped[9].reason) == ("ninth", True)
    data[7].x = data[7].x.float()
    assert_as_alone(tmp_path, Net(), data, [1, 2, 5, 6, 7, 8, 10, 11])


def test_an_input_that_only_some_graphs_have_is_not_dropped(tmp_path):
    class Weighted(Net):
        def forward(self, x, edge_index, batch, edge_weight=None):
            return self.head(self.pool(self.gcn(x, edge_index, edge_weight).relu(), batch))

    data = graphs()
    largest = max(data[1:-1], key=lambda graph: graph.num_nodes)
    largest.edge_weight = torch.rand(largest.num_edges)
    ww.batch.explain(Weighted(), data, tmp_path)
    assert_as_alone(tmp_path, Weighted(), data)


def test_a_fault_in_every_row_is_raised_and_nothing_is_written(tmp_path):
    class Noisy(Net):
        def forward(self, x, edge_index, batch=None):
            return super().forward(x + torch.randn(3), edge_index, batch)

    out = tmp_path / "out"
    run = partial(ww.batch.explain, data=graphs(), out=out)
    for message, arguments in {
        "target 7 is out of range": {"target": 7},
        "one output column for all": {"target": [0, 1]},
        "output rows for one graph": {"model": gnn.GCN(3, 2, 1)},
        "another output each time": {"model": Noisy()},
        "must return a dictionary": {"function": lambda rel, item: rel.output},
        "column 'name'": {"function": lambda rel, item: {"name": 1}},
        "column 'rel' cannot be stored": {"function": lambda rel, item: {"rel": rel}},
        "no graphs": {"data": []},
        "got a generator": {"data": (graph for graph in graphs())},
        "reading must be": {"data": "a.csv", "reading": {"smile": "x"}},
        "batch_size must be": {"batch_size": 0},
    }.items():
        with refused(match=message):
            run(**{"model": Net(), **arguments})
    with pytest.raises(ZeroDivisionError):
        run(Net(), function=lambda rel, item: 1 / 0)
    assert not out.exists()


def test_a_function_gives_any_number_of_rows_and_columns_widen(tmp_path):
    def rows(rel, item):
        if item.index == 5:
            raise KeyError("five")
        for at in range(item.index // 3):  # none in the first part
            late = {"walk": rel.top_walks(1).nodes[0]} if item.index > 8 else {}
            yield {"at": at, "number": 1 if item.index < 6 else rel.nodes()[at], **late}

    with pytest.warns(ww.WalkwiseWarning, match="row 5: KeyError: 'five'"):
        ww.batch.explain(Net(), graphs(), tmp_path, rows, part_size=3)
    table = pd.read_parquet(tmp_path)
    assert list(table) == ["row", "name", "at", "number", "walk"]
    assert list(table["row"]) == [row for row in range(12) if row != 5 for _ in range(row // 3)]
    rel = ww.explain(Net(), graphs()[11])
    assert list(table["number"][-3:]) == pytest.approx(rel.nodes()[:3].tolist(), abs=1e-5)
    assert list(table["walk"].iloc[-1]) == rel.top_walks(1).nodes[0].tolist()
    with refused(match="one type"):
        ww.batch.explain(
            Net(), graphs(), tmp_path / "b", lambda _, i: {"a": i.index or "x"}, part_size=1
        )


def test_data_sets_batches_and_heterogeneous_graphs(tmp_path):
    class Typed(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = gnn.SAGEConv(3, 2)

        def forward(self, x_dict, edge_index_dict, batch_dict):
            h = self.conv((x_dict["a"], x_dict["b"]), edge_index_dict["a", "to", "b"])
            return gnn.global_add_pool(h, batch_dict["b"])

    fake = FakeDataset(5, avg_num_nodes=6, avg_degree=2, num_channels=3)
    ww.batch.explain(Net(), fake, tmp_path / "a")
    assert_as_alone(tmp_path / "a", Net(), fake)
    ww.batch.explain(Net(), Batch.from_data_list(graphs()), tmp_path / "b")
    assert_as_alone(tmp_path / "b", Net(), graphs())
    model, typed = Typed(), []
    for graph in graphs(3):
        data = HeteroData(a={"x": graph.x}, b={"x": graph.x.flip(0)})
        data["a", "to", "b"].edge_index = graph.edge_index
        typed.append(data)
    ww.batch.explain(model, typed, tmp_path / "c")
    for data, nodes in zip(typed, pd.read_parquet(tmp_path / "c")["nodes"], strict=True):
        alone = ww.explain(model, Batch.from_data_list([data])).nodes()
        assert nodes == pytest.approx(torch.cat([alone["a"], alone["b"]]).numpy(), abs=1e-5)


def test_a_file_is_read_with_options_and_the_output_says_what_it_is(tmp_path):
    path, out = tmp_path / "a.csv", tmp_path / "out"
    path.write_text("id;one;two\nsalt;C;[Na+].[Cl-]\nbad;C;C1C\n\nacid;C;CC(=O)O\n")
    model, reading = MoleculeGIN(8), {"smiles_column": "two"}
    with pytest.warns(ww.WalkwiseWarning, match="line 3"):
        (skipped,) = ww.batch.explain(model, path, out, reading=reading, target=1).skipped()
    assert (skipped.line, skipped.text, "invalid" in skipped.reason) == (3, "C1C", True)
    assert list(pd.read_parquet(out)["name"]) == ["salt", "acid"]
    data = {0: ww.chem.to_graph("[Na+].[Cl-]"), 2: ww.chem.to_graph("CC(=O)O")}
    assert_as_alone(out, model, data, [0, 2], target=1)
    inside = json.loads(pq.read_schema(out / "part-00000000.parquet").metadata[b"walkwise"])
    assert inside.items() <= json.loads((out / "_walkwise.json").read_text()).items()
    assert (inside["format"], inside["target"], inside["weights"]) == (1, 1, weights_hash(model))
    assert inside["rule"] == repr(ww.Gamma(1.0, head=0.1))


KILLED = """
import os, signal, sys
import pyarrow.parquet as pq
import walkwise as ww
from tests.test_batch import Net, first_two, with_bad_rows

def write_half(table, path, write=pq.write_table, **options):
    write(table, path, **options)
    if "pair" in table.column_names and table["row"][0].as_py() == 8:
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)

pq.write_table = write_half
ww.batch.explain(Net(), with_bad_rows(), sys.argv[1], first_two, part_size=4)
"""


def with_bad_rows():
    data = graphs(18)
    data[1] = data[9] = None
    return data


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.filterwarnings("ignore:skipped 2 of 18")
def test_a_killed_run_resumes_with_no_row_lost_or_repeated(tmp_path):
    out = tmp_path / "out"
    child = subprocess.run([sys.executable, "-c", KILLED, out], cwd=ROOT, check=False)
    assert child.returncode == -signal.SIGKILL
    assert list(pd.read_parquet(out)["row"]) == [0, 2, 3, 4, 5, 6, 7]
    assert not json.loads((out / "_walkwise.json").read_text())["finished"]
    assert list(out.glob(".*draft*"))
    before = {path: path.stat().st_ino for path in out.glob("part-*")}

    result = ww.batch.explain(Net(), with_bad_rows(), out, first_two, batch_size=3, part_size=7)
    ww.batch.explain(Net(), with_bad_rows(), tmp_path / "whole", first_two)
    whole = pd.read_parquet(tmp_path / "whole")
    pd.testing.assert_frame_equal(pd.read_parquet(out), whole, atol=1e-5)
    assert [row.index for row in result.skipped()] == [1, 9]
    assert before == {path: path.stat().st_ino for path in before}
    assert not list(out.glob(".*draft*"))


def pair(alpha):
    return lambda rel, item: {"pair": rel.subgraph([0, 1], alpha)}


def test_another_run_is_refused_and_changes_nothing(tmp_path):
    run = partial(ww.batch.explain, out=tmp_path, part_size=5)
    same = {"model": Net(), "data": graphs(), "function": pair(0.5), "target": 0}
    run(**same)
    (tmp_path / "part-00000001.parquet").unlink()
    (tmp_path / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    trained, edited = Net(), graphs()
    trained.head.bias.data[2] += 1e-3
    edited[-1].x[0, 0] += 1
    for noun, change in [
        ("model", {"model": trained}),
        ("model", {"model": Net(gnn.global_mean_pool)}),
        ("rule", {"rule": ww.Gamma(0.5)}),
        ("target", {"target": 1}),
        ("contrast", {"contrast": True}),
        ("choice of options", {"output": lambda out: F.relu(out) + out}),
        ("job", {"function": pair(1.0)}),
        ("job", {"function": None}),
        ("input", {"data": edited}),
        ("input", {"data": graphs()[:-1]}),
    ]:
        with refused(match=f"cannot resume: .* another {noun} "):
            run(**same | change)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    run(**same | {"function": pair(0.5), "rule": ww.Gamma(1.0, head=0.1)})
    assert (tmp_path / "notes.txt").read_text() == "mine"
    (tmp_path / "notes.txt").unlink()
    assert list(pd.read_parquet(tmp_path)["row"]) == list(range(12))


def test_folders_that_are_not_a_run_of_this_format_are_left_alone(tmp_path):
    run = partial(ww.batch.explain, Net(), graphs(2))
    (tmp_path / "part-00000000.parquet").write_text("mine")
    with refused(match="holds other files"):
        run(tmp_path)
    with refused(match="it is a file"):
        run(tmp_path / "part-00000000.parquet")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    out = run(tmp_path / "out").folder
    (out / "part-00000000.parquet").write_bytes(b"PAR1")
    with refused(match=r"part-00000000\.parquet is damaged"):
        run(out)
    for content, message in (('{"format": 2}', "has format 2"), ("{", "damaged")):
        (out / "_walkwise.json").write_text(content)
        with refused(match=message):
            run(out)


def test_a_second_run_on_a_folder_in_use_is_refused(tmp_path):
    errors = []

    def second():
        with refused(match="another run is writing") as caught:
            ww.batch.explain(Net(), graphs(), tmp_path)
        errors.append(caught.value)

    def interrupt(rel, item):
        if item.index == 10:
            (thread := threading.Thread(target=second)).start()
            thread.join()
        return {"output": rel.output}

    ww.batch.explain(Net(), graphs(), tmp_path, interrupt, part_size=4)
    assert len(errors) == 1
    assert list(pd.read_parquet(tmp_path)["row"]) == list(range(12))


def test_memory_is_flat_at_ten_times_the_rows(tmp_path):
    model, peaks = MoleculeGIN(4), {}
    arrow = []

    def bulky(rel, item):
        if item.index % 10 == 0:
            arrow.append(pa.total_allocated_bytes())
        return {"text": item.name * 40_000}

    for count in (2, 10, 100):  # The first run loads what is loaded once.
        path = tmp_path / f"{count}.smi"
        path.write_text("".join(f"CCO m{at:04}\n" for at in range(count)))
        arrow.clear()
        tracemalloc.start()
        try:
            ww.batch.explain(model, path, tmp_path / str(count), bulky, part_size=10)
            peaks[count] = tracemalloc.get_traced_memory()[1] + max(arrow) - arrow[0]
        finally:
            tracemalloc.stop()
    assert peaks[100] < peaks[10] + 5e6  # Keeping the rows would add 18 MB.


def test_the_code_in_the_docs_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "libraries.md").read_text("utf-8")
    lines = (f"{smiles},m{at}\n" for at, smiles in enumerate(generated_smiles(12)))
    Path("library.csv").write_text("smiles,name\n" + "".join(lines))
    names = {"__name__": "__main__", "model": MoleculeGIN(8)}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert len(pd.read_parquet("overview")) == 12
    rings = [len(ww.chem.matches(smiles, "c1ccccc1")) for smiles in generated_smiles(12)]
    assert len(names["table"]) == sum(rings) > 0
    assert "12 of 12" in capsys.readouterr().out
    assert all(f"ww.batch.{name}" in page for name in ww.batch.__all__)


def test_integer_features_become_floats_for_a_model_that_needs_them(tmp_path):
    data = [Data(torch.randint(5, (n, 3)), generated_graph(n, 2 * n)) for n in (4, 5, 6)]
    model = Net().eval()
    model.gcn = gnn.GraphSAGE(3, 8, 2)
    ww.batch.explain(model, data, tmp_path, target=1)
    expected = [model(graph.x.float(), graph.edge_index)[0, 1].item() for graph in data]
    assert pd.read_parquet(tmp_path)["output"].tolist() == pytest.approx(expected, abs=1e-5)


def test_a_files_features_are_matched_with_those_that_a_model_names(tmp_path):
    graph = nx.path_graph(3)
    for node in graph:
        graph.nodes[node].update(a=1.0 + node, b=2.0, c=-1.0 * node)
    nx.write_graphml(graph, tmp_path / "one.graphml")
    model = Net().eval()
    model.walkwise_info = {"feature_names": ["c", "a", "b"]}
    ww.batch.explain(model, tmp_path / "one.graphml", tmp_path / "out", target=1)
    x = torch.tensor([[-1.0 * node, 1.0 + node, 2.0] for node in graph])
    expected = model(x, torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]))[0, 1].item()
    assert pd.read_parquet(tmp_path / "out")["output"].tolist() == pytest.approx([expected], 1e-5)
