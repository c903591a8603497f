"""Static part average testing, after AEC-Q001: median +- K x IQR / 1.35 of the good chips."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import OPEN, OVER_RANGE
from chipqa.core.text import listed
from chipqa.files.names import key
from chipqa.model.limits import Limits
from chipqa.training.inputs.outliers import NOISE
from chipqa.training.inputs.ranges import GoodScores
from chipqa.wafer.measures.departures import IQR_PER_SIGMA

_SIGMAS_IN_98_PERCENT = 4.65  # of a bell curve


def part_average_tests(chips: Chips, names: Sequence[str]) -> Flags:
    """The tests with these names or STDF titles.

    With no name it is all, but for coarse ones with no limits whose IQR is only rounding noise.
    """
    tests, chosen = chips.tests, np.full(len(chips.tests), not names)
    unlimited = np.flatnonzero([test.bounds == OPEN and not names for test in tests])
    if len(unlimited) and chips.good.any():
        readings = GoodScores(chips.scores, chips.good, unlimited)
        low, first, third, high = (readings.around(share)[1] for share in (0.02, 0.25, 0.75, 0.98))
        chosen[unlimited] = ~((first < third) & (third - first < NOISE * (high - low)))
    for name in names:
        found = [test.name == name for test in tests]
        if not any(found):
            found = [key(name) in (key(test.name), key(test.title or test.name)) for test in tests]
        if not any(found):
            raise InputError(
                f"{parameter('pat_tests')} names {name!r}, which is not a test; the tests are "
                f"{listed(map(str, tests))}"
            )
        chosen |= found
    return chosen


@dataclass(frozen=True)
class PartAverage:
    """A test on which the middle half of the good chips read alike has infinite limits."""

    tests: Indices
    low: Floats
    high: Floats
    widened: Flags  # beyond the formula, as the IQR shows the resolution more than the spread

    @classmethod
    def of(cls, scores: Floats, good: Flags, chosen: Flags, sigmas: float) -> Self:
        tests = np.flatnonzero(chosen)
        readings = GoodScores(scores, good, tests)
        _, first, above_first = readings.around(0.25)
        below_third, third, _ = readings.around(0.75)
        lowest, median, highest = (readings.around(share)[1] for share in (0.01, 0.5, 0.99))
        sigma, wide = (third - first) / IQR_PER_SIGMA, (highest - lowest) / _SIGMAS_IN_98_PERCENT
        widened = ((median == first) | (median == third)) & (wide > sigma)
        has_spread = above_first < below_third  # or one step of the resolution would reject a chip
        reach = sigmas * np.where(widened, wide, sigma)
        low = np.where(has_spread, median - reach, -np.inf)
        return cls(tests, low, np.where(has_spread, median + reach, np.inf), widened & has_spread)

    def applied_to(self, limits: Limits) -> Limits:
        low, high = limits.range_low.copy(), limits.range_high.copy()
        low[self.tests] = np.maximum(low[self.tests], self.low)
        high[self.tests] = np.minimum(high[self.tests], self.high)
        return replace(limits, range_low=low, range_high=high)

    def broken_by(self, scores: Floats) -> Flags:
        """Which limits are broken: by chip, and by each of its `tests`."""
        own = scores[:, self.tests]
        broken: Flags = ((own < self.low) | (own > self.high)) & (np.abs(own) < OVER_RANGE)
        return broken
