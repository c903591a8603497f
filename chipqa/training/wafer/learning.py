"""The wafer step's regression: what the dies that failed later looked like on their wafers."""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import NO_TEST
from chipqa.core.text import counted
from chipqa.model.decision import Decisions
from chipqa.model.guard import Guard
from chipqa.model.regression import Regression
from chipqa.training.evaluation import lack_of_skill
from chipqa.training.options import Options
from chipqa.training.selection import Progress, select
from chipqa.training.solvers import FitError
from chipqa.training.wafer.measuring import Measured
from chipqa.wafer.step import probabilities_of

_FEWEST_FAILURES = 5
_MOST_SCORES, _FEWEST_GOOD = 10_000_000, 10_000  # of the good dies that a fit is offered


@dataclass(frozen=True, eq=False)
class Learnt:
    regression: Regression | None = None
    unseen: Floats | None = None  # each die's probability, by a fit without its fold
    why_not: str | None = None


def learn(measured: Measured, known: Flags, progress: Progress) -> Learnt:
    """Fits the wafer's regression, from the dies whose later verdict is `known`."""
    good, folds = measured.good, measured.folds
    if (bad := int((~good).sum())) < _FEWEST_FAILURES or not (known & good).any():
        failures = counted(bad, "later failure")
        return Learnt(why_not=f"it has {failures} to learn from, and needs {_FEWEST_FAILURES}")
    every, unseen = measured.screens.features(measured.sigmas), np.empty(len(good))
    try:
        for fold in range(folds.count):
            progress(f"learning from the wafers, fold {fold + 1} of {folds.count}")
            own = folds.of_chip == fold
            unseen[own] = probabilities_of(_fitted(every, good, known & ~own), every[:, own])
        untested = np.full(known.sum(), NO_TEST)
        decided = Decisions(np.zeros(len(untested), np.uint8), unseen[known], untested)
        if unskilled := lack_of_skill(decided, good[known]):
            return Learnt(why_not=f"it shows no skill: {unskilled}")
        regression = _fitted(every, good, known)
    except FitError as error:
        return Learnt(why_not=str(error))
    if not regression.tests:
        return Learnt(why_not="it found no sign")
    if (share := measured.good_share) < 1:  # the odds of a good die are higher on the line
        intercept, *weights = regression.theta
        regression = replace(regression, theta=(intercept - log(share), *weights))
        unseen /= unseen + share * (1 - unseen)
    return Learnt(regression, unseen)


def _fitted(every: Floats, good: Flags, seen: Flags) -> Regression:
    passed, failed = np.flatnonzero(seen & good), np.flatnonzero(seen & ~good)
    if min(len(passed), len(failed)) < 2:
        return Regression.constant(log((len(passed) + 0.5) / (len(failed) + 0.5)))
    size = min(len(passed), max(_FEWEST_GOOD, _MOST_SCORES // len(every)))
    dies = np.sort(np.append(np.random.default_rng(0).choice(passed, size, False), failed))
    values = every[:, dies].astype(np.float64)
    varying = np.flatnonzero(np.ptp(values, axis=1))
    fit = select(list(map(str, varying)), values[varying].T, good[dies], Options()).fit
    theta = (float(fit.theta[0]) + log(len(passed) / size), *fit.theta[1:].tolist())
    own = values[list(map(int, fit.features.tests))]
    low, high = (tuple(side.tolist()) for side in (own.min(axis=1), own.max(axis=1)))
    return Regression(theta, fit.features, Guard(low, high, low, np.zeros((len(own),) * 2), 1.0))
