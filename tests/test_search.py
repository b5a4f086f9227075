"""The searches, against brute force over the oracle's walks."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data

import walkwise as ww
from tests.checks import ENGINES, Model, close, random_graph, trained_like
from tests.networks import Network, cases
from tests.oracle import Naive
from tests.test_families import EDGES, FAMILIES, X
from walkwise._api import searching
from walkwise._queries.twins import Twins

alphas, engines = st.sampled_from([0.0, 0.3, 1.0]), st.sampled_from(ENGINES)
RANK = {"positive": lambda r: r, "negative": lambda r: -r, "absolute": abs}
fewer = settings(max_examples=settings.default.max_examples // 2)


def both(case, engine):
    flow = case.model.mirror(*case.inputs)
    chosen = np.zeros(flow.bias.shape)
    chosen[case.index or 0, 1] = 1
    naive = Naive(flow, chosen, case.rule, case.nodes)
    rel = ww.explain(
        case.model, *case.inputs, target=1, index=case.index, rule=case.rule, engine=engine
    )
    return rel, naive, np.abs(naive.relevance).sum()


def assert_greedy(order, subgraph, alpha, mode, scale):
    """Each choice is the best one, up to rounding."""
    everything = set(range(len(order)))
    assert set(order) == everything

    def score(taken):
        if mode == "activation":
            return subgraph(taken, alpha)
        return -abs(subgraph(everything - set(taken), alpha) - subgraph(everything, alpha))

    for step in range(len(order)):
        scores = [score([*order[:step], node]) for node in order[step:]]
        close(scores[0], max(scores), scale)


def by_queries(rel, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(searching, "TABLE_WALKS", -1)
        patch.setattr(searching, "TABLE_WALKS_PER_MOVE", 0)
        return rel.order(*arguments, progress=False)


@fewer
@given(cases(), engines, alphas, st.sampled_from(["activation", "pruning"]))
def test_both_methods_give_a_greedy_order(case, engine, alpha, mode):
    rel, naive, scale = both(case, engine)
    for order in (rel.order(alpha, mode), by_queries(rel, alpha, mode)):
        assert_greedy(order.tolist(), naive.subgraph, alpha, mode, scale)


def sparse_problem(nodes=30, edges=45, convs=("gcn", "sage")):
    model = trained_like(Network(convs, act=nn.LeakyReLU))
    return model, *random_graph(nodes, edges), torch.ones(edges, dtype=torch.float64)


@pytest.mark.parametrize("mode", ["activation", "pruning"])
@pytest.mark.parametrize("alpha", [0, 0.5])
def test_asking_only_near_each_choice_changes_nothing(alpha, mode):
    rel = ww.explain(*sparse_problem(), rule="gradient")
    assert torch.equal(by_queries(rel, alpha, mode), rel.order(alpha, mode))


@pytest.mark.parametrize("mode", ["activation", "pruning"])
@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.parametrize("convs", [["gin"] * 2, ["gcn", "sage", "graph"], ["handwritten", "gin"]])
@pytest.mark.parametrize("index", [None, 0, 20])
def test_folding_the_leaves_of_hubs_changes_nothing(index, convs, alpha, mode):
    """Nodes 0 and 1 are hubs, with 30 and 5 equal leaves; one more leaf has other features."""
    x, edges = random_graph(6, 8)
    x = torch.cat([x, x[:1].expand(35, -1), x[1:2]])
    spokes = torch.stack([torch.arange(6, 42), torch.tensor([0] * 30 + [1] * 5 + [0])])
    edges = torch.cat([edges, spokes, spokes.flip(0)], 1)
    model = trained_like(
        Network(convs, act=nn.LeakyReLU, pool=None if index is not None else "mean")
    )
    rel = ww.explain(model, x, edges, torch.ones(80).double(), index=index, rule="gradient")
    assert len(Twins.among(rel._solved.prepared, np.arange(42)).sizes) < 16
    assert torch.equal(by_queries(rel, alpha, mode), rel.order(alpha, mode))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_ties_go_to_the_lowest_id(dtype):
    ring = torch.stack([torch.arange(7), torch.arange(7).roll(1)])
    model = Model(lambda m, x, e: m.conv(x, e).sum(0, keepdim=True), conv=gnn.GIN(2, 9, 2)).to(
        dtype
    )
    rel = ww.explain(model, torch.ones(7, 2, dtype=dtype), torch.cat([ring, ring.flip(0)], 1))
    for mode in ("activation", "pruning"):
        assert rel.order(0.5, mode)[0] == by_queries(rel, 0.5, mode)[0] == 0


def assert_top(rel, table, k, by):
    top = rel.top_walks(k, by)
    scale = float(table.abs().sum())
    assert top.exact
    close(RANK[by](top.relevance), RANK[by](table).sort(descending=True).values[:k], scale)
    close([rel.walk(nodes) for nodes in top.nodes], top.relevance, scale)
    assert len(top.nodes.unique(dim=0)) == len(top)


@fewer
@given(cases(), st.integers(1, 6), st.sampled_from(list(RANK)))
def test_top_walks_are_those_of_the_table(case, k, by):
    rel = ww.explain(case.model, *case.inputs, index=case.index, rule=case.rule)
    assert_top(rel, rel.walks().relevance, k, by)


@pytest.mark.parametrize(
    "name",
    ["appnp", "chebyshev", "gat", "gated_graph", "jumping_max", "link_product", "virtual_node"],
)
@pytest.mark.parametrize("rule", [ww.Gamma(1.0), "paper"], ids=str)
def test_searches_on_other_families(name, rule):
    forward, _, parts = FAMILIES[name]()
    model = Model(lambda m, x, _: forward(m, x).tanh().sum(0, keepdim=True), **parts)
    rel = ww.explain(model, X, EDGES, rule=rule)
    table = rel.walks().relevance
    for by in RANK:
        assert_top(rel, table, 2, by)
    for order in (rel.order(0.4), by_queries(rel, 0.4)):
        assert_greedy(order.tolist(), rel.subgraph, 0.4, "activation", float(table.abs().sum()))


def test_a_search_out_of_budget_says_so():
    rel = ww.explain(*sparse_problem(12, 60, ["gin"] * 4), rule="gradient")
    guess, proven = rel.top_walks(5, budget=5), rel.top_walks(5)
    assert (guess.exact, proven.exact, len(guess)) == (False, True, 5)
    close([rel.walk(nodes) for nodes in guess.nodes], guess.relevance)
    assert proven.coverage == pytest.approx(float(proven.relevance.sum()) / rel.total)
    assert rel.walks().coverage == pytest.approx(1)


def is_connected(nodes, edges):
    graph = coo_array((np.ones(edges.shape[1]), edges.numpy()), shape=(10, 10)).tocsr()
    return connected_components(graph[list(nodes)][:, list(nodes)], directed=False)[0] == 1


@pytest.mark.parametrize("by", RANK)
@pytest.mark.parametrize(("size", "alpha"), [(1, 1), (3, 0), (4, 0.5), (11, 0)])
def test_top_subgraphs_are_the_best_connected_sets_apart(size, alpha, by):
    problem = sparse_problem(10, 14)
    rel, expected = ww.explain(*problem, rule="gradient"), []
    sets = [nodes for nodes in combinations(range(10), size) if is_connected(nodes, problem[2])]
    for nodes in sorted(sets, key=lambda nodes: -RANK[by](rel.subgraph(nodes, alpha))):
        if len(expected) < 3 and all(set(nodes).isdisjoint(other) for other in expected):
            expected.append(list(nodes))
    top = rel.top_subgraphs(size, by=by, alpha=alpha)
    assert top.exact
    assert top.nodes.tolist() == expected
    close(top.relevance, rel.subgraphs(expected, alpha))


def test_a_beam_search_says_so_and_keeps_its_sets_connected_and_apart():
    problem = sparse_problem(10, 25)
    rel = ww.explain(*problem)
    top = rel.top_subgraphs(4, k=2, budget=20)
    assert not top.exact
    assert top.relevance[0] >= top.relevance[1]
    assert len(top.nodes.unique()) == 8
    assert all(is_connected(nodes, problem[2]) for nodes in top.nodes.tolist())
    assert top.relevance[0] <= rel.top_subgraphs(4).relevance[0]


@fewer
@given(cases(), engines, st.data())
def test_curves_and_interactions_match_the_oracle(case, engine, data):
    rel, naive, scale = both(case, engine)
    groups = data.draw(st.lists(st.lists(st.integers(0, case.nodes - 1)), min_size=2, max_size=3))
    curve = [naive.subgraph(groups[0], alpha) for alpha in np.linspace(0, 1, 21)]
    close(rel.alpha_curve(groups[0]), curve, scale)
    close(rel.alpha_curve(groups[0], [0.1]), curve[2:3], scale)
    touches = np.array([np.isin(naive.walks, group).any(1) for group in groups])
    for kind, other in (("both", touches), ("only", ~touches)):
        expected = (touches * naive.relevance) @ other.T
        close(rel.interactions(groups, kind), expected, scale)
        close(rel.interaction(groups[1], groups[0], kind), expected[1, 0], scale)


def test_searches_in_a_batch_equal_those_alone():
    model, x, edges, weight = sparse_problem(8, 14)
    graphs = [Data(-x[:5], edges % 5, edge_weight=weight), Data(x, edges, edge_weight=weight)]
    part, alone = ww.explain(model, Batch.from_data_list(graphs))[1], ww.explain(model, graphs[1])
    for query in (
        lambda rel: rel.order(0.5),
        lambda rel: by_queries(rel, 0.5, "pruning"),
        lambda rel: rel.top_walks(4).nodes,
        lambda rel: rel.top_subgraphs(3).nodes,
        lambda rel: rel.interactions([[0, 1], [5]]),
        lambda rel: rel.alpha_curve([0, 7]),
    ):
        close(query(part), query(alone))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda rel: rel.order(2), "got 2"),
        (lambda rel: rel.order(mode="up"), "'up'"),
        (lambda rel: rel.top_walks(0), "k must"),
        (lambda rel: rel.top_walks(1, "best"), "'best'"),
        (lambda rel: rel.top_subgraphs(1.5), "size must"),
        (lambda rel: rel.alpha_curve([0], [0, 7]), "got 7"),
        (lambda rel: rel.interactions([[0], [99]]), "node 99"),
        (lambda rel: rel.interaction([0], [1], "either"), "'either'"),
    ],
)
def test_a_bad_search(query, message):
    with pytest.raises(ww.InvalidArgumentError, match=message):
        query(ww.explain(*sparse_problem()))
