"""Molecules as graphs, against PyG's own featuriser."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from rdkit import Chem
from torch_geometric.data import Data
from torch_geometric.utils import from_rdmol, from_smiles

import walkwise as ww
from benchmarks.paper import DATA
from walkwise import chem


def assert_same_graph(ours, theirs):
    for field in ("x", "edge_index", "edge_attr"):
        torch.testing.assert_close(ours[field], theirs[field], rtol=0, atol=0)
        assert ours[field].is_contiguous()


@pytest.mark.parametrize("table", ["BBBP.csv", "delaney-processed.csv"])
def test_the_default_features_are_pygs_on_whole_data_sets(table):
    path = DATA / "data" / table
    if not path.exists():
        pytest.skip(f"{path} is absent")
    rows = list(csv.DictReader(path.read_text("utf-8").splitlines()))
    assert len(rows) > 1000
    for row in rows:
        assert_same_graph(chem.to_graph(row["smiles"]), from_smiles(row["smiles"]))


@pytest.mark.parametrize(
    "smiles",
    [
        *("C", "[He]", "[H][H]", "[Na+].[Cl-]", "*C", "[2H]O[H]", "[CH2]C", "[O-2]", "[Og]"),
        *("F/C=C\\F", "F/C=C/F", "N[C@@H](C)C(=O)O", "N->[Pt](Cl)Cl", "FS(F)(F)(F)(F)F"),
        "C[C@H](N)O |&1:1|",
    ],
)
def test_the_default_features_are_pygs_on_odd_molecules(smiles):
    assert_same_graph(chem.to_graph(smiles), from_smiles(smiles))


@pytest.mark.parametrize(
    ("smiles", "message"),
    [
        ("C1CC", "invalid SMILES: 'C1CC'"),
        ("C(C)(C)(C)(C)C", "valence"),
        ("c1cccc1", "kekulize"),
        ("CC O", "invalid SMILES"),
        ("CCÖ", "it holds"),
        ("", "no SMILES"),
        ("[Mn+7]", "no code for formal_charge 7"),
        ("[Mn-40]", "no code for formal_charge -40"),
        pytest.param("C" * 10_001, "more than 10,000 characters", id="long"),
        pytest.param("C" * 5_001, "more than 5,000 atoms", id="large"),
        (None, "expected a SMILES or an RDKit molecule"),
        (Chem.Mol(), "no atoms"),
        (Chem.MolFromSmiles("CO", sanitize=False), "not sanitised"),
    ],
)
def test_a_bad_molecule_is_refused_with_the_cause(smiles, message, capfd):
    with pytest.raises(ww.InvalidArgumentError, match=message) as caught:
        chem.to_graph(smiles)
    assert len(str(caught.value)) < 400
    assert capfd.readouterr().err == ""


def test_matches_come_in_the_patterns_order():
    assert chem.matches("OCCO", "CO") == [(1, 0), (2, 3)]
    assert chem.matches(Chem.MolFromSmiles("c1ccccc1"), "N") == []
    assert len(chem.matches("C" * 1500, "C")) == 1500  # RDKit stops at 1,000 unless told
    for smarts in ("[C", "", "C O"):
        with pytest.raises(ww.InvalidArgumentError, match="invalid SMARTS"):
            chem.matches("CCO", smarts)


def test_a_featuriser_gets_what_its_parameter_asks_for():
    def annotated(text: str):
        return from_smiles(text)

    for featuriser in (from_smiles, from_rdmol, annotated):
        assert_same_graph(chem.to_graph("OCC#N", featuriser), from_smiles("OCC#N"))


@pytest.mark.parametrize("hydrogens", [False, True])
def test_a_featuriser_of_smiles_keeps_the_numbers_of_a_molecule(hydrogens):
    mol = Chem.MolFromSmiles("OC(=O)c1ccncc1CS")
    data = chem.to_graph(mol, lambda smiles: from_smiles(smiles, hydrogens))
    expected = from_rdmol(Chem.AddHs(mol) if hydrogens else mol)
    assert torch.equal(data.x, expected.x)

    def edges(graph):
        return sorted(torch.cat([graph.edge_index.T, graph.edge_attr], 1).tolist())

    assert edges(data) == edges(expected)


def test_a_featuriser_may_return_ogbs_dictionary_and_change_its_molecule():
    def featuriser(mol):
        Chem.Kekulize(mol, clearAromaticFlags=True)
        edges = np.argwhere(Chem.GetAdjacencyMatrix(mol)).T
        return {"node_feat": np.ones((mol.GetNumAtoms(), 2)), "edge_index": edges, "num_nodes": 1}

    mol = Chem.MolFromSmiles("c1ccccc1")
    data = chem.to_graph(mol, featuriser)
    assert (data.num_nodes, data.num_edges) == (6, 12)
    assert mol.GetAtomWithIdx(0).GetIsAromatic()


def test_a_single_atom_may_have_an_edge_index_of_any_empty_shape():
    def featuriser(mol):
        pairs = [[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()] for bond in mol.GetBonds()]
        return Data(x=torch.ones(mol.GetNumAtoms(), 1), edge_index=torch.tensor(pairs).t())

    edge_index = chem.to_graph("C", featuriser).edge_index
    assert (edge_index.shape, edge_index.dtype) == ((2, 0), torch.long)


def backwards(mol):
    return from_rdmol(Chem.RenumberAtoms(mol, list(range(mol.GetNumAtoms()))[::-1]))


def canonical(smiles):
    return from_smiles(Chem.CanonSmiles(smiles))


def desalted(mol):
    return from_rdmol(max(Chem.GetMolFrags(mol, asMols=True), key=Chem.Mol.GetNumAtoms))


def wrong_elements(mol):
    return from_rdmol(mol).update({"z": torch.full((mol.GetNumAtoms(),), 6)})


@pytest.mark.parametrize(
    ("featuriser", "smiles", "message"),
    [
        (backwards, "CCO", "backwards made no edge .* RDKit's order"),  # which has the same bonds
        (canonical, "OCC", "canonical made no edge"),
        (desalted, "[Cl-].CC[NH3+]", "desalted made 3 nodes, but RDKit has 4 atoms"),
        (wrong_elements, "CCO", r"z = 6 to atom \d+ \(O\)"),
        (lambda mol: mol.GetNumAtoms(), "C", "must return a Data"),
        (lambda mol: None, "C", "returned None"),
        (lambda mol: 1 / 0, "C", "given an RDKit molecule, raised ZeroDivisionError"),
        ("from_smiles", "C", "must be a function"),
    ],
)
def test_nodes_that_are_not_the_atoms_are_refused(featuriser, smiles, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        chem.to_graph(smiles, featuriser)


def test_the_code_in_the_docs_runs():
    page = (Path(__file__).resolve().parents[1] / "docs" / "files.md").read_text("utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["acids"] == [(1, 2, 3)]
    assert names["data"].x.shape == (4, 3)
    assert all(f"`ww.chem.{name}(" in page for name in chem.__all__)
