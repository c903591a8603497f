"""Control limits: how far chance alone moves a line that runs as it did in training.

Both allow for the training set being a sample too, which matters when it is small.
"""

from functools import lru_cache
from math import sqrt
from statistics import NormalDist

import numpy as np

from service.store.artifact import Artifact

_TAIL = 0.00135  # beyond three standard deviations, on one side
_LEAST_DRIFT = 0.5  # standard deviations; given enough chips, any trifle is significant
_LEAST_CHIPS = 30


def expected_rejects(artifact: Artifact) -> tuple[float, int]:
    """The reject rate seen in training, and the number of chips that it rests on."""
    if evaluation := artifact.evaluation:
        return evaluation.reject_rate.value, evaluation.good + evaluation.bad
    accepted = artifact.model.decide(artifact.sample_scores).accepted
    return 1 - float(accepted.mean()), len(accepted)


@lru_cache(maxsize=64)
def reject_limits(rate: float, training_chips: int, chips: int) -> tuple[float, float]:
    """A p-chart's limits, from the beta-binomial: the normal rule fails at high yields."""
    bad, good = rate * training_chips + 0.5, (1 - rate) * training_chips + 0.5
    k = np.arange(chips, dtype=np.float64)
    steps = np.log((chips - k) * (k + bad) / ((k + 1) * (chips - k - 1 + good)))
    log_weights = np.r_[0.0, np.cumsum(steps)]
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    low, high = np.searchsorted(cumulative / cumulative[-1], [_TAIL, 1 - _TAIL])
    return int(low) / chips, int(high) / chips


def drift_limit(training_chips: int, chips: int, tests: int) -> float:
    """The shift of a mean, in standard deviations, beyond which a test has drifted."""
    if chips < _LEAST_CHIPS:
        return np.inf
    sigmas = NormalDist().inv_cdf(1 - _TAIL / tests)
    return max(_LEAST_DRIFT, sigmas * sqrt(1 / chips + 1 / training_chips))
