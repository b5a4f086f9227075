"""Each family of models against the oracle, for which it is written out a second time by hand."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.utils import softmax

import walkwise as ww
from tests.checks import ENGINES, RULES, Model, assert_matches, close, random_graph
from tests.networks import gcn_edges, mirror_conv
from tests.oracle import Flow, Naive, cat

N, W = 5, 4
X, EDGES = random_graph(N, 9, W, seed=1)
SENDER, RECEIVER = EDGES
PLAIN = EDGES[:, SENDER != RECEIVER]
LOOPED = torch.cat([PLAIN, torch.arange(N).expand(2, -1)], 1)
BONDS = random_graph(9, 1, 2, seed=2)[0]
ONES, BATCH = torch.ones(9, dtype=torch.float64), torch.zeros(N, dtype=torch.long)
NORMED = gcn_edges(EDGES, ONES, N)

# A family is a function that returns the model's forward, its mirror and its parts. Both give
# node rows, or graph rows if they pool; the test adds the rest.
FAMILIES = {}


def family(function):
    FAMILIES[function.__name__] = function
    return function


def layer(conv, mirror, *extra):
    return (lambda m, x: m.conv(x, EDGES, *extra)), (lambda m, h: mirror(m.conv, h)), {"conv": conv}


def by_head(weights):
    return weights.repeat_interleave(W // 2, 1)


def messages(h, edges=EDGES):
    return h.receivers(edges), h.senders(edges)


@family
def gat():
    def mirror(conv, h):
        h = h.linear(conv.lin)
        z = h.value.view(N, 2, -1)
        score = (z * conv.att_src).sum(-1)[LOOPED[0]] + (z * conv.att_dst).sum(-1)[LOOPED[1]]
        return h.hop(LOOPED, by_head(softmax(F.leaky_relu(score, 0.2), LOOPED[1]))).plus(conv.bias)

    return layer(gnn.GATConv(W, W // 2, heads=2), mirror)


@family
def gatv2():
    def mirror(conv, h):
        z = conv.lin_l(h.value)[LOOPED[0]] + conv.lin_r(h.value)[LOOPED[1]]
        score = (F.leaky_relu(z, 0.2).view(-1, 2, W // 2) * conv.att).sum(-1)
        return h.linear(conv.lin_l).hop(LOOPED, by_head(softmax(score, LOOPED[1]))).plus(conv.bias)

    return layer(gnn.GATv2Conv(W, W // 2, heads=2), mirror)


@family
def transformer():
    def mirror(conv, h):
        score = conv.lin_query(h.value)[RECEIVER] * conv.lin_key(h.value)[SENDER]
        weight = softmax(score.view(-1, 2, W // 2).sum(-1) / 2**0.5, RECEIVER)
        return h.linear(conv.lin_value).hop(EDGES, by_head(weight)) + h.linear(conv.lin_skip)

    return layer(gnn.TransformerConv(W, W // 2, heads=2), mirror)


@family
def residual_gated():
    def mirror(conv, h):
        gate = (conv.lin_key(h.value)[RECEIVER] + conv.lin_query(h.value)[SENDER]).sigmoid()
        return (h.linear(conv.lin_value).hop(EDGES, gate) + h.linear(conv.lin_skip)).plus(conv.bias)

    return layer(gnn.ResGatedGraphConv(W, W), mirror)


def gru(cell, new, old):
    from_new = [
        new.matmul(w).plus(b)
        for w, b in zip(cell.weight_ih.chunk(3), cell.bias_ih.chunk(3), strict=True)
    ]
    from_old = [
        old.matmul(w).plus(b)
        for w, b in zip(cell.weight_hh.chunk(3), cell.bias_hh.chunk(3), strict=True)
    ]
    reset, keep = ((from_new[at].value + from_old[at].value).sigmoid() for at in (0, 1))
    candidate = (from_new[2] + from_old[2].times(reset)).activate(torch.tanh)
    return candidate.times(1 - keep) + old.times(keep)


@family
def gated_graph():
    def mirror(conv, h):
        for weight in conv.weight:
            h = gru(conv.rnn, h.matmul(weight.t()).hop(EDGES), h)
        return h

    return layer(gnn.GatedGraphConv(W, 2), mirror)


def with_bonds(flow, linear):
    """The linear map of the flow joined with constant bond features."""
    return flow.matmul(linear.weight[:, :-2]).plus(BONDS @ linear.weight[:, -2:].t() + linear.bias)


@family
def crystal():
    def mirror(conv, h):
        z = cat(messages(h))
        gate = with_bonds(z, conv.lin_f).value.sigmoid()
        return with_bonds(z, conv.lin_s).activate(F.softplus).times(gate).deliver(EDGES, N) + h

    return layer(gnn.CGConv(W, dim=2), mirror, BONDS)


@family
def gine():
    def mirror(conv, h):
        sent = h.senders(EDGES).plus(conv.lin(BONDS)).activate(torch.relu)
        return (sent.deliver(EDGES, N) + h).through(conv.nn)

    return layer(gnn.GINEConv(nn.Sequential(nn.Linear(W, W)), edge_dim=2), mirror, BONDS)


@family
def edge_conditioned():
    def mirror(conv, h):
        matrices, sent = conv.nn(BONDS).view(-1, W, W), h.senders(EDGES)
        parts = [sent.matmul(np.eye(W)[[i] * W]).times(matrices[:, i]) for i in range(W)]
        return (sum(parts[1:], parts[0]).deliver(EDGES, N) + h.linear(conv.lin)).plus(conv.bias)

    return layer(gnn.NNConv(W, W, nn.Linear(2, W * W)), mirror, BONDS)


@family
def chebyshev():
    def mirror(conv, h):
        degree = torch.bincount(PLAIN[0], minlength=N).double().rsqrt().nan_to_num(posinf=0)
        weight = -degree[PLAIN[0]] * degree[PLAIN[1]]  # The scaled Laplacian has a zero diagonal.
        first = h.hop(PLAIN, weight)
        second = first.hop(PLAIN, weight).times(2) - h
        terms = [t.linear(lin) for t, lin in zip((h, first, second), conv.lins, strict=True)]
        return sum(terms[1:], terms[0]).plus(conv.bias)

    return layer(gnn.ChebConv(W, W, K=3), mirror)


@family
def simple():
    return layer(
        gnn.SGConv(W, W, K=2), lambda conv, h: h.hop(*NORMED).hop(*NORMED).linear(conv.lin)
    )


@family
def appnp():
    def mirror(conv, h):
        out = h
        for _ in range(3):
            out = out.hop(*NORMED).times(0.8) + h.times(0.2)
        return out

    return layer(gnn.APPNP(K=3, alpha=0.2), mirror)


def unlooped_norm():
    degree = torch.bincount(RECEIVER, minlength=N).double().rsqrt().nan_to_num(posinf=0)
    return EDGES, degree[SENDER] * degree[RECEIVER]


@family
def topology_adaptive():
    def mirror(conv, h):
        out = h.linear(conv.lins[0])
        for lin in conv.lins[1:]:
            h = h.hop(*unlooped_norm())
            out = out + h.linear(lin)
        return out.plus(conv.bias)

    return layer(gnn.TAGConv(W, W, K=2), mirror)


@family
def arma():
    def mirror(conv, h):
        stacks = []
        for k in range(2):
            out = h
            for t, weight in enumerate((conv.init_weight[k], conv.weight[0, k])):
                out = out.matmul(weight.t()).hop(*unlooped_norm()) + h.matmul(
                    conv.root_weight[t, k].t()
                )
                out = out.plus(conv.bias[t, k]).activate(torch.relu)
            stacks.append(out.times(0.5))
        return stacks[0] + stacks[1]

    return layer(gnn.ARMAConv(W, W, num_stacks=2, num_layers=2), mirror)


@family
def gcn2():
    def mirror(m, h):
        return (h.hop(*NORMED).times(0.7) + h.times(0.3)).matmul(m.conv.weight1.t())

    return (lambda m, x: m.conv(x, x, EDGES)), mirror, {"conv": gnn.GCN2Conv(W, 0.3)}


@family
def edge_conv():
    def mirror(conv, h):
        here, there = messages(h, PLAIN.unique(dim=1))
        return cat([here, there - here]).through(conv.nn).deliver(PLAIN.unique(dim=1), N, "max")

    conv = gnn.EdgeConv(nn.Sequential(nn.Linear(2 * W, W), nn.ELU()))
    return (
        (lambda m, x: m.conv(x, PLAIN.unique(dim=1))),
        (lambda m, h: mirror(m.conv, h)),
        {"conv": conv},
    )


@family
def several_aggregations():
    def mirror(conv, h):
        weights = softmax(h.value[SENDER], RECEIVER)
        parts = [h.hop(EDGES, how=how) for how in ("mean", "min", "max")] + [h.hop(EDGES, weights)]
        return cat(parts).linear(conv.lin_l) + h.linear(conv.lin_r)

    return layer(gnn.SAGEConv(W, W, aggr=["mean", "min", "max", "softmax"]), mirror)


@family
def relational():
    kinds = torch.arange(9) % 2

    def mirror(conv, h):
        out = h.matmul(conv.root.t()).plus(conv.bias)
        for kind in (0, 1):
            out = out + h.hop(EDGES[:, kinds == kind], how="mean").matmul(conv.weight[kind].t())
        return out

    return layer(gnn.RGCNConv(W, W, 2), mirror, kinds)


def normalised(h, over, eps=1e-5, keep=1.0):
    centre = h.value.mean(over, keepdim=True) * keep
    variance = (h.value - centre).square().mean(over, keepdim=True)
    return h.plus(-centre).times((variance + eps).rsqrt())


def norm_family(name, make, mirror, with_batch=True):
    def forward(m, x):
        return m.norm(m.conv(x, EDGES), *[BATCH] * with_batch)

    FAMILIES[name] = lambda: (
        forward,
        lambda m, h: mirror(m.norm, mirror_conv(m.conv, h, EDGES, ONES)),
        {"conv": gnn.GCNConv(W, W), "norm": make()},
    )


def affine(norm, h):
    return h.times(norm.weight).plus(norm.bias)


norm_family("layer_norm", lambda: nn.LayerNorm(W), lambda n, h: affine(n, normalised(h, 1)), False)
norm_family(
    "graph_layer_norm", lambda: gnn.LayerNorm(W), lambda n, h: affine(n, normalised(h, (0, 1)))
)
norm_family("instance_norm", lambda: gnn.InstanceNorm(W), lambda n, h: normalised(h, 0))
norm_family(
    "instance_norm_alone", lambda: gnn.InstanceNorm(W), lambda n, h: normalised(h, 0), False
)
norm_family(
    "graph_norm",
    lambda: gnn.GraphNorm(W),
    lambda n, h: affine(n, normalised(h, 0, keep=n.mean_scale)),
)
norm_family(
    "unit_length",
    lambda: F.normalize,
    lambda n, h: h.times(1 / h.value.norm(dim=1, keepdim=True)),
    False,
)
for _act in (
    nn.GELU,
    nn.SiLU,
    nn.ELU,
    nn.Tanh,
    nn.Softplus,
    nn.PReLU,
    nn.Sigmoid,
    nn.ReLU6,
    nn.Mish,
):
    norm_family(_act.__name__, _act, lambda act, h: h.through(act), False)


def two_layers(join, mirror, **parts):
    def forward(m, x):
        first = m.first(x, EDGES).tanh()
        return join(m, [first, m.second(first, EDGES).tanh()])

    def mirrored(m, h):
        first = mirror_conv(m.first, h, EDGES, ONES).activate(torch.tanh)
        return mirror(m, [first, mirror_conv(m.second, first, EDGES, ONES).activate(torch.tanh)])

    return forward, mirrored, {"first": gnn.SAGEConv(W, W), "second": gnn.GCNConv(W, W), **parts}


@family
def jumping_max():
    def mirror(m, hs):
        wins = (hs[0].value > hs[1].value).double()
        return hs[0].times(wins) + hs[1].times(1 - wins)

    return two_layers(lambda m, hs: m.jump(hs), mirror, jump=gnn.JumpingKnowledge("max"))


@family
def jumping_lstm():
    def mirror(m, hs):
        states = m.jump.lstm(torch.stack([h.value for h in hs], 1))[0]
        weights = m.jump.att(states).softmax(1)
        return hs[0].times(weights[:, 0]) + hs[1].times(weights[:, 1])

    return two_layers(lambda m, hs: m.jump(hs), mirror, jump=gnn.JumpingKnowledge("lstm", W, 2))


@family
def readout_after_each_layer():
    return two_layers(
        lambda m, hs: gnn.global_max_pool(hs[0], BATCH) + gnn.global_mean_pool(hs[1], BATCH),
        lambda m, hs: hs[0].pool(BATCH, 2, "max") + hs[1].pool(BATCH, 2, "mean"),
    )


@family
def descriptors_before_the_head():
    return two_layers(
        lambda m, hs: m.lin(torch.cat([hs[1].sum(0, keepdim=True), BONDS[:1]], 1)),
        lambda m, hs: (
            hs[1].pool(BATCH, 2).matmul(m.lin.weight[:, :W]).plus(m.lin(F.pad(BONDS[:1], (W, 0))))
        ),
        lin=nn.Linear(W + 2, W),
    )


@family
def attentional_readout():
    return two_layers(
        lambda m, hs: m.pool(hs[1], BATCH),
        lambda m, hs: hs[1].times(m.pool.gate_nn(hs[1].value).softmax(0)).pool(BATCH, 2),
        pool=gnn.AttentionalAggregation(nn.Linear(W, 1)),
    )


@family
def set2set_readout():
    def mirror(m, hs):
        lstm, h = m.pool.lstm, hs[1]

        def gates(read, query):
            return lstm.weight_ih_l0 @ torch.cat([query, read]) + lstm.weight_hh_l0 @ query + bias

        def attend(query):
            return h.times((h.value @ query).softmax(0)[:, None]).pool(BATCH, 2)

        bias, zero = lstm.bias_ih_l0 + lstm.bias_hh_l0, torch.zeros(W, dtype=torch.float64)
        enter, _, new, leave = gates(zero, zero).chunk(4)
        cell = enter.sigmoid() * new.tanh()
        query = leave.sigmoid() * cell.tanh()
        read = attend(query)
        enter, forget, _, leave = gates(read.value[0], query).sigmoid().chunk(4)
        new = read.matmul(lstm.weight_ih_l0[2 * W : 3 * W, W:]).plus(gates(zero, query).chunk(4)[2])
        cell = new.activate(torch.tanh).times(enter).plus(forget * cell)
        query = cell.activate(torch.tanh).times(leave)
        return cat([query, attend(query.value[0])]).linear(m.lin)

    parts = {"pool": gnn.Set2Set(W, 2), "lin": nn.Linear(2 * W, W)}
    return two_layers(lambda m, hs: m.lin(m.pool(hs[1], BATCH)), mirror, **parts)


@family
def link_product():
    return two_layers(
        lambda m, hs: hs[1][[0]] * hs[1][[3]],
        lambda m, hs: hs[1].rows([0], 2) * hs[1].rows([3], 2),
    )


@family
def link_perceptron():
    return two_layers(
        lambda m, hs: m.lin(torch.cat([hs[1][[0]], hs[0][[3]]], 1)),
        lambda m, hs: cat([hs[1].rows([0], 2), hs[0].rows([3], 2)]).linear(m.lin),
        lin=nn.Linear(2 * W, W),
    )


@family
def link_distance():
    def mirror(m, hs):
        squares = (hs[1].rows([0], 2) - hs[1].rows([3], 2)).activate(torch.square)
        return squares.matmul(np.ones((1, W))).activate(torch.sqrt).linear(m.lin)

    return two_layers(
        lambda m, hs: m.lin((hs[1][[0]] - hs[1][[3]]).norm(dim=1, keepdim=True)),
        mirror,
        lin=nn.Linear(1, W),
    )


@family
def link_bilinear():
    def mirror(m, hs):
        left, right = hs[1].rows([0], 2), hs[1].rows([3], 2)
        scores = [(left.matmul(w.t()) * right).matmul(np.ones((1, W))) for w in m.decoder.weight]
        return cat(scores).plus(m.decoder.bias)

    return two_layers(
        lambda m, hs: m.decoder(hs[1][[0]], hs[1][[3]]), mirror, decoder=nn.Bilinear(W, W, W)
    )


@family
def product_of_layers():
    return two_layers(lambda m, hs: hs[0] * hs[1], lambda m, hs: hs[0] * hs[1])


@family
def virtual_node():
    def forward(m, x):
        shared = m.lin(gnn.global_add_pool(x, BATCH)).tanh()
        return m.conv(x + shared[BATCH], EDGES)

    def mirror(m, h):
        shared = h.move(range(N), BATCH, 1, [N]).step().linear(m.lin).activate(torch.tanh)
        return mirror_conv(
            m.conv, h + shared.move(BATCH, range(N), N, range(N)).step(), EDGES, ONES
        )

    return forward, mirror, {"lin": nn.Linear(W, W), "conv": gnn.GCNConv(W, W)}


@family
def gps():
    every = torch.cartesian_prod(torch.arange(N), torch.arange(N)).t()

    def mirror(conv, h):
        attention, z = conv.attn, h.value[None]
        weights = attention(z, z, z, average_attn_weights=False)[1][0]
        values = h.matmul(attention.in_proj_weight[2 * W :]).plus(attention.in_proj_bias[2 * W :])
        far = values.hop(every, by_head(weights[:, every[1], every[0]].t())).linear(
            attention.out_proj
        )
        near = mirror_conv(conv.conv, h, EDGES, ONES)
        out = (near + h).batch_norm(conv.norm1.module) + (far + h).batch_norm(conv.norm2.module)
        return (out + out.through(conv.mlp)).batch_norm(conv.norm3.module)

    return layer(gnn.GPSConv(W, gnn.SAGEConv(W, W), heads=2), mirror, BATCH)


@family
def top_k_pooling():
    def forward(m, x):
        x, edges = m.pool(x, EDGES)[:2]
        return m.conv(x, edges).sum(0, keepdim=True)

    def mirror(m, h):
        _, edges, _, _, kept, score = m.pool(h.value, EDGES)
        h = h.move(kept, range(4), 4, kept).times(score[:, None])
        sent = h.move(edges[0], edges[1], 4, kept).step()
        return (sent.linear(m.conv.lin_rel) + h.linear(m.conv.lin_root)).pool([0] * 4, 1)

    pool = gnn.TopKPooling(W, 4, nonlinearity="sigmoid")
    return forward, mirror, {"pool": pool, "conv": gnn.GraphConv(W, W)}


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("name", FAMILIES)
def test_the_family_matches_the_oracle(name, rule):
    forward, mirror, parts = FAMILIES[name]()

    def whole(m, x, _):
        return m.head(F.leaky_relu(forward(m, m.encoder(x).tanh()), 0.3).sum(0, keepdim=True))

    model = Model(whole, encoder=nn.Linear(W, W), head=nn.Linear(W, 2), **parts)
    with torch.no_grad():
        flow = mirror(model, Flow.input(X).linear(model.encoder).activate(torch.tanh))
        flow = flow.activate(lambda z: F.leaky_relu(z, 0.3))
        flow = flow if flow.owner is None else flow.pool(BATCH, flow.depth)
        naive = Naive(flow.linear(model.head), [0, 1], rule, N, virtual=int(name == "virtual_node"))
        close(naive.output, model(X, EDGES)[0, 1])
    for engine in ENGINES:
        assert_matches(ww.explain(model, X, EDGES, target=1, rule=rule, engine=engine), naive)
