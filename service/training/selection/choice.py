"""From chips and options to one theta and one feature map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from service.model.arrays import Flags, Floats
from service.training.options import Options
from service.training.selection.candidates import (
    plain,
    plain_ladder,
    smooth_families,
    sparse_ladders,
)
from service.training.selection.fitting import Fit, fit, linear_features
from service.training.selection.search import LambdaPath, Progress, Search
from service.training.solvers.loss import LogLoss
from service.training.solvers.objective import Penalty

_SHARPNESS = 1.3  # a candidate's weight goes as exp(sharpness x merit)
_ENOUGH_WEIGHT = 2 / 3


@dataclass(frozen=True)
class Selection:
    fit: Fit
    paths: list[LambdaPath]  # none when nothing was searched
    blended: int = 1  # candidates with a weight of 1% or more
    work: float = 0.0


def select(
    tests: Sequence[str],
    scores: Floats,
    good: Flags,
    options: Options,
    progress: Progress = lambda _: None,
) -> Selection:
    """Unless all is left to us, the result is a plain fit that its degree and lambda reproduce."""
    linear = linear_features(tests, scores, scaled=options.scale == "auto")
    if options.degree is not None and options.regularization is not None:
        progress("fitting")
        family = plain(linear, options.degree)
        return Selection(fit(family, scores, good, options.regularization, options.l1_ratio), [])

    search = Search(scores, good, options, progress)
    if options.degree is None:
        search.climb(plain_ladder(linear, len(good)))
    else:
        search.add(plain(linear, options.degree))
    if options.leaves_all_open:
        for ladder in sparse_ladders(linear, scores, good):
            search.climb(ladder)
        for family in smooth_families(linear, scores):
            search.add(family)
        return _blend(search, scores, good)
    leader = search.leader()
    best = fit(leader.family, scores, good, leader.best_lambda, options.l1_ratio)
    return Selection(best, search.paths, work=search.work)


def _blend(search: Search, scores: Floats, good: Flags) -> Selection:
    """Average the candidates' thetas by merit; their disagreement widens the covariance."""
    shares = _shares(search.paths, search.leader().best)
    leader = max(shares, key=lambda path: shares[path].sum())
    best = fit(leader.family, scores, good, leader.best_lambda)
    if max(share.max() for share in shares.values()) > 0.99:
        return Selection(best, search.paths, work=search.work)

    features = replace(best.features, degree=max(path.family.features.degree for path in shares))
    thetas = np.vstack([path.family.lift(path.weights, features) for path in shares])
    weights = np.concatenate(list(shares.values()))
    theta = weights @ thetas
    covariance = (thetas - theta).T * weights @ (thetas - theta)
    for path, share in shares.items():
        covariance += share.sum() * path.family.lift_covariance(path.covariance, features)
    cost = LogLoss(features, scores, good).value(theta)
    cost += Penalty.of(best.regularization, 0.0, len(good)).value(theta)
    blend = replace(best, features=features, theta=theta, covariance=covariance, cost=cost)
    return Selection(blend, search.paths, int((weights >= 0.01).sum()), search.work)


def _shares(paths: list[LambdaPath], best: float) -> dict[LambdaPath, Floats]:
    """Each candidate's weight, up to the lowest degree that holds most of the weight."""
    weights = {path: np.exp(_SHARPNESS * (path.merits - best)) for path in paths}
    by_degree = np.bincount(
        [path.family.features.degree for path in paths], [w.sum() for w in weights.values()]
    ).cumsum()
    degree = np.argmax(by_degree >= _ENOUGH_WEIGHT * by_degree[-1])
    kept = {
        path: weight
        for path, weight in weights.items()
        if path.family.features.degree <= degree and weight.sum() > 1e-3 * by_degree[degree]
    }
    total = sum(weight.sum() for weight in kept.values())
    return {path: weight / total for path, weight in kept.items()}
