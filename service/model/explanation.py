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
    contributions = _integrated_gradients(regression, typical, scores)
    return Explanation(interval, dict(zip(features.tests, contributions.tolist(), strict=True)))


def _integrated_gradients(regression: Regression, start: Floats, end: Floats) -> Floats:
    """Each test's part of logit(end) - logit(start); the parts add up to the whole."""
    features = regression.features
    # The gradient is a polynomial along the path, so Gauss-Legendre nodes integrate it exactly.
    nodes, weights = np.polynomial.legendre.leggauss(features.degree // 2 + 1)
    path = start + np.outer((nodes + 1) / 2, end - start)
    terms, scaled = features.terms(path).T, features.scaled(list(path.T))
    sums = np.outer(regression.theta, np.ones(len(nodes)))
    gradient = np.zeros((len(start), len(nodes)))
    for term, parent, test in reversed(features.recipe):
        gradient[test] += sums[term] * terms[parent]
        sums[parent] += sums[term] * scaled[test]
    parts: Floats = gradient @ weights / 2 * (end - start) / features.scales
    return parts
