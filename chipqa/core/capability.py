"""Cpk: how much room a test's readings leave inside its limits."""

from math import erfc, inf, isfinite, sqrt
from typing import Literal, NamedTuple

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.specs import OPEN, OVER_RANGE

Side = Literal["low", "high"]

_FAR_FEWER = 0.1  # of the readings that a bell curve would put beyond a limit
_GROSS = 10  # sigmas from the median
_MAD_PER_SIGMA = 0.6745  # of a bell curve


class Capability(NamedTuple):
    cpk: float
    side: Side  # of the nearer limit


def capability(scores: Floats, low: float, high: float) -> Capability | None:
    """The distance from the mean to the nearer limit, in three overall standard deviations.

    It is of all one test's readings, failing ones too, but not missing, over-range or gross ones.
    An open side is infinite. None where there is no limit or no spread.
    """
    if (low, high) == OPEN:
        return None
    readings = _without_gross(scores[np.abs(scores) < OVER_RANGE], low, high)
    if len(readings) < 2 or not (sigma := float((readings - readings[0]).std(ddof=1))):
        return None
    mean = float(readings.mean())
    if low == 0 and _stops_at_zero(readings, mean / sigma):
        low = -inf
    if high == 0 and _stops_at_zero(-readings, -mean / sigma):
        high = inf
    cpk = min(mean - low, high - mean) / (3 * sigma)
    return Capability(cpk, "low" if mean - low < high - mean else "high") if isfinite(cpk) else None


def _without_gross(readings: Floats, low: float, high: float) -> Floats:
    """An open, a short or a tester's 999.9 fails far beyond the process, and says nothing of it."""
    in_spec = (low <= readings) & (readings <= high)
    if not len(readings) or (in_spec.all() and isfinite(low + high)):
        return readings
    offsets = readings - np.median(readings)
    sigma = float(np.median(np.abs(offsets))) / _MAD_PER_SIGMA
    # Such a mark passes on a side that has no limit.
    is_kept = ~(
        np.where(offsets > 0, high == inf, low == -inf) & (np.abs(offsets) > _GROSS * sigma)
    )
    in_spec &= is_kept | (sigma == 0)
    sigma = max(sigma, readings[in_spec].std() if in_spec.any() else 0)
    kept: Floats = readings[in_spec | (np.abs(offsets) <= _GROSS * sigma)]
    return kept


def _stops_at_zero(readings: Floats, sigmas: float) -> bool:
    """Whether 0 is a floor, as for a leakage, and not a limit that the process could cross."""
    return float(np.mean(readings < 0)) <= _FAR_FEWER * erfc(sigmas / sqrt(2)) / 2
