"""Both engines against the naive GNN-LRP, on random graphs, models, rules, sets and α."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import walkwise as ww
from tests.checks import ENGINES, RULES, assert_matches, close, random_graph, trained_like
from tests.networks import CONVS, Network, cases
from tests.oracle import Naive


def chosen(rows, index, target, contrast):
    weights = np.zeros((rows, 3))
    weights[index or 0] = -0.5 * contrast
    weights[index or 0, target] = 1
    return weights


@given(cases(), st.integers(0, 2), st.booleans(), st.floats(0, 1), st.data())
def test_every_query_matches_the_oracle(case, target, contrast, alpha, data):
    flow = case.model.mirror(*case.inputs)
    naive = Naive(flow, chosen(len(flow.bias), case.index, target, contrast), case.rule, case.nodes)
    sets = data.draw(st.lists(st.lists(st.integers(0, case.nodes - 1)), min_size=1, max_size=3))
    scale = np.abs(naive.relevance).sum()
    for engine in ENGINES:
        rel = ww.explain(
            case.model, *case.inputs,
            target=target, contrast=contrast, index=case.index, rule=case.rule, engine=engine,
        )  # fmt: skip
        assert_matches(rel, naive, sets, (0.0, alpha, 1.0))
        close(rel.features(), naive.inputs[0], max(scale, np.abs(naive.inputs[0]).max()))
        pairs = np.diag(rel.stays())
        np.add.at(pairs, tuple(case.inputs[1].numpy()), rel.edges().numpy())
        close(pairs, naive.by_pair(), scale)


@pytest.mark.parametrize(
    "rule", [*RULES, ww.Gamma([2, 0.25]), ww.Gamma([0, 1], bias="absorb")], ids=str
)
@pytest.mark.parametrize("conv", CONVS)
def test_nodes_edges_and_width_may_all_be_equal(conv, rule):
    x, edges = random_graph(nodes=4, edges=4, width=4, seed=3)
    inputs = x, edges, torch.randn(4, dtype=torch.float64)
    model = trained_like(Network([conv, conv], width=4, norm=True, jump=True))
    naive = Naive(model.mirror(*inputs), [0, 1, 0], rule, 4)
    assert np.abs(naive.relevance).sum() > 0
    for engine in ENGINES:
        assert_matches(ww.explain(model, *inputs, target=1, rule=rule, engine=engine), naive)
