"""What cannot be explained is refused by name, and users can supply what is missing."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn

import walkwise as ww
from tests.checks import Model, assert_same, close, gradient_times_input, random_graph

X, EDGES = random_graph(6, 12, 4, seed=4)


class Branch(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, h):
        return self.function(h)


def with_branch(function):
    """The branch is not the only path, so that losing it would not show in the output."""

    def forward(m, x, edges):
        h = m.conv(x, edges).relu()
        return m.head((h + m.branch(h)).relu().sum(0, keepdim=True))

    return Model(forward, conv=gnn.GCNConv(4, 4), branch=Branch(function), head=nn.Linear(4, 2))


class ThroughNumPy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, h):
        return torch.from_numpy(np.tanh(h.numpy()))


def _changed_through_numpy(h):
    h = h * 1
    h.numpy()[0] += 1
    return h


def _changed_through_data(h):
    h = h * 1
    h.data = h.data + 1
    return h


REFUSED = [
    (lambda h: h.sort(1).values, "aten.sort"),
    (lambda h: h.cumsum(0), "aten.cumsum"),
    (lambda h: h.softmax(1), "aten._softmax"),
    (lambda h: h.log().clamp(min=-3), "aten.log"),
    (lambda h: 1 / (1 + h), "aten.reciprocal"),
    (lambda h: (h > 0).double(), "aten.gt"),
    (lambda h: h.reshape(4, 6).sum(1), "aten.sum"),
    (lambda h: torch.from_numpy(h.detach().numpy() * 2), "NumPy"),
    (lambda h: torch.tensor(np.asarray(h) * 2), "NumPy"),
    (lambda h: torch.tensor(h.tolist(), dtype=h.dtype), "tolist"),
    (lambda h: h.sum().item(), "item"),
    (lambda h: torch.tensor([h[0, 0], h[0, 1], h[1, 1], h[2, 2]]), "torch.tensor"),
    (ThroughNumPy.apply, "NumPy"),
    (_changed_through_numpy, "NumPy"),
]


@pytest.mark.parametrize(("function", "operation"), REFUSED, ids=[name for _, name in REFUSED])
def test_the_error_names_the_operation_the_module_and_the_line(function, operation):
    with pytest.raises(ww.UnsupportedModelError) as caught:
        ww.explain(with_branch(function), X, EDGES)
    error = caught.value
    assert operation in error.operation
    assert error.module == "branch"
    assert error.source.startswith(f"{__file__}:")
    assert f"{error.operation} in branch (test_refusals.py:" in str(error)


def test_a_change_that_torch_does_not_report_fails_the_check():
    with pytest.raises(ww.UnsupportedModelError, match="do not reproduce"):
        ww.explain(with_branch(_changed_through_data), X, EDGES)


def test_overflow_is_named():
    with pytest.raises(ww.UnsupportedModelError, match="NaN or infinite"):
        ww.explain(with_branch(lambda h: h * 1e308 * 1e308), X, EDGES)


def test_logging_a_value_is_no_lost_branch():
    log = []

    def logged(h):
        log.append((h.mean().item(), h.numpy()))
        return h

    assert_same(
        ww.explain(with_branch(logged), X, EDGES), ww.explain(with_branch(lambda h: h), X, EDGES)
    )


def test_a_warm_cache_of_features_is_refused_and_one_of_edges_is_not():
    def forward(m, x, edges):
        return (m.conv(x, edges) + x).sum(0, keepdim=True)

    model = Model(forward, conv=gnn.SGConv(4, 4, cached=True))
    assert ww.explain(model, X, EDGES).depth == 1
    model(X, EDGES)
    with pytest.raises(ww.UnsupportedModelError, match=r"cached tensor in conv.*cached=False"):
        ww.explain(model, X, EDGES)

    model = Model(forward, conv=gnn.GCNConv(4, 4, cached=True))
    cold = ww.explain(model, X, EDGES)
    model(X, EDGES)
    assert_same(ww.explain(model, X, EDGES), cold)
    close(ww.explain(model, X, EDGES).edges(), cold.edges())


def test_a_model_that_ignores_its_features_is_refused():
    with pytest.raises(ww.UnsupportedModelError, match="does not depend"):
        ww.explain(Model(lambda m, x, e: torch.ones_like(x)), X, EDGES)


def test_randomness_in_eval_mode_gives_a_warning():
    with pytest.warns(ww.WalkwiseWarning, match="training=self.training"):
        ww.explain(with_branch(F.dropout), X, EDGES)


def test_a_custom_autograd_function_is_read_through():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, h):
            return h * 2

    assert_same(*(ww.explain(with_branch(f), X, EDGES) for f in (Doubled.apply, lambda h: h * 2)))


@pytest.fixture
def registered():
    names = []
    yield lambda operation, rule: (names.append(operation), ww.register_rule(operation, rule))
    for name in names:
        ww.register_rule(name, None)


def test_each_way_of_freezing_counts_the_branch_as_a_constant(registered):
    def sort(h):
        return h.sort(1).values

    model, detached = with_branch(sort), with_branch(lambda h: sort(h).detach())
    expected = gradient_times_input(lambda x: detached(x, EDGES)[0, 1], X)
    options = {"target": 1, "rule": "gradient"}
    for freeze in ("branch", model.branch, ["branch"]):
        close(ww.explain(model, X, EDGES, freeze=freeze, **options).features(), expected)
    marked = with_branch(lambda h: torch.from_numpy(sort(ww.frozen(h)).numpy()))
    close(ww.explain(marked, X, EDGES, **options).features(), expected)
    registered("aten.sort", "frozen")
    close(ww.explain(model, X, EDGES, **options).features(), expected)


def test_frozen_changes_nothing_in_training():
    close(gradient_times_input(lambda x: ww.frozen(x).square().sum(), X), 2 * X.square())


def test_a_registered_rewrite_is_used_and_checked(registered):
    model = with_branch(lambda h: h.cumsum(1))
    registered(torch.ops.aten.cumsum, lambda h, dim: h @ h.new_ones(4, 4).triu())
    rel = ww.explain(model, X, EDGES, target=1, rule="gradient")
    close(rel.features(), gradient_times_input(lambda x: model(x, EDGES)[0, 1], X))
    registered(torch.ops.aten.cumsum, lambda h, dim: h)
    with pytest.raises(ww.UnsupportedModelError, match="computes something else"):
        ww.explain(model, X, EDGES)


def test_a_registered_activation_is_used_and_checked(registered):
    registered("aten.exp2", "activation")
    expected = with_branch(lambda h: torch.pow(2, h))
    assert_same(ww.explain(with_branch(torch.exp2), X, EDGES), ww.explain(expected, X, EDGES))
    registered("aten.cumsum", "activation")
    with pytest.raises(ww.UnsupportedModelError, match="not element-wise"):
        ww.explain(with_branch(lambda h: h.cumsum(1)), X, EDGES)


@pytest.mark.parametrize(
    ("operation", "rule"), [("aten.nonsense", "frozen"), (len, "frozen"), ("aten.sort", 3)]
)
def test_a_bad_registration_is_refused(operation, rule):
    with pytest.raises(ww.InvalidArgumentError):
        ww.register_rule(operation, rule)


def test_check_prints_hops_frozen_factors_and_what_biases_absorbed(capsys):
    def forward(m, x, edges):
        h = m.norm(m.first(x, edges)).relu()
        return gnn.global_max_pool(m.second(h, edges), None)

    model = Model(forward, first=gnn.GATConv(4, 4), norm=nn.LayerNorm(4), second=gnn.GCNConv(4, 2))
    report = ww.check(model, X, EDGES, rule="gradient")
    assert [places[0].split(".")[0] for places in report.hops] == ["first", "second"]
    assert {kind for kind, _ in report.frozen} == {
        "gate or attention weight",
        "mean and variance",
        "winner of a max or min",
    }
    close(
        sum(amount for _, amount in report.absorbed),
        report.relevance.output - report.relevance.total,
    )
    assert "bias of the layer that ends in relu" in capsys.readouterr().out
