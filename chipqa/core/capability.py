"""Cpk: how much room a test's readings leave inside its limits."""

from math import erfc, inf, isfinite, sqrt
from typing import Literal, NamedTuple

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.specs import OPEN, OVER_RANGE

Side = Literal["low", "high"]

_FAR_FEWER = 0.1  # of the readings that a bell curve would put beyond a limit


class Capability(NamedTuple):
    cpk: float
    side: Side  # of the nearer limit


def capability(scores: Floats, low: float, high: float) -> Capability | None:
    """The distance from the mean to the nearer limit, in three overall standard deviations.

    It is of all one test's readings, failing ones too, but not missing or over-range ones. An
    open side is infinite. None where there is no limit or no spread.
    """
    if (low, high) == OPEN:
        return None
    readings = scores[np.abs(scores) < OVER_RANGE]
    if len(readings) < 2 or not (sigma := float((readings - readings[0]).std(ddof=1))):
        return None
    mean = float(readings.mean())
    if low == 0 and _stops_at_zero(readings, mean / sigma):
        low = -inf
    if high == 0 and _stops_at_zero(-readings, -mean / sigma):
        high = inf
    cpk = min(mean - low, high - mean) / (3 * sigma)
    return Capability(cpk, "low" if mean - low < high - mean else "high") if isfinite(cpk) else None


def _stops_at_zero(readings: Floats, sigmas: float) -> bool:
    """Whether 0 is a floor, as for a leakage, and not a limit that the process could cross."""
    return float(np.mean(readings < 0)) <= _FAR_FEWER * erfc(sigmas / sqrt(2)) / 2
