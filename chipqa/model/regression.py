"""The probability that a chip is good, from its fitted tests' scores, and what made it so."""

from dataclasses import dataclass
from math import nan
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from chipqa.core.arrays import Floats
from chipqa.core.section import Listed, check_lengths, stored
from chipqa.model.guard import Guard
from chipqa.model.polynomial import Polynomial
from chipqa.model.splines import SplineMap

FeatureMap = Polynomial | SplineMap


def sigmoid(logit: Floats | float) -> Any:
    # The floor keeps exp finite; the probability there is 1e-304.
    return 1.0 / (1.0 + np.exp(-np.maximum(logit, -700.0)))


@stored
@dataclass(frozen=True, eq=False)
class Regression:
    theta: Listed[float]
    features: Annotated[FeatureMap, Field(alias="feature_map")]
    guard: Guard

    def __post_init__(self) -> None:
        check_lengths(len(self.tests), self.guard.low)
        if len(self.theta) != self.features.size:
            raise ValueError("theta does not fit the feature map")

    @classmethod
    def constant(cls, intercept: float) -> Self:
        """A regression on no test at all: for a model that is only its limits."""
        return cls((intercept,), Polynomial((), 0, (), ()), Guard((), (), (), np.eye(0), 1.0))

    @property
    def tests(self) -> tuple[str, ...]:
        return self.features.tests

    def logits(self, scores: Floats) -> Floats:
        """The log-odds of good for (chips, fitted tests) scores, inside the guard or not."""
        if not self.tests:
            return np.full(len(scores), self.theta[0])
        with np.errstate(over="ignore", invalid="ignore"):  # far outside the guard
            return self.features.logits(np.array(self.theta), scores)

    def probabilities(self, scores: Floats) -> Floats:
        """Each chip's chance of being good. NaN outside the guard, whose box is not checked."""
        if not self.tests:
            return np.full(len(scores), sigmoid(self.theta[0]))
        logits = self.logits(scores)
        probabilities: Floats = sigmoid(logits)
        probabilities[~(self.guard.surrounds(scores) & np.isfinite(logits))] = nan
        return probabilities


@dataclass(frozen=True)
class Explanation:
    interval: tuple[float, float]  # 95%, for the probability
    contributions: dict[str, float]  # log-odds by test; negative pushes towards reject


def explain(
    regression: Regression, covariance: Floats, typical: Floats, scores: Floats
) -> Explanation:
    """Explain one chip inside the guard, against the `typical` good chip, on the fitted tests."""
    features, theta = regression.features, np.array(regression.theta)
    terms = features.terms(scores[None])[0]
    logit, spread = float(terms @ theta), 1.96 * float(np.sqrt(max(terms @ covariance @ terms, 0)))
    interval = float(sigmoid(logit - spread)), float(sigmoid(logit + spread))
    contributions = features.contributions(theta, typical, scores)
    return Explanation(interval, dict(zip(features.tests, contributions.tolist(), strict=True)))
