"""The examples run on the public data, and what they print adds up."""

import csv
import re
import shutil
from collections import Counter, defaultdict
from importlib import import_module
from statistics import fmean

import pytest
from torch_geometric.datasets import MoleculeNet, Planetoid, TUDataset

from benchmarks.paper import DATA

SIGNED = r" +([+-]\d+\.\d{3})"  # never matches nan or inf
ROUNDING = 5.1e-4  # of one printed number


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    for dataset in MoleculeNet, Planetoid, TUDataset:
        monkeypatch.setattr(dataset, "download", lambda _: pytest.fail("tried to download"))


def example(name):
    if name == "esol":
        pytest.importorskip("rdkit")
    return import_module(f"examples.{name}")


def data(name):
    if not (path := DATA / "data" / name).exists():
        pytest.skip(f"{path} is absent; WALKWISE_DATA names the folder that holds data/{name}")
    return path


def run(capsys, name, *arguments):
    example(name).main([str(argument) for argument in arguments])
    printed = capsys.readouterr().out
    assert not re.search(r"\b(nan|inf)\b", printed)
    return printed


def refusal(capsys, name, *arguments):
    with pytest.raises(SystemExit) as stop:
        run(capsys, name, *arguments)
    printed = capsys.readouterr()
    assert (stop.value.code, printed.out) == (2, "")
    return printed.err


def numbers(pattern, printed):
    return [float(found) for found in re.findall(pattern, printed, re.MULTILINE)]


def number(pattern, printed):
    (found,) = numbers(pattern, printed)
    return found


def conserved_total(printed):
    total = number(r"^  all walks +(\S+)", printed)
    assert total == pytest.approx(number(r"^  output +(\S+)", printed), rel=1e-3)
    return total


def nitro_groups(raw):
    """(molecule, N, O, O) for each nitrogen with two oxygens, from the text files and not PyG."""
    molecule = (raw / "MUTAG_graph_indicator.txt").read_text().split()
    element = (raw / "MUTAG_node_labels.txt").read_text().split()
    oxygens = defaultdict(list)
    for line in (raw / "MUTAG_A.txt").read_text().splitlines():
        atom, other = (int(part) - 1 for part in line.split(","))
        if (element[atom], element[other]) == ("1", "2"):
            oxygens[atom].append(other)
    return [
        (int(molecule[n]) - 1, *(atom - molecule.index(molecule[n]) for atom in [n, *sorted(pair)]))
        for n, pair in oxygens.items()
        if len(pair) == 2
    ]


def test_mutag_reports_every_nitro_group(capsys):
    folder = data("MUTAG")
    printed = run(capsys, "mutag", folder, "--epochs", 3)
    assert "188 molecules, 125 mutagenic" in printed
    assert 0.5 < number(r"accuracy: (\S+)", printed) <= 1

    rows = re.findall(rf"^ *(\d+) +(\d+),(\d+),(\d+){SIGNED}{SIGNED}$", printed, re.MULTILINE)
    expected = nitro_groups(folder / "raw")
    assert Counter(tuple(map(int, row[:4])) for row in rows) == Counter(expected)

    summary = re.findall(rf"^([A-Z]\S+) +(\d+){SIGNED}{SIGNED}$", printed, re.MULTILINE)
    summary = {name: [float(value) for value in values] for name, *values in summary}
    means = [fmean(float(row[column]) for row in rows) for column in (4, 5)]
    assert summary["NO2"] == pytest.approx([len(expected), *means], abs=2 * ROUNDING)
    assert all(means)
    assert summary["C-C-C"][0] > len(expected)


def test_mutag_is_seeded(capsys):
    arguments = "mutag", data("MUTAG"), "--epochs", 1
    assert run(capsys, *arguments) == run(capsys, *arguments)


def test_cora_nodes_finds_all_relevance_within_two_hops(capsys):
    printed = run(capsys, "cora_nodes", data("Cora"), "--epochs", 5, "--node", 2000)
    assert number(r"accuracy: (\S+)", printed) > 0.4
    predicted = number(r"Paper 2000: predicted class (\d)", printed)
    assert number(r"column (\d) minus the mean of the others, of row 2000$", printed) == predicted

    _, one_hop, two_hops = numbers(rf"radius \d, size \d+{SIGNED}", printed)
    assert two_hops == pytest.approx(conserved_total(printed), abs=2 * ROUNDING)
    assert one_hop != two_hops
    assert numbers(r"-> +(\d+) +\S+$", printed) == [2000] * 5


def test_cora_links_gives_half_of_the_score_to_each_end(capsys):
    printed = run(capsys, "cora_links", data("Cora"), "--epochs", 5, "--link", 3)
    assert 0.6 < number(r"AUROC: (\S+)", printed) <= 1
    score = number(r"score (\S+)", printed)
    assert conserved_total(printed) == pytest.approx(score, abs=2 * ROUNDING)

    halves = numbers(rf"end at \d+{SIGNED}", printed)
    assert halves == pytest.approx([score / 2] * 2, abs=2 * ROUNDING)
    assert sum(numbers(r"(\d+) end at", printed)) == number(r"of the (\d+) walks", printed)
    ends = [number(r"between papers (\d+)", printed), number(r" and (\d+): score", printed)]
    assert numbers(r"end at (\d+)", printed) == ends


def test_esol_splits_the_prediction_over_atoms_and_over_features(capsys):
    printed = run(capsys, "esol", data("delaney-processed.csv"), "--epochs", 4)
    assert number(r"RMSE: (\S+)", printed) < number(r"deviation ([\d.]+)", printed)
    groups = re.findall(rf"^(\w+) +\d+{SIGNED}{SIGNED}$", printed, re.MULTILINE)
    assert [name for name, *_ in groups] == list(example("esol").GROUPS)

    total = conserved_total(printed)
    atoms, of_atoms, of_bonds = (numbers(SIGNED, part) for part in printed.split("\nBy ")[1:])
    assert (len(atoms), len(of_atoms), len(of_bonds)) == (11, 9, 3)
    assert sum(atoms) == pytest.approx(total, abs=12 * ROUNDING)
    assert sum(of_atoms + of_bonds) == pytest.approx(total, abs=13 * ROUNDING)
    assert any(of_bonds)


def test_esol_counts_the_chlorines_of_the_held_out_molecules(capsys, tmp_path):
    # Any fifth of these is two molecules with two chlorines each.
    with (path := tmp_path / "table.csv").open("w", newline="") as file:
        rows = [("Cl" + "C" * length + "Cl", -length) for length in range(1, 11)]
        csv.writer(file).writerows([("smiles", example("esol").SOLUBILITY), *rows])
    assert number(r"^chlorine +(\d+)", run(capsys, "esol", path, "--epochs", 1)) == 4


FOLDERS = [("mutag", "MUTAG"), ("cora_nodes", "Cora"), ("cora_links", "Cora")]


@pytest.mark.parametrize(("name", "dataset"), FOLDERS)
def test_any_of_three_folders_is_read_and_none_is_written(name, dataset, tmp_path):
    raw = tmp_path / dataset / "raw"
    raw.mkdir(parents=True)
    for file in (data(dataset) / "raw").iterdir():
        shutil.copyfile(file, raw / file.name)
    before = sorted(tmp_path.rglob("*"))
    first, *others = (example(name).load(folder).x for folder in (raw, raw.parent, tmp_path))
    assert all(first.equal(other) for other in others)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(("name", "dataset"), FOLDERS)
def test_a_folder_with_files_missing_is_refused(name, dataset, capsys, tmp_path):
    (tmp_path / example(name).FILES[0]).touch()
    for folder in tmp_path, tmp_path / "absent":
        assert f"no {dataset} in {folder}" in refusal(capsys, name, folder)


@pytest.mark.parametrize("content", [None, b"", b"\xff\x00", b"name,smiles\n" + b"a,CCO\n" * 9])
def test_a_file_without_esol_is_refused(content, capsys, tmp_path):
    path = tmp_path / "table.csv"
    if content is not None:
        path.write_bytes(content)
    assert f"cannot read ESOL from {path}" in refusal(capsys, "esol", path)


@pytest.mark.parametrize(("name", "option"), [("cora_nodes", "--node"), ("cora_links", "--link")])
def test_a_row_out_of_range_is_refused(name, option, capsys):
    assert "got 9999" in refusal(capsys, name, data("Cora"), option, 9999)
