"""Tries every PyG conv layer, and writes the support table: python -m benchmarks.support"""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple

import torch
import torch_geometric
from torch_geometric.utils import to_torch_csr_tensor

import walkwise as ww
from benchmarks.convs import EDGE_TYPES, EDGE_WIDTH, NAMES, WIDTH, OneLayer

NODES, SET = 6, [0, 2, 3]
TABLE = Path(__file__).resolve().parents[1] / "docs" / "support.md"


class Verdict(NamedTuple):
    """`status` is "exact", "refused", or "not run" if the layer itself cannot run here."""

    status: str
    hops: object = ""
    note: str = ""


class Sample(NamedTuple):
    x: torch.Tensor
    edge_index: torch.Tensor
    edge_attr: torch.Tensor
    pos: torch.Tensor
    kinds: torch.Tensor

    @staticmethod
    def random():
        """Directed and sorted by receiver. Each node has four senders, as MeshCNNConv needs."""
        senders = [torch.randperm(NODES - 1)[:4].add(b + 1).remainder(NODES) for b in range(NODES)]
        pairs = [(a, b) for b in range(NODES) for a in sorted(senders[b].tolist())]
        x, edge_attr, pos = (
            torch.randn(size, dtype=torch.float64)
            for size in ((NODES, WIDTH), (len(pairs), EDGE_WIDTH), (NODES, 3))
        )
        return Sample(
            x, torch.tensor(pairs).t(), edge_attr, pos, torch.arange(NODES) // (NODES // 2)
        )

    def relabelled(self, new):
        """Node i becomes new[i]."""
        old = new.argsort()
        return Sample(
            self.x[old], new[self.edge_index], self.edge_attr, self.pos[old], self.kinds[old]
        )

    def typed(self):
        half, ends = NODES // 2, self.kinds[self.edge_index]
        edges = {
            key: self.edge_index[:, (ends[0] == (key[0] == "b")) & (ends[1] == (key[2] == "b"))]
            % half
            for key in EDGE_TYPES
        }
        return {"a": self.x[:half], "b": self.x[half:]}, edges


def _same(actual, expected):
    torch.testing.assert_close(
        *(torch.as_tensor(v, dtype=torch.float64) for v in (actual, expected)), rtol=1e-7, atol=1e-9
    )


def _flat(values):
    return torch.cat(list(values.values())) if isinstance(values, dict) else values


def _runs(model, inputs):
    try:
        return model(*inputs)
    except Exception:  # The layer takes no such input.
        return None


def check_laws(model, sample):
    """Raises AssertionError for a broken law. Returns the hops, and whether sparse input ran."""

    def explain(sample, **options):
        return ww.explain(model, *(sample.typed() if model.typed else sample), target=1, **options)

    nodes = {"a": [0, 2], "b": [0]} if model.typed else SET
    for rule in ("gradient", None):
        rel, other = explain(sample, rule=rule), explain(sample, rule=rule, engine="torch")
        walks = rel.walks()
        assert walks.relevance.abs().sum() > 0
        inside = torch.isin(walks.nodes, torch.tensor(SET))
        outside = (~inside & (walks.nodes < NODES)).sum(1).double()
        for alpha in (0.0, 0.5):
            summed = (walks.relevance * inside.any(1) * alpha**outside).sum()
            _same(rel.subgraph(nodes, alpha), summed)
            _same(other.subgraph(nodes, alpha), summed)
        _same(_flat(rel.edges()).sum() + _flat(rel.stays()).sum(), rel.total)

    new = torch.tensor([2, 0, 1, 4, 5, 3])  # keeps each node's type
    moved = explain(sample.relabelled(new))
    for mode in ("start", "mean", "touch"):
        _same(_flat(moved.nodes(mode))[new], _flat(rel.nodes(mode)))
    if model.typed:
        return rel.depth, False

    ones = torch.ones(len(sample.edge_attr), dtype=torch.float64)
    sparse = sample._replace(edge_index=to_torch_csr_tensor(sample.edge_index.flip(0), ones, NODES))
    output = _runs(model, sparse)
    takes_sparse = output is not None and torch.allclose(output, model(*sample))
    if takes_sparse:
        again = explain(sparse)
        _same(again.nodes(), rel.nodes())
        _same(again.edges(), rel.edges())
    return rel.depth, takes_sparse


def judge(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        sample, default = Sample.random(), torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)  # Some layers make tensors of the default type.
        try:
            try:
                model = OneLayer(name).eval()
                model(*(sample.typed() if model.typed else sample))
            except (ImportError, ModuleNotFoundError):
                return Verdict("not run", note="needs a compiled extra")
            hops, takes_sparse = check_laws(model, sample)
        except ww.UnsupportedModelError as error:
            return Verdict(
                "refused",
                note=f"`{error.operation}`: {str(error).split('): ', 1)[-1]}"
                if error.operation
                else str(error),
            )
        finally:
            torch.set_default_dtype(default)
    return Verdict("exact", hops, "also with a sparse adjacency" if takes_sparse else "")


def page(verdicts):
    ran = [verdict.status for verdict in verdicts.values() if verdict.status != "not run"]
    rows = "\n".join(f"| `{name}` | {' | '.join(map(str, v))} |" for name, v in verdicts.items())
    exact, version = ran.count("exact"), torch_geometric.__version__
    return f"""# Support for PyG's layers

`python -m benchmarks.support` writes this page. Of the {len(ran)} conv layers of PyG {version} that
run without compiled extras, {exact} are exact and {len(ran) - exact} are refused.

Each layer stands between a linear encoder and a pooled head, on a random directed graph in float64.
"Exact" means that its program reproduces the model, and that these laws hold to 1e-7:

- the walks sum to the subgraph's relevance, at α = 0 and 0.5, on both engines;
- edges and stays sum to the total;
- relabelling the nodes permutes the result;
- a sparse adjacency gives the same result as `edge_index`, where the layer takes both.

Hops are those of the settings in `benchmarks/convs.py`, such as `K=2`.

| Layer | Result | Hops | Note |
|---|---|---|---|
{rows}
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=TABLE)
    out = parser.parse_args().out
    out.write_text(page({name: judge(name) for name in NAMES}), encoding="utf-8")
    print(f"Wrote {out}")


if __name__ == "__main__":
    main()
