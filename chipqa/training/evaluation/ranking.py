"""Which tests matter: the bad chips that their limits catch, and what they add to the fit."""

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.capability import capability
from chipqa.core.chips import Chips
from chipqa.core.specs import NO_TEST, OVER_RANGE
from chipqa.model.decision import Decisions, Model, Reason
from chipqa.model.regression import Regression
from chipqa.store.artifact import Rank
from chipqa.training.evaluation.risk import log_loss
from chipqa.training.solvers import WORST_LOSS

_SHUFFLED_SCORES = 2_000_000  # chips times fitted tests squared, for each class
_FEWEST_CHIPS, _MOST_CHIPS = 50, 2_000  # of each class


def catching_tests(chips: Chips, decisions: Decisions) -> Indices:
    """For each bad chip, the test that caught it, or NO_TEST.

    That is the first whose limit it breaks, or else one that the tester failed with no reading,
    as on an alarm.
    """
    flagged_scores = chips.scores[np.arange(len(chips)), chips.flagged]
    unread = np.where(np.abs(flagged_scores) < OVER_RANGE, NO_TEST, chips.flagged)
    tests = np.where(decisions.reasons == Reason.out_of_spec, decisions.failed_tests, unread)
    return np.where(chips.good, NO_TEST, tests)


def rank_tests(
    chips: Chips, model: Model, decisions: Decisions, fitted: Flags, all_scores: Floats
) -> list[Rank]:
    """Most useful first. A gain counts as the bad chips whose surprise it would explain.

    Cpk is of `all_scores`, which include those of chips with no verdict.
    """
    catches = catching_tests(chips, decisions)
    caught = np.bincount(catches[catches != NO_TEST], minlength=len(model.tests))
    gains, usefulness = {}, caught.astype(np.float64)
    if model.fitted:
        good = chips.good[fitted]
        found = shuffle_gains(model.regression, chips.scores[:, model.fitted][fitted], good)
        gains = dict(zip(model.fitted, found.tolist(), strict=True))
        usefulness[model.fitted] += found * len(good) / -np.log1p(-good.mean())
    ranks = []
    for at, (test, bounds) in enumerate(model.limits.bounds.items()):
        cpk, side = capability(all_scores[:, at], *bounds) or (None, None)
        count = int(caught[at])
        ranks.append(Rank(test=test, caught=count, gain=gains.get(at), cpk=cpk, cpk_side=side))
    # Among tests that did nothing, the one nearest to its limits comes first.
    order = np.lexsort((np.array([rank.cpk for rank in ranks], np.float64), -usefulness))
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
