"""GNN-LRP as an algorithm for `torch_geometric.explain.Explainer`."""

import inspect
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.explain import ExplainerAlgorithm, Explanation, HeteroExplanation

from walkwise._api.arguments import checked_choice
from walkwise._api.explain import Freeze, explain
from walkwise._api.relevance import Relevance
from walkwise._errors import InvalidArgumentError
from walkwise._rules import Gamma, checked_rule

__all__ = ["GNNLRP"]

_BINARY, _REGRESSION = "binary_classification", "regression"


class GNNLRP(ExplainerAlgorithm):  # type: ignore[misc]
    """Fills the masks with relevance, and adds `stays`, `n_id` and the whole `relevance`.

    Args:
        rule, freeze, edge_features: As in `walkwise.explain`.
        masks: ``"signed"`` is relevance as it is. ``"positive"`` keeps the evidence for the target,
            and ``"absolute"`` the size of all evidence. Those two are scaled to [0, 1], which
            PyG's metrics and thresholds assume.
        contrast: For several classes, whether to subtract the mean logit of the others. None does
            so for ``"model"`` explanations, as `walkwise.explain` does for a predicted class.
        column: The column to explain, for a regression with several.
    """

    def __init__(
        self,
        rule: Gamma | Literal["paper", "gradient"] | None = None,
        *,
        masks: Literal["signed", "positive", "absolute"] = "signed",
        contrast: bool | None = None,
        column: int | None = None,
        freeze: Freeze = (),
        edge_features: bool = False,
    ) -> None:
        super().__init__()
        checked_rule(rule)
        self._masks = checked_choice("masks", masks, ("signed", "positive", "absolute"))
        self._contrast, self._column = contrast, column
        # In a dictionary, so that a frozen module does not become a submodule of this one.
        self._options: dict[str, Any] = {
            "rule": rule,
            "freeze": freeze,
            "edge_features": edge_features,
        }

    def supports(self) -> bool:
        mode = self.model_config.mode.value
        if self._column is not None and mode != _REGRESSION:
            raise InvalidArgumentError(f"column= is for regression; in {mode} the target chooses")
        if self._contrast is not None and mode in (_BINARY, _REGRESSION):
            raise InvalidArgumentError(f"contrast= needs several classes, but the mode is {mode}")
        return True

    def forward(
        self,
        model: nn.Module,
        x: Any,
        edge_index: Any,
        *,
        target: Tensor,
        index: int | Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        """`Explainer` calls this. It returns an `Explanation` or a `HeteroExplanation`."""
        for name, parameter in inspect.signature(explain).parameters.items():
            if name in kwargs and parameter.kind is parameter.KEYWORD_ONLY:
                raise InvalidArgumentError(
                    f"the model's input {name!r} has the name of an option of walkwise.explain; "
                    "wrap the model in a module that calls it something else"
                )
        question = self._question(target, index)
        rel = explain(model, x, edge_index, **question, **self._options, **kwargs)
        config = self.model_config
        is_probability = config.mode.value == _BINARY and config.return_type.value == "probs"
        if is_probability and rel._solved.explained.stripped != "sigmoid":
            raise InvalidArgumentError(
                "with return_type='probs' a binary model must end in a sigmoid, whose logit is "
                "explained; return the logit and use 'raw', or both classes and use "
                "'multiclass_classification'"
            )
        return self._explanation(rel, heterogeneous=isinstance(x, dict))

    def _question(self, target: Tensor, index: int | Tensor | None) -> dict[str, Any]:
        """The arguments of `explain` that choose from the output."""
        mode = self.model_config.mode.value
        if mode == _REGRESSION:  # The target holds values, which do not change the explanation.
            column = self._column
            return {
                "target": column or 0,
                "index": index,
                "output": lambda out: _table(out) if column is not None else _one_column(out, mode),
            }
        classes = _classes(target)

        def logits(out: Any) -> Tensor:
            if mode == _BINARY:
                # Class 0 has the logit 0, so the contrast is z for class 1 and −z for class 0.
                # Padding only copies, so a final sigmoid is still seen and taken off.
                table = nn.functional.pad(_one_column(out, mode), (1, 0))
            else:
                table = _table(
                    out.unsqueeze(0) if isinstance(out, Tensor) and out.dim() == 1 else out
                )
            if len(classes) not in (1, len(table)):
                raise InvalidArgumentError(
                    f"target has {len(classes)} classes, but the output has {len(table)} rows; "
                    "give one for each row, also with index="
                )
            return table

        contrast = self._contrast
        if contrast is None:
            contrast = mode == _BINARY or self.explainer_config.explanation_type.value == "model"
        chosen = classes
        if index is not None and len(classes) > 1:
            try:
                index = torch.arange(len(classes), device=classes.device)[index].flatten()
            except IndexError as error:
                raise InvalidArgumentError(
                    f"index must choose among the target's {len(classes)} rows: {error}"
                ) from None
            chosen = classes[index]
        return {"target": chosen, "index": index, "contrast": contrast, "output": logits}

    def _explanation(self, rel: Relevance, *, heterogeneous: bool) -> Any:
        config, stays = self.explainer_config, _by_type(rel.stays())
        fields = {
            "stays": stays,
            "n_id": {key: torch.arange(len(s), device=s.device) for key, s in stays.items()},
        }
        if config.node_mask_type is not None:
            fields["node_mask"] = self._scaled(_node_masks(rel, config.node_mask_type.value))
        if config.edge_mask_type is not None:
            fields["edge_mask"] = self._scaled(_by_type(rel.edges()))
        explanation = HeteroExplanation() if heterogeneous else Explanation()
        for name, parts in fields.items():
            for key, part in parts.items():
                (explanation if key is None else explanation[key])[name] = part
        # Not a tensor of walks: PyG would slice one whose length happens to be N or E.
        explanation.relevance = rel
        return explanation

    def _scaled(self, parts: dict[Any, Tensor]) -> dict[Any, Tensor]:
        """One scale serves all types, so that they stay comparable."""
        if self._masks == "signed":
            return parts
        keep = Tensor.relu if self._masks == "positive" else Tensor.abs
        parts = {key: keep(part) for key, part in parts.items()}
        largest = max((float(part.max()) for part in parts.values() if part.numel()), default=0.0)
        return {key: part / (largest or 1.0) for key, part in parts.items()}

    def __repr__(self) -> str:
        return f"GNNLRP(rule={self._options['rule']!r}, masks={self._masks!r})"


def _by_type(values: Any) -> dict[Any, Tensor]:
    return values if isinstance(values, dict) else {None: values}


def _node_masks(rel: Relevance, kind: str) -> dict[Any, Tensor]:
    if kind == "object":
        return {key: part.unsqueeze(1) for key, part in _by_type(rel.nodes()).items()}
    masks = {}
    for key, part in _by_type(rel.features()).items():
        if part.dim() > 2:
            raise InvalidArgumentError(
                f"PyG's masks have two dimensions, but x has the shape {list(part.shape)}; use "
                "node_mask_type='object', and explanation.relevance.features()"
            )
        part = part if part.dim() == 2 else part.unsqueeze(1)
        masks[key] = part if kind == "attributes" else part.sum(0, keepdim=True)
    return masks


def _classes(target: Any) -> Tensor:
    """``[rows]``. Binary labels often come as floats."""
    values = torch.as_tensor(target)
    if sum(size > 1 for size in values.shape) > 1 or (values != values.long()).any():
        raise InvalidArgumentError(
            f"target must be one class number for each row of the output; got {target!r}"
        )
    return values.long().flatten()


def _table(out: Any) -> Tensor:
    """``[rows, columns]``."""
    if not isinstance(out, Tensor) or out.dim() > 2:
        got = f"the shape {list(out.shape)}" if isinstance(out, Tensor) else type(out).__name__
        raise InvalidArgumentError(
            f"Explainer needs a model that returns one tensor [rows] or [rows, columns]; got "
            f"{got}. Wrap the model in a module that returns the part to explain"
        )
    return out if out.dim() == 2 else out.reshape(-1, 1)


def _one_column(out: Any, mode: str) -> Tensor:
    if (table := _table(out)).size(1) != 1:
        advice = (
            "use mode='multiclass_classification', or return one task's column"
            if mode == _BINARY
            else "choose one with GNNLRP(column=...)"
        )
        raise InvalidArgumentError(
            f"{mode} explains one value for each row, but there are {table.size(1)}; {advice}"
        )
    return table
