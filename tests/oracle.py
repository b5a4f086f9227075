"""Naive GNN-LRP, straight from the definitions. It imports nothing of walkwise.

A test writes its model a second time with `Flow`. That lists every path through each layer one by
one. The rules are applied to single paths, and each walk gets a backward pass of its own.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import torch


def array(value):
    return value.detach().double().numpy() if torch.is_tensor(value) else np.asarray(value, float)


@dataclass(eq=False)
class Neurons:
    """Inputs, or the results of a non-linearity, which share their relevance among `flows`."""

    value: np.ndarray
    depth: int
    owner: np.ndarray | None
    flows: tuple = ()


@dataclass
class Paths:
    """From element `start` of `source` to element (`row`, `column`), along the nodes `walk`."""

    source: Neurons
    start: np.ndarray
    row: np.ndarray
    column: np.ndarray
    weight: np.ndarray
    walk: np.ndarray

    def take(self, which):
        arrays = self.start, self.row, self.column, self.weight, self.walk
        return Paths(self.source, *(part[which] for part in arrays))

    @property
    def activation(self):
        return self.source.value.ravel()[self.start]


@dataclass
class Flow:
    """An affine function of earlier neurons. `shift` is the part of the bias from BatchNorm."""

    paths: list
    bias: np.ndarray
    shift: np.ndarray
    depth: int
    owner: np.ndarray | None

    @staticmethod
    def of(neurons):
        start = np.arange(neurons.value.size)
        row, column = np.divmod(start, neurons.value.shape[1])
        paths = Paths(neurons, start, row, column, np.ones(len(row)), np.zeros((len(row), 0), int))
        zero = np.zeros_like(neurons.value)
        return Flow([paths], zero, zero, neurons.depth, neurons.owner)

    @staticmethod
    def input(x, owner=None):
        return Flow.of(
            Neurons(array(x), 0, np.arange(len(x)) if owner is None else np.asarray(owner))
        )

    def sum_paths(self, contribution):
        total = np.zeros_like(self.bias)
        for paths in self.paths:
            np.add.at(total, (paths.row, paths.column), contribution(paths))
        return total

    @property
    def value(self):
        return torch.tensor(
            self.sum_paths(lambda p: p.activation * p.weight) + self.bias + self.shift
        )

    def matmul(self, weight):
        """`weight` is [out, in]."""
        weight, made = array(weight), []
        for paths in self.paths:
            which, out = np.nonzero(weight.T[paths.column])
            paths = paths.take(which)
            made.append(replace(paths, column=out, weight=paths.weight * weight[out, paths.column]))
        return replace(self, paths=made, bias=self.bias @ weight.T, shift=self.shift @ weight.T)

    def linear(self, layer):
        return self.matmul(layer.weight).plus(layer.bias)

    def plus(self, bias):
        return self if bias is None else replace(self, bias=self.bias + array(bias))

    def times(self, factor):
        factor = np.broadcast_to(array(factor), self.bias.shape)
        paths = [replace(p, weight=p.weight * factor[p.row, p.column]) for p in self.paths]
        return replace(self, paths=paths, bias=self.bias * factor, shift=self.shift * factor)

    def batch_norm(self, norm):
        factor = norm.weight / (norm.running_var + norm.eps).sqrt()
        scaled = self.times(factor)
        return replace(scaled, shift=scaled.shift + array(norm.bias - norm.running_mean * factor))

    def move(self, source, target, rows, owner):
        """Adds row source[i] to row target[i]; it takes no step."""
        source, target, made = np.asarray(source, int), np.asarray(target, int), []
        for paths in self.paths:
            which, entry = np.nonzero(paths.row[:, None] == source)
            made.append(replace(paths.take(which), row=target[entry]))
        bias, shift = np.zeros((2, rows, self.bias.shape[1]))
        np.add.at(bias, target, self.bias[source])
        np.add.at(shift, target, self.shift[source])
        return Flow(
            made, bias, shift, self.depth, None if owner is None else np.asarray(owner, int)
        )

    def step(self):
        """Notes each row's node as the next position."""
        paths = [replace(p, walk=np.c_[p.walk, self.owner[p.row]]) for p in self.paths]
        return replace(self, paths=paths, depth=self.depth + 1)

    def padded(self, depth):
        return self if self.depth >= depth else self.step().padded(depth)

    def senders(self, edges):
        """x_j."""
        return self.move(edges[0], range(edges.shape[1]), edges.shape[1], edges[1]).step()

    def receivers(self, edges):
        """x_i."""
        return self.move(edges[1], range(edges.shape[1]), edges.shape[1], edges[1])

    def reduce(self, index, rows, how="sum", owner=None):
        index, flow = np.asarray(index, int), self
        if how == "mean":
            flow = self.times(1 / np.bincount(index)[index, None])
        elif how in ("max", "min"):
            value = array(self.value) * (1 if how == "max" else -1)
            best, ties = np.full((rows, value.shape[1]), -np.inf), np.zeros((rows, value.shape[1]))
            np.maximum.at(best, index, value)
            wins = value == best[index]
            np.add.at(ties, index, wins)
            flow = self.times(wins / ties[index])
        return flow.move(range(len(index)), index, rows, owner)

    def deliver(self, edges, nodes, how="sum"):
        return self.reduce(edges[1], nodes, how, range(nodes))

    def hop(self, edges, weight=None, how="sum"):
        messages = self.senders(edges)
        if weight is not None:
            messages = messages.times(weight if weight.dim() == 2 else weight[:, None])
        return messages.deliver(edges, len(self.bias), how)

    def pool(self, batch, depth, how="sum"):
        return self.padded(depth).reduce(batch, int(max(batch)) + 1, how)

    def rows(self, index, depth):
        """A readout of single rows."""
        return self.padded(depth).move(index, range(len(index)), len(index), None)

    def __add__(self, other):
        a, b = (flow.padded(max(self.depth, other.depth)) for flow in (self, other))
        return Flow(a.paths + b.paths, a.bias + b.bias, a.shift + b.shift, a.depth, a.owner)

    def __sub__(self, other):
        return self + other.times(-1)

    def __mul__(self, other):
        """Half of the relevance goes to each factor."""
        a, b = (flow.padded(max(self.depth, other.depth)) for flow in (self, other))
        return Flow.of(Neurons(array(a.value * b.value), a.depth, a.owner, (self, other)))

    def activate(self, function):
        at_zero = function(torch.zeros_like(self.value))
        value = array(function(self.value) - at_zero)
        return Flow.of(Neurons(value, self.depth, self.owner, (self,))).plus(at_zero)

    def through(self, *modules):
        """Linear layers, BatchNorms and activations, one after the other."""
        flow = self
        for module in modules:
            if isinstance(module, torch.nn.Sequential):
                flow = flow.through(*module)
            elif isinstance(module, torch.nn.BatchNorm1d):
                flow = flow.batch_norm(module)
            elif type(module).__name__ == "Linear":
                flow = flow.linear(module)
            elif not isinstance(module, torch.nn.Identity | torch.nn.Dropout):
                flow = flow.activate(lambda z, module=module: module(z.clone()))
        return flow


def cat(flows):
    ends = np.cumsum([0] + [flow.bias.shape[1] for flow in flows])
    parts = [
        f.matmul(np.eye(ends[-1])[:, a:b]) for f, a, b in zip(flows, ends, ends[1:], strict=False)
    ]
    return sum(parts[1:], parts[0])


def _shares(flow, rule, hops, is_output):
    """For each bundle of paths, the part of its neuron's relevance that each path gets."""
    at = hops - 1 if flow.owner is None else max(flow.depth - 1, 0)
    b = flow.bias + flow.shift
    if rule == "gradient":
        lifted, kept = (lambda p: p.activation * p.weight), b
    elif rule == "paper":
        gamma = 0 if flow.owner is None or not hops else np.linspace(3, 0, hops)[at]
        lifted = lambda p: p.activation * (p.weight + gamma * np.maximum(p.weight, 0))  # noqa: E731
        kept = b + gamma * np.maximum(b, 0)
    else:
        gamma = rule.gamma[at] if isinstance(rule.gamma, tuple) else rule.gamma
        if rule.head is not None and (is_output or flow.owner is None):
            gamma = rule.head
        b = flow.bias if rule.bias == "absorb" else np.zeros_like(b)
        s = np.sign(flow.sum_paths(lambda p: p.activation * p.weight) + b)

        def lifted(p):
            c = p.activation * p.weight
            return c + gamma / 2 * (c + s[p.row, p.column] * np.abs(c))

        kept = b + gamma / 2 * (b + s * np.abs(b))
    denominator = flow.sum_paths(lifted) + kept
    denominator[denominator == 0] = np.inf
    return [lifted(p) / denominator[p.row, p.column] for p in flow.paths]


class Naive:
    """The relevance of every sequence of nodes, for the output ``(flow * chosen).sum()``."""

    def __init__(self, flow, chosen, rule, nodes, virtual=0):
        self.depth, self.nodes = flow.depth, nodes
        last = flow.times(chosen).matmul(np.ones((1, flow.bias.shape[1])))
        top = Neurons(array(last.value), last.depth, last.owner, (last,))
        self.output = top.value.sum()
        self.walks = np.array(
            list(itertools.product(range(nodes + virtual), repeat=self.depth + 1))
        )
        order = []
        self._sort(top, order)
        # The first axis is the walk: each has its own pass, in which the others' paths are cut.
        held = {top: np.tile(top.value.ravel(), (len(self.walks), 1))}
        self.relevance, self.inputs = np.zeros(len(self.walks)), []
        for neurons in reversed(order):
            relevance = held[neurons]
            if not neurons.flows:
                starts = np.repeat(neurons.owner, neurons.value.shape[1])
                relevance = relevance * (self.walks[:, :1] == starts)
                self.relevance += relevance.sum(1)
                self.inputs.append(relevance.sum(0).reshape(neurons.value.shape))
            for part in neurons.flows:
                bundles = zip(
                    part.padded(neurons.depth).paths,
                    _shares(part, rule, self.depth, neurons is top),
                    strict=True,
                )
                for paths, share in bundles:
                    source = paths.source
                    into = held.setdefault(source, np.zeros((len(self.walks), source.value.size)))
                    end = paths.row * neurons.value.shape[1] + paths.column
                    followed = self.walks[:, source.depth + 1 : neurons.depth + 1]
                    for stretch in np.unique(paths.walk, axis=0):
                        mine, on = (paths.walk == stretch).all(1), (followed == stretch).all(1)
                        matrix = np.zeros((neurons.value.size, source.value.size))
                        np.add.at(matrix, (end[mine], paths.start[mine]), share[mine])
                        into[on] += relevance[on] @ matrix / len(neurons.flows)

    def _sort(self, neurons, order):
        if neurons not in order:
            for flow in neurons.flows:
                for paths in flow.paths:
                    self._sort(paths.source, order)
            order.append(neurons)

    def subgraph(self, nodes, alpha=0.0):
        inside = np.isin(self.walks, list(nodes))
        outside = (~inside & (self.walks < self.nodes)).sum(1)
        return (self.relevance * inside.any(1) * float(alpha) ** outside).sum()

    def by_node(self, mode):
        here = self.walks[:, :, None] == np.arange(self.nodes)
        weight = {"start": here[:, 0], "mean": here.mean(1), "touch": here.any(1)}[mode]
        return self.relevance @ weight

    def by_pair(self):
        """[sender, receiver]: each walk shared equally among its hops."""
        pairs = np.zeros((self.walks.max() + 1,) * 2)
        for at in range(self.depth):
            np.add.at(
                pairs, (self.walks[:, at], self.walks[:, at + 1]), self.relevance / self.depth
            )
        return pairs
