"""What each score must meet by itself, before the regression sees the chip."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from chipqa.core.arrays import Codes, Flags, Floats, Indices
from chipqa.core.section import Booleans, Highs, Listed, Lows, stored
from chipqa.core.specs import OVER_RANGE, Bounds, TestSpec, beyond, in_single_precision

_NO_FAULTS = np.empty(0, np.intp), np.empty(0, np.uint8), np.empty(0, np.intp)


class Violation(IntEnum):
    """What can be wrong with one score. A chip is judged by the lowest number that it has."""

    beyond_limit = 0
    unmeasured = 1
    over_range = 2
    absent = 3
    beyond_range = 4
    none = 5


@stored
@dataclass(frozen=True, eq=False)
class Limits:
    """Every test that a model knows, in the file's order. An open side is infinite."""

    tests: Annotated[Listed[str], Field(alias="test")]
    required: Booleans
    low: Lows  # the spec limits
    high: Highs
    range_low: Lows  # what training supports: the guard, and part average testing
    range_high: Highs
    # Each test's over-range readings that good chips gave, as on an isolation test.
    good_over_range: Listed[Listed[float]]

    @classmethod
    def of(cls, tests: Sequence[TestSpec]) -> Self:
        """All required, and with no ranges."""
        names, anywhere = tuple(test.name for test in tests), np.full(len(tests), np.inf)
        low, high = np.array([test.bounds for test in tests], np.float64).T.copy()
        required, no_readings = np.ones(len(tests), np.bool_), ((),) * len(tests)
        return cls(names, required, low, high, -anywhere, anywhere, no_readings)

    @cached_property
    def bounds(self) -> dict[str, Bounds]:
        """The spec limits, by test."""
        pairs = zip(self.low.tolist(), self.high.tolist(), strict=True)
        return dict(zip(self.tests, pairs, strict=True))

    @cached_property
    def clear(self) -> tuple[Floats, Floats]:
        """The bounds within which a score has no fault. Only the others need a closer look."""
        edge = np.nextafter(OVER_RANGE, 0)
        low, high = np.maximum(self.low, self.range_low), np.minimum(self.high, self.range_high)
        return np.maximum(low, -edge), np.minimum(high, edge)

    def first_faults(
        self, scores: Floats, absent: Flags | None = None
    ) -> tuple[Indices, Codes, Indices]:
        """The chips that have a fault, each one's gravest, and the first test that has it."""
        low, high = self.clear
        unsuspected = low <= scores
        unsuspected &= scores <= high
        if self._optional is not None:
            unsuspected |= np.isnan(scores) & self._optional
        if np.count_nonzero(unsuspected) == scores.size:
            return _NO_FAULTS
        chips, tests = np.divmod(np.flatnonzero(~unsuspected), len(self.tests))
        faults = self.faults(tests, scores[chips, tests])
        if absent is not None:
            faults[absent[chips, tests]] = Violation.absent.value
        starts = np.flatnonzero(np.concatenate(([True], chips[1:] != chips[:-1])))
        ranks = np.minimum.reduceat(faults * np.intp(len(self.tests)) + tests, starts)
        gravest, first = np.divmod(ranks, len(self.tests))
        real = gravest < Violation.none.value
        return chips[starts[real]], gravest[real].astype(np.uint8), first[real]

    def faults(self, tests: Indices, scores: Floats) -> Codes:
        """The fault of each score, given the test that it belongs to."""
        over_range = np.abs(scores) >= OVER_RANGE
        beyond_range = (scores < self.range_low[tests]) | (scores > self.range_high[tests])
        for test, readings in self._good_readings.items():
            known = (tests == test) & np.isin(scores, readings)
            over_range &= ~known
            beyond_range &= ~known
        unmeasured = np.isinf(scores) | (np.isnan(scores) & self.required[tests])

        # NumPy takes an enum's value several times quicker than the member.
        faults = np.full(len(scores), Violation.none.value, np.uint8)
        faults[beyond_range] = Violation.beyond_range.value
        faults[over_range] = Violation.over_range.value
        faults[unmeasured] = Violation.unmeasured.value
        faults[beyond(scores, self.low[tests], self.high[tests])] = Violation.beyond_limit.value
        return faults

    @cached_property
    def _optional(self) -> Flags | None:
        return None if self.required.all() else ~self.required

    @cached_property
    def _good_readings(self) -> dict[int, Floats]:
        return {
            test: np.append(readings, in_single_precision(np.array(readings)))
            for test, readings in enumerate(self.good_over_range)
            if readings
        }
