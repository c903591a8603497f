"""A test, its limits, and what a score can be besides a reading."""

from dataclasses import dataclass, replace
from math import inf
from typing import Self

import numpy as np

from chipqa.core.arrays import Flags, Floats

OVER_RANGE = 9e37  # instruments write 9.9e37 for over-range, and 9.91e37 for no reading (SCPI)
NO_TEST = -1  # in place of a test's position
REQUIRED_SHARE = 0.99  # of the good chips: a test that so many have is required of all

# A score that was not sent, as against one sent as null: a NaN with bits that no other has.
_ABSENT_BITS = np.uint64(0x7FF8_AB5E_0000_0000)
ABSENT = float(_ABSENT_BITS.view(np.float64))

Bounds = tuple[float, float]  # a low and a high limit; an open side is infinite
OPEN: Bounds = (-inf, inf)
SIDES = ("low", "high")


@dataclass(frozen=True)
class TestSpec:
    __test__ = False  # pytest would take it for a class of tests

    name: str
    unit: str | None = None
    low_limit: float | None = None
    high_limit: float | None = None
    title: str | None = None  # what an STDF file calls the test, whose name is its number

    @property
    def bounds(self) -> Bounds:
        low, high = self.low_limit, self.high_limit
        return -inf if low is None else low, inf if high is None else high

    def with_bounds(self, low: float, high: float) -> Self:
        return replace(
            self, low_limit=None if low == -inf else low, high_limit=None if high == inf else high
        )

    def __str__(self) -> str:
        is_titled = self.title and self.title not in self.name
        return f"{self.name} ({self.title})" if is_titled else self.name


def beyond(scores: Floats, low: Floats | float, high: Floats | float) -> Flags:
    """Which scores break their limits. A missing or infinite score breaks none.

    A score on its limit is in spec, also where it has been through a 32-bit float.
    """
    below = scores < low
    broken: Flags = (below | (scores > high)) & np.isfinite(scores)
    if not broken.any():
        return broken
    at = broken.nonzero()
    lows, highs = (np.broadcast_to(side, scores.shape)[at] for side in (low, high))
    values, limits = scores[at], np.where(below[at], lows, highs)
    with np.errstate(over="ignore"):
        near = values.astype(np.float32) == limits.astype(np.float32)
    if near.any():
        near[near] = (values[near] == in_single_precision(limits[near])).any(axis=0)
        broken[at] = ~near
    return broken


def in_single_precision(values: Floats) -> Floats:
    """The two ways that a value arrives from a 32-bit float: exactly, or by its shortest text."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return np.array([single, single.astype(str).astype(np.float64)], np.float64)


def is_absent(scores: Floats) -> Flags:
    absent: Flags = scores.view(np.uint64) == _ABSENT_BITS
    return absent


def has_any_score(scores: Floats) -> Flags:
    """Whether each chip has any score."""
    found = ~np.asarray(np.isnan(scores[:, :1]).all(axis=1))
    doubtful = np.flatnonzero(~found)  # nearly every chip has the first
    found[doubtful] = ~np.isnan(scores[doubtful]).all(axis=1)
    return found
