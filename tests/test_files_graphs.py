"""TU folders, .npz, edge lists, GraphML and PyG's data sets, against PyG and networkx."""

import pickle
import shutil
import zipfile

import networkx as nx
import numpy as np
import openpyxl
import pytest
import torch
from torch_geometric.datasets import KarateClub, Planetoid, TUDataset
from torch_geometric.utils import from_smiles, to_undirected

import walkwise as ww
from benchmarks.paper import DATA
from walkwise._io import limits
from walkwise._io.options import Reading
from walkwise._io.sources import open_source, pick


def copied(name, root):
    """PyG writes beside the raw files, and would download those that are missing."""
    raw = DATA / "data" / name / "raw"
    if not raw.is_dir():
        pytest.skip(f"{raw} is absent")
    (root / name / "raw").mkdir(parents=True)
    for file in raw.iterdir():
        shutil.copyfile(file, root / name / "raw" / file.name)
    return root / name


def assert_same_graphs(source, dataset):
    assert source.count == len(dataset)
    for item, data in zip(source, dataset, strict=True):
        for field in data.keys():  # noqa: SIM118
            assert item.data[field].dtype == data[field].dtype
            assert torch.equal(item.data[field], data[field]), field


@pytest.mark.parametrize("name", ["MUTAG", "Mutagenicity"])
def test_a_tu_folder_gives_what_pyg_gives_and_is_left_alone(tmp_path, name):
    folder = copied(name, tmp_path)
    before = set(tmp_path.rglob("*"))
    source = open_source(folder, labels=True)
    assert set(tmp_path.rglob("*")) == before
    assert_same_graphs(source, TUDataset(tmp_path, name))
    assert len(pickle.dumps((source.build, next(source.rows())))) < 10_000


TU = {
    "A": "2, 1\n1, 2\n1, 2\n3, 3\n5, 3\n3, 5\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",
    "graph_labels": "1\n-1\n",
    "node_labels": "1\n2\n4\n1\n1\n",
    "node_attributes": "0.5, 1\n1, 2\n2, 3\n3, 4\n4, 5\n",
    "edge_labels": "0\n1\n0\n0\n1\n1\n",
}


def tu_folder(root, **changes):
    (raw := root / "T" / "raw").mkdir(parents=True)
    for part, content in (TU | changes).items():
        if content is not None:
            (raw / f"T_{part}.txt").write_text(content)
    return raw


def test_tu_loops_repeats_attributes_and_names(tmp_path):
    folder = tu_folder(tmp_path)
    source = open_source(folder, Reading(node_labels="C, N, O, S"))
    assert_same_graphs(source, TUDataset(tmp_path, "T"))
    assert [item.node_labels for item in source] == [["C", "N"], ["S", "C", "C"]]
    assert source.classes() == ("-1", "1")
    both = open_source(folder, Reading(feature_columns="attributes,labels"))
    assert_same_graphs(both, TUDataset(tmp_path, "T", use_node_attr=True))
    with pytest.raises(ww.InvalidArgumentError, match=r"2 names, but .* 4 node labels"):
        open_source(folder, Reading(node_labels="C,N"))


def test_tu_without_features_and_with_regression(tmp_path):
    folder = tu_folder(
        tmp_path, node_labels=None, node_attributes=None, graph_attributes="1.5\n2\n"
    )
    source = open_source(folder, labels=True)
    assert pick(source, 0).data.x.tolist() == [[1], [1]]
    assert (source.classes(), pick(source, 0).data.y.tolist()) == (None, [1.5])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 2\n\n2, 99999999999999\n"}, "line 3: node ids run from 1 to 5"),
        ({"A": "1, 2\n2, " + "9" * 30}, "line 2: expected whole numbers"),
        ({"A": "0, 1\n"}, "line 1: node ids"),
        ({"A": "1, 2\n1\n2, 1\n"}, "line 2: expected"),
        ({"A": "1, 2\n2, 3\n"}, "line 2: the edge joins two graphs"),
        ({"A": ""}, "is empty"),
        ({"A": None}, "NAME_A.txt"),
        ({"graph_indicator": None}, "cannot read .*graph_indicator"),
        ({"graph_indicator": "1\n1\n2\n2\n99999999999\n"}, "line 5: graph ids"),
        ({"node_labels": "0\n0\n99999999999\n0\n0\n"}, "line 3: the labels span"),
        ({"node_labels": "0\n"}, "1 lines, but there are 5 nodes"),
        ({"graph_labels": None}, "no labels"),
    ],
)
def test_bad_tu_folders(tmp_path, changes, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        open_source(tu_folder(tmp_path, **changes), labels=True)


ARRAYS = {
    "x": np.eye(2, dtype=np.uint8)[[0, 1, 1, 0, 0]],
    "edge_index": np.array([[0, 1, 2], [1, 0, 1]], np.int32),
    "node_ptr": [0, 2, 5],
    "edge_ptr": [0, 2, 3],
    "y": [1, 0],
    "tokens": ["not", "bad", "NA", "007", "é"],
}


def saved(tmp_path, **changes):
    arrays = {name: value for name, value in (ARRAYS | changes).items() if value is not None}
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    return tmp_path / "a.npz"


def test_npz(tmp_path):
    item = pick(open_source(saved(tmp_path), Reading(node_labels="a,b")), 1)
    assert (item.node_names, item.node_labels, item.sentence) == (
        ["NA", "007", "é"],
        list("baa"),
        True,
    )
    torch.testing.assert_close(item.data.x, torch.tensor([[0.0, 1], [1, 0], [1, 0]]))
    torch.testing.assert_close(item.data.edge_index, torch.tensor([[2], [1]]))
    assert item.data.y.tolist() == [0]
    path = saved(tmp_path, node_ptr=None, edge_ptr=None, tokens=None, y=[0, 1, 2, -1, 0])
    (item,) = source = open_source(path, labels=True)
    assert (item.data.y.tolist(), source.classes()) == ([0, 1, 2, -1, 0], ("0", "1", "2"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None}, "no array 'x'"),
        ({"tokens": np.array(list("abcde"), object)}, "Python objects"),
        ({"tokens": ["a"]}, "tokens must be 5 long"),
        ({"edge_index": [[0, 1, 4], [1, 0, 3]]}, "counted from 0 in each graph"),
        ({"edge_index": [[0, 1], [1, 0], [2, 1]]}, r"\[2, edges\]"),
        ({"node_ptr": [0, 2, 10**12]}, "rising from 0 to 5"),
        ({"edge_ptr": None}, "as long as node_ptr"),
        ({"y": [1, 2, 3]}, "a label for each"),
        ({"y": [1, 10**12]}, "--task regression"),
    ],
)
def test_bad_npz(tmp_path, changes, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        open_source(saved(tmp_path, **changes))


def test_an_npz_that_would_fill_the_memory_is_refused(tmp_path, monkeypatch):
    path = saved(tmp_path, x=None)
    with zipfile.ZipFile(path, "a") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ww.InvalidArgumentError, match="cannot read x"):
        open_source(path)
    monkeypatch.setattr(limits, "IN_MEMORY", 100_000)
    with pytest.raises(ww.InvalidArgumentError, match="unpacked"):
        open_source(saved(tmp_path, x=np.zeros((5, 10_000))))


NAMES = ["007", "NA", "José", "7"]
X = [[31, 1250.5], [45, -20.25], [22, 0.5], [60, 0]]
NODES = "id,age,balance,label\n007,31,1250.5,fraud\nNA,45,-20.25,ok\nJosé,22,0.5,\n7,60,0,ok\n"
EDGES = "source,target,weight\n7,007,1.5\nNA,José,2\n7,007,1\n"


@pytest.fixture
def network(tmp_path):
    def opened(edges=EDGES, nodes=NODES, **options):
        (tmp_path / "e.csv").write_text(edges, "utf-8")
        (tmp_path / "n.csv").write_text(nodes, "utf-8")
        return open_source(tmp_path / "e.csv", Reading(features=tmp_path / "n.csv", **options))

    return opened


def assert_network(source):
    (item,) = source
    assert (item.node_names, item.data.x.tolist()) == (NAMES, X)
    listed = torch.tensor([[3, 1, 3], [0, 2, 0]]), torch.tensor([1.5, 2, 1])
    torch.testing.assert_close(
        (item.data.edge_index, item.data.edge_weight), to_undirected(*listed)
    )
    assert (item.data.y.tolist(), source.classes()) == ([0, 1, -1, 1], ("fraud", "ok"))


def german(table):
    return "Export\n\n" + table.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"edges": german(EDGES), "nodes": german(NODES)},
        {"edges": "Weight,To account,From account\n2.5,007,7\n2,Jose\u0301,NA\n2.5,7,007\n"},
        {"edges": "# a comment on it\n7 007 2.5\nNA  José 2\n", "edge_columns": "1,2,3"},
        {"edges": EDGES.replace("source,target,weight", "a,b,sum"), "edge_columns": "a,b,sum"},
        {"nodes": NODES.replace("id", "customer")},
        {"nodes": NODES.replace("label", "bad"), "label_column": "bad"},
        {"nodes": NODES.partition("\n")[2], "name_column": "1", "label_column": "4"},
    ],
)
def test_an_edge_list_keeps_the_users_names(network, given):
    assert_network(network(**given))


def test_directed_edges_chosen_features_and_no_header(network):
    data = pick(network(directed=True, feature_columns="balance,age"), 0).data
    assert data.edge_index.tolist() == [[3, 1, 3], [0, 2, 0]]
    assert (data.edge_weight.tolist(), data.x[0].tolist()) == ([1.5, 2, 1], [1250.5, 31])
    item = pick(network("a\tb\n", "node,type\nb,shop\na,card\n", directed=True), 0)
    assert (item.data.edge_index.tolist(), item.data.x.tolist()) == ([[1], [0]], [[1], [1]])
    assert item.node_labels == ["shop", "card"]


def test_both_tables_in_one_workbook(tmp_path):
    book = openpyxl.Workbook()
    for table in (EDGES, NODES):
        sheet = book.create_sheet(table[:2])
        for line in table.splitlines():
            sheet.append(line.split(","))
    sheet["A2"], sheet["A2"].number_format = 7, "000"
    book.save(path := tmp_path / "a.xlsx")
    assert_network(open_source(path, Reading(features=path)))
    assert_network(open_source(path, Reading(features=path, sheet="so,id")))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"edges": EDGES + "07,NA,1\n"}, "line 5: the node '07' is not in"),
        ({"edges": EDGES + "007,7,9\n"}, "between '.*7' and '.*7' .* --directed"),
        ({"edges": EDGES + "007,NA,\n"}, "line 5: 'weight' of '007 to NA' has no value"),
        ({"edges": "7,007,1\n"}, "--edge-columns 1,2,3"),
        ({"edges": "source,target\n"}, "no edges"),
        ({"edge_columns": "source"}, "--edge-columns takes"),
        ({"nodes": NODES + "NA,1,1,ok\n"}, "line 6: the node 'NA' is on line 3 too"),
        ({"nodes": NODES.replace("45", "old")}, "line 3: 'age' of 'NA' .* --feature-columns"),
        ({"nodes": NODES.replace("45", "nan")}, "not a finite number"),
        ({"nodes": NODES.replace("45", "1e39")}, "not a finite number"),
        ({"nodes": NODES.replace("45", "4_5")}, "not a finite number"),
        ({"nodes": NODES.partition("\n")[2]}, "may be a header or a node"),
    ],
)
def test_bad_edge_lists(network, given, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        network(**given)


def test_a_row_of_sums_is_pointed_out(network):
    with pytest.warns(ww.WalkwiseWarning, match="'Total'"):
        network(nodes=NODES + "Total,158,1230.75,\n")


def test_graphml_from_networkx(tmp_path):
    graph = nx.MultiGraph()
    for name, (age, balance), label in zip(NAMES, X, ["fraud", "ok", "", "ok"], strict=True):
        graph.add_node(name, age=age, balance=balance, city="Oslo", label=label)
    graph.add_weighted_edges_from([("7", "007", 1.5), ("NA", "José", 2), ("7", "007", 1)])
    nx.write_graphml(graph, path := tmp_path / "a.graphml.gz")
    assert_network(open_source(path))
    nx.write_graphml(nx.DiGraph([("b", "a"), ("a", "c")]), path)
    item = pick(open_source(path), 0)
    assert (item.node_names, item.data.edge_index.tolist()) == (list("bac"), [[0, 1], [1, 2]])


def graphml(tmp_path, body, prologue=""):
    keys = '<key id="k" for="node" attr.name="size" attr.type="double"><default>2</default></key>'
    (tmp_path / "a.graphml").write_text(f"{prologue}<graphml>{keys}\n{body}</graphml>")
    return tmp_path / "a.graphml"


def test_graphml_with_several_labelled_graphs_and_igraphs_names(tmp_path):
    keys = '<key id="y" for="graph" attr.name="label"/><key id="n" for="node" attr.name="name"/>'
    graphs = [
        f'<graph id="{name}"><data key="y">{label}</data>'
        '<node id="n0"><data key="n">007</data><data key="k">1.125</data></node>'
        '<node id="n1"><data key="n">b</data></node><edge source="n0" target="n1"/></graph>'
        for name, label in (("first", "yes"), ("second", "no"))
    ]
    source = open_source(graphml(tmp_path, keys + "".join(graphs)), labels=True)
    item = pick(source, "first")
    assert (item.node_names, item.data.x.tolist()) == (["007", "b"], [[1.125], [2]])
    assert (source.count, source.classes()[item.data.y]) == (2, "yes")


@pytest.mark.parametrize(
    ("body", "prologue", "message"),
    [
        ("<graph/>", '<!DOCTYPE graphml [<!ENTITY a "aaaa">]>', "entities"),
        ('<graph><node id="a"/><edge source="a" target="b"/></graph>', "", "line 2: .* node 'b'"),
        ('<graph><node id="a"/><node id="a"/></graph>', "", "the node 'a'"),
        ('<graph><node id="a"><graph/></node></graph>', "", "nested graphs"),
        ('<graph><node id="a"><data key="k">x</data></node></graph>', "", "'size' of 'a'"),
        ("<graph><node/></graph>", "", "no id"),
        ("<graph>", "", "not valid XML"),
        ("<graph/>", "", "no nodes"),
        pytest.param("<a>" * 200, "", "deep", id="deep"),
    ],
)
def test_bad_graphml(tmp_path, body, prologue, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        open_source(graphml(tmp_path, body, prologue))


def test_pygs_data_sets_by_name(tmp_path):
    copied("MUTAG", tmp_path)
    copied("Cora", tmp_path)
    source = open_source(
        "pyg:TUDataset/MUTAG", Reading(root=tmp_path, node_labels="C,N,O,F,I,Cl,Br")
    )
    assert_same_graphs(source, TUDataset(tmp_path, "MUTAG"))
    assert pick(source, 0).node_labels[-3:] == ["N", "O", "O"]
    cora = open_source("pyg:Planetoid/Cora", Reading(root=tmp_path), labels=True)
    assert_same_graphs(cora, Planetoid(tmp_path, "Cora"))
    assert len(cora.classes()) == 7
    assert cora.fingerprint() != source.fingerprint()


def test_a_pyg_data_set_without_files():
    source = open_source("pyg:KarateClub")
    assert_same_graphs(source, KarateClub())
    assert len(source.fingerprint()) == 64


def test_moleculenet_gives_molecules(tmp_path):
    (raw := tmp_path / "bbbp" / "raw").mkdir(parents=True)
    (raw / "BBBP.csv").write_text("num,name,p_np,smiles\n1,a,1,OCC\n2,b,0,N\n")
    source = open_source("pyg:MoleculeNet/BBBP", Reading(root=tmp_path), labels=True)
    item = pick(source, "OCC")
    assert (source.molecules, source.classes(), item.node_labels) == (True, ("0", "1"), list("OCC"))
    assert torch.equal(item.data.x, from_smiles("OCC").x)
    torch.testing.assert_close(item.data.y, torch.tensor([1]))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("pyg:Planetoid/Cora", "needs --root"),
        ("pyg:Planetiod/Cora", "did you mean Planetoid"),
        ("pyg:KarateClub/a/b", "too many"),
        ("MUTAG-absent", "no file or folder .*pyg:"),
    ],
)
def test_bad_names(spec, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        open_source(spec)
