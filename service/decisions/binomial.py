"""Exact binomial intervals and tests. The server has no SciPy."""

from math import exp, isqrt, lgamma, log, log1p

import numpy as np

from service.store.artifact import Estimate

_TAIL = 0.025  # on each side of a 95% interval
_HALVINGS = 50


def proportion(count: int, total: int, per: float = 1.0) -> Estimate:
    """With its Clopper-Pearson interval, as training gives it."""
    low, high = _lowest_share(count, total), 1 - _lowest_share(total - count, total)
    return Estimate(value=per * count / total, low=per * low, high=per * high)


def sign_test(one_way: int, other_way: int) -> float:
    """The chance of so uneven a split, where either way is as likely: McNemar's exact test."""
    if one_way == other_way:
        return 1.0
    return min(1.0, 2 * _at_least(max(one_way, other_way), one_way + other_way, 0.5))


def _lowest_share(count: int, total: int) -> float:
    if not count:
        return 0.0
    low, high = 0.0, count / total
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if _at_least(count, total, middle) < _TAIL else (low, middle)
    return low


def _at_least(count: int, total: int, share: float) -> float:
    """For a count at or above the mean, beyond which the terms soon vanish."""
    first = lgamma(total + 1) - lgamma(count + 1) - lgamma(total - count + 1)
    first += count * log(share) + (total - count) * log1p(-share)
    counts = np.arange(count, min(total, count + 10 * isqrt(count) + 50))
    ratios = (total - counts) / (counts + 1) * (share / (1 - share))
    return exp(first) * (1 + float(ratios.cumprod().sum()))
