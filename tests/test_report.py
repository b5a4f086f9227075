"""The report in a real browser: the number on the page must be the library's."""

import base64
import os
import shutil

import pytest
import torch
from playwright.sync_api import sync_playwright

import walkwise as ww
from benchmarks import paper
from tests import explained
from walkwise.plot import _report

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
ALPHAS = (0, 0.37, 1)


@pytest.fixture(scope="module")
def tab():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    path = os.environ.get("WALKWISE_BROWSER") or next(filter(None, found), None)
    if path is None:
        stop = pytest.fail if os.environ.get("WALKWISE_REQUIRE_BROWSER") == "1" else pytest.skip
        stop("no Chromium on PATH or in WALKWISE_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET).new_page(offline=True)


@pytest.fixture
def opened(tab, tmp_path):
    """Opens a report offline. Afterwards, it must have asked for nothing and logged no error."""
    path, surprises = tmp_path / "report.html", []
    listeners = {
        "request": lambda request: surprises.append(request.url),
        "pageerror": lambda error: surprises.append(str(error)),
        "console": lambda message: surprises.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(rel, change=None, **options):
        ww.plot.report(rel, path, **options)
        if change:
            path.write_text(path.read_text("utf-8").replace(*change), "utf-8")
        tab.goto(path.as_uri())
        return tab

    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert set(surprises) == {path.as_uri()}


def click(page, *nodes):
    for node in nodes:
        page.click(f'[data-node="{node}"]')


def checked(page):
    return page.eval_on_selector_all("[aria-checked=true]", "ns => ns.map(n => +n.dataset.node)")


def assert_shows(page, expected, output="#relevance", within=1e-9):
    output = page.locator(output)
    value = float(output.get_attribute("data-value"))
    assert value == pytest.approx(expected, rel=within, abs=1e-13)
    text = output.inner_text().replace("−", "-")
    assert float(text) == pytest.approx(expected, rel=6e-4, abs=1e-13)


def assert_slides(page, rel, nodes, **tolerance):
    expected = [rel.subgraph(nodes, alpha) for alpha in ALPHAS]
    assert len(set(expected)) == len(ALPHAS)
    for alpha, value in zip(ALPHAS, expected, strict=True):
        page.fill("#alpha", str(alpha))
        assert_shows(page, value, **tolerance)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (explained.pooled, {}),
        (explained.pooled, {"tokens": ["it", "is", "not", "bad", "at", "all"]}),
        (lambda: explained.molecule("CC(=O)[O-].[Na+]"), {"mol": "CC(=O)[O-].[Na+]"}),
        (lambda: explained.pooled(virtual=True), {}),
        (lambda: explained.second_of_a_batch(virtual=True), {}),
    ],
    ids=["graph", "sentence", "salt", "virtual node", "virtual node in a batch"],
)
def test_clicked_sets_have_the_librarys_relevance(opened, make, options):
    rel = make()
    page = opened(rel, **options)
    page.click("#clear")
    assert_shows(page, 0)
    click(page, 1, 4, 2, 0, 0)
    assert checked(page) == [1, 2, 4]
    assert_slides(page, rel, [1, 2, 4])
    assert_shows(page, rel.subgraph([1, 2, 4]), "#inside")


def test_a_heterogeneous_graph(opened):
    rel, nodes = explained.typed(), {"a": [0], "b": [0]}
    page = opened(rel, sets=[{"a": [0]}], names={"b": ["Ada", "Bo", "Cy"]})
    page.get_by_role("checkbox", name="Ada, b 0").click()
    assert page.inner_text("#members") == "a 0, Ada"
    assert_slides(page, rel, nodes)


def test_it_opens_on_the_first_set_and_lists_the_top_subgraphs_and_walks(opened):
    rel = explained.pooled(12)
    page = opened(rel, sets={"head": [0, 1], "none": []}, alpha=0.125)
    assert_shows(page, rel.subgraph([0, 1], 0.125))
    assert page.inner_text("pre") == repr(rel)
    best = rel.top_subgraphs(3, 1, alpha=0.125).nodes[0].tolist()
    page.locator(".set").nth(2).click()
    assert checked(page) == best
    assert_shows(page, rel.subgraph(best, 0.125), '[aria-pressed="true"] output')
    second = rel.top_walks(2, "absolute").nodes[1].tolist()
    assert not page.locator(".trail").nth(1).is_visible()
    page.get_by_label(" → ".join(map(str, second))).check()
    assert page.locator(".trail").nth(1).is_visible()


def test_top_subgraphs_keep_the_sign_of_their_heading_as_the_slider_moves(opened):
    rel = explained.pooled(12)
    page = opened(rel, sets=[[0, 1]], nodes=[4, 5], alpha=0.3, size=2)
    assert checked(page) == [4, 5]
    page.fill("#alpha", "1")
    assert_shows(page, rel.subgraph([0, 1], 1), ".set output >> nth=0")
    for word, by in (("for", "positive"), ("against", "negative")):
        best = float(rel.top_subgraphs(2, 1, by, 0.3).relevance[0])
        assert (best > 0) == (by == "positive")
        assert_shows(page, best, f'h2:text-is("Top subgraphs {word}, at α = 0.3") + .set output')


def test_a_comma_in_a_list_is_quoted(opened):
    page = opened(explained.pooled(), tokens=["a", ",", "b", "c", "d", "e"], sets=[[0, 1, 2]])
    assert page.inner_text("#members") == page.inner_text(".set span") == 'a, ",", b'


def test_a_molecules_atoms_have_their_numbers(opened):
    page = opened(explained.molecule("CCO"), mol="CCO")
    skeleton = base64.b64decode(page.get_attribute("image", "href").partition(",")[2])
    assert skeleton.count(b"class='note'") == 3


def test_the_keyboard_is_enough(opened):
    rel = explained.pooled()
    page = opened(rel, sets=[[]])
    for key in ("Tab", "ArrowRight", "Space", "ArrowRight", "Enter", "Tab", "Tab", "End"):
        page.keyboard.press(key)
    page.keyboard.press("ArrowLeft")
    assert_shows(page, rel.subgraph([1, 2], 0.99))


@pytest.mark.parametrize("few_walks", [0, 100_000])
def test_numbers_count_the_nodes_that_are_not_drawn(opened, monkeypatch, few_walks):
    monkeypatch.setattr(_report, "_FEW_WALKS", few_walks)
    rel, many = explained.pooled(300, virtual=True), set(range(100, 160))
    page = opened(rel, sets=[many], max_nodes=20)
    assert "20 of 300 nodes are shown" in page.inner_text("figcaption")
    assert "not drawn" in page.inner_text("#members")
    click(page, node := checked(page)[-1])
    assert_slides(page, rel, many - {node})


@pytest.mark.parametrize("cause", ["walks", "rows"])
def test_too_large_a_table_gives_way_to_precomputed_sets(opened, monkeypatch, cause):
    if cause == "walks":  # 14 to the 7th
        rel = explained.pooled(14, torch.ones(14, 14).nonzero().t(), hops=6)
    else:
        monkeypatch.setattr(_report, "PAGE_ROWS", 10)
        rel = explained.pooled(14, virtual=True)
    page = opened(rel, sets={"mine": [3, 4, 9]})
    assert "too large" in page.inner_text("#too-large")
    assert_slides(page, rel, [3, 4, 9])
    click(page, 5)
    assert checked(page) == [5]
    assert_slides(page, rel, [5])


@pytest.mark.parametrize("option", ["names", "labels", "tokens"])
def test_names_stay_text(opened, option):
    title = explained.AWKWARD[0]
    texts = {option: explained.AWKWARD, "title": title}
    page = opened(rel := explained.pooled(), sets={title: range(6)}, **texts)
    assert page.title() == page.inner_text("h1") == page.inner_text(".set span") == title
    assert page.locator("b, i").count() == 0
    assert page.locator("script").count() == 2
    for node, name in enumerate(explained.AWKWARD):
        assert name.replace("\x00", " ") in page.text_content(f'[data-node="{node}"] title')
        assert option == "labels" or name.replace("\x00", " ") in page.inner_text("#members")
    assert_shows(page, rel.total)


def test_one_atom_and_no_relevance(opened):
    rel = explained.pooled(1, x=torch.zeros(1, 3).double())
    page = opened(rel, mol="C")
    click(page, 0)
    assert checked(page) == [0]
    assert_shows(page, 0)
    assert "relevance is 0" in page.inner_text("figcaption")


def test_data_of_another_format_is_refused(opened):
    page = opened(explained.pooled(), change=('"format":1', '"format":2'))
    assert "format 2" in page.inner_text("#problem")
    assert page.inner_text("#relevance") == ""


@pytest.mark.skipif(not paper.PAPER.is_dir(), reason="the paper's models are absent")
def test_a_sentence_with_the_papers_model(opened):
    x, edges = paper.graph("sst2", 0)
    tokens = paper._graphs("sst2")["tokens"][: len(x)]
    rel = ww.explain(paper.PaperGIN(paper.layers("gcn-3-sst2")), x, edges)
    page = opened(rel, tokens=tokens, sets=[[0]])
    click(page, 1, 2)
    assert page.inner_text("#members") == ", ".join(tokens[:3])
    assert_slides(page, rel, [0, 1, 2], within=1e-4)  # float32
