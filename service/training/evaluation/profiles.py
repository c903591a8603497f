"""What the artifact remembers of the training chips."""

from collections.abc import Sequence

import numpy as np

from service.model.arrays import Flags, Floats
from service.store.artifact import Profile, Sample
from service.tables.chips import TestSpec

_SAMPLE_CHIPS = 600
_SAMPLE_SCORES = 20_000


def profiles(tests: Sequence[TestSpec], scores: Floats, good: Flags) -> list[Profile]:
    return [
        Profile(
            name=test.name,
            unit=test.unit,
            low_limit=test.low_limit,
            high_limit=test.high_limit,
            min=float(column.min()),
            max=float(column.max()),
            mean=float(column.mean()),
            std=float((column - column[0]).std()),  # exactly 0 for a constant test
            good_median=float(np.median(column[good])),
        )
        for test, column in zip(tests, scores.T, strict=True)
    ]


def sample(scores: Floats, good: Flags) -> Sample:
    rows = sample_rows(good, min(_SAMPLE_CHIPS, _SAMPLE_SCORES // scores.shape[1]))
    return Sample(scores=scores[rows].tolist(), good=good[rows].tolist())


def sample_rows(good: Flags, count: int) -> np.ndarray:
    """At random, except that the rarer class fills a quarter where it can."""
    rarer, other = sorted((np.flatnonzero(good), np.flatnonzero(~good)), key=len)
    of_rarer = min(len(rarer), max(count // 4, count * len(rarer) // len(good)))
    random = np.random.default_rng(0)
    picks = (rarer, of_rarer), (other, min(len(other), count - of_rarer))
    return np.sort(np.concatenate([random.choice(rows, n, replace=False) for rows, n in picks]))
