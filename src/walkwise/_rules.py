"""The LRP rules: how a neuron's relevance is shared among the paths into it.

A path contributes c = a·w. Every rule shares in proportion to c + t·s·m, where m is the path's
magnitude, s a sign, and t = γ / (2 + γ). This is c + (γ/2)(c + s·m) divided by 1 + γ/2. The form
matters because sums of c and of m can be carried through a layer without listing its paths.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from walkwise._errors import InvalidArgumentError
from walkwise._program.program import Step


class Sums(NamedTuple):
    """What arrives at the neurons of a layer, each ``[rows or 1, width]``.

    Attributes:
        signed: Σc.
        magnitude: Σm.
        bias: b, or None if there is none.
        value: Σc + b, as the model computed it.
    """

    signed: Tensor
    magnitude: Tensor
    bias: Tensor | None
    value: Tensor


class Shares(NamedTuple):
    """A path receives c·`signed` + m·`magnitude` of its neuron's relevance; ``[rows, width]``."""

    signed: Tensor
    magnitude: Tensor


def _shares(denominator: Tensor, tilt: Tensor | float) -> Shares:
    # Relevance that meets a zero denominator stops there, and shows in output − total.
    inverse = denominator.reciprocal().nan_to_num_(0.0, 0.0, 0.0)
    return Shares(inverse, inverse * tilt)


def _is_gamma(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


@dataclass(frozen=True)
class Gamma:
    """The γ rule for signed activations: it favours the paths that agree with their neuron's sign.

    Args:
        gamma: A number of at least 0, or one for each hop from the input side on. Layers before
            the first hop then take the first, and the head takes the last.
        bias: ``"ignore"`` shares all of a neuron's relevance among its paths. ``"absorb"`` lets
            the bias keep its share; the shift of a BatchNorm does not count as bias there.
        head: γ for the layers behind the readout and for the output layer; None keeps `gamma`.
    """

    gamma: float | Sequence[float] = 1.0
    bias: Literal["ignore", "absorb"] = "ignore"
    head: float | None = None

    def __post_init__(self) -> None:
        given = self.gamma.tolist() if hasattr(self.gamma, "tolist") else self.gamma
        values = list(given) if isinstance(given, Iterable) else [given]
        if not values or not all(map(_is_gamma, values)):
            raise InvalidArgumentError(
                f"gamma must be a finite number of at least 0, or one for each hop; got {given!r}"
            )
        if self.bias not in ("ignore", "absorb"):
            raise InvalidArgumentError(f"bias must be 'ignore' or 'absorb'; got {self.bias!r}")
        if self.head is not None and not _is_gamma(self.head):
            raise InvalidArgumentError(
                f"head must be a finite number of at least 0, or None; got {self.head!r}"
            )
        numbers = tuple(map(float, values))
        object.__setattr__(self, "gamma", numbers if isinstance(given, Iterable) else numbers[0])


@dataclass(frozen=True)
class Rule:
    """A rule, laid out for a model's depth.

    Attributes:
        given: The rule as the user names it.
        gammas: γ for a layer whose output has depth 0, 1, …, L.
    """

    given: Gamma | str
    gammas: tuple[float, ...]

    @property
    def absolute_inputs(self) -> bool:
        """Whether m is abs(a·w). The paper looks at the sign of w alone, so its m is a·abs(w)."""
        return isinstance(self.given, Gamma)

    @property
    def counts_batch_norm_shift(self) -> bool:
        return not (isinstance(self.given, Gamma) and self.given.bias == "absorb")

    def gamma(self, step: Step, *, is_output: bool) -> float:
        """For the layer that ends in this step."""
        if not isinstance(self.given, Gamma):
            return 0.0 if step.owner is None else self.gammas[step.depth]
        if self.given.head is not None and (is_output or step.owner is None):
            return float(self.given.head)
        return self.gammas[step.depth]  # Behind the readout, the depth is L.

    def shares(self, sums: Sums, gamma: float) -> Shares:
        tilt = gamma / (2 + gamma)
        signed, magnitude, bias, value = sums
        is_gamma = isinstance(self.given, Gamma)
        if not is_gamma and gamma == 0:
            return _shares(value, 0.0)
        if bias is not None and not (is_gamma and self.counts_batch_norm_shift):
            signed, magnitude = signed + bias, magnitude + bias.abs()
        if not is_gamma:  # Xiong et al. 2022, after Schnake et al. 2021
            return _shares(torch.add(signed, magnitude, alpha=tilt), tilt)
        sign = signed.sign().mul_(tilt)
        return _shares(torch.addcmul(signed, magnitude, sign), sign)


_DEFAULT = Gamma(1.0, head=0.1)  # chosen on validation graphs; see docs/faithfulness.md


def checked_rule(rule: object) -> Gamma | str:
    """The user's `rule` argument, with the default filled in."""
    if rule is None:
        return _DEFAULT
    if isinstance(rule, Gamma) or (isinstance(rule, str) and rule in ("paper", "gradient")):
        return rule
    raise InvalidArgumentError(
        f"rule must be a walkwise.Gamma(...), 'paper', 'gradient' or None; got {rule!r}"
    )


def lay_out(rule: Gamma | str, hops: int) -> Rule:
    """Give each depth of a model with `hops` hops its γ."""
    if isinstance(rule, Gamma) and isinstance(rule.gamma, Sequence):
        if len(rule.gamma) != hops:
            raise InvalidArgumentError(
                f"gamma={rule.gamma!r} has {len(rule.gamma)} values, but the model makes "
                f"{hops} hops; give one for each, or a single number"
            )
        return Rule(rule, (rule.gamma[0], *rule.gamma))
    if rule == "paper" and hops:
        falling = [3 - 3 * hop / max(hops - 1, 1) for hop in range(hops)]
        return Rule(rule, (3.0, *falling))
    gamma = rule.gamma if isinstance(rule, Gamma) else 0.0
    assert isinstance(gamma, float)
    return Rule(rule, (gamma,) * (hops + 1))
