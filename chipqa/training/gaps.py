"""Tests that some good chips lack. Fitting one rejects those chips, so it must earn its place."""

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import OVER_RANGE, REQUIRED_SHARE
from chipqa.model.regression import Regression
from chipqa.training.builder import Builder
from chipqa.training.evaluation import shuffle_gains
from chipqa.training.inputs import coverage, find_outliers, fit_guard, limited
from chipqa.training.options import Options
from chipqa.training.selection import Progress, select

_LEAST_COVERAGE = 0.5  # requiring a rarer test would reject most good chips
_LEAST_GAIN = 5.0  # in the summed log loss; chance alone gives less
_GAIN_PER_GAP = 0.5  # in the mean log loss, for each share of the good chips that it would cost


def offered_tests(builder: Builder, progress: Progress) -> Flags:
    """The tests that the fit may use."""
    chips, limits, options = builder.chips, builder.limits, builder.options
    if chips.reading.named or builder.parent:
        return limits.required
    shares = coverage(chips)
    possible = limits.required | (shares >= _LEAST_COVERAGE)
    doubtful = possible & (shares < 1) & ~(limits.required & limited(limits))
    if np.isfinite(chips.scores[np.ix_(chips.good, doubtful)]).all(axis=1).mean() >= REQUIRED_SHARE:
        return possible
    if options.asks_for_a_fit:  # it takes all the tests that it is given, of use or not
        doubtful &= ~limits.required
    if doubtful.any():
        progress("weighing the tests that have gaps")
        gains = _gains(builder, possible)
        least = np.maximum(_GAIN_PER_GAP * (1 - shares), _LEAST_GAIN / builder.in_spec.sum())
        doubtful &= gains < least
    kept: Flags = possible & ~doubtful
    return kept if kept.any() else possible & (shares == shares[possible].max(initial=0))


def _gains(builder: Builder, tests: Flags) -> Floats:
    """Each test's gain in a trial fit, in which each gap is filled with a good chip's score."""
    rows, names = builder.in_spec, tuple(np.array(builder.limits.tests, object)[tests])
    scores, good = builder.scores(rows, names).copy(), builder.chips.good[rows]
    random = np.random.default_rng(0)
    for column in scores.T:
        read = np.abs(column) < OVER_RANGE
        donors = column[read & good]
        column[~read] = random.choice(donors, (~read).sum()) if len(donors) else 0.0
    usual = ~find_outliers(scores, good, np.ones_like(good))[0]
    scores, good, gains = scores[usual], good[usual], np.zeros(len(tests))
    if good.any() and not good.all():
        fit = select(names, scores, good, Options()).fit
        if fitted := fit.features.tests:
            scores = scores[:, np.isin(names, fitted)]
            regression = Regression(tuple(fit.theta), fit.features, fit_guard(scores, good))
            gains[np.isin(builder.limits.tests, fitted)] = shuffle_gains(regression, scores, good)
    return gains
