"""Warping a test through its quantiles, so that a skewed one spreads like a bell curve."""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from chipqa.core.arrays import Floats, Indices

KNOTS = 17  # straight pieces between so many follow a parabola to within 1% of its rise


def quantile_knots(values: Floats, count: int = KNOTS) -> tuple[Floats, Floats]:
    """Knots from the least value to the greatest, and the share of the values below each.

    They are evenly spaced in normal scores, which gives the tails, where chips fail, their share.
    """
    ordered = np.sort(values)
    knots = np.unique(ordered[_ranks(len(values), count)])
    below = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    return knots, below / (2 * len(values))  # of values tied with a knot, half count


def normal_scores(values: Floats) -> Floats:
    knots, shares = quantile_knots(values)
    return np.interp(values, knots, ndtri(shares))


@cache
def _ranks(count: int, knots: int) -> Indices:
    last = -ndtri(0.5 / count)
    ranks: Indices = (ndtr(np.linspace(-last, last, knots)) * count).astype(np.intp)
    return ranks
