"""From chips and options to one theta and one feature map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from service.errors import InputError
from service.model.arrays import Flags, Floats
from service.model.features import MAX_TERMS, term_count
from service.training.options import DEFAULT_ITERS, Options
from service.training.selection.candidates import (
    plain,
    plain_ladder,
    smooth_candidates,
    sparse_ladders,
)
from service.training.selection.fitting import Fit, fit, linear_features
from service.training.selection.search import LambdaPath, Progress, Search
from service.training.solvers import LogLoss, Penalty, gradient_descent

_SHARPNESS = 1.3  # a candidate's weight goes as exp(sharpness x criterion)
_ENOUGH_WEIGHT = 2 / 3
_AFFORDABLE_WORK = 5e10  # for the search in one fold: some two seconds
_LEAST_FOLD_LAMBDA = 1e-8  # keeps a fold from being separable when the whole is not


@dataclass(frozen=True)
class Selection:
    """The fit that the search chose, and how it was chosen."""

    fit: Fit
    options: Options
    paths: list[LambdaPath]  # none when nothing was searched
    blended: int = 1  # candidates with a weight of 1% or more
    work: float = 0.0  # of the search, roughly in arithmetic operations

    @property
    def repeats_search(self) -> bool:
        """Whether `refit` searches afresh."""
        return bool(self.paths) and self.work <= _AFFORDABLE_WORK

    def refit(self, tests: Sequence[str], scores: Floats, good: Flags) -> Fit:
        """For a fold of cross-validation: the same tests as were offered, on fewer chips."""
        if self.repeats_search:
            return _select(tests, scores, good, self.options, lambda _: None).fit
        regularization = max(self.fit.regularization, _LEAST_FOLD_LAMBDA)
        return fit(self.fit.candidate, scores, good, regularization, self.options.l1_ratio)

    @property
    def description(self) -> str:
        fit, l1_ratio = self.fit, self.options.l1_ratio
        tried = sum(len(path.lambdas) for path in self.paths)
        text = f"{fit.candidate.label}, lambda {fit.regularization:g}"
        if self.blended > 1:
            blend = f"a blend of the best {self.blended} of {tried} candidates"
            return f"degree {fit.features.degree}: {blend}, led by {text}"
        if l1_ratio:
            text += f", L1 ratio {l1_ratio:g}, {np.count_nonzero(fit.theta[1:])} weights not 0"
        if tried:
            text += f", the best of {tried} candidates"
        return f"{text}; cost {fit.cost:.6f}"


def select(
    tests: Sequence[str],
    scores: Floats,
    good: Flags,
    options: Options,
    progress: Progress = lambda _: None,
) -> Selection:
    """Unless all is left to us, the result is a plain fit that its degree and lambda reproduce."""
    _check_term_count(len(tests), options.degree or 1)
    selection = _select(tests, scores, good, options, progress)
    if options.solver == "gd":
        progress("descending the gradient")
        return replace(selection, fit=_by_descent(selection.fit, scores, good, options))
    return selection


def _check_term_count(tests: int, degree: int) -> None:
    if (terms := term_count(tests, degree)) > MAX_TERMS:
        mend = "a lower --degree (or auto), or " if degree > 1 else ""
        raise InputError(
            f"{tests:,} tests at degree {degree} make {terms:,} terms, and the limit is "
            f"{MAX_TERMS:,}; use {mend}fewer --tests"
        )


def _by_descent(fit: Fit, scores: Floats, good: Flags, options: Options) -> Fit:
    solution = gradient_descent(
        LogLoss(fit.features, scores, good),
        Penalty.of(fit.regularization, options.l1_ratio, len(good)),
        options.alpha,
        options.iters or DEFAULT_ITERS,
        least_cost=fit.cost,
    )
    return replace(fit, theta=solution.theta, cost=solution.cost, history=solution.history)


def _select(
    tests: Sequence[str], scores: Floats, good: Flags, options: Options, progress: Progress
) -> Selection:
    linear = linear_features(tests, scores, scaled=options.scale == "auto")
    if options.degree is not None and options.regularization is not None:
        progress("fitting")
        candidate = plain(linear, options.degree)
        best = fit(candidate, scores, good, options.regularization, options.l1_ratio)
        return Selection(best, options, [])

    search = Search(scores, good, options, progress)
    if options.degree is None:
        search.climb(plain_ladder(linear, len(good)))
    else:
        search.add(plain(linear, options.degree))
    if options.leaves_all_open:
        for ladder in sparse_ladders(linear, scores, good):
            search.climb(ladder)
        for candidate in smooth_candidates(linear, scores):
            search.add(candidate)
        return _blend(search, scores, good, options)
    leader = search.leader()
    best = fit(leader.candidate, scores, good, leader.best_lambda, options.l1_ratio)
    return Selection(best, options, search.paths, work=search.work)


def _blend(search: Search, scores: Floats, good: Flags, options: Options) -> Selection:
    """Average the candidates' thetas by criterion; their disagreement widens the covariance."""
    shares = _shares(search.paths, search.leader().best)
    leader = max(shares, key=lambda path: shares[path].sum())
    best = fit(leader.candidate, scores, good, leader.best_lambda)
    if max(share.max() for share in shares.values()) > 0.99:
        return Selection(best, options, search.paths, work=search.work)

    features = replace(best.features, degree=max(path.candidate.features.degree for path in shares))
    thetas = np.vstack([path.candidate.lift(path.weights, features) for path in shares])
    weights = np.concatenate(list(shares.values()))
    theta = weights @ thetas
    covariance = (thetas - theta).T * weights @ (thetas - theta)
    for path, share in shares.items():
        covariance += share.sum() * path.candidate.lift_covariance(path.covariance, features)
    cost = LogLoss(features, scores, good).value(theta)
    cost += Penalty.of(best.regularization, 0.0, len(good)).value(theta)
    blend = replace(best, features=features, theta=theta, covariance=covariance, cost=cost)
    return Selection(blend, options, search.paths, int((weights >= 0.01).sum()), search.work)


def _shares(paths: list[LambdaPath], best: float) -> dict[LambdaPath, Floats]:
    """Each candidate's weight, up to the lowest degree that holds most of the weight."""
    weights = {path: np.exp(_SHARPNESS * (path.criteria - best)) for path in paths}
    by_degree = np.bincount(
        [path.candidate.features.degree for path in paths], [w.sum() for w in weights.values()]
    ).cumsum()
    degree = np.argmax(by_degree >= _ENOUGH_WEIGHT * by_degree[-1])
    kept = {
        path: weight
        for path, weight in weights.items()
        if path.candidate.features.degree <= degree and weight.sum() > 1e-3 * by_degree[degree]
    }
    total = sum(weight.sum() for weight in kept.values())
    return {path: weight / total for path, weight in kept.items()}
