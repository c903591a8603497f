"""The kinds of polynomial that the search tries. Each is a prior on the one theta."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb, log

import numpy as np

from service.model.arrays import Flags, Floats
from service.model.features import MAX_TERMS, FeatureMap, term_count
from service.training.solvers import LogLoss

_TOP_DEGREE = 10
_TOP_DEGREE_FOR_FEW = 6  # above it, plain monomials need many chips to be of any use
_MANY_CHIPS = 20_000
_MOST_WORK = 5e11  # chips x terms^2, which is some ten seconds a Hessian
_SMOOTH_TERMS = 130
_SMOOTH_LENGTHS = (1.0, 0.63, 0.4, 0.25)  # in scaled scores


@dataclass(frozen=True)
class _PartialMap(FeatureMap):
    """Only some monomials. Those left always include their parents, as the recipe needs."""

    used: tuple[int, ...]
    crossed: bool

    @cached_property
    def monomials(self) -> list[tuple[int, ...]]:
        if not self.crossed:
            powers = range(1, self.degree + 1)
            return [(), *((test,) * power for power in powers for test in self.used)]
        few = FeatureMap(("",) * len(self.used), self.degree, (), ())
        return [tuple(self.used[test] for test in monomial) for monomial in few.monomials]


@dataclass(frozen=True, eq=False)
class Candidate:
    features: FeatureMap
    kind: str = ""  # empty for the plain kind: all terms, shrunk alike
    log_prior: float = 0.0
    basis: Floats | None = None

    @property
    def label(self) -> str:
        return f"degree {self.features.degree}" + (f", {self.kind}" if self.kind else "")

    @property
    def whole_map(self) -> FeatureMap:
        own = self.features
        return FeatureMap(own.tests, own.degree, own.centres, own.scales)

    def loss(self, scores: Floats, good: Flags) -> LogLoss:
        return LogLoss(self.features, scores, good, self.basis)

    def lift(self, weights: Floats, onto: FeatureMap) -> Floats:
        """Its weights (or rows of them) as a theta for a map that has all its terms."""
        position = {monomial: term for term, monomial in enumerate(onto.monomials)}
        theta = np.zeros((*weights.shape[:-1], len(position)))
        own = [position[monomial] for monomial in self.features.monomials]
        theta[..., own] = weights if self.basis is None else weights @ self.basis.T
        return theta

    def lift_covariance(self, covariance: Floats, onto: FeatureMap) -> Floats:
        return self.lift(self.lift(covariance, onto).T, onto)


def plain(linear: FeatureMap, degree: int) -> Candidate:
    return Candidate(replace(linear, degree=degree), log_prior=-log(degree))


def plain_ladder(linear: FeatureMap, chips: int) -> list[Candidate]:
    tests = len(linear.tests)
    return [plain(linear, d) for d in _degrees(tests, chips) if _suits(tests, d, chips)]


def sparse_ladders(linear: FeatureMap, scores: Floats, good: Flags) -> Iterator[list[Candidate]]:
    """Among many tests, most are idle, and each of the rest often fails a chip by itself."""
    tests, chips = len(linear.tests), len(good)
    if tests < 3:
        return
    for used in dict.fromkeys([tuple(range(tests)), *_telling_tests(linear, scores, good)]):
        # Picking tests by the labels flatters them by about the log of the ways to pick.
        log_prior = -log(comb(tests, len(used)))
        some = [f"on {len(used)} of the tests"] if len(used) < tests else []
        for crossed in (True, False):
            kind = ", ".join(some if crossed else [*some, "no cross terms"])
            if not kind or not (crossed or len(used) > 1):
                continue
            maps = [
                _PartialMap(linear.tests, degree, linear.centres, linear.scales, used, crossed)
                for degree in _degrees(tests, chips)
                if (_suits(len(used), degree, chips) if crossed else degree % 2 == 0)
            ]
            yield [Candidate(map_, kind, log_prior - log(map_.degree)) for map_ in maps]


def smooth_candidates(linear: FeatureMap, scores: Floats) -> Iterator[Candidate]:
    """Gaussian processes, each projected onto the polynomials over the region of the chips.

    Shrinking monomials alike expects a calm middle and wild edges. These expect the same
    detail everywhere, which suits a boundary with several lobes.
    """
    tests, chips = len(linear.tests), len(scores)
    degree = max((d for d in _degrees(tests) if term_count(tests, d) <= _SMOOTH_TERMS), default=0)
    if degree < 4 or not 40 <= chips < _MANY_CHIPS:
        return
    features, random = replace(linear, degree=degree), np.random.default_rng(0)
    # Points scattered around the chips keep the polynomials tame a little beyond them.
    points = (scores[random.integers(chips, size=500)] - linear.centres) / linear.scales
    points += 0.15 * random.normal(size=points.shape)
    terms = FeatureMap(linear.tests, degree, (0.0,) * tests, (1.0,) * tests).terms(points)
    orthonormal, triangle = np.linalg.qr(np.vstack([terms, 1e-3 * np.eye(terms.shape[1])]))
    orthonormal = orthonormal[: len(points)]
    squared_distances = sum(np.subtract.outer(x, x) ** 2 for x in points.T)
    for length in _SMOOTH_LENGTHS:
        kernel = np.exp(squared_distances / (-2 * length**2))
        variances, shapes = np.linalg.eigh(orthonormal.T @ kernel @ orthonormal)
        kept = variances > 1e-9 * variances[-1]
        basis = np.linalg.solve(triangle, shapes[:, kept] * variances[kept] ** 0.5)
        with_intercept = np.hstack([np.eye(len(basis), 1), basis])
        yield Candidate(features, f"smooth at length {length:g}", -2.0, with_intercept)


def _degrees(tests: int, chips: int = _MANY_CHIPS) -> list[int]:
    top = _TOP_DEGREE if chips >= _MANY_CHIPS else _TOP_DEGREE_FOR_FEW
    return [degree for degree in range(1, top + 1) if term_count(tests, degree) <= MAX_TERMS]


def _suits(tests: int, degree: int, chips: int) -> bool:
    terms = term_count(tests, degree)
    return degree == 1 or (terms <= 1.5 * chips and chips * terms**2 <= _MOST_WORK)


def _telling_tests(linear: FeatureMap, scores: Floats, good: Flags) -> list[tuple[int, ...]]:
    """Tests whose level or distance from the middle foretells the label: surely, and probably."""
    surprises = np.zeros(len(linear.tests))
    labels = (good - good.mean()) / good.std()
    for test, column in enumerate(scores.T):
        level = ((column - linear.centres[test]) / linear.scales[test]).clip(-2, 2)
        for shape in (level, level**2) if term_count(len(surprises), 2) <= MAX_TERMS else (level,):
            if spread := shape.std():  # half a squared z-score is about -log(its p-value)
                surprise = (shape @ labels / spread) ** 2 / len(good) / 2
                surprises[test] = max(surprises[test], surprise)
    bars = log(len(surprises)) + 2, 2.5
    chosen = (tuple(np.flatnonzero(surprises > bar).tolist()) for bar in bars)
    return [tests for tests in chosen if tests]
