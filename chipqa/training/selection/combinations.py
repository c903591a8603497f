"""Combinations of tests that may show a defect which no test shows by itself."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chipqa.core.arrays import Flags

Singles = NDArray[np.float32]  # exact enough to choose by, and twice as quick

_NEIGHBOURS = 12  # the tests most correlated with a test, among which its predictors are sought
_MOST_PREDICTORS = 4
_USEFUL = 0.9  # a predictor must leave at most this share of the variance that was left
_WELL_PREDICTED = 0.5  # share of the variance left; with more, the test itself tells as much
_LEAST_VARIANCE = 1e-5  # below it, a residual is only rounding
_PAIRS = 5
_BLOCK_TESTS = 500  # rows of a correlation matrix at a time


class Combination(NamedTuple):
    """A weighted sum of tests' normal scores."""

    tests: tuple[int, ...]
    weights: tuple[float, ...]
    rivals: float  # among how many it was found


def combinations(normal: Singles, good: Flags) -> list[Combination]:
    """The combinations worth trying, from normal scores, (tests, chips)."""
    if len(normal) < 2 or min(good.sum(), (~good).sum()) < 4:
        return []
    (passed, spreads), (failed, _) = _unit_rows(normal[:, good]), _unit_rows(normal[:, ~good])
    correlations = passed @ passed.T
    return [*_residuals(correlations, spreads), *_changed_pairs(correlations, failed)]


def _unit_rows(rows: Singles) -> tuple[Singles, Singles]:
    rows -= rows.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.vecdot(rows, rows)).clip(1e-3)  # the floor is for a constant test
    rows /= norms[:, None]
    return rows, norms


def _residuals(correlations: Singles, spreads: Singles) -> Iterator[Combination]:
    """For each test that others predict well among good chips, what they leave unexplained."""
    count = len(correlations)
    for test, row in enumerate(correlations):
        strengths = np.abs(row)
        strengths[test] = 0
        if 1 - strengths.max() ** 2 > _USEFUL:
            continue
        nearest = min(_NEIGHBOURS, count - 1)
        strengths[test] = -1
        near = np.append(test, np.argpartition(-strengths, nearest - 1)[:nearest])
        among = correlations[np.ix_(near, near)].astype(np.float64)
        left, chosen = among.copy(), list[int]()
        while len(chosen) < _MOST_PREDICTORS:  # forward selection, by partial covariances
            gains = left[0, 1:] ** 2 / left.diagonal()[1:].clip(_LEAST_VARIANCE)
            best = 1 + int(gains.argmax())
            if gains.max() <= (1 - _USEFUL) * left[0, 0] or left[0, 0] < _LEAST_VARIANCE:
                break
            left = left - np.outer(left[best], left[best]) / left[best, best]
            chosen.append(best)
        if chosen and _LEAST_VARIANCE < left[0, 0] < _WELL_PREDICTED:
            slopes = np.linalg.solve(among[np.ix_(chosen, chosen)], among[0, chosen])
            weights = -slopes * spreads[test] / spreads[near[chosen]]
            yield Combination((test, *near[chosen].tolist()), (1.0, *weights.tolist()), count)


def _changed_pairs(correlations: Singles, failed: Singles) -> Iterator[Combination]:
    """Sums and differences of the pairs whose correlation differs most between the classes."""
    count, found = len(correlations), []
    for start in range(0, count, _BLOCK_TESTS):
        block = slice(start, start + _BLOCK_TESTS)
        changes = np.triu(np.abs(failed[block] @ failed[start:].T - correlations[block, start:]), 1)
        for row, other in enumerate(changes.argmax(axis=1)):
            found.append((float(changes[row, other]), start + row, start + int(other)))
    for change, first, second in sorted(found, reverse=True)[:_PAIRS]:
        for sign in (1.0, -1.0) if change else ():
            yield Combination((first, second), (1.0, sign), count * (count - 1))
