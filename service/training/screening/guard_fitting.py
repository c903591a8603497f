"""Fitting the guard: the good chips with room for their tails, and the failed chips beside them.

Failed chips join only once the region has reached them, so one that lies far out never opens a
gap between itself and the rest, in which the polynomial would be free to accept.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from service.model.arrays import Flags, Floats
from service.model.guard import Guard

_ENOUGH = 100_000  # chips of a class; more would move the edge by parts per million
_BLOCK_SCORES = 2**18  # sorted at a time, in the processor's cache
_ROUNDS = 4
_MARGIN = 0.1  # of the span, beyond the last chip
_THIN = 0.1  # an axis with less variance than this, in standard scores, is a strong correlation
_THINNEST = 1e-3  # spread; tests that agree exactly are still allowed their rounding


def fit_guard(scores: Floats, good: Flags) -> Guard:
    """From chips that are not wild."""
    if not scores.shape[1]:
        return Guard((), (), (), np.eye(0), 1.0)
    passed, failed = _thinned(scores, good), _thinned(scores, ~good)
    guard, joined = _enclose(passed, failed[:0]), np.zeros(len(failed), dtype=bool)
    for _ in range(_ROUNDS):
        within_reach = replace(guard, radius=(1 + 2 * _MARGIN) * guard.radius)
        reached = joined | within_reach.contains(list(failed.T))
        if (reached == joined).all():
            break
        guard, joined = _enclose(passed, failed[reached]), reached
    return guard


def tail_range(scores: Floats, tails: int) -> tuple[Floats, Floats]:
    """For each column, a low and a high that fresh chips seldom pass, in any of `tails` tails."""
    low, high = np.empty((2, scores.shape[1]))
    step = max(1, _BLOCK_SCORES // len(scores))
    for start in range(0, scores.shape[1], step):
        block = slice(start, start + step)
        ordered = np.array(scores[:, block].T, order="C")
        ordered.sort()
        median = (ordered[:, (len(scores) - 1) // 2] + ordered[:, len(scores) // 2]) / 2
        offsets = ordered.T - median
        low[block] = median - _reach(-offsets[::-1], tails)
        high[block] = median + _reach(offsets, tails)
    return low, high


def _thinned(scores: Floats, among: Flags) -> Floats:
    rows = np.flatnonzero(among)
    if len(rows) > _ENOUGH:
        rows = np.random.default_rng(0).choice(rows, _ENOUGH, replace=False, shuffle=False)
    return np.asfortranarray(scores[rows])


def _enclose(passed: Floats, failed: Floats) -> Guard:
    chips = np.asfortranarray(np.concatenate([passed, failed]))
    low, high, median = chips.min(axis=0), chips.max(axis=0), np.median(passed, axis=0)
    # The second part lets a constant test through a change of number format.
    margin = (_MARGIN + 2 / len(passed)) * (high - low) + 1e-7 * np.abs(median) * (low == high)
    tails = 2 * len(median)
    tail_low, tail_high = tail_range(passed, tails)
    low, high = np.minimum(low - margin, tail_low), np.maximum(high + margin, tail_high)

    centre, whitening = _ellipsoid(chips)
    distances = _distances(chips, centre, whitening)
    of_passed = np.sort(distances[: len(passed)])[:, None]
    radius = max(
        float(_reach(of_passed, tails)[0]) * _optimism(chips),
        (1 + 2 * _MARGIN) * float(of_passed.max()),
        # No margin past failed chips: that is where a polynomial turns back up, and accepts.
        1.01 * float(distances.max()),
        1e-9,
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
    most = 1 + (2 + np.log(tails)) * min(1, chips / 400)
    stretch = np.exp(np.minimum(weight * (1 + np.log(tails)), np.log(most)))
    # Few chips say little of a tail, so allow it at least a bell curve's.
    stretch = np.maximum(stretch, ndtri(1 / 300 / tails) / ndtri(1 / (chips + 2)))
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
    extents = np.abs(axes.T @ standard.T).max(axis=1).clip(3 * _THINNEST)
    # Wide axes say little that the box does not, and in their hundreds would drown a thin one.
    wide = variances > _THIN
    extents[wide] *= max(1.0, wide.sum() / 2) ** 0.5
    return centre, np.ascontiguousarray(axes.T * per_spread / extents[:, None])


def _distances(chips: Floats, centre: Floats, whitening: Floats) -> Floats:
    distances: Floats = np.linalg.norm(whitening @ (chips - centre).T, axis=0)
    return distances


def _optimism(chips: Floats) -> float:
    """How much farther out fresh chips lie than those that shaped the ellipsoid."""
    if not 10 <= len(chips) < 100 * chips.shape[1]:
        return 1.0
    fresh = np.arange(len(chips)) % 5 == 0
    distances = _distances(chips, *_ellipsoid(chips[~fresh]))
    unseen, seen = (float(np.quantile(distances[part], 0.98)) for part in (fresh, ~fresh))
    return max(1.0, unseen / seen) if seen else 1.0
