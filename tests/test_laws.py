"""Laws that hold whatever the model."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCN, global_add_pool

import walkwise as ww
from tests.checks import ENGINES, close, gradient_times_input, random_graph, trained_like
from tests.networks import POOLS, Network, cases

engines = st.sampled_from(ENGINES)


def size(rel):
    return float(rel.walks().relevance.abs().sum()) + abs(rel.output)


@given(cases(acts=(nn.ReLU, nn.LeakyReLU)), engines)
def test_the_gradient_rule_is_gradient_times_input(case, engine):
    x, *rest = case.inputs
    rel = ww.explain(
        case.model, x, *rest, target=1, index=case.index, rule="gradient", engine=engine
    )
    expected = gradient_times_input(lambda x: case.model(x, *rest)[case.index or 0, 1], x)
    close(rel.features(), expected, size(rel) + expected.abs().max().item())
    close(rel.subgraph(range(case.nodes)), expected.sum(), size(rel))


@given(cases(pools=("sum", "mean")), engines, st.data())
def test_relabelling_nodes_permutes_the_result(case, engine, data):
    x, edges, weight = case.inputs
    new = torch.tensor(data.draw(st.permutations(range(case.nodes))))
    options = {"target": 0, "rule": case.rule, "engine": engine}
    rel = ww.explain(case.model, x, edges, weight, **options)
    moved = ww.explain(case.model, x[new.argsort()], new[edges], weight, **options)
    nodes, scale = data.draw(st.lists(st.integers(0, case.nodes - 1))), size(rel)
    close(moved.subgraph(new[nodes], 0.5), rel.subgraph(nodes, 0.5), scale)
    close(moved.nodes()[new], rel.nodes(), scale)
    close(moved.edges(), rel.edges(), scale)


@given(cases(pools=tuple(POOLS)), engines, st.integers(1, 4))
def test_a_graph_in_a_batch_equals_the_graph_alone(case, engine, others):
    x, edges, weight = case.inputs
    other = random_graph(others, 5, x.shape[1])
    graphs = [
        Data(*other, edge_weight=torch.ones(5, dtype=torch.float64)),
        Data(x, edges, edge_weight=weight),
    ]
    together = ww.explain(case.model, Batch.from_data_list(graphs), rule=case.rule, engine=engine)
    assert len(list(together)) == len(together) == 2
    close(sum(part.output for part in together), together.output, size(together))
    for part, graph in zip(together, graphs, strict=True):
        alone = ww.explain(case.model, graph, rule=case.rule, engine=engine)
        scale, last = size(alone), graph.num_nodes - 1
        assert torch.equal(part.walks().nodes, alone.walks().nodes)
        for query in (
            lambda rel: [rel.output, rel.total, rel.subgraph([0, last], 0.3)],  # noqa: B023
            lambda rel: rel.subgraphs([[0], [0, last]]),  # noqa: B023
            lambda rel: rel.walk([last] * (rel.depth + 1)),  # noqa: B023
            lambda rel: rel.walks().relevance,
            lambda rel: rel.nodes("touch"),
            *(ww.Relevance.nodes, ww.Relevance.edges, ww.Relevance.stays, ww.Relevance.features),
        ):
            close(query(part), query(alone), scale)


@pytest.fixture
def problem():
    x, edges = random_graph(12, 30)
    model = trained_like(Network(["gcn", "handwritten", "gin"], norm=True, act=nn.LeakyReLU))
    return model, x, edges, torch.randn(30, dtype=torch.float64)


def test_the_default_rule_conserves_the_output(problem):
    rel = ww.explain(*problem)
    assert rel.rule == ww.Gamma(1.0, head=0.1)
    close(rel.total, rel.output)


@pytest.mark.parametrize("engine", ENGINES)
def test_float32_agrees_with_float64(problem, engine):
    model, x, edges, weight = problem
    exact = ww.explain(*problem, engine=engine)
    single = ww.explain(model.float(), x.float(), edges, weight.float(), engine=engine)
    sets = [[0, 1, 2, 5], [3], range(12)]
    assert single.subgraphs(sets).dtype == single.nodes().dtype == torch.float32
    assert exact.subgraphs(sets).dtype == torch.float64
    for alpha in (0, 0.5):
        close(single.subgraphs(sets, alpha), exact.subgraphs(sets, alpha), tolerance=1e-5)


@pytest.mark.parametrize("width", [15, 16, 17, 32, 33, 64, 65, 100])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_engines_agree_on_each_side_of_a_vector_boundary(width, dtype):
    x, edges = random_graph(6, 12, width)
    inputs = Network(["gin", "sage"], width).to(dtype), x.to(dtype), edges, torch.ones(12)
    answers = [ww.explain(*inputs, engine=e).subgraphs([[0, 1, 2], [4]], 0.5) for e in ENGINES]
    close(*answers, tolerance=1e-5 if dtype is torch.float32 else 1e-12)


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_threads_change_nothing(problem, alpha):
    rel, sets = ww.explain(*problem), torch.randint(12, (1000, 4))
    alone = rel.subgraphs(sets, alpha)
    torch.set_num_threads(2)
    assert torch.equal(rel.subgraphs(sets, alpha), alone)


def test_chunks_change_nothing(problem):
    def answers():
        rel = ww.explain(*problem, engine="torch")
        sets = [[0, 1], [], [2, 5, 7]]
        return rel.subgraphs(sets), rel.subgraphs(sets, 0.5), rel.walks().relevance, rel.edges()

    whole = answers()
    usual = ww.set_memory_budget(2000)
    try:
        chunked = answers()
    finally:
        assert ww.set_memory_budget(usual) == 2000
    for actual, expected in zip(chunked, whole, strict=True):
        close(actual, expected)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_small_set_in_a_large_graph_keeps_its_precision(engine):
    """An N × N matrix would take 160 GB here, and subtracting two passes would cancel."""
    x, edges = random_graph(200_000, 400_000)
    model = trained_like(Network(["sage", "gcn"], pool="mean", act=nn.LeakyReLU))
    sets, weight = [edges[:, :3].flatten().tolist(), range(500)], torch.ones(400_000)
    exact = ww.explain(model, x, edges, weight.double(), engine=engine).subgraphs(sets, 0.5)
    single = ww.explain(model.float(), x.float(), edges, weight, engine=engine).subgraphs(sets, 0.5)
    torch.testing.assert_close(single.double(), exact, rtol=1e-5, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(problem):
    cpu = ww.explain(*problem)
    cuda = ww.explain(*(part.cuda() for part in problem))
    for query in (
        lambda rel: rel.subgraphs([[0, 1, 2], [4]]),
        lambda rel: rel.subgraphs([[0, 1, 2], [4]], 0.5),
        lambda rel: rel.subgraphs(torch.tensor([[0, 1, 2], [4, 4, 5]]).cuda(), 0.5),
        lambda rel: rel.walks().relevance,
        *(ww.Relevance.nodes, ww.Relevance.edges, ww.Relevance.features),
    ):
        assert query(cuda).is_cuda
        close(query(cuda).cpu(), query(cpu))


def test_outputs_and_totals_are_those_of_each_graph():
    class Pooled(GCN):
        def forward(self, x, edge_index, batch):
            return global_add_pool(super().forward(x, edge_index), batch)

    graphs = [Data(torch.rand(n, 3), torch.randint(n, (2, 2 * n))) for n in (1, 4, 6)]
    model = Pooled(3, 8, 2, 2)
    rel = ww.explain(model, Batch.from_data_list(graphs), target=1, rule="paper")
    alone = [ww.explain(model, graph, target=1, rule="paper") for graph in graphs]
    assert rel.outputs().tolist() == pytest.approx([one.output for one in alone], abs=1e-5)
    assert rel.totals().tolist() == pytest.approx([one.total for one in alone], abs=1e-5)
    assert rel[1].totals().tolist() == pytest.approx([alone[1].total], abs=1e-5)
