"""What the artifact remembers of the training chips."""

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.specs import OVER_RANGE, TestSpec
from chipqa.store.artifact import Histogram, Profile, Sample

_SAMPLE_CHIPS = 600
_SAMPLE_SCORES = 100_000
_BINS = 40
_NEAR_LIMIT = 3.0  # spans of the good chips: a histogram reaches a limit that is no farther


def profiles(chips: Chips, usual: Flags) -> list[Profile]:
    """The statistics are of the `usual` chips, in spec and no outliers; histograms, of all."""
    return [
        _profile(test, np.ascontiguousarray(column), chips.good, usual)
        for test, column in zip(chips.tests, chips.scores.T, strict=True)
    ]


def _profile(test: TestSpec, column: Floats, good: Flags, usual: Flags) -> Profile:
    read = np.abs(column) < OVER_RANGE
    scores = _first_filled(column[read & usual], column[read], np.zeros(1))
    of_good = _first_filled(column[read & usual & good], column[read & good], scores)
    low, median, high = np.quantile(of_good, [0.005, 0.5, 0.995]).tolist()
    return Profile(
        name=test.name,
        title=test.title,
        unit=test.unit,
        low_limit=test.low_limit,
        high_limit=test.high_limit,
        min=float(scores.min()),
        max=float(scores.max()),
        mean=float(scores.mean()),
        std=float((scores - scores[0]).std()),  # exactly 0 for a constant test
        good_median=median,
        histogram=_histogram(test, column, good, low, high),
    )


def _first_filled(*choices: Floats) -> Floats:
    return next(values for values in choices if len(values))


def _histogram(test: TestSpec, column: Floats, good: Flags, low: float, high: float) -> Histogram:
    """A histogram of the bulk from `low` to `high`, as much again, and any limit near it."""
    span = (high - low) or abs(low) / 10 or 1.0
    start, end = low - span / 2, high + span / 2
    for limit in (test.low_limit, test.high_limit):
        if limit is not None and low - _NEAR_LIMIT * span < limit < high + _NEAR_LIMIT * span:
            start, end = min(start, limit - span / 4), max(end, limit + span / 4)
    edges = np.linspace(start, end, _BINS + 1)
    good_counts, bad_counts = (
        np.bincount(np.digitize(column[members & ~np.isnan(column)], edges), minlength=_BINS + 2)
        for members in (good, ~good)
    )
    return Histogram(low=start, high=end, good=good_counts.tolist(), bad=bad_counts.tolist())


def sample(chips: Chips, required: Flags, among: Flags) -> Sample:
    count = min(_SAMPLE_CHIPS, _SAMPLE_SCORES // max(1, int(required.sum())))
    rows = np.flatnonzero(among)[sample_rows(chips.good[among], count)]
    scores = chips.scores[np.ix_(rows, required)]
    listed = np.where(np.isfinite(scores), scores, np.array(None)).tolist()
    return Sample(scores=listed, good=chips.good[rows].tolist())


def sample_rows(good: Flags, count: int) -> Indices:
    """Rows chosen at random, except that the rarer class fills a quarter where it can."""
    rarer, other = sorted((np.flatnonzero(good), np.flatnonzero(~good)), key=len)
    of_rarer = min(len(rarer), max(count // 4, count * len(rarer) // len(good)))
    random = np.random.default_rng(0)
    picks = (rarer, of_rarer), (other, min(len(other), count - of_rarer))
    return np.sort(np.concatenate([random.choice(rows, n, replace=False) for rows, n in picks]))
