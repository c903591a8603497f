"""Case-control samples: where one class is rare, most of the other adds little to a fit."""

from dataclasses import dataclass
from math import log

import numpy as np

from service.model.arrays import Flags, Floats


@dataclass(frozen=True)
class Sample:
    scores: Floats
    good: Flags
    shift: float  # what to add to the log-odds of a fit to the sample, to have those of all chips


def case_control(scores: Floats, good: Flags, size: int) -> Sample:
    """At most `size` chips, with all of the rarer class, or enough of it to make up half."""
    if len(good) <= size:
        return Sample(scores, good, 0.0)
    random, (passed, failed) = np.random.default_rng(0), map(np.flatnonzero, (good, ~good))
    bad = min(len(failed), max(size // 2, size - len(passed)))
    parts = random.choice(passed, size - bad, False), random.choice(failed, bad, False)
    rows = np.sort(np.concatenate(parts))
    return Sample(scores[rows], good[rows], log(len(passed) / len(failed) * bad / (size - bad)))
