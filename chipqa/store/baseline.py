"""What a healthy line looks like, as training saw it: the yardstick of the alarms."""

from typing import Annotated

import numpy as np
from pydantic import Field

from chipqa.core.arrays import Floats
from chipqa.core.section import Section
from chipqa.core.specs import OVER_RANGE

_SHORTEST_RUN = 12.5  # chips; doubled three times, it is the 100 that alarms look at first
_WORST_RUN = 0.999  # a quantile: among millions of chips, the very worst run is a freak
_RUN_STARTS = 20_000  # at most so many runs of each length are looked at
CLIP = 6.0  # standard deviations: one gross reading must not move a mean

Share = Annotated[float, Field(ge=0, le=1)]
Variance = Annotated[float, Field(ge=0)]


class ScoreBaseline(Section):
    """One test's standardized scores."""

    readings: int
    mean: float
    good_mean: float  # a line with fewer bad chips than the training set lies between the two
    variance: Variance
    wafer_variance: Variance = 0.0  # of a new wafer's true mean
    worst_runs: list[float]  # how far the mean of consecutive chips strayed; see `worst_runs`


class Baseline(Section):
    """The baseline of the chips that had any score."""

    chips: int = Field(ge=1)
    reject_rate: Share
    wafer_correlation: Share = 0.0  # of rejects within a wafer, which spreads the wafers' yields
    worst_runs: list[float]  # the highest reject rates of consecutive chips; see `worst_runs`
    unmeasured_share: Share = 0.0  # of all chips, those with no score at all
    tests: list[ScoreBaseline]  # one for each known test


def standardized(
    scores: Floats, mean: Floats | float, std: Floats | float, clip: float = CLIP
) -> Floats:
    """Scores in their profiles' deviations; NaN for no reading. A constant test has no scale."""
    readings = np.where(np.abs(scores) < OVER_RANGE, scores, np.nan)
    scale = np.where(np.greater(std, 0), std, 1.0)
    standard: Floats = (readings - mean).clip(-clip * scale, clip * scale) / scale
    return standard


def run_lengths(count: int) -> list[int]:
    return [int(_SHORTEST_RUN * 2**doublings) for doublings in range(count)]


def worst_runs(series: Floats) -> list[float]:
    """The largest size of the mean of 12, 25, 50, 100... consecutive values.

    The series goes round twice, since on a line one wafer's end meets the next one's start.
    """
    series = np.tile(series, 2)
    sums, worst = np.r_[0.0, np.cumsum(series)], []
    step = 1 + len(series) // _RUN_STARTS
    for length in run_lengths(len(series).bit_length()):
        if length <= len(series):
            totals = np.abs(sums[length::step] - sums[:-length:step])
            worst.append(float(np.quantile(totals, _WORST_RUN, method="higher")) / length)
    return worst


def score_baseline(standard: Floats, good: Floats, in_order: Floats) -> ScoreBaseline:
    """One test's baseline, from all chips' scores, the good ones', and those in line order."""
    standard, good, in_order = (each[~np.isnan(each)] for each in (standard, good, in_order))
    mean = float(standard.mean()) if len(standard) else 0.0
    return ScoreBaseline(
        readings=len(standard),
        mean=mean,
        good_mean=float(good.mean()) if len(good) else mean,
        variance=float(standard.var()) if len(standard) else 0.0,
        worst_runs=worst_runs(in_order - in_order.mean()) if len(in_order) else [],
    )
