"""The values that the authors' implementation computed."""

import pytest
from torch_geometric.utils import to_dense_adj

import walkwise as ww
from benchmarks import paper
from benchmarks.baselines import ForwardHook

pytestmark = pytest.mark.skipif(
    not paper.PAPER.is_dir(), reason="the paper's data is absent; set WALKWISE_DATA"
)
CASES = paper.cases() if paper.PAPER.is_dir() else []


def published(case, value):
    # The authors add 1e-6 to denominators, which shows where signed inputs bring one near zero.
    tolerance = 1e-3 if case["model"] == "gcn-3-sst2" else 1e-4
    return pytest.approx(value, abs=tolerance * max(1, abs(value)))


@pytest.mark.parametrize("engine", ["numba", "torch"])
@pytest.mark.parametrize("form", [paper.PaperGIN, paper.PaperGCN, paper.PaperDense])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['model']}-{case['graph']}")
def test_every_form_of_the_model_gives_the_authors_values(case, form, engine):
    x, edges = paper.graph(case["graphs"], case["graph"])
    if form is paper.PaperDense:
        edges = to_dense_adj(edges, max_num_nodes=len(x))[0].double()
    model = form(paper.layers(case["model"])).double()
    rel = ww.explain(model, x.double(), edges, target=case["target"], rule="paper", engine=engine)
    assert rel.output == published(case, case["output"])
    assert rel.total == published(case, case["total"])
    for part in case["subgraphs"]:
        assert rel.subgraph(part["nodes"], part["alpha"]) == published(case, part["relevance"])
    for part in case["walks"]:
        assert rel.walk(part["nodes"]) == published(case, part["relevance"])


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['model']}-{case['graph']}")
def test_the_benchmarks_baselines_give_the_authors_values(case):
    x, edges = paper.graph(case["graphs"], case["graph"])
    hook = ForwardHook(paper.layers(case["model"]), x.double(), edges, case["target"])
    for part in case["subgraphs"]:
        assert hook.subgraph(part["nodes"], part["alpha"]) == published(case, part["relevance"])
    for part in case["walks"]:
        assert hook.walk(part["nodes"]) == published(case, part["relevance"])
