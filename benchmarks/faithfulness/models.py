"""Stock PyG models, trained in the usual way: nothing in them is arranged for LRP."""

import copy
import time

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch
from torch_geometric.nn import GAT, GCN, GIN, global_add_pool, global_mean_pool

from benchmarks.faithfulness.data import HOPS

ARCHITECTURES = ("GIN", "GCN", "GAT")
WIDTH = 32
BATCH = 64


class Classifier(nn.Module):
    """Three hops, a readout unless the task is node-level, and a head of two layers."""

    def __init__(self, task, architecture):
        super().__init__()
        stock, options, pool = {
            "GIN": (GIN, {"norm": "batch_norm"}, global_add_pool),
            "GCN": (GCN, {}, global_mean_pool),
            "GAT": (GAT, {"heads": 2}, global_add_pool),
        }[architecture]
        self.body = stock(task.splits["train"][0].num_features, WIDTH, HOPS, **options)
        self.pool = None if task.node_level else pool
        self.head = nn.Sequential(
            nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, task.classes)
        )

    def forward(self, x, edge_index, batch=None):
        x = self.body(x, edge_index).relu()
        return self.head(self.pool(x, batch) if self.pool else x)


def _logits_and_labels(model, batch):
    rows = batch.mask if "mask" in batch else slice(None)
    return model(batch.x, batch.edge_index, batch.batch)[rows], batch.y[rows]


@torch.no_grad()
def _score(model, batch):
    """The accuracy, and the negative loss to break its ties."""
    logits, labels = _logits_and_labels(model.eval(), batch)
    return (logits.argmax(1) == labels).float().mean().item(), -cross_entropy(logits, labels).item()


def _train(task, architecture, seed, steps):
    torch.manual_seed(seed)
    start, model, graphs = time.process_time(), Classifier(task, architecture), task.splits["train"]
    batches = [Batch.from_data_list(graphs[at : at + BATCH]) for at in range(0, len(graphs), BATCH)]
    validation, test = (Batch.from_data_list(task.splits[s]) for s in ("validation", "test"))
    optimiser = torch.optim.Adam(model.parameters(), weight_decay=1e-4, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    checkpoints = []
    for step in range(1, steps + 1):
        batch = batches[torch.randint(len(batches), ())]
        optimiser.zero_grad()
        cross_entropy(*_logits_and_labels(model.train(), batch)).backward()
        optimiser.step()
        schedule.step()
        if step % 100 == 0 or step == steps:
            checkpoints.append((_score(model, validation), copy.deepcopy(model.state_dict())))
    state = max(checkpoints, key=lambda checkpoint: checkpoint[0])[1]
    model.load_state_dict(state)
    accuracy = _score(model, test)[0]
    return {"state": state, "accuracy": accuracy, "seconds": time.process_time() - start}


def trained(task, architecture, seed, steps, folder):
    """The model, its test accuracy and its training time. It is trained once, into `folder`."""
    path = folder / f"{task.name}-{architecture}-{seed}-{steps}.pt"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        torch.save(_train(task, architecture, seed, steps), path)
    saved, model = torch.load(path), Classifier(task, architecture)
    model.load_state_dict(saved["state"])
    return model.eval().requires_grad_(False), saved["accuracy"], saved["seconds"]


def with_random_head(model, seed):
    torch.manual_seed(seed + 1000)  # not the head that training started from
    model = copy.deepcopy(model)
    for layer in model.head[::2]:
        layer.reset_parameters()
    return model
