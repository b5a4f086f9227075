"""Comparisons that many tests make, and small random inputs for them."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch

import walkwise as ww
from walkwise._engine.native import engine

ENGINES = ["numba", "torch"]
RULES = [ww.Gamma(1.0), ww.Gamma(1.0, head=0.1), ww.Gamma(0.5, bias="absorb"), "paper", "gradient"]


def close(actual, expected, scale=None, tolerance=1e-9):
    """Equal to within `tolerance` of the largest magnitude in play."""
    actual, expected = (
        np.asarray(torch.as_tensor(v, dtype=torch.float64).detach()) for v in (actual, expected)
    )
    scale = np.abs(expected).max(initial=0) if scale is None else scale
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale + 1e-14)


def random_graph(nodes=5, edges=9, width=3, seed=0):
    """Directed, and likely to have self-loops and repeated edges."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(nodes, width, generator=generator, dtype=torch.float64)
    return x, torch.randint(nodes, (2, edges), generator=generator)


def trained_like(model, seed=0):
    """Gives every parameter and running statistic a random value, biases and scales included."""
    generator = torch.Generator().manual_seed(seed)
    model = model.double().eval()
    with torch.no_grad():
        for name, tensor in (*model.named_parameters(), *model.named_buffers()):
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 2, generator=generator)
            elif isinstance(tensor, torch.nn.Parameter) or name.endswith("running_mean"):
                tensor.normal_(0.1, 0.6, generator=generator)
    return model


@contextmanager
def by_table():
    """The CPU engine looks for repeats among even a few sets, and answers from the walk table."""
    with (
        mock.patch.object(engine, "MANY_SETS", 0),
        mock.patch.object(engine.CompiledEngine, "_route", return_value=(True, 0)),
    ):
        yield


def assert_matches(rel, naive, sets=([0], [0, 2, 3]), alphas=(0.0, 0.3, 1.0)):
    """Every query against the oracle."""
    scale = max(np.abs(naive.relevance).sum(), abs(naive.output))
    assert rel.depth == naive.depth
    close(rel.output, naive.output, scale)
    close(rel.total, naive.relevance.sum(), scale)
    for alpha in alphas:
        expected = [naive.subgraph(nodes, alpha) for nodes in sets]
        close(rel.subgraphs(sets, alpha), expected, scale)
        close([rel.subgraph(nodes, alpha) for nodes in sets], expected, scale)
        with by_table():
            close(rel.subgraphs([*sets, [], *sets], alpha), [*expected, 0, *expected], scale)
    size = naive.walks.max() + 1
    walks, table = rel.walks(), np.zeros(len(naive.walks))
    table[np.ravel_multi_index(walks.nodes.numpy().T, (size,) * (naive.depth + 1))] = (
        walks.relevance
    )
    close(table, naive.relevance, scale)
    for at in (0, np.abs(naive.relevance).argmax(), len(table) // 2):
        close(rel.walk(naive.walks[at]), naive.relevance[at], scale)
    for mode in ("start", "touch") if size > naive.nodes else ("start", "touch", "mean"):
        close(rel.nodes(mode), naive.by_node(mode), scale)


def total(values):
    return sum(map(total, values.values())) if isinstance(values, dict) else float(values.sum())


def assert_walks_add_up(rel, nodes=(0, 2, 3)):
    """The table of walks, the message passing and the marginals are three ways to one result."""
    walks, count = rel.walks(), len(rel.nodes())
    scale = max(float(walks.relevance.abs().sum()), abs(rel.output))
    inside = torch.isin(walks.nodes, torch.tensor(nodes))
    outside = (~inside & (walks.nodes < count)).sum(1).double()
    for alpha in (0.0, 0.4, 1.0):
        expected = (walks.relevance * inside.any(1) * alpha**outside).sum()
        close(rel.subgraph(nodes, alpha), expected, scale)
    close(walks.relevance.sum(), rel.total, scale)
    close(rel.subgraph(range(count)), rel.total, scale)
    close(total(rel.nodes("mean")), rel.total, scale)
    close(total(rel.edges()) + total(rel.stays()), rel.total, scale)


def gradient_times_input(function, x):
    x = x.detach().clone().requires_grad_()
    return (torch.autograd.grad(function(x), x)[0] * x).detach()


class Model(torch.nn.Module):
    """``function(self, *inputs)`` as a module with these parts, and random weights."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        trained_like(self)

    def forward(self, x, edge_index, *rest):
        return self.function(self, x, edge_index, *rest)


def assert_same(rel, other):
    """Two explanations with the same walks."""
    close(rel.output, other.output)
    assert torch.equal(rel.walks().nodes, other.walks().nodes)
    close(rel.walks().relevance, other.walks().relevance)
    close(rel.subgraph([0, 2, 3], 0.5), other.subgraph([0, 2, 3], 0.5), abs(other.output))
