"""One fit at a fixed degree and lambda."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.model.arrays import Flags, Floats
from service.model.features import FeatureMap
from service.training.selection.candidates import Candidate
from service.training.solvers import Curvature, Penalty, Solution, newton


@dataclass(frozen=True)
class Fit:
    candidate: Candidate  # in a blend, the one of most weight
    features: FeatureMap
    regularization: float
    theta: Floats
    covariance: Floats  # of theta
    cost: float
    history: list[float]  # the cost by iteration


def linear_features(tests: Sequence[str], scores: Floats, scaled: bool = True) -> FeatureMap:
    """Degree 1. Dividing by two standard deviations keeps most scores' powers within -1..1."""
    centres, scales = [0.0] * len(tests), [1.0] * len(tests)
    for test, column in enumerate(scores.T if scaled else ()):
        offsets = column - column[0]  # exactly 0 for a constant test, which its mean may not give
        offsets -= (mean := offsets.mean())
        centres[test] = float(column[0] + mean)
        scales[test] = 2 * float(offsets @ offsets / len(offsets)) ** 0.5 or 1.0
    return FeatureMap(tuple(tests), 1, tuple(centres), tuple(scales))


def fit(
    candidate: Candidate, scores: Floats, good: Flags, regularization: float, l1_ratio: float = 0.0
) -> Fit:
    penalty = Penalty.of(regularization, l1_ratio, len(good))
    solution = newton(candidate.loss(scores, good), penalty)
    features = candidate.whole_map
    theta = candidate.lift(solution.theta, features)
    covariance = candidate.lift_covariance(
        laplace_covariance(solution, penalty, len(good)), features
    )
    return Fit(
        candidate, features, regularization, theta, covariance, solution.cost, solution.history
    )


def laplace_covariance(solution: Solution, penalty: Penalty, chips: int) -> Floats:
    """The inverse of the summed cost's Hessian; L1 counts as the L2 prior of equal variance."""
    as_l2 = Penalty(penalty.l2 + chips * penalty.l1**2 / 2)
    hessian = as_l2.added_to(solution.near.hessian)
    # With no penalty, a term that is always 0 has no curvature; nor does it ever count.
    hessian.flat[:: len(hessian) + 1] += np.equal(hessian.diagonal(), 0)
    return Curvature(chips * hessian).inverse()
