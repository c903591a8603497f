"""The tester's limits, and the tests that every chip must have."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from service.model.arrays import Flags, Floats
from service.model.limits import OVER_RANGE, Fault, Limits
from service.tables.chips import TrainingChips

REQUIRED_SHARE = 0.99  # of the good chips: a test that so many have is required of all


class BrokenLimit(NamedTuple):
    test: str
    side: str  # "low" or "high"
    limit: float
    good_chips: int


def spec_limits(chips: TrainingChips) -> Limits:
    """With no ranges yet: those depend on which tests are fitted."""
    names = tuple(test.name for test in chips.tests)
    low = np.array([-np.inf if t.low_limit is None else t.low_limit for t in chips.tests], float)
    high = np.array([np.inf if t.high_limit is None else t.high_limit for t in chips.tests], float)
    required = np.isin(names, chips.named) if chips.named else coverage(chips) >= REQUIRED_SHARE
    huge = over_range(chips.scores) & chips.good[:, None]
    readings = {
        test: np.unique(chips.scores[huge[:, test], test]).tolist()
        for test in np.flatnonzero(huge.any(axis=0)).tolist()
    }
    unbounded = np.full(len(names), np.inf)
    return Limits(names, required, low, high, -unbounded, unbounded, readings)


def coverage(chips: TrainingChips) -> Floats:
    """The share of the good chips that have each test."""
    shares: Floats = np.isfinite(chips.scores)[chips.good].mean(axis=0)
    return shares


def over_range(scores: Floats) -> Flags:
    huge: Flags = ((scores >= OVER_RANGE) | (scores <= -OVER_RANGE)) & np.isfinite(scores)
    return huge


def limited(limits: Limits) -> Flags:
    """The tests that have a spec limit on either side."""
    flags: Flags = np.isfinite(limits.low) | np.isfinite(limits.high)
    return flags


def out_of_spec(limits: Limits, scores: Floats) -> Flags:
    """For each score, as the decision path judges it."""
    beyond: Flags = (scores < limits.low) | (scores > limits.high)
    chips, tests = np.nonzero(beyond)
    beyond[chips, tests] = limits.faults(tests, scores[chips, tests]) == Fault.beyond_limit
    return beyond


def passes_limits(limits: Limits, scores: Floats) -> Flags:
    """The chips that are in spec, and were not stopped before a required test that has limits."""
    reached = np.isfinite(scores[:, limits.required & limited(limits)]).all(axis=1)
    return np.asarray(reached & ~out_of_spec(limits, scores).any(axis=1))


def broken_limits(limits: Limits, chips: TrainingChips) -> Iterator[BrokenLimit]:
    """The limits that good chips are beyond."""
    beyond = out_of_spec(limits, chips.scores) & chips.good[:, None]
    for test in np.flatnonzero(beyond.any(axis=0)):
        scores, low, high = chips.scores[beyond[:, test], test], limits.low[test], limits.high[test]
        for side, limit, broken in (("low", low, scores < low), ("high", high, scores > high)):
            if broken.any():
                yield BrokenLimit(limits.tests[test], side, float(limit), int(broken.sum()))
