"""The pictures, read back from the figures and files that they make."""

import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from matplotlib.collections import PolyCollection
from matplotlib.image import imread
from matplotlib.path import Path as Outline
from rdkit import Chem
from torch_geometric.data import Data

import walkwise as ww
from tests import explained
from tests.checks import trained_like
from walkwise import _extras, plot
from walkwise._api import scenes
from walkwise._cli import demo
from walkwise._drawing.molecules import Depiction

PAGE = Path(__file__).resolve().parents[1] / "docs" / "pictures.md"
NO_EDGES = torch.zeros(2, 0, dtype=torch.long)


def words(figure):
    return " ".join(text.get_text() for text in figure.axes[0].texts)


def polygons(figure, order):
    found = figure.axes[0].collections
    return [c for c in found if isinstance(c, PolyCollection) and c.get_zorder() == order]


def places(figure):
    """The centre and the colour of each node, by the text inside it."""
    shapes, texts = polygons(figure, 2)[0], figure.axes[0].texts
    return {
        text.get_text(): (np.array(text.get_position()), colour[:3])
        for path, colour in zip(shapes.get_paths(), shapes.get_facecolors(), strict=True)
        for text in texts
        if Outline(path.vertices).contains_point(text.get_position())
    }


def pointed_at(figure, heads):
    """The node that is nearest to each arrow's tip."""
    centres = places(figure)
    return [
        min(centres, key=lambda name: np.linalg.norm(centres[name][0] - head.vertices[0]))
        for head in heads.get_paths()
    ]


def route(walk):
    return " → ".join(map(str, walk.tolist()))


def svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter() if node.tag.endswith("text")]


@pytest.mark.parametrize("draw", [plot.graph, lambda rel: plot.sentence(rel, range(6))])
def test_colours_follow_sign_and_size_and_arrows_follow_the_walks(draw):
    rel = explained.pooled()
    figure, values = draw(rel), rel.nodes().numpy()
    assert values.min() < 0 < values.max()
    colours = np.array([places(figure)[str(node)][1] for node in range(6)])
    assert (np.sign(colours[:, 0] - colours[:, 2]) == np.sign(values)).all()
    for side in (values > 0, values < 0):
        assert (np.argsort(-colours[side, 1]) == np.argsort(abs(values[side]))).all()
    assert figure.axes[1].get_xlim() == pytest.approx((-abs(values).max(), abs(values).max()))
    for walk, heads in zip(rel.top_walks(3, "absolute").nodes, polygons(figure, 3), strict=False):
        assert route(walk) in words(figure)
        hops = dict.fromkeys(zip(walk[:-1].tolist(), walk[1:].tolist(), strict=True))
        assert pointed_at(figure, heads) == [str(end) for _, end in hops]


def test_a_marked_subgraph_shows_its_relevance_and_its_own_walks():
    rel, nodes = explained.second_of_a_batch(), [3, 4, 5]
    figure, walks = plot.graph(rel, nodes=nodes, alpha=0.5, walks=2, limit=9), rel.walks()
    shown = re.search(r"(\S+)  the 3 marked nodes, at α = 0.5", words(figure))[1]
    assert float(shown.replace("−", "-")) == pytest.approx(rel.subgraph(nodes, 0.5), rel=6e-3)
    weight = walks.relevance.abs() * (walks.nodes >= 3).all(1)
    assert re.findall(r"\d → \d → \d", words(figure)) == [
        route(walks.nodes[at]) for at in weight.topk(2).indices
    ]
    assert len(polygons(figure, 0)[0].get_paths()) == 3
    assert figure.axes[1].get_xlim() == (-9, 9)
    assert "of the whole graph" in words(plot.graph(explained.one_node_of(9, 2), nodes=[8]))


def test_only_one_way_edges_get_arrows():
    rel = explained.pooled(4, torch.tensor([[0, 1, 3, 2], [1, 0, 1, 2]]))
    figure = plot.graph(rel, walks=0)
    assert pointed_at(figure, polygons(figure, 1)[0]) == ["1"]


def test_virtual_nodes_and_node_types_are_named():
    rel = explained.pooled(virtual=True)
    assert (rel.top_walks(20, "absolute").nodes == 6).any()
    assert "virtual 6 →" in words(plot.graph(rel, walks=20))
    assert "virtual 6" in places(plot.sentence(rel, ["a", "b", "c", "d", "e", "f"], walks=20))
    rel, called = explained.typed(), ["a 0", "a 1", "a 2", "Ada", "Bo", "Cy"]
    text = words(plot.graph(rel, names={"b": called[3:]}, nodes={"b": [0]}, walks=9))
    for walk in rel.top_walks(9, "absolute").nodes:
        assert " → ".join(called[node] for node in walk) in text


def test_a_large_graph_shows_the_receptive_field():
    rel = explained.one_node_of(20_000, 700)
    figure = plot.graph(rel)
    assert set(places(figure)) == set(map(str, range(698, 703)))
    assert "5 of 20,000 nodes are shown; the others have no relevance" in words(figure)
    assert "all walks end here" in words(figure)
    assert "…" in words(plot.sentence(rel, range(20_000)))
    assert {"698", "702"} < set(svg_texts(re.search("<svg.*?</svg>", rel._repr_html_(), re.S)[0]))


def test_a_neighbourhood_holds_the_peaks_and_says_what_it_leaves_out():
    rel = explained.pooled(200)
    figure, weight = plot.graph(rel, max_nodes=30), rel.nodes().abs()
    drawn = list(map(int, places(figure)))
    assert len(drawn) == 30
    assert set(weight.topk(5).indices.tolist()) < set(drawn)
    share = float(re.search(r"They hold ([\d.]+)%", words(figure))[1])
    assert share == pytest.approx(100 * float(weight[drawn].sum() / weight.sum()), abs=0.05)
    centres = np.array([centre for centre, _ in places(figure).values()])
    assert np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1].min() > 24
    crowded = plot.graph(rel, nodes=range(40), max_nodes=30, walks=0)
    assert "10 of the chosen nodes are not shown" in words(crowded)


def test_walks_that_cannot_all_be_listed_are_searched_or_sampled_with_a_note(monkeypatch):
    rel = explained.pooled(40)
    monkeypatch.setattr(scenes, "_LISTED_WALKS", 30)
    assert route(rel.top_walks(1, "absolute").nodes[0]) in words(plot.graph(rel))
    monkeypatch.setattr(scenes, "_SEARCHED_NODES", 10)
    assert "strongest that end on 3 of the top nodes" in words(plot.graph(rel))
    monkeypatch.setattr(scenes, "_LISTED_WALKS", 2)
    assert "too many walks" in words(plot.graph(rel))


@pytest.mark.parametrize(
    "options",
    [
        {"nodes": 1},
        {"nodes": 3, "edges": NO_EDGES},
        {"nodes": 3, "hops": 0},
        {"nodes": 120, "x": torch.zeros(120, 3).double()},
    ],
    ids=["one node", "no edges", "no hops", "no relevance"],
)
@pytest.mark.filterwarnings("ignore:no relevance passes along")
def test_bare_graphs(options, tmp_path):
    rel, count = explained.pooled(**options), options["nodes"]
    for figure in (plot.graph(rel, nodes=[0]), plot.sentence(rel, range(count))):
        assert "0" in places(figure)
        assert ("relevance is 0" in words(figure)) == ("x" in options)
        assert np.isfinite(figure.get_size_inches()).all()
    plot.report(rel, tmp_path / "a.html")
    for page in (rel._repr_html_(), (tmp_path / "a.html").read_text("utf-8")):
        assert "node 0: " in page
        assert not re.search(r"\bnan\b", page)


def test_names_stay_text(tmp_path):
    rel, names, path = explained.pooled(), explained.AWKWARD, tmp_path / "a.svg"
    for figure in (
        plot.graph(rel, names=names, title=names[2]),
        plot.sentence(rel, names),
        plot.alpha_curve(rel, {name: [at] for at, name in enumerate(names)}),
    ):
        plot.save(figure, path)
        assert {name.replace("\x00", " ") for name in names} <= set(svg_texts(path.read_bytes()))
    mol = Chem.MolFromSmiles("CCCCCC")
    mol.GetAtomWithIdx(0).SetProp("atomLabel", names[0])
    tags = {
        node.tag.split("}")[1] for node in ElementTree.fromstring(plot.molecule(rel, mol)).iter()
    }
    assert tags <= {"svg", "rect", "path", "ellipse"}


@pytest.mark.parametrize("smiles", ["CC[C@@H](N)c1ccccc1[N+](=O)[O-]", "[Na+].[Cl-]", "C"])
def test_each_atom_lies_on_the_colour_of_its_node(smiles, tmp_path):
    rel, mol = explained.molecule(smiles), Chem.MolFromSmiles(smiles)
    picture = plot.molecule(rel, mol)
    assert not mol.GetNumConformers()
    plot.save(picture, tmp_path / "a.png")
    image, shown = imread(tmp_path / "a.png"), Depiction(mol)
    expected = places(plot.graph(rel))
    for atom, (x, y) in enumerate((2 * shown.centres).astype(int)):
        patch = image[y - 20 : y + 20, x - 20 : x + 20, :3].reshape(-1, 3)
        assert np.median(patch, 0) == pytest.approx(expected[str(atom)][1], abs=0.01)
    if mol.GetNumBonds():  # RDKit's own line for the first bond starts at one of its two discs.
        start = re.search(r"class='bond-0 [^>]*d='M ([\d.]+),([\d.]+)", picture).groups()
        assert np.linalg.norm(shown.centres[:2] - np.array(start, float), axis=1).min() < 1
    assert picture._repr_svg_().startswith("<svg")


def test_a_molecule_has_its_title_above_it_and_prints_nothing(tmp_path, capfd):
    rel, images = explained.molecule("CCO"), []
    for title in (None, "β-café: class 1", "beta-cafe: class 1"):
        plot.save(plot.molecule(rel, "CCO", nodes=[0], title=title), tmp_path / "a.png")
        images.append(imread(tmp_path / "a.png")[..., :3])
    plain, titled, spelled = images
    header = len(titled) - len(plain)
    assert titled[:header].min() < 0.3
    assert np.abs(titled[header:] - plain).mean() < 1e-3
    assert np.array_equal(titled, spelled)
    assert capfd.readouterr() == ("", "")


def test_hydrogens_are_drawn_if_they_are_nodes():
    assert "atom-5" in plot.molecule(explained.molecule("CO", with_hydrogen=True), "CO")


def test_the_charts_hold_the_librarys_numbers():
    rel = explained.pooled()
    line = plot.alpha_curve(rel, [[1, 2], [4]]).axes[0].lines[1]
    assert line.get_ydata() == pytest.approx([rel.subgraph([4], a) for a in line.get_xdata()])
    model = trained_like(explained.Pooled())
    data = Data(explained.features(6), explained.chain(6), batch=torch.zeros(6).long())
    curves = ww.evaluate.curves(model, data, rel.order(), target=1)
    activation, pruning = (axes.lines[0] for axes in plot.curves(curves).axes)
    assert activation.get_xydata().tolist() == list(map(list, enumerate(curves.activation, 1)))
    assert pruning.get_xydata().tolist() == list(map(list, enumerate(curves.pruning)))
    sweep = ww.evaluate.sweep(model, [data], alphas=[1, 0, 0.5], truth=[[0, 1]])
    for axes, metric in zip(plot.sweep(sweep).axes, sweep.scores, strict=True):
        assert axes.lines[0].get_ydata() == pytest.approx(sweep.mean(metric)[[1, 2, 0]].tolist())
        assert axes.lines[1].get_xdata() == [sweep.best(metric)]
    assert plot.sweep(sweep, random={"aupc": 0.25}).axes[1].lines[2].get_ydata() == [0.25, 0.25]
    with pytest.raises(ww.InvalidArgumentError, match="random must be"):
        plot.sweep(sweep, random={"area": 1})


def test_saving(tmp_path):
    figure = plot.graph(explained.pooled())
    for name, start in (("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml")):
        plot.save(figure, tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert figure.canvas.manager is None  # pyplot does not hold it
    assert imread(io.BytesIO(figure._repr_png_())).std() > 0
    figure.axes[0].text(0, 0, r"$\unknown$")
    with pytest.raises(ValueError, match="unknown"):
        plot.save(figure, tmp_path / "a.svg")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.PNG", "a.pdf", "a.svg"]
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")


def batch():
    return explained.pooled(6, NO_EDGES, batch=torch.tensor([0, 0, 1, 1, 2, 2]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rel, _: plot.graph(batch()), r"batch of 3 graphs.*rel\[i\]"),
        (lambda rel, _: plot.molecule(batch(), "CCCCCC"), "batch of 3 graphs"),
        (lambda rel, path: plot.report(batch(), path), "batch of 3 graphs"),
        (lambda rel, _: plot.graph(rel.nodes()), "what ww.explain returns"),
        (lambda rel, _: plot.molecule(rel, "CCO"), "'CCO' has 3 atoms, but the graph has 6"),
        (lambda rel, _: plot.molecule(rel, "C(C)CCCC"), "bond between atoms 0 and 2"),
        (lambda rel, path: plot.report(rel, path, mol="C1CC"), "C1CC"),
        (lambda rel, path: plot.report(rel, path, mol="C", tokens="a"), "mol or tokens"),
        (lambda rel, path: plot.report(rel, path, sets={"far": [6]}), "node 6 in set 'far'"),
        (lambda rel, path: plot.report(rel, path, sets=[0, 1]), "in set 0 must be an iterable"),
        (lambda rel, path: plot.report(rel, path, size=0), "size must be"),
        (lambda rel, path: plot.report(rel, path, alpha=2), "alpha must be"),
        (lambda rel, path: plot.report(rel, path / "a.html"), "there is no folder"),
        (lambda rel, _: plot.sentence(rel, "abcdef"), "tokens must be a list"),
        (lambda rel, _: plot.sentence(rel, None), "tokens must be a list"),
        (lambda rel, _: plot.graph(rel, names=["a"]), "names has 1 entries, but there are 6"),
        (lambda rel, _: plot.graph(explained.typed(), labels={"c": []}), "node type 'c'"),
        (lambda rel, _: plot.graph(rel, walks=-1), "walks must be an integer from 0"),
        (lambda rel, _: plot.graph(rel, max_nodes=10**6), "max_nodes must be"),
        (lambda rel, _: plot.graph(rel, limit=0), "limit must be a positive"),
        (lambda rel, _: plot.alpha_curve(rel, []), "at least one set"),
        (lambda rel, _: plot.curves({}), "ww.evaluate.curves"),
        (lambda rel, _: plot.sweep(rel), "ww.evaluate.sweep"),
        (lambda rel, path: plot.save(plot.molecule(rel, "C" * 6), path), "end in .png or .svg"),
        (lambda rel, path: plot.save(rel, path), "what a function of ww.plot returns"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, message, tmp_path):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        call(explained.pooled(), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_notebook_shows_a_batch_as_a_table_and_one_graph_as_a_picture():
    rel = batch()
    outputs = re.findall(r"<tr><td>\d</td><td>(.*?)</td>", rel._repr_html_().replace("−", "-"))
    assert list(map(float, outputs)) == pytest.approx([part.output for part in rel], rel=6e-3)
    assert "Relevance over 2 nodes" in rel[1]._repr_html_()
    assert svg_texts(re.search("<svg.*?</svg>", rel[1]._repr_html_(), re.S)[0]) == ["0", "1"]
    mixed = explained.pooled(batch=torch.tensor([0, 0, 0, 1, 1, 1]))
    assert "passes signals between the graphs" in mixed._repr_html_()


def test_without_matplotlib_the_demo_writes_the_report_and_says_what_to_install(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(_extras, "_is_installed", lambda name: name != "matplotlib")
    missing, wrote = demo._write(explained.pooled(25), "house", tmp_path)
    assert 'pip install ".[plot]"' in missing
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    assert str(tmp_path) in wrote
    assert "<svg" in explained.pooled()._repr_html_()
    with pytest.raises(ww.InvalidArgumentError, match="cannot make the folder"):
        demo.run(0, tmp_path / "report.html")


def test_the_code_in_the_docs_runs_and_every_name_is_there(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    page = PAGE.read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(compile(code, PAGE.name, "exec"), {})
    named = set(re.findall(r'"(\w+\.(?:png|svg|pdf|html|npz))"', code))
    assert {path.name for path in tmp_path.iterdir()} == named > {"report.html"}
    assert all(re.search(rf"`(ww\.plot\.)?{name}\b", page) for name in plot.__all__)
