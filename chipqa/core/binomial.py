"""Exact binomial intervals and tests. The server has no SciPy."""

from math import exp, lgamma, log, log1p

from pydantic import BaseModel, ConfigDict

_TAIL = 0.025  # on each side of a 95% interval
_HALVINGS = 50
_SETTLED = 1e-14
_TINY = 1e-300  # in place of a zero divisor


class Estimate(BaseModel):
    """A figure with its 95% interval."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)

    value: float
    low: float
    high: float


def proportion(count: float, total: float, per: float = 1.0) -> Estimate:
    """A share, with its Clopper-Pearson interval, which holds even when the count is 0.

    The counts are fractional where chips that differ together stand for fewer independent ones.
    """
    count, total = float(count), float(total)
    low, high = _lowest_share(count, total), 1 - _lowest_share(total - count, total)
    return Estimate(value=per * count / total, low=per * low, high=per * high)


def sign_test(one_way: int, other_way: int) -> float:
    """The chance of so uneven a split, where either way is as likely: McNemar's exact test."""
    if one_way == other_way:
        return 1.0
    return min(1.0, 2 * at_least(max(one_way, other_way), one_way + other_way, 0.5))


def at_least(count: float, total: float, share: float) -> float:
    """The chance of `count` or more events among `total`, if each has this chance."""
    if count <= 0 or share >= 1:
        return 1.0
    if share <= 0:
        return 0.0
    a, b = count, total - count + 1
    if share < (a + 1) / (a + b + 2):
        return _incomplete_beta(a, b, share)
    return 1 - _incomplete_beta(b, a, 1 - share)


def _lowest_share(count: float, total: float) -> float:
    low, high = 0.0, count / total
    for _ in range(_HALVINGS if count > 0 else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if at_least(count, total, middle) < _TAIL else (low, middle)
    return low


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """Regularized, by its continued fraction (DLMF 8.17.22), summed by Lentz's method."""
    fraction, upper, lower, n = 1.0, 1.0, 0.0, 0
    while True:
        n += 1
        m = n // 2
        top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        term = top * x / ((a + n - 1) * (a + n))
        upper, lower = (1 + term / upper) or _TINY, 1 / ((1 + term * lower) or _TINY)
        fraction *= upper * lower
        if n % 2 and abs(upper * lower - 1) < _SETTLED:
            break
    scale = lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)
    return exp(scale) / (a * fraction)
