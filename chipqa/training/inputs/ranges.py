"""Ranges on single tests: against unit mistakes, where no limit stands."""

from dataclasses import replace

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.specs import OVER_RANGE
from chipqa.model.limits import Limits
from chipqa.training.inputs.outliers import is_a_level

_ENOUGH_CHIPS = 100_000  # more would hardly move a range
_FALSE_REJECTS = 0.001  # of fresh good chips, shared among all open sides
_MOST_STRETCH = 100.0  # of a tail: any more, and a slip of a unit's prefix would pass
_WRONG_UNIT = 200.0  # a score this many times farther out than the next is no part of the tail
_WAFER_SHIFT = 3.0  # times the tail: nothing is extrapolated here, so other wafers get room


class GoodScores:
    """The good chips' readings, sorted test by test. Missing and over-range ones come last."""

    def __init__(self, scores: Floats, good: Flags, tests: Indices) -> None:
        rows = np.flatnonzero(good)
        if len(rows) > _ENOUGH_CHIPS:
            rows = np.random.default_rng(0).choice(rows, _ENOUGH_CHIPS, replace=False)
        self._sorted = np.ascontiguousarray(scores[np.ix_(rows, tests)].T)
        unread = ~(np.abs(self._sorted) < OVER_RANGE)
        self._sorted[unread] = np.nan
        self._sorted.sort(axis=1)
        self.counts: Indices = len(rows) - unread.sum(axis=1)

    def ranked(self, ranks: Indices) -> Floats:
        """(tests, n) readings by their (tests, n) ranks from the lowest. NaN if a test has none."""
        last = np.maximum(self.counts - 1, 0)[:, None]
        return np.take_along_axis(self._sorted, ranks.clip(0, last), axis=1)

    def around(self, share: float) -> tuple[Floats, Floats, Floats]:
        """The reading below a quantile, the quantile, and the reading above."""
        rank = share * (self.counts - 1)
        below, above = self.ranked(np.array([np.floor(rank), np.ceil(rank)], np.intp).T).T
        return below, below + (above - below) * (rank % 1), above


def with_ranges(limits: Limits, scores: Floats, good: Flags, bad: Flags, fitted: Flags) -> Limits:
    """Adds ranges, from the `good` chips, and the `bad` ones that the limits let through."""
    low, high = limits.range_low.copy(), limits.range_high.copy()
    is_open = np.isinf([limits.low, limits.high]) & ~fitted
    tests = np.flatnonzero(is_open.any(axis=0))
    if not (len(tests) and good.any()):
        return limits
    readings, failed = GoodScores(scores, good, tests), scores[np.ix_(bad, tests)]
    median, sides = readings.around(0.5)[1], int(is_open.sum())
    for sign, bounds, opened, other_limit in (
        (-1, low, is_open[0, tests], limits.high[tests]),
        (1, high, is_open[1, tests], limits.low[tests]),
    ):
        reach = _reach(readings, median, sign, sides, other_limit, failed)
        reach[~opened] = np.inf
        # fmin, since NaN stands for a test that no good chip has.
        bounds[tests] = sign * np.fmin(sign * bounds[tests], sign * median + reach)
    return replace(limits, range_low=low, range_high=high)


def _reach(
    readings: GoodScores, median: Floats, sign: int, sides: int, other_limit: Floats, failed: Floats
) -> Floats:
    """How far from the median, on one side, a score is still believed."""
    tail, other_tail = (_tail(readings, median, way, sides) for way in (sign, -sign))
    # A level may halve or double from wafer to wafer. At 0, only the other limit gives a scale.
    level = np.abs(median) * np.where(sign * median > 0, 1.0, 0.5)
    level[median == 0] = np.nan_to_num(np.abs(other_limit), posinf=0.0)[median == 0]
    tail = np.where(tail > 0, tail, other_tail)  # a floor may give way by as much
    generous = np.maximum(_WAFER_SHIFT * tail, level)
    # But not past bad chips, which show that such scores are more than a shift.
    offsets = sign * (failed - median)
    nearest_bad = np.min(offsets, axis=0, where=offsets > tail, initial=np.inf)
    reach: Floats = np.minimum(generous, (tail + nearest_bad) / 2)
    return reach


def _tail(readings: GoodScores, median: Floats, sign: int, sides: int) -> Floats:
    """The offset that fresh good chips seldom pass, by Hill's estimate of the tail's weight."""
    counts = np.maximum(readings.counts, 1)
    ranks = np.arange(5 + int(counts.max() ** 0.5))[::-1] * np.ones_like(counts)[:, None]
    top = readings.ranked(counts[:, None] - 1 - ranks if sign > 0 else ranks)
    top = sign * (top - median[:, None])  # rising
    jumps = (top[:, 1:] > _WRONG_UNIT * top[:, :-1]) & (top[:, :-1] > 0)
    jumps &= ~is_a_level(ranks[:, :-1], counts[:, None], median[:, None], top[:, :-1], top[:, 1:])
    kept = top > 0
    kept[:, 1:] &= ~np.logical_or.accumulate(jumps, axis=1)
    nearest = np.min(top, axis=1, where=kept, initial=np.inf, keepdims=True)
    logs = np.log(np.divide(top, nearest, where=kept, out=np.ones_like(top)))
    weight = logs.sum(axis=1) / np.maximum(kept.sum(axis=1) - 1, 1)
    # A tail of this weight passes k times its last chip once in k^(1 / weight) x counts chips.
    rarity = np.log(np.maximum(sides / (_FALSE_REJECTS * counts), 1))
    stretch = np.exp(np.minimum(weight * rarity, np.log(_MOST_STRETCH)))
    tail: Floats = stretch * np.max(top, axis=1, where=kept, initial=0.0)
    return tail
