"""Fitting and scoring candidates: a warm-started path over lambda for each candidate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.training.options import Options
from chipqa.training.selection.candidates import MANY_CHIPS, Candidate
from chipqa.training.solvers import (
    WORST_LOSS,
    Curvature,
    FitError,
    LogLoss,
    Penalty,
    Solution,
    newton,
    pointwise,
)

Progress = Callable[[str], None]

_LEAST_SHARE = 1e-6  # of the curvature that the other chips give, where one chip gives nearly all
_HOPELESS = 7.0  # nats below a path's best, at which it ends
_TOLERANCE = 1e-5  # of the cost; enough to compare candidates
# In chips x terms^2. An odd degree adds nothing to a symmetric boundary, so one degree that gains
# nothing proves little: a dear degree is tried after one such, and a very dear one is not.
_COSTLY_WORK, _PROHIBITIVE_WORK = 1e7, 3e10


@dataclass(frozen=True, eq=False)
class LambdaPath:
    """One candidate's fits, by rising lambda."""

    candidate: Candidate
    lambdas: list[float]
    criteria: Floats  # with the candidate's prior
    best_weights: Floats

    @property
    def label(self) -> str:
        return self.candidate.label

    @property
    def best(self) -> float:
        return float(self.criteria.max())

    @property
    def best_lambda(self) -> float:
        return self.lambdas[self.criteria.argmax()]


class Search:
    def __init__(self, scores: Floats, good: Flags, options: Options, progress: Progress) -> None:
        self._scores, self._good, self._options, self._progress = scores, good, options, progress
        self.paths: list[LambdaPath] = []
        self.work = 0.0  # roughly in arithmetic operations; a clock would make versions differ
        self.failure: FitError | None = None

    def climb(self, degrees: Iterable[Candidate]) -> None:
        """Try candidates of rising degree, until that has stopped paying."""
        best, misses = -np.inf, 0
        for candidate in degrees:
            work = len(self._good) * candidate.size**2
            if work > _COSTLY_WORK and misses >= (1 if work > _PROHIBITIVE_WORK else 2):
                return
            reached = self.add(candidate)
            best, misses = max(best, reached), 0 if reached > best else misses + 1

    def add(self, candidate: Candidate) -> float:
        """Walk both ways along lambda from a likely start. Returns the best criterion."""
        self._progress(f"trying {candidate.label}")
        loss, fixed = candidate.loss(self._scores, self._good), self._options.regularization
        grid = candidate.lambdas if fixed is None else (fixed,)
        start = len(grid) // 2
        if self.paths and self.paths[-1].candidate.lambdas == grid:
            start = grid.index(self.paths[-1].best_lambda)
        found: dict[float, float] = {}
        first: Solution | None = None
        best, weights = -np.inf, None
        for side in (grid[start::-1], grid[start + 1 :]):
            last = first
            for regularization in side:
                penalty = Penalty.of(regularization, self._options.l1_ratio, loss.chips)
                try:
                    last = newton(loss, penalty, last.near if last else None, _TOLERANCE)
                    value = criterion(loss, penalty, last) + candidate.log_prior
                except FitError as error:
                    self.failure = error
                    break
                self.work += len(last.history) * _step_work(loss.chips, loss.size)
                first, found[regularization] = first or last, value
                if weights is None or value > best:
                    best, weights = value, last.theta
                elif value < best - _HOPELESS:
                    break
        if weights is not None:
            lambdas = sorted(found)
            criteria = np.array([found[key] for key in lambdas])
            self.paths.append(LambdaPath(candidate, lambdas, criteria, weights))
        return best

    def leader(self) -> LambdaPath:
        if not self.paths:
            raise self.failure or FitError("no model could be fitted")
        return max(self.paths, key=lambda path: path.best)


def _step_work(chips: int, weights: int) -> float:
    """The Hessian and its factor. A chip's own sums cost 30 weights' worth, and Python 2e6."""
    return chips * (weights + 30) ** 2 + weights**3 + 2e6


def criterion(loss: LogLoss, penalty: Penalty, solution: Solution) -> float:
    """How well a fitted candidate should do on new chips, in nats: higher is better.

    Laplace evidence is too fond of a sharp boundary through few chips, and approximate
    leave-one-out is noisy. Their mean measures better than either.
    """
    chips, theta = loss.chips, solution.theta
    free = np.append(0, 1 + np.flatnonzero(theta[1:])) if penalty.l1 else np.arange(len(theta))
    information = chips * solution.near.hessian[np.ix_(free, free)]
    curvature = Curvature(Penalty(chips * penalty.l2).added_to(information))
    if chips < MANY_CHIPS:
        left_out = _leave_one_out(loss, theta, free, curvature)
    else:  # its limit on many chips: the loss, plus the effective number of weights
        fitted = chips * (solution.cost - penalty.value(theta))
        left_out = fitted + float(np.vdot(curvature.inverse(), information))
    if penalty.l1 or not penalty.l2:  # only a Gaussian prior has this evidence
        return -left_out
    prior_volume = (len(theta) - 1) / 2 * np.log(chips * penalty.l2)
    evidence = -chips * solution.cost + prior_volume - curvature.log_determinant() / 2
    return float(evidence - left_out) / 2


def _leave_one_out(loss: LogLoss, theta: Floats, free: np.ndarray, curvature: Curvature) -> float:
    """The summed log loss, with each chip's pull on theta undone by one Newton step."""
    total = 0.0
    for terms, good in loss.blocks():
        logits = terms @ theta
        chips = pointwise(logits, good)
        variances = curvature.variances(terms if len(free) == len(theta) else terms[:, free])
        logits += (
            variances * chips.residuals / (1 - variances * chips.curvatures).clip(_LEAST_SHARE)
        )
        total += np.logaddexp(0, np.where(good, -logits, logits)).clip(max=WORST_LOSS).sum()
    return float(total)
