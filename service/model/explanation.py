"""How sure a chip's probability is, and which tests made it."""

from dataclasses import dataclass

import numpy as np

from service.model.arrays import Floats
from service.model.regression import Regression, sigmoid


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
