"""From chips and options to one theta and one feature map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.errors import InputError, parameter
from chipqa.model.polynomial import MAX_TERMS, term_count
from chipqa.training.options import DEFAULT_ITERS, Options
from chipqa.training.selection.automatic import final_fit, search_all
from chipqa.training.selection.candidates import linear, of_degree, rising_degrees
from chipqa.training.selection.fitting import Fit, fit
from chipqa.training.selection.search import LambdaPath, Progress, Search
from chipqa.training.solvers import LogLoss, Penalty, gradient_descent

_MOST_WORK = 5e11  # chips x terms^2, which is some ten seconds a Hessian
_AFFORDABLE_WORK = 5e10  # for the search in one fold: some two seconds
_LEAST_FOLD_LAMBDA = 1e-8  # keeps a fold from being separable when the whole is not


@dataclass(frozen=True)
class Selection:
    """The fit that the search chose, and how it was chosen."""

    fit: Fit
    options: Options
    paths: list[LambdaPath]  # none when nothing was searched
    work: float = 0.0  # of the search, roughly in arithmetic operations

    @property
    def repeats_search(self) -> bool:
        """Whether `refit` searches afresh."""
        # The automatic search tunes so much that it would flatter itself, and its time is bounded.
        return self.options.leaves_all_open or (bool(self.paths) and self.work <= _AFFORDABLE_WORK)

    def refit(self, tests: Sequence[str], scores: Floats, good: Flags) -> Fit:
        """Fits a fold of cross-validation: the same tests as were offered, on fewer chips."""
        if self.repeats_search:
            return _select(tests, scores, good, self.options, lambda _: None).fit
        regularization = max(self.fit.regularization, _LEAST_FOLD_LAMBDA)
        return fit(self.fit.candidate, scores, good, regularization, self.options.l1_ratio)

    @property
    def description(self) -> str:
        fit, l1_ratio = self.fit, self.options.l1_ratio
        tried = sum(len(path.lambdas) for path in self.paths)
        text = f"{fit.candidate.label}, lambda {fit.regularization:g}"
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
    """Chooses and fits a model. With any choice given, its degree and lambda reproduce it."""
    if options.fits_all_tests or not options.leaves_all_open:
        _check_term_count(len(tests), options.degree or 1)
    selection = _select(tests, scores, good, options, progress)
    if options.solver == "gd":
        progress("descending the gradient")
        return replace(selection, fit=_by_descent(selection.fit, scores, good, options))
    return selection


def _check_term_count(tests: int, degree: int) -> None:
    if (terms := term_count(tests, degree)) > MAX_TERMS:
        mend = f"a lower {parameter('degree')} (or auto), or " if degree > 1 else ""
        raise InputError(
            f"{tests:,} tests at degree {degree} make {terms:,} terms, and the limit is "
            f"{MAX_TERMS:,}; use {mend}fewer {parameter('tests')}"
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
    if options.leaves_all_open:
        search, sample = search_all(tests, scores, good, options, progress)
        best = final_fit(search.leader(), sample, scores, good)
        return Selection(best, options, search.paths, search.work)

    plane = linear(tests, scores, range(len(tests)), scaled=options.scale == "auto")
    if options.degree is not None and options.regularization is not None:
        progress("fitting")
        candidate = of_degree(plane, options.degree)
        best = fit(candidate, scores, good, options.regularization, options.l1_ratio)
        return Selection(best, options, [])

    search = Search(scores, good, options, progress)
    if options.degree is None:
        search.climb(rising_degrees(plane, len(good), _MOST_WORK))
    else:
        search.add(of_degree(plane, options.degree))
    leader = search.leader()
    best = fit(leader.candidate, scores, good, leader.best_lambda, options.l1_ratio)
    return Selection(best, options, search.paths, work=search.work)
