"""Control limits: how far a line that runs as it did in training moves by itself.

They allow for chance, for the training set being a sample too, for the spread of its wafers, and
for the worst runs of consecutive chips that it had. docs/alarms.md gives the reasons.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import sqrt
from statistics import NormalDist

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.store.artifact import Artifact
from chipqa.store.baseline import (
    Baseline,
    ScoreBaseline,
    run_lengths,
    score_baseline,
    standardized,
    worst_runs,
)

_TAIL = 0.00135  # beyond three standard deviations, on one side
# Given enough chips, any trifle is significant. These are the least changes worth an alarm.
_LEAST_DRIFT = 0.5  # standard deviations
_LEAST_WANDER = 0.1  # the standard deviation of a healthy line's true reject rate, as a share of it
_LEAST_READINGS = 30
_LEAST_HISTORY = 300  # earlier chips, before the line's own reject rate is taken as a yardstick
_UNKNOWN_CORRELATION = 0.01  # within a wafer, where training cannot tell: 5% wanders by 2 points
_RUN_MARGIN = 1.3  # the next wafer's worst run may be somewhat worse than any so far
_MANY_RUNS = 50
_CLUSTER_CHIPS = 50
_MOST_CHIPS = 20_000  # beyond so many, more chips do not narrow the limits


def baseline_of(artifact: Artifact) -> Baseline:
    """A format 1 artifact has none, but its sample is in the file's order, and tells much of it."""
    if artifact.baseline:
        return artifact.baseline
    training, good = artifact.training, np.array(artifact.sample.good)
    # The sample has more than its share of the rarer class.
    weights = np.where(good, training.good, training.chips - training.good) / training.chips
    weights /= np.where(good, good.mean(), 1 - good.mean())
    rejected = weights * ~artifact.model.decide(artifact.sample_scores).accepted
    tests = []
    for profile, column in zip(artifact.profiles, artifact.sample_scores.T, strict=True):
        standard = standardized(column, profile.mean, profile.std)
        of_all = {"readings": training.chips, "mean": 0.0, "variance": 1.0}
        tests.append(score_baseline(standard, *[standard[good]] * 2).model_copy(update=of_all))
    figures = artifact.evaluation
    return Baseline(
        chips=figures.good + figures.bad if figures else len(good),
        reject_rate=figures.reject_rate.value if figures else min(1.0, float(rejected.mean())),
        worst_runs=worst_runs(rejected),
        tests=tests,
    )


def reject_limits(baseline: Baseline, run: Flags, earlier: Flags) -> tuple[float, float]:
    """The limits on the reject rate of a run of chips, which followed the earlier ones."""
    rate, correlation, chips = baseline.reject_rate, baseline.wafer_correlation, len(run)
    high = rate_limits(rate, baseline.chips, correlation, chips)[1]
    worst = min(1.0, _worst_run(baseline.worst_runs, chips))
    if worst > high or _is_clustered(baseline):
        beyond = rate_limits(worst, baseline.chips, 0.0, chips)[1]
        if baseline.chips >= _MANY_RUNS * chips:  # the worst of so many had its bad luck already
            beyond = min(beyond, _RUN_MARGIN * worst)
        # Training's clusters excuse a cluster, and no loss that is spread over the run.
        return 0.0, max(high, min(beyond, high + _largest_cluster(baseline, run) / chips))
    earlier_chips = len(earlier)
    if earlier_chips < _LEAST_HISTORY:
        return 0.0, high  # few rejects may only mean that training had extra bad chips

    own = int(np.count_nonzero(earlier)) / earlier_chips
    wander = max(correlation, _UNKNOWN_CORRELATION)
    if own < rate_limits(rate, baseline.chips, wander, earlier_chips)[0]:
        # It did have, so its rate would hide a loss of yield.
        high = min(high, rate_limits(own, earlier_chips, wander, chips)[1])
    return rate_limits(min(own, rate) / 2, earlier_chips, wander, chips)[0], high


def _is_clustered(baseline: Baseline) -> bool:
    """Whether training's rejects came together, as at a wafer's edge or among its retests."""
    by_chance = rate_limits(baseline.reject_rate, baseline.chips, baseline.wafer_correlation, 100)
    return _worst_run(baseline.worst_runs, 100) > _RUN_MARGIN * by_chance[1]


def _largest_cluster(baseline: Baseline, run: Flags) -> int:
    """About how many of the run's rejects lie together, as densely as in training's worst run.

    This is twice the peak of a CUSUM, whose allowance is halfway from the usual rate to that one.
    """
    allowance = (baseline.reject_rate + _worst_run(baseline.worst_runs, _CLUSTER_CHIPS)) / 2
    sums = np.r_[0.0, np.cumsum(run - allowance)]
    return round(2 * float((sums - np.minimum.accumulate(sums)).max()))


def unmeasured_limit(baseline: Baseline, chips: int) -> float:
    """The limit on the share of chips with no score, on a line that datalogs only some."""
    return rate_limits(baseline.unmeasured_share, baseline.chips, _UNKNOWN_CORRELATION, chips)[1]


@lru_cache(maxsize=1_024)
def rate_limits(rate: float, sample: int, correlation: float, chips: int) -> tuple[float, float]:
    """A p-chart's limits, from the beta-binomial: the normal rule fails at high yields.

    The rate was seen on `sample` chips. Correlation within a wafer makes them worth fewer.
    """
    effective_n = 1 / (1 / sample + max(correlation, _LEAST_WANDER**2 * rate * (1 - rate)))
    bad, good, chips = (
        rate * effective_n + 0.5,
        (1 - rate) * effective_n + 0.5,
        min(chips, _MOST_CHIPS),
    )
    k = np.arange(chips, dtype=np.float64)
    steps = np.log((chips - k) * (k + bad) / ((k + 1) * (chips - k - 1 + good)))
    log_weights = np.r_[0.0, np.cumsum(steps)]
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    low, high = np.searchsorted(cumulative / cumulative[-1], [_TAIL, 1 - _TAIL])
    return int(low) / chips, int(high) / chips


def has_drifted(test: ScoreBaseline, mean: float, readings: int, tests: int) -> bool:
    """Whether a mean of standardized scores is too far out, for one of so many tests."""
    beyond = max(min(test.mean, test.good_mean) - mean, mean - max(test.mean, test.good_mean))
    if beyond <= _LEAST_DRIFT or readings < _LEAST_READINGS or not test.readings:
        return False
    variance = max(1.0, test.variance) * (1 / readings + 1 / test.readings) + test.wafer_variance
    by_chance = NormalDist().inv_cdf(1 - _TAIL / tests) * sqrt(variance)
    return beyond > max(by_chance, _RUN_MARGIN * _worst_run(test.worst_runs, readings))


def _worst_run(worst: Sequence[float], chips: int) -> float:
    """The reject rate of training's worst run of this length, by interpolation."""
    if not worst:
        return 0.0
    lengths = run_lengths(len(worst))
    return float(np.interp(chips, lengths, np.multiply(worst, lengths))) / chips
