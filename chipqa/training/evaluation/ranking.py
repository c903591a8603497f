"""Which tests matter: the bad chips that their limits catch, and what they add to the fit."""

from math import inf

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.chips import Chips
from chipqa.model.decision import Decisions, Model, Reason
from chipqa.model.regression import Regression
from chipqa.store.artifact import Rank
from chipqa.training.evaluation.risk import log_loss
from chipqa.training.inputs import over_range
from chipqa.training.solvers import WORST_LOSS

_SHUFFLED_SCORES = 2_000_000  # chips times fitted tests squared, for each class
_FEWEST_CHIPS, _MOST_CHIPS = 50, 2_000  # of each class


def rank_tests(chips: Chips, model: Model, decisions: Decisions, fitted: Flags) -> list[Rank]:
    """Most useful first. A gain counts as the bad chips whose surprise it would explain."""
    stopped = ~chips.good & (decisions.reasons == Reason.out_of_spec)
    caught = np.bincount(decisions.failed_tests[stopped], minlength=len(model.tests))
    gains, usefulness = {}, caught.astype(np.float64)
    if model.fitted:
        scores, good = (
            chips.scores[:, model.fitted][fitted],
            chips.good[fitted],
        )
        found = shuffle_gains(model.regression, scores, good)
        gains = dict(zip(model.fitted, found.tolist(), strict=True))
        usefulness[model.fitted] += found * len(good) / -np.log1p(-good.mean())
    cpks = _cpks(model, chips.scores[chips.good])
    ranks = [
        Rank(test=test, caught=int(caught[at]), gain=gains.get(at), cpk=cpks[at])
        for at, test in enumerate(model.tests)
    ]
    # Among tests that did nothing, the one nearest to its limits comes first.
    order = np.lexsort((np.array(cpks, np.float64), -usefulness))
    return [ranks[at] for at in order]


def shuffle_gains(regression: Regression, scores: Floats, good: Flags) -> Floats:
    """The fit's gain in log loss over the base rate, shared out among its tests.

    A test's share goes by how much the loss rises when its scores are drawn from other chips.
    """
    random, tests = np.random.default_rng(0), scores.shape[1]
    most = int(np.clip(_SHUFFLED_SCORES // max(tests, 1) ** 2, _FEWEST_CHIPS, _MOST_CHIPS))
    rises, gain = np.zeros(tests), log_loss(good.mean(), good)
    for sign, members in ((-1, good), (1, ~good)):
        some = scores[random.permutation(np.flatnonzero(members))[:most]]
        donors = scores[random.integers(len(scores), size=len(some))]
        before = _mean_loss(sign * regression.logits(some))
        gain -= members.mean() * before
        for test in range(tests):
            own, some[:, test] = some[:, test].copy(), donors[:, test]
            rises[test] += members.mean() * (_mean_loss(sign * regression.logits(some)) - before)
            some[:, test] = own
    rises = rises.clip(0)
    shares: Floats = rises * max(gain, 0.0) / (rises.sum() or 1.0)
    return shares


def _mean_loss(errors: Floats) -> float:
    return float(np.fmin(np.logaddexp(0, np.nan_to_num(errors)), WORST_LOSS).mean())


def _cpks(model: Model, good_scores: Floats) -> list[float | None]:
    """The distance from the mean to the nearer limit, in three standard deviations."""
    cpks: list[float | None] = []
    for column, low, high in zip(good_scores.T, model.limits.low, model.limits.high, strict=True):
        cpk = inf
        if np.isfinite([low, high]).any():
            read = column[np.isfinite(column) & ~over_range(column)]
            if len(read) > 1 and (spread := float((read - read[0]).std(ddof=1))):
                cpk = float(min(read.mean() - low, high - read.mean())) / (3 * spread)
        cpks.append(cpk if np.isfinite(cpk) else None)
    return cpks
