"""One fit at a fixed feature map and lambda, and the case-control sample that a search fits."""

from dataclasses import dataclass
from math import log

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.model.regression import FeatureMap
from chipqa.training.selection.candidates import Candidate
from chipqa.training.solvers import Curvature, Penalty, Solution, newton


@dataclass(frozen=True)
class Fit:
    candidate: Candidate
    regularization: float
    theta: Floats
    covariance: Floats  # of theta
    cost: float
    history: list[float]  # the cost by iteration

    @property
    def features(self) -> FeatureMap:
        return self.candidate.features


def fit(
    candidate: Candidate,
    scores: Floats,
    good: Flags,
    regularization: float,
    l1_ratio: float = 0.0,
    start: Floats | None = None,
) -> Fit:
    """`start` gives weights near the best, if any are known."""
    loss, penalty = candidate.loss(scores, good), Penalty.of(regularization, l1_ratio, len(good))
    solution = newton(loss, penalty, None if start is None else loss.expand(start))
    theta, covariance = solution.theta, laplace_covariance(solution, penalty, len(good))
    if (basis := candidate.basis) is not None:
        theta, covariance = basis @ theta, basis @ covariance @ basis.T
    return Fit(candidate, regularization, theta, covariance, solution.cost, solution.history)


def laplace_covariance(solution: Solution, penalty: Penalty, chips: int) -> Floats:
    """The inverse of the summed cost's Hessian; L1 counts as the L2 prior of equal variance."""
    as_l2 = Penalty(penalty.l2 + chips * penalty.l1**2 / 2)
    hessian = as_l2.added_to(solution.near.hessian)
    # With no penalty, a term that is always 0 has no curvature; nor does it ever count.
    hessian.flat[:: len(hessian) + 1] += np.equal(hessian.diagonal(), 0)
    return Curvature(chips * hessian).inverse()


@dataclass(frozen=True)
class CaseControl:
    """A sample for a search. Where one class is rare, most of the other adds little to a fit."""

    scores: Floats
    good: Flags
    shift: float  # what to add to the log-odds of a fit to the sample, to have those of all chips


def case_control(scores: Floats, good: Flags, size: int) -> CaseControl:
    """Samples `size` chips at most, with all of the rarer class, or enough to make up half."""
    if len(good) <= size:
        return CaseControl(scores, good, 0.0)
    random, (passed, failed) = np.random.default_rng(0), map(np.flatnonzero, (good, ~good))
    bad = min(len(failed), max(size // 2, size - len(passed)))
    parts = random.choice(passed, size - bad, False), random.choice(failed, bad, False)
    rows = np.sort(np.concatenate(parts))
    return CaseControl(
        scores[rows], good[rows], log(len(passed) / len(failed) * bad / (size - bad))
    )
