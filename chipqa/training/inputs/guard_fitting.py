"""Fitting the guard: the good chips with room for their tails, and the failed chips beside them.

A few failed chips far out are left outside, so that they do not stretch the region over scores at
which no chip was seen. Many are a population, which the regression has learnt to reject.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from chipqa.core.arrays import Flags, Floats
from chipqa.model.guard import Guard
from chipqa.training.inputs.support_fitting import find_gaps, fit_support

_ENOUGH = 100_000  # chips of a class; more would move the edge by parts per million
_ENOUGH_FOR_HOLES = 10_000  # and a fresh chip is then outside some 3 times in 100,000
_ROUNDS = 4  # in which failed chips within reach join, and extend the reach
_FEW_STRAYS, _STRAY_SHARE = 2, 0.005  # failed chips that may be left outside
_JUMP = 1.5  # times as far out as the chip before
_MARGIN = 0.1  # of the span, beyond the last chip
_FAILED_MARGIN = 1.01  # hardly any: past failed chips, a polynomial turns back up and accepts
_SINGLE_PRECISION = 1e-7  # lets the last chip through a change of number format
_LEAST_RADIUS = 1e-9  # where every test is constant
_THIN = 0.1  # an axis with less variance than this, in standard scores, is a strong correlation
_LEAST_EXTENT = 3e-3  # tests that agree exactly are still allowed their rounding
_BELL_OVERKILL = 1 / 300  # over all tails together, were the tests normal
_TRUSTED_TAIL = 400  # chips, from which a heavy tail earns its full stretch
_PLENTY_A_TEST = 100  # chips, from which fresh ones lie no farther out than the fitted ones


def fit_guard(scores: Floats, good: Flags) -> Guard:
    """Fits the guard, from chips that are not outliers."""
    if not scores.shape[1]:
        return Guard((), (), (), np.eye(0), 1.0)
    passed, failed = _thinned(scores, good, _ENOUGH), _thinned(scores, ~good, _ENOUGH)
    guard, joined = _enclose(passed, failed[:0]), np.zeros(len(failed), dtype=bool)
    for _ in range(_ROUNDS):
        within_reach = replace(guard, radius=(1 + 2 * _MARGIN) * guard.radius)
        reached = joined | within_reach.contains(failed)
        if (reached == joined).all():
            break
        guard, joined = _enclose(passed, failed[reached]), reached
    few = max(_FEW_STRAYS, int(_STRAY_SHARE * (len(passed) + len(failed))))
    if np.count_nonzero(~joined) > few:
        joined |= ~_strays(_distances(failed, np.array(guard.centre), guard.whitening), few)
        guard = _enclose(passed, failed[joined])

    passed = _thinned(passed, np.ones(len(passed), bool), _ENOUGH_FOR_HOLES)
    chips = np.concatenate([passed, _thinned(failed, joined, _ENOUGH_FOR_HOLES)])
    support = fit_support(chips, np.arange(len(chips)) < len(passed))
    return replace(guard, support=support, gaps=find_gaps(chips))


def _strays(distances: Floats, most: int) -> Flags:
    """Among the `most` farthest chips, those that lie beyond a jump in distance."""
    farthest = np.sort(distances)[-1 - most :]
    before_jumps = farthest[:-1][farthest[1:] > _JUMP * farthest[:-1]]
    strays: Flags = distances > before_jumps.min(initial=np.inf)
    return strays


def _thinned(scores: Floats, among: Flags, most: int) -> Floats:
    rows = np.flatnonzero(among)
    if len(rows) > most:
        rows = np.random.default_rng(0).choice(rows, most, replace=False, shuffle=False)
    return np.asfortranarray(scores[rows])


def _enclose(passed: Floats, failed: Floats) -> Guard:
    """The box and the ellipsoid."""
    chips, ordered = np.asfortranarray(np.concatenate([passed, failed])), np.sort(passed, axis=0)
    low, high, median = chips.min(axis=0), chips.max(axis=0), ordered[len(passed) // 2]
    # Each side's margin goes by its own length, so that a skewed test's short side gets little.
    share, least = 2 * (_MARGIN + 2 / len(passed)), _SINGLE_PRECISION * np.abs(median)
    tails = 2 * len(median)
    below = np.maximum((1 + share) * (median - low), _reach(median - ordered[::-1], tails))
    above = np.maximum((1 + share) * (high - median), _reach(ordered - median, tails))
    low, high = np.minimum(median - below, low - least), np.maximum(median + above, high + least)

    centre, whitening = _ellipsoid(chips)
    distances = _distances(chips, centre, whitening)
    of_passed = np.sort(distances[: len(passed)])[:, None]
    radius = max(
        float(_reach(of_passed, tails)[0]) * _optimism(chips),
        (1 + 2 * _MARGIN) * float(of_passed.max()),
        _FAILED_MARGIN * float(distances.max()),
        _LEAST_RADIUS,
    )
    return Guard(
        tuple(low.tolist()), tuple(high.tolist()), tuple(centre.tolist()), whitening, radius
    )


def _reach(offsets: Floats, tails: int) -> Floats:
    """How far each sorted column's upper tail goes, with the chance of more shared by `tails`.

    Hill's estimate of the tail's weight, from its top chips, says how far past the last to go:
    a little for a bell curve, much for a leakage current.
    """
    chips = len(offsets)
    count = min(chips, 4 + int(chips**0.5 / 2))
    top = offsets[-count:].clip(0)
    last = top[-1]
    base = np.where(top > 0, top, last).min(axis=0)
    with np.errstate(invalid="ignore"):
        weight = np.nan_to_num(np.log(np.maximum(top, base) / base).mean(axis=0))
    most = 1 + (2 + np.log(tails)) * min(1, chips / _TRUSTED_TAIL)
    stretch = np.exp(np.minimum(weight * (1 + np.log(tails)), np.log(most)))
    # Few chips say little of a tail, so allow it at least a bell curve's.
    stretch = np.maximum(stretch, ndtri(_BELL_OVERKILL / tails) / ndtri(1 / (chips + 2)))
    # A count or a code, known by its ties, may be one step past the last one seen.
    step = last - np.where(offsets < last, offsets, 0).max(axis=0).clip(0)
    tied = (top[1:] == top[:-1]).any(axis=0)
    reach: Floats = np.maximum(last * stretch, last + 1.001 * step * tied)
    return reach


def _ellipsoid(chips: Floats) -> tuple[Floats, Floats]:
    """A centre, and a whitening along the principal axes of the tests' correlation."""
    centre = chips.mean(axis=0)
    # A constant test is left to the box.
    spread = (chips - chips[0]).std(axis=0)
    per_spread = 1 / np.where(spread > 0, spread, np.inf)
    standard = (chips - centre) * per_spread
    variances, axes = np.linalg.eigh(standard.T @ standard / len(chips))
    # By extent and not by variance, lest one heavy tail set the radius for every axis.
    extents = np.abs(axes.T @ standard.T).max(axis=1).clip(_LEAST_EXTENT)
    # Wide axes say little that the box does not, and in their hundreds would drown a thin one.
    wide = variances > _THIN
    extents[wide] *= max(1.0, wide.sum() / 2) ** 0.5
    return centre, np.ascontiguousarray(axes.T * per_spread / extents[:, None])


def _distances(chips: Floats, centre: Floats, whitening: Floats) -> Floats:
    distances: Floats = np.linalg.norm(whitening @ (chips - centre).T, axis=0)
    return distances


def _optimism(chips: Floats) -> float:
    """How much farther out fresh chips lie than those that shaped the ellipsoid."""
    if not 10 <= len(chips) < _PLENTY_A_TEST * chips.shape[1]:
        return 1.0
    fresh = np.arange(len(chips)) % 5 == 0
    distances = _distances(chips, *_ellipsoid(chips[~fresh]))
    unseen, seen = (float(np.quantile(distances[part], 0.98)) for part in (fresh, ~fresh))
    return max(1.0, unseen / seen) if seen else 1.0
