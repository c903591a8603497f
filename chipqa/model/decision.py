"""The one decision path: the limits, the tester's verdict, the guard, then the threshold."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from math import nan
from typing import NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Codes, Flags, Floats, Indices, Rows
from chipqa.core.specs import NO_TEST, has_any_score
from chipqa.core.verdicts import Verdicts
from chipqa.model.limits import Limits, Violation
from chipqa.model.regression import Regression
from chipqa.model.tester import TesterRules

_BLOCK_CHIPS, _BLOCK_SCORES = 8_192, 2**19  # keep the partial results in the processor's cache
_FEW_TESTS = 32


class Reason(IntEnum):
    """Why a chip got its decision. The decision log stores the numbers."""

    above_threshold = 0
    below_threshold = 1
    retest = 2
    out_of_range = 3
    no_measurement = 4
    out_of_spec = 5
    tester_fail = 6
    tester_pass = 7
    outlier = 8  # these three only from the wafer step
    bad_neighbourhood = 9
    inked = 10


REASONS = tuple(reason.name for reason in Reason)
ACCEPTS = np.isin(list(Reason), (Reason.above_threshold, Reason.tester_pass))  # by reason
DECISIONS = tuple("accept" if accepts else "reject" for accepts in ACCEPTS)

_REASON_OF_FAULT = np.zeros(len(Violation), np.uint8)
_REASON_OF_FAULT[Violation.beyond_limit] = Reason.out_of_spec
_REASON_OF_FAULT[[Violation.unmeasured, Violation.absent]] = Reason.no_measurement
_REASON_OF_FAULT[[Violation.over_range, Violation.beyond_range]] = Reason.out_of_range


class AbsentScoresError(Exception):
    """A chip lacks required tests, and none of the scores that it has rejects it."""

    def __init__(self, chip: int, tests: list[str]) -> None:
        super().__init__(chip, tests)
        self.chip, self.tests = chip, tests


class Decisions(NamedTuple):
    reasons: Codes
    probabilities: Floats  # NaN where the regression did not decide
    failed_tests: Indices  # positions in the model's tests, or NO_TEST

    @classmethod
    def empty(cls, chips: int) -> Self:
        return cls(np.zeros(chips, np.uint8), np.full(chips, nan), np.full(chips, NO_TEST))

    @property
    def accepted(self) -> Flags:
        return ACCEPTS.take(self.reasons)

    def of_chip(self, chip: int) -> tuple[int, float, int]:
        return self.reasons.item(chip), self.probabilities.item(chip), self.failed_tests.item(chip)

    def take(self, chips: Rows) -> Self:
        return type(self)(self.reasons[chips], self.probabilities[chips], self.failed_tests[chips])


@dataclass(frozen=True, eq=False)
class Model:
    """The chip step. Of the tests that it knows, some are required, and some of those fitted."""

    limits: Limits
    regression: Regression
    threshold: float = 0.5
    retest_band: float = 0.0
    tester: TesterRules = field(default_factory=TesterRules)

    @property
    def tests(self) -> tuple[str, ...]:
        """The known tests, in the order that scores are given."""
        return self.limits.tests

    @cached_property
    def positions(self) -> dict[str, int]:
        return {test: at for at, test in enumerate(self.tests)}

    @cached_property
    def required(self) -> tuple[str, ...]:
        return tuple(self.tests[test] for test in np.flatnonzero(self.limits.required))

    @cached_property
    def fitted(self) -> list[int]:
        """Where the regression's tests stand among the known ones."""
        return [self.positions[test] for test in self.regression.tests]

    @cached_property
    def guarded_limits(self) -> Limits:
        """The limits, with the guard's box among the ranges, so that one pass checks both."""
        limits, guard, fitted = self.limits, self.regression.guard, self.fitted
        low, high = limits.range_low.copy(), limits.range_high.copy()
        low[fitted] = np.maximum(low[fitted], guard.low)
        high[fitted] = np.minimum(high[fitted], guard.high)
        readings = tuple(
            own if own and at not in fitted else () for at, own in enumerate(limits.good_over_range)
        )
        return replace(limits, range_low=low, range_high=high, good_over_range=readings)

    def decide(
        self,
        scores: Floats,
        absent: Flags | None = None,
        tester: Verdicts | None = None,
        measured: Flags | None = None,
    ) -> Decisions:
        """Decide (chips, tests) scores, in which NaN stands for a missing one.

        `absent` marks the NaNs that were not sent at all. It may raise AbsentScoresError.
        `measured` are the chips that have any score, where some are on tests that it does not know.
        """
        decisions, faults = self._by_scores(scores, absent)
        lacking = faults == Violation.absent.value
        if tester is not None:
            measured = has_any_score(scores) if measured is None else measured
            # A score that rejects a failed chip says more than the tester's verdict does.
            failed = tester.bad & ~(measured & (faults < Violation.absent.value))
            trusted = tester.good & ~measured & (self.tester.unmeasured != "reject")
            settled = failed | trusted
            reasons, probabilities, failed_tests = decisions
            reasons[failed], reasons[trusted] = Reason.tester_fail.value, Reason.tester_pass.value
            probabilities[settled], failed_tests[settled] = nan, NO_TEST
            lacking &= ~settled
        if absent is not None and np.count_nonzero(lacking):
            chip = int(lacking.argmax())
            tests = np.array(self.tests)[absent[chip] & self.limits.required]
            raise AbsentScoresError(chip, tests.tolist())
        return decisions

    def _by_scores(self, scores: Floats, absent: Flags | None) -> tuple[Decisions, Codes]:
        """The decisions by the scores alone, and each chip's gravest violation."""
        decisions = Decisions.empty(len(scores))
        gravest = np.full(len(scores), Violation.none.value, np.uint8)
        step = max(1, min(_BLOCK_CHIPS, _BLOCK_SCORES // len(self.tests)))
        for start in range(0, len(scores), step):
            block = slice(start, start + step)
            unsent = None if absent is None else absent[block]
            some = scores[block]
            if len(self.tests) <= _FEW_TESTS:
                some = np.asfortranarray(some)  # NumPy is slow along short rows
            chips, faults, tests = self.guarded_limits.first_faults(some, unsent)
            reasons, probabilities, failed_tests = decisions.take(block)
            probabilities[:] = self.regression.probabilities(some.T[self._fitted_array].T)
            reasons[:] = probabilities < self.threshold
            if self.retest_band:
                near = abs(probabilities - self.threshold) <= self.retest_band
                reasons[near] = Reason.retest.value
            reasons[np.isnan(probabilities)] = Reason.out_of_range.value
            reasons[chips], failed_tests[chips] = _REASON_OF_FAULT[faults], tests
            probabilities[chips], gravest[block][chips] = nan, faults
            if not self.required:  # then nothing above rejects a chip that has no score at all
                unmeasured = np.isnan(some).all(axis=1)
                reasons[unmeasured], probabilities[unmeasured] = Reason.no_measurement.value, nan
        return decisions, gravest

    @cached_property
    def _fitted_array(self) -> Indices:
        return np.array(self.fitted, np.intp)
