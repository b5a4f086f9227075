"""SMILES tables and SDF, as people save them."""

import csv
import gzip
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import openpyxl
import pytest
import torch
from rdkit import Chem
from torch_geometric.utils import from_smiles

import walkwise as ww
from benchmarks.paper import DATA
from walkwise._io import limits
from walkwise._io.items import Skipped
from walkwise._io.options import Reading
from walkwise._io.sources import open_source, pick
from walkwise._io.writing import write_csv

ROWS = [("éthanol", "CCO", 1.5), ("1,2-salt", "[Na+].[Cl-]", -0.25), ("NA", "C", 1234.5)]
CLEAN = 'name,smiles,logS\néthanol,CCO,1.5\n"1,2-salt",[Na+].[Cl-],-0.25\nNA,C,1234.5\n'
GERMAN = "Name;SMILES;logS\néthanol;CCO;1,5\n1,2-salt;[Na+].[Cl-];-0,25\nNA;C;1.234,5\n"
MESSY = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "cp1252": GERMAN.encode("cp1252"),
    "utf-16": GERMAN.replace(";", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "big-endian": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "title": f"SMILES, and solubility\n\nMade:;2024\n;;\n{GERMAN};;\n".encode(),
    "padded title": f"Molecule,,\n,,\n{CLEAN}".encode(),
    "excel's hint": ("sep=|\n" + GERMAN.replace(";", "|")).encode(),
    "spaces": CLEAN.replace("smiles", " Canonical SMILES ").replace("CCO", "\xa0CCO ").encode(),
    "quotes": CLEAN.replace("CCO", ' "CCO" ').encode(),
    "ledger": CLEAN.replace("-0.25", "(0.25)").replace("1234.5", '"1,234.5"').encode(),
    "minus": CLEAN.replace("-0.25", "\u22120.25").encode(),
    "joined": CLEAN.replace("NA,", "\ufeffname,smiles,logS\nNA,").encode(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.fixture
def read(tmp_path):
    def opened(content, name="a.csv", labels=False, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_source(path, Reading(**options), labels=labels)

    return opened


def assert_clean(source):
    items = list(source)
    assert [(item.name, item.smiles, item.data.y.item()) for item in items] == ROWS
    for item in items:
        assert torch.equal(item.data.x, from_smiles(item.smiles).x)
        assert item.node_labels == [atom.GetSymbol() for atom in item.mol.GetAtoms()]
    assert source.classes() is None


@pytest.mark.parametrize("form", MESSY)
def test_a_messy_table_gives_the_clean_result(read, form):
    assert_clean(read(MESSY[form], labels=True))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_table_in_a_workbook_is_found(tmp_path):
    table = [["Solubility"], [], [None, "Name", "SMILES", "logS"], *([None, *r] for r in ROWS)]
    path = workbook(tmp_path / "a.xlsx", Notes=[["about", "this"]], Data=table)
    assert_clean(open_source(path, labels=True))
    assert [row.line for row in open_source(path).rows()] == [4, 5, 6]
    workbook(path, Old=[["smiles"], ["N"]], New=table)
    with pytest.raises(ww.InvalidArgumentError, match="'Old', 'New'; choose one with --sheet"):
        open_source(path)
    assert_clean(open_source(path, Reading(sheet="new"), labels=True))
    with pytest.raises(ww.InvalidArgumentError, match="no sheet 'x'"):
        open_source(path, Reading(sheet="x"))


def test_a_workbooks_numbers_keep_their_point_beside_decimal_commas(tmp_path):
    path = workbook(tmp_path / "a.xlsx", A=[["smiles", "y"], ["C", 1.125], ["N", "2,5"]])
    assert [item.data.y.item() for item in open_source(path, labels=True)] == [1.125, 2.5]


@pytest.mark.parametrize(
    ("name", "content", "names"),
    [
        ("a.smi", "CCO ethyl alcohol\n\n# note\nN\n", ["ethyl alcohol", "N"]),
        ("a.smi", "SMILES Name\nCCO a b\nN c\n", ["a b", "c"]),
        ("a.smi", "CCO\ta\t1\nN\tb\t2\n", ["a", "b"]),
        ("a.smi", "C[C@H](N)O |&1:1| a\nN b\n", ["a", "b"]),
        ("a.txt", "CCO\nN\n", ["CCO", "N"]),
        ("a.txt", "smiles zinc_id\nCCO Z1\nN Z2\n", ["Z1", "Z2"]),
        ("a.csv", "My molecules\nsmiles\nCCO\nN\n", ["CCO", "N"]),
        ("a.csv", "#,structure\n1,CCO\n2,N\n", ["CCO", "N"]),
        ("a.csv", "1,CCO\n2,N\n", ["CCO", "N"]),
        ("a.csv", "mol,CID\nCCO,007\nN,NA\n", ["007", "NA"]),
    ],
)
def test_lists_and_tables_without_the_usual_header(read, name, content, names):
    assert [item.name for item in read(content, name)] == names


def test_bad_rows_are_skipped_with_their_true_lines(read):
    source = read(
        'Title\n\nname,smiles\n"two\nlines",CCO\n\nbad,C1CC\n"open,CC\nempty,\n1,2-x,CCC\n'
        'odd,[Mn+7]\n"last",N\n'
    )
    first, *bad, last = source
    assert (first.name, last.name, last.index) == ("two\nlines", "last", 6)
    assert [(row.line, row.text) for row in bad] == [
        (7, "C1CC"),
        (8, '"open,CC'),
        (9, ""),
        (10, "1,2-x,CCC"),
        (11, "[Mn+7]"),
    ]
    with pytest.raises(ww.InvalidArgumentError, match="line 7: invalid SMILES: 'C1CC'"):
        pick(source, "bad")


@pytest.mark.parametrize(
    ("content", "message", "fix", "value"),
    [
        ("smiles;y\nC;1.125\n", "line 2: '1.125' .* --decimal", {"decimal": "."}, 1.125),
        ('smiles,y\nC,"1,125"\n', "line 2: '1,125' .* --decimal", {"decimal": ","}, 1.125),
        ("smiles;y\nC;1.5\nN;2,5\n", "points .* commas .* --decimal", {"decimal": "."}, 1.5),
        ("smiles,a,b\nC,1.5,2.5\n", "'a' .* 'b' .* --label-column", {"label_column": "B"}, 2.5),
        ("smiles,y,y\nC,1.5,2.5\n", "column 3.* --label-column", {"label_column": "3"}, 2.5),
        ("smiles1,smiles2,y\nC,N,1.5\n", "--smiles-column", {"smiles_column": "smiles2"}, 1.5),
        ("formula,y\nCC,1.5\n", "--smiles-column 1", {"smiles_column": "1"}, 1.5),
        ("smiles^y\nC^1.5\n", "--delimiter", {"delimiter": "^"}, 1.5),
        (b"name,smiles,y\n\x81,C,1.5\n", "--encoding", {"encoding": "cp850"}, 1.5),
    ],
)
def test_an_ambiguous_table_names_the_flag_that_settles_it(read, content, message, fix, value):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        read(content, labels=True)
    assert pick(read(content, labels=True, **fix), 0).data.y.item() == value


@pytest.mark.parametrize(
    ("cells", "options", "classes", "values"),
    [
        (["1", "0", "1.0", ""], {}, ("0", "1"), [1, 0, 1, None]),
        (["1", "1"], {}, ("0", "1"), [1, 1]),
        (["10", "-1", "2"], {}, ("-1", "2", "10"), [2, 0, 1]),
        (["Toxic", "safe", "toxic", "n/a"], {}, ("safe", "Toxic"), [1, 0, 1, None]),
        (["10", "-1"], {"task": "regression"}, None, [10.0, -1.0]),
        (["0.5", "1.5"], {"task": "classification"}, ("0.5", "1.5"), [0, 1]),
        (["0.5", ">10", "1e-1", "inf", "2"], {}, None, [0.5, None, 0.1, None, 2.0]),
        (list(map(str, range(21))), {}, None, list(map(float, range(21)))),
    ],
)
def test_labels(read, cells, options, classes, values):
    source = read("smiles,y\n" + "".join(f"C,{cell}\n" for cell in cells), labels=True, **options)
    assert source.classes() == classes
    for item, value in zip(source, values, strict=True):
        if value is None:
            assert "label" in item.reason
        else:
            torch.testing.assert_close(item.data.y, torch.tensor([value]))


def test_a_missing_label_costs_no_row_where_none_is_needed(read):
    assert [item.data.y for item in read("smiles,y\nC,1\nN,\n", label_column="y")] == [1, None]


def test_bbbp_needs_no_flags():
    path = DATA / "data" / "BBBP.csv"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    expected = list(csv.DictReader(path.read_text("utf-8").splitlines()))
    source = open_source(path, labels=True)
    assert [row.name for row in source.rows()] == [row["name"].strip() for row in expected]
    assert pick(source, 2038).data.y == int(expected[2038]["p_np"])


def sdf_of(rows):
    blocks = []
    for name, smiles, value in rows:
        mol = Chem.MolFromSmiles(smiles)
        mol.SetProp("_Name", name)
        blocks.append(f"{Chem.MolToMolBlock(mol)}>  <note>\n\n>  <logS>  (1)\n{value}\n\n$$$$\n")
    return blocks


@pytest.mark.parametrize(("between", "encoding"), [("", "utf-8"), ("\n\n", "cp1252")])
def test_sdf(read, between, encoding):
    content = between.join(sdf_of(ROWS)).replace("\n", "\r\n").encode(encoding)
    items = list(read(gzip.compress(content, mtime=0), "a.SDF.gz", labels=True))
    assert [(item.name, item.data.y.item()) for item in items] == [(r[0], r[2]) for r in ROWS]
    assert all(torch.equal(i.data.x, from_smiles(r[1]).x) for i, r in zip(items, ROWS, strict=True))


def test_an_sdf_keeps_its_atom_order_and_survives_a_bad_record(read):
    first, second, third = sdf_of([("", "OCC", 1), ("b", "CC", 2), ("c", "N", 3)])
    content = first.lstrip("\n") + second.replace(" C  ", " Qq ") + third.removesuffix("$$$$\n")
    a, b, c = read(content, "a.sdf", featuriser=from_smiles)
    assert a.data.x[:, 0].tolist() == [8, 6, 6]
    assert b == Skipped(1, first.count("\n"), "b", "invalid mol block")
    assert c.name == "c"
    assert pick(read(first, "a.sdf", name_column="logs"), 0).name == "1"


def test_pick(read):
    source = read("name,smiles\n007,C\n0,N\ntwin,O\ntwin,S\n2244,F\n")
    chosen = ["007", 0, "0", "name:0", 3, "2244"]
    assert [pick(source, graph).smiles for graph in chosen] == ["C", "C", "C", "N", "S", "F"]
    for graph, message in [
        ("twin", "2, 3"),
        (5, "from 0 to 4"),
        (-1, "no graph"),
        ("TWIN", "mean"),
    ]:
        with pytest.raises(ww.InvalidArgumentError, match=message):
            pick(source, graph)


def test_a_featuriser_from_a_file_runs_in_another_process(read, tmp_path):
    file = tmp_path / "atoms.py"
    file.write_text(
        "from torch_geometric.utils import from_smiles\n"
        "def graph(smiles):\n"
        "    assert smiles != 'N', 'unknown element'\n"
        "    return from_smiles(smiles, with_hydrogen=True)\n"
    )
    source = read("smiles\nCO\nN\n", featuriser=f"{file}:graph")
    item, skipped = source
    assert item.node_labels == list("COHHHH")
    assert item.mol.GetNumAtoms() == 6
    assert "unknown element" in skipped.reason
    code = (
        "import pickle, sys; f, row = pickle.load(sys.stdin.buffer); print(f(row).data.num_nodes)"
    )
    sent = pickle.dumps((source.build, next(source.rows())))
    assert subprocess.check_output([sys.executable, "-c", code], input=sent).strip() == b"6"
    before = source.fingerprint()
    file.write_text(file.read_text().replace("True", "False"))
    assert read("smiles\nCO\nN\n", featuriser=f"{file}:graph").fingerprint() != before


def test_the_fingerprint_follows_content_and_options_not_place(read):
    first = read(CLEAN).fingerprint()
    assert read(CLEAN, "b.csv").fingerprint() == first
    assert read(CLEAN + "a,N,1\n").fingerprint() != first
    assert read(CLEAN, name_column="logS").fingerprint() != first


def test_a_library_is_streamed_and_its_one_late_accent_is_read(read):
    def peak(rows):
        content = "name,smiles\n" + "".join(f"m{i},CCO\n" for i in range(rows)) + "é,N\n"
        content = content.encode("cp1252")
        tracemalloc.start()
        try:
            assert pick(read(content), rows).name == "é"
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # for the imports
    assert peak(40_000) < 1.5 * peak(8_000)


@pytest.mark.parametrize(
    ("content", "name", "options", "message"),
    [
        ("", "a.csv", {}, "is empty"),
        ("", "a.sdf", {}, "is empty"),
        ("smiles\n", "a.csv", {}, "no molecules"),
        ("from,to\na,b\n", "a.csv", {}, "--features"),
        (CLEAN, "a.csv", {"smiles_column": "x"}, "no column 'x' .* 'name', 'smiles', 'logS'"),
        (CLEAN, "a.csv", {"encoding": "hex"}, "--encoding must"),
        (CLEAN, "a.csv", {"encoding": "ascii"}, "not valid ascii"),
        (CLEAN, "a.csv", {"decimal": ";"}, "--decimal takes"),
        (CLEAN, "a.csv", {"delimiter": "ab"}, "--delimiter must"),
        (CLEAN, "a.csv", {"featuriser": "f"}, "FILE.py:NAME"),
        (CLEAN, "a.xlsx", {}, "not a valid .xlsx"),
        (CLEAN, "a.xls", {}, "save it as"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "a.csv.gz", {}, "cannot read"),
        (b"smiles\n" + b"C" * 1_000_001, "a.csv", {}, "line 2: longer than 1,000,000"),
        ((b"x" * 999 + b"\n") * 5001, "a.sdf", {}, "line 1: no .* ends this record"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(read, content, name, options, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        read(content, name, **options)


def test_a_workbook_is_refused_by_its_unpacked_size(tmp_path, monkeypatch):
    path = workbook(tmp_path / "a.xlsx", A=[["smiles"], ["C"]])
    monkeypatch.setattr(limits, "WORKBOOK", 1_000_000)
    assert pick(open_source(path), 0).smiles == "C"
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 1_000_000)
    assert path.stat().st_size < 10_000
    with pytest.raises(ww.InvalidArgumentError, match=r"unpacked.* the limit"):
        open_source(path)


def test_a_flag_that_cannot_apply_is_not_ignored_silently(read):
    with pytest.warns(ww.WalkwiseWarning, match="--directed is ignored"):
        read(CLEAN, directed=True)


def test_written_text_is_never_a_formula(tmp_path):
    texts = ["=1+1", " @a", "-x", "+x", "\tx", 'é,"b"\n', "007"]
    numbers = [-1.5, torch.tensor(-2), None, float("nan"), 0, 1, 2]
    write_csv(tmp_path / "a.csv", {"=name": texts, "value": numbers})
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        names, values = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", "'=1+1", "' @a", "'-x", "'+x", "'\tx", 'é,"b"\n', "007")
    assert values == ("value", "-1.5", "-2", "", "", "0", "1", "2")
    before = (tmp_path / "a.csv").read_bytes()
    with pytest.raises(ValueError, match="shorter"):
        write_csv(tmp_path / "a.csv", {"a": [1, 2], "b": [1]})
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
