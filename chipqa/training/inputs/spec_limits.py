"""The tester's limits, and the tests that every chip must have."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.chips import Chips
from chipqa.core.specs import OVER_RANGE, REQUIRED_SHARE, beyond
from chipqa.model.limits import Limits
from chipqa.training.inputs.programs import in_newest_revisions


class BrokenLimit(NamedTuple):
    test: str
    side: str  # "low" or "high"
    limit: float
    good_chips: int


def spec_limits(chips: Chips) -> Limits:
    """The chips' limits, with no ranges yet: those depend on which tests are fitted."""
    limits = Limits.of(chips.tests)
    names = limits.tests
    required = (
        np.isin(names, chips.reading.named)
        if chips.reading.named
        else (coverage(chips) >= REQUIRED_SHARE) & in_newest_revisions(chips)
    )
    huge = over_range(chips.scores) & chips.good[:, None]
    readings: list[tuple[float, ...]] = [()] * len(names)
    for test in np.flatnonzero(huge.any(axis=0)):
        readings[test] = tuple(np.unique(chips.scores[huge[:, test], test]).tolist())
    return replace(limits, required=required, good_over_range=tuple(readings))


def coverage(chips: Chips) -> Floats:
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


def passes_limits(limits: Limits, scores: Floats) -> Flags:
    """The chips that are in spec, and were not stopped before a required test that has limits."""
    reached = np.isfinite(scores).all(axis=1, where=limits.required & limited(limits))
    return np.asarray(reached & ~beyond(scores, limits.low, limits.high).any(axis=1))


def broken_limits(limits: Limits, chips: Chips) -> Iterator[BrokenLimit]:
    """The limits that good chips are beyond."""
    breaks = beyond(chips.scores, limits.low, limits.high) & chips.good[:, None]
    for test in np.flatnonzero(breaks.any(axis=0)):
        scores, low, high = chips.scores[breaks[:, test], test], limits.low[test], limits.high[test]
        for side, limit, broken in (("low", low, scores < low), ("high", high, scores > high)):
            if broken.any():
                yield BrokenLimit(limits.tests[test], side, float(limit), int(broken.sum()))
