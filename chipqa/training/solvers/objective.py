"""The cost that training minimises, over m chips with logits z = theta . terms:

    cost = mean(log(1 + exp(z)) - good z) + l2 / 2 sum(theta_j^2) + l1 sum(|theta_j|)

where l2 = lambda (1 - rho) / m, l1 = lambda rho / m, and the sums skip the intercept, j = 0.
With p = sigmoid(z), the log loss has the gradient mean((p - good) terms) and the Hessian
mean(p (1 - p) terms terms').
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.errors import InputError

WORST_LOSS = 13.8  # charged to one chip when fits are compared: -log(1e-6)
_SURE = 300.0  # log-odds; beyond it, products of odds would be slow subnormal numbers


class FitError(InputError):
    """The data and options give no trustworthy minimum."""


@dataclass(frozen=True)
class Penalty:
    l2: float
    l1: float = 0.0

    @classmethod
    def of(cls, regularization: float, l1_ratio: float, chips: int) -> Self:
        return cls(regularization * (1 - l1_ratio) / chips, regularization * l1_ratio / chips)

    def __bool__(self) -> bool:
        return bool(self.l2 or self.l1)

    def value(self, theta: Floats) -> float:
        weights = theta[1:]
        return float(self.l2 / 2 * (weights @ weights) + self.l1 * np.abs(weights).sum())

    def gradient(self, theta: Floats) -> Floats:
        """The gradient of the L2 part; solvers meet the L1 part's kink by other means."""
        gradient = self.l2 * theta
        gradient[0] = 0.0
        return gradient

    def added_to(self, hessian: Floats) -> Floats:
        total = hessian.copy()
        total.flat[len(total) + 1 :: len(total) + 1] += self.l2
        return total


class Pointwise(NamedTuple):
    loss: float  # summed over the chips
    residuals: Floats  # p - good
    curvatures: Floats  # p (1 - p)


def pointwise(logits: Floats, good: Flags) -> Pointwise:
    """The log loss and its derivatives by the logit, with no overflow and no log(0)."""
    signs = np.where(good, -1.0, 1.0)
    errors = logits * signs  # positive where the chip is on the wrong side
    odds = np.exp(np.clip(errors, -_SURE, _SURE))
    totals = odds + 1.0
    wrong = odds / totals
    loss = np.log1p(odds).sum() + np.maximum(errors - _SURE, 0.0).sum()
    return Pointwise(float(loss), wrong * signs, wrong / totals)
