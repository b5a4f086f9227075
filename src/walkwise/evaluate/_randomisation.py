"""The model-randomisation check of Adebayo et al. (2018)."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import MessagePassing

from walkwise._api.calling import bind
from walkwise._errors import InvalidArgumentError
from walkwise.evaluate._rankings import Scores, checked_scores
from walkwise.evaluate._running import without_caches

_ADVICE = "name the layers by their paths instead, as layers=['path']"


def randomisation(
    model: nn.Module,
    data: Data | HeteroData,
    explainer: Callable[[nn.Module, Any], Scores],
    *,
    layers: str | Iterable[str] = "head",
    trials: int = 5,
    seed: int = 0,
) -> Tensor:
    """``[trials]``: Spearman's correlation of the node scores before and after randomising.

    Near 1, the explanation does not depend on those weights. It is nan where all scores are equal.

    Each trial copies the model and draws the chosen weight matrices anew, from a normal
    distribution of their own scale. Biases and norm layers stay. The model and torch's random
    state are left as they were.

    Args:
        model: A trained module.
        data: The graph.
        explainer: ``explainer(model, data)`` gives one score for each node. It should fix its
            target, as the predicted class changes. Each call starts from the same random state.
        layers: ``"head"``, the layers that run only after the last message-passing layer;
            ``"all"``; or a list of the paths of submodules.
        trials: How many random models to draw.
        seed: For the weights, and for the explainer's own random numbers.
    """
    if not isinstance(model, nn.Module):
        raise InvalidArgumentError(f"model must be a torch.nn.Module; got {model!r}")
    if not isinstance(data, Data | HeteroData):
        raise InvalidArgumentError(
            f"data must be a torch_geometric Data or HeteroData; got a {type(data).__name__}"
        )
    if not callable(explainer):
        raise InvalidArgumentError(
            f"explainer must be a function of the model and the data; got {explainer!r}"
        )
    for name, value, least in ("trials", trials, 1), ("seed", seed, 0):
        if type(value) is not int or not least <= value < 2**63:
            raise InvalidArgumentError(f"{name} must be an integer from {least} on; got {value!r}")

    def ranks(module: nn.Module) -> Tensor:
        # torch.manual_seed would also seed the GPUs that the model is not on.
        for source in torch.default_generator, *(torch.cuda.default_generators[d] for d in devices):
            source.manual_seed(seed)
        return _ranks(checked_scores(explainer(module, data), "the explainer's result"))

    generator = torch.Generator().manual_seed(seed)
    devices = {p.device.index for p in model.parameters() if p.is_cuda}
    with torch.random.fork_rng(devices):
        names = _weights(_copy(model), data, layers)
        before, correlations = ranks(_copy(model)), []
        for _ in range(trials):
            other = _copy(model)
            for name in names:
                weight = other.get_parameter(name).detach()
                noise = torch.randn(weight.shape, generator=generator).to(weight)
                weight.copy_(noise * weight.square().mean().sqrt())
            after = ranks(other)
            if len(after) != len(before):
                raise InvalidArgumentError(
                    f"the explainer gave {len(before)} scores at first, and then {len(after)}"
                )
            correlations.append(before @ after / (before.norm() * after.norm()))
    return torch.stack(correlations).clamp(-1, 1)


def _ranks(scores: Tensor) -> Tensor:
    """Centred on zero. Equal scores share the mean of their ranks."""
    _, which, counts = scores.unique(return_inverse=True, return_counts=True)
    ranks: Tensor = (counts.cumsum(0) - counts.double() / 2)[which]
    return ranks - len(scores) / 2


def _copy(model: nn.Module) -> nn.Module:
    # deepcopy refuses activations that a model kept from a run with gradients.
    memo = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    with without_caches(model):
        return copy.deepcopy(model, memo)  # in eval mode


def _weights(model: nn.Module, data: Any, layers: Any) -> list[str]:
    """The names of the weight matrices to draw anew."""
    if layers == "all":
        chosen = set(model.parameters())
    elif layers == "head":
        chosen = _head(model, data)
    elif isinstance(layers, str) or not isinstance(layers, Iterable):
        raise InvalidArgumentError(
            f"layers must be 'head', 'all' or a list of the paths of submodules; got {layers!r}"
        )
    else:
        chosen, modules = set(), dict(model.named_modules(remove_duplicate=False))
        for path in layers:
            if not isinstance(path, str) or path not in modules:
                raise InvalidArgumentError(f"layers names {path!r}, which is no submodule's path")
            chosen.update(modules[path].parameters())
    names = [name for name, p in model.named_parameters() if p in chosen and p.dim() > 1]
    if not names:
        advice = f"; {_ADVICE}" if layers == "head" else ""
        raise InvalidArgumentError(f"layers={layers!r} holds no weight matrix{advice}")
    return names


def _head(model: nn.Module, data: Any) -> set[nn.Parameter]:
    """Watches a run of a spare copy, as the order of declaration says nothing."""
    if not any(isinstance(module, MessagePassing) for module in model.modules()):
        raise InvalidArgumentError(
            f"the model has no MessagePassing layer to tell where its head begins; {_ADVICE}"
        )
    finished: set[nn.Parameter] = set()
    body: set[nn.Parameter] = set()
    head: set[nn.Parameter] = set()

    def entered(module: nn.Module, *_: Any) -> None:
        head.update(module.parameters())

    def left(module: nn.Module, *_: Any) -> None:
        finished.update(module.parameters())
        if isinstance(module, MessagePassing):
            body.update(finished)
            head.clear()

    for module in model.modules():
        if not isinstance(module, torch.jit.ScriptModule):
            module.register_forward_pre_hook(entered)
            module.register_forward_hook(left)
    with torch.no_grad():
        bind(model, (data.clone(),), {})()
    return head - body
