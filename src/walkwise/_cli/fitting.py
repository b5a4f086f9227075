"""Trains the stock model: the split, the epochs, and the scores on what was held out."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Data

from walkwise._cli.stock import FORMAT, Categories, Network, Numbers
from walkwise._errors import InvalidArgumentError

FEWEST_LABELS, BATCH_GRAPHS, LEARNING_RATE = 10, 64, 5e-3
DEFAULT_EPOCHS = {"graph": 30, "node": 200}
LARGEST_CATEGORY = 255  # Larger integers are amounts.


@dataclass(frozen=True)
class Settings:
    arch: str
    layers: int
    hidden: int
    epochs: int | None
    seed: int


class Split(NamedTuple):
    """Ids of graphs or nodes. `validation` chooses the epoch; `test` is only scored."""

    training: Tensor
    validation: Tensor
    test: Tensor


class Examples:
    """Labelled graphs, or the labelled nodes of one graph."""

    def __init__(self, graphs: Sequence[Data], classes: Sequence[str] | None) -> None:
        self.classes = classes
        self.level = "node" if len(graphs) == 1 and graphs[0].y.numel() > 1 else "graph"
        expected = graphs[0].num_nodes if self.level == "node" else 1
        for graph in graphs:
            if graph.y.numel() != expected:
                raise InvalidArgumentError(
                    "train needs one label for each graph, or one for each node of a single "
                    f"graph; a graph of {graph.num_nodes} nodes has {graph.y.numel()} labels"
                )
        y = torch.cat([graph.y.flatten() for graph in graphs])
        known = y >= 0 if classes else y.isfinite()
        self.y, self.labelled = y.long() if classes else y.float(), known.nonzero().flatten()
        self.x = [graph.x if graph.x.dim() > 1 else graph.x.unsqueeze(1) for graph in graphs]
        self.edges = [graph.edge_index for graph in graphs]
        self.sizes = torch.tensor([len(x) for x in self.x])
        if len(shapes := {x.shape[1:] for x in self.x}) > 1 or self.x[0].dim() > 2:
            raise InvalidArgumentError(
                "train needs one row of features for each node, equally long in all graphs; "
                f"the rows have the shapes {sorted(map(list, shapes))[:5]}"
            )
        if len(self.labelled) < FEWEST_LABELS:
            raise InvalidArgumentError(
                f"train needs at least {FEWEST_LABELS} labelled {self.level}s; "
                f"there are {len(self.labelled)}"
            )
        if len(self.y[self.labelled].unique()) < 2:
            raise InvalidArgumentError("all labels are the same, so there is nothing to learn")

    def features(self, ids: Tensor) -> Tensor:
        """Those that training on `ids` reads."""
        return self.x[0] if self.level == "node" else torch.cat([self.x[i] for i in ids.tolist()])

    def outputs(self, network: Network, ids: Tensor) -> Tensor:
        if self.level == "node":
            return network(self.x[0], self.edges[0])[ids]  # type: ignore[no-any-return]
        # Three concatenations; PyG's general collation would take a third of the training time.
        sizes = self.sizes[ids]
        starts = (sizes.cumsum(0) - sizes).tolist()
        edges = [self.edges[i] + start for i, start in zip(ids.tolist(), starts, strict=True)]
        out: Tensor = network(
            self.features(ids), torch.cat(edges, 1), torch.repeat_interleave(sizes)
        )
        return out

    def batch_count(self, ids: Tensor) -> int:
        return 1 if self.level == "node" else math.ceil(len(ids) / BATCH_GRAPHS)

    def predictions(self, network: Network, ids: Tensor) -> Tensor:
        with torch.no_grad():
            parts = ids.tensor_split(self.batch_count(ids))
            return torch.cat([self.outputs(network.eval(), part) for part in parts])


def split(examples: Examples, seed: int) -> Split:
    """80, 10 and 10 of each hundred, spread evenly over the classes or the range of values."""
    generator = torch.Generator().manual_seed(seed)
    ids = examples.labelled[torch.randperm(len(examples.labelled), generator=generator)]
    ids = ids[examples.y[ids].argsort(stable=True)]
    tenth = torch.arange(len(ids)) % 10
    return Split(ids[(tenth != 3) & (tenth != 6)], ids[tenth == 3], ids[tenth == 6])


def _untrained(examples: Examples, training: Tensor, settings: Settings) -> Network:
    x, y = examples.features(training), examples.y[training]
    categorical = not x.is_floating_point() and 0 <= x.min() <= x.max() <= LARGEST_CATEGORY
    # Values far from zero, such as temperatures in kelvin, cannot be learnt without a constant.
    far = not examples.classes and y.mean().abs() > 3 * y.std()
    network = Network(
        {
            "format": FORMAT,
            "task": "classification" if examples.classes else "regression",
            "level": examples.level,
            "classes": list(examples.classes) if examples.classes else None,
            **asdict(settings),
            "epochs": settings.epochs or DEFAULT_EPOCHS[examples.level],
            "features": x.size(1),
            "categories": (x.long().amax(0) + 1).tolist() if categorical else None,
            "typical_size": round(len(x) / len(training)) if examples.level == "graph" else None,
            "offset": float(y.mean()) if far else 0.0,
        }
    )
    with torch.no_grad():
        if isinstance(encoder := network.encoder, Categories):
            seen = encoder.rows(x).unique()
            encoder.table.weight.zero_()[seen] = 0.1 * torch.randn(len(seen), settings.hidden)
        else:
            assert isinstance(encoder, Numbers)
            x = x.float()
            amounts = ((x != 0) & (x != 1)).any(0) & (x.amax(0) > x.amin(0))
            # Indicators stay 0 and 1, and a count keeps its 0, which can take no relevance.
            encoder.mean.copy_(x.mean(0) * (amounts & (x != 0).all(0)))
            encoder.deviation[amounts] = x.std(0)[amounts]
            # No gradient reaches a column of zeros, so its random weights would stay.
            encoder.linear.weight[:, (x == 0).all(0)] = 0
    return network


def fit(
    examples: Examples, settings: Settings, shown: Callable[[range], Iterable[int]] = iter
) -> Network:
    """The network of the best epoch, with its scores in `walkwise_info`."""
    parts = split(examples, settings.seed)
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        network = _untrained(examples, parts.training, settings)
        epoch = _train(network, examples, parts, shown)
    counts = {name: len(ids) for name, ids in parts._asdict().items()}
    scores = _scores(examples, examples.predictions(network, parts.test), parts)
    network.walkwise_info |= {"best_epoch": epoch, "split": counts, "scores": scores}
    return network.eval()


def _train(
    network: Network, examples: Examples, parts: Split, shown: Callable[[range], Iterable[int]]
) -> int:
    y, offset, epochs = examples.y, network.offset, network.walkwise_info["epochs"]
    unit = 1.0 if examples.classes else float(y[parts.training].std()) or 1.0
    network.offset = 0.0  # Training is in units of the labels' deviation.

    def loss(out: Tensor, ids: Tensor) -> Tensor:
        if examples.classes:
            return functional.cross_entropy(out, y[ids])
        return functional.mse_loss(out.squeeze(1), (y[ids] - offset) / unit)

    batches = examples.batch_count(parts.training)
    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, fused=True)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * batches)
    best: tuple[float, float] = math.inf, math.inf
    best_epoch, best_state = 0, None
    for epoch in shown(range(1, epochs + 1)):
        network.train()
        for ids in parts.training[torch.randperm(len(parts.training))].tensor_split(batches):
            optimiser.zero_grad()
            loss(examples.outputs(network, ids), ids).backward()
            optimiser.step()
            decay.step()
        out = examples.predictions(network, parts.validation)
        wrong = (out.argmax(1) != y[parts.validation]).sum() if examples.classes else 0
        if (
            out.isfinite().all()
            and (now := (int(wrong), float(loss(out, parts.validation)))) < best
        ):
            best, best_epoch, best_state = now, epoch, copy.deepcopy(network.state_dict())
    if best_state is None:
        raise InvalidArgumentError("training gave no finite output; look for NaN in the features")
    network.load_state_dict(best_state)
    network.offset = offset
    with torch.no_grad():
        head = network.head.weight
        # A softmax ignores what all logits share. Without that, each logit speaks for its class.
        head.copy_(head - head.mean(0) if examples.classes else head * unit)
    return best_epoch


def _scores(examples: Examples, out: Tensor, parts: Split) -> dict[str, Any]:
    """Each baseline always gives the same answer, the best one on the training set."""
    seen, true = examples.y[parts.training], examples.y[parts.test]
    if examples.classes:
        return {
            "accuracy": float((out.argmax(1) == true).double().mean()),
            "baseline": float((seen.bincount().argmax() == true).double().mean()),
        }
    return {
        "rmse": float((out.squeeze(1) - true).square().mean().sqrt()),
        "baseline": float((seen.mean() - true).square().mean().sqrt()),
    }
