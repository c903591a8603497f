"""Averaging polynomials by their criteria, which beats picking one where chips are few."""

from dataclasses import replace

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.training.selection.fitting import Fit, fit
from chipqa.training.selection.search import LambdaPath
from chipqa.training.solvers import Penalty

_SHARPNESS = 1.3  # a candidate's weight goes as exp(sharpness x criterion)
_ENOUGH_WEIGHT = 2 / 3  # higher degrees, which are slower to serve, join only to reach this
_NEGLIGIBLE, _NOTABLE = 1e-3, 0.01  # shares of the weight


def blend(paths: list[LambdaPath], scores: Floats, good: Flags) -> tuple[Fit, int]:
    """From paths on the same tests, by rising degree. Also counts the notable candidates.

    A lower degree's terms are the first of a higher one's. Disagreement widens the covariance.
    """
    shares = _shares(paths)
    leader = max(shares, key=lambda path: shares[path].sum())
    best = fit(leader.candidate, scores, good, leader.best_lambda)
    weights = np.concatenate(list(shares.values()))
    if weights.max() > 1 - _NOTABLE:
        return best, 1

    highest = list(shares)[-1].candidate
    thetas = np.vstack(
        [np.pad(path.weights, [(0, 0), (0, highest.size - path.candidate.size)]) for path in shares]
    )
    theta = weights @ thetas
    covariance = (thetas - theta).T * weights @ (thetas - theta)
    for path, share in shares.items():
        size = path.candidate.size
        covariance[:size, :size] += share.sum() * path.covariance
    cost = highest.loss(scores, good).value(theta)
    cost += Penalty.of(best.regularization, 0.0, len(good)).value(theta)
    blended = replace(
        best, features=highest.features, theta=theta, covariance=covariance, cost=cost
    )
    return blended, int((weights >= _NOTABLE).sum())


def _shares(paths: list[LambdaPath]) -> dict[LambdaPath, Floats]:
    """Each candidate's weight, up to the lowest degree that holds most of the weight."""
    best = max(path.best for path in paths)
    weights = [np.exp(_SHARPNESS * (path.criteria - best)) for path in paths]
    totals = np.cumsum([weight.sum() for weight in weights])
    last = int(np.argmax(totals >= _ENOUGH_WEIGHT * totals[-1]))
    kept = {
        path: weight
        for path, weight in zip(paths[: last + 1], weights, strict=False)
        if weight.sum() > _NEGLIGIBLE * totals[last]
    }
    total = sum(weight.sum() for weight in kept.values())
    return {path: weight / total for path, weight in kept.items()}
