"""What the screens must know of each test: its skew, its usual spread, and its correlations."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import REQUIRED_SHARE
from chipqa.wafer.groups import Group
from chipqa.wafer.measures.departures import (
    Departure,
    Measure,
    Scales,
    from_wafer,
    quartiles,
    readings_of,
)

# A wafer's sigma is taken as at least these shares of:
_OF_USUAL = 0.7  # the usual one
_OF_STEP = 0.6  # the tester's resolution, so that two steps are never an outlier
_OF_RANGE = 0.06  # the range of 95% of the dies, for a test on which most read alike

_SHORT_TAIL = 1.1  # times a bell curve's: a tail no longer than this needs no allowance
_CLEAR_SKEW = 0.08  # less than a log-normal test has whose sigma is a tenth of its level
_COARSE = 0.3  # sigmas in a step, from which skew cannot be measured
_BASIS_SCORES, _BASIS_DIES = 2_000_000, (1_000, 20_000)
_LEAST_SHRINKAGE = 1e-4  # for tests that are sums of others
_WILD = 50.0  # usual sigmas, to which a die farther out is drawn in
_OWN_WAY = 0.25  # of leverage, beyond the usual: as with four dies or fewer in one direction


def fit_scales(sample: Sequence[tuple[Group, Floats, Flags]]) -> tuple[Scales, Floats]:
    """The scales of the tests that vary within a wafer; and their resolutions, in usual sigmas.

    Each group comes with its dies' scores, and which of them are judged.
    """
    groups, every = [group for group, _, _ in sample], np.arange(sample[0][1].shape[1])
    raw = [readings_of(scores, every, judged) for _, scores, judged in sample]
    pooled = np.hstack(raw)
    knees = _knees(pooled)
    logs = [np.arcsinh(each / np.where(knees, np.abs(knees), np.inf)[:, None]) for each in raw]
    plain, logged = (
        [from_wafer(each, group.sites) for each, group in zip(kind, groups, strict=True)]
        for kind in (raw, logs)
    )
    steps = resolutions(pooled)
    is_skewed = _skew(logged) + _CLEAR_SKEW < _skew(plain)
    is_skewed &= (knees != 0) & (steps < _COARSE * _usual(plain))
    steps = np.where(is_skewed, resolutions(np.hstack(logs)), steps)
    units = np.where(
        is_skewed, *(np.maximum(_usual(each), _floors(each, steps)) for each in (logged, plain))
    )
    varies = np.any([(np.abs(each.offsets) > 0).any(axis=1) for each in plain], axis=0)
    varies &= units > 0
    dies = sum(judged.sum() for _, _, judged in sample)
    joint = varies & (np.count_nonzero(~np.isnan(pooled), axis=1) >= REQUIRED_SHARE * dies)
    joint &= joint.sum() > 1
    scales = Scales(every[varies], (knees * is_skewed)[varies], units[varies], joint[varies])
    return scales, steps[varies] / units[varies]


def fit_floors(
    departures: Sequence[Mapping[Measure, Departure]], scales: Scales, steps: Floats
) -> dict[Measure, Floats]:
    """The least sigma of each row, from some groups' departures and `fit_scales`."""
    of_rows: dict[Measure, Floats] = {
        "wafer": steps,
        "neighbours": steps,
        "others": steps[scales.joint],
        "distance": np.zeros(1),
    }
    found = {name: _floors([own[name] for own in departures], of_rows[name]) for name in of_rows}
    floors = {name: np.where(own > 0, own, 1.0) for name, own in found.items()}
    return {**floors, "failures": np.ones(2)}


def _floors(departures: Sequence[Departure], steps: Floats) -> Floats:
    low, high = quantiles(np.hstack([each.offsets for each in departures]), 0.025, 0.975)
    least = [_OF_USUAL * _usual(departures), _OF_STEP * steps, _OF_RANGE * (high - low)]
    found: Floats = np.nan_to_num(least).max(axis=0)
    return found


def tail_ratios(sigmas: Floats, good: Flags, share: float) -> Floats:
    """How many times a bell curve's sigmas hold all but a share of each row; at least 1."""
    usual = _SHORT_TAIL * NormalDist().inv_cdf(1 - share / 2)
    dies = np.flatnonzero(good)
    if not len(dies):
        return np.ones(len(sigmas))
    sample = np.abs(sigmas[:, dies[:: len(dies) // _BASIS_DIES[1] + 1]], dtype=np.float64)
    ratios: Floats = np.nan_to_num(quantiles(sample, 1 - share)[0] / usual).clip(1)
    return ratios


def _usual(departures: Sequence[Departure]) -> Floats:
    spreads = [np.fmin.reduce(each.spreads, axis=1) for each in departures]
    usual: Floats = np.nan_to_num(quartiles(np.transpose(spreads))[1])
    return usual


def quantiles(rows: Floats, *shares: float) -> Floats:
    """The quantiles of each row's numbers, and NaN where it has none."""
    ranks = np.outer(np.count_nonzero(~np.isnan(rows), axis=1).clip(1) - 1, shares)
    return np.take_along_axis(np.sort(rows), ranks.round().astype(np.intp), axis=1).T


def resolutions(readings: Floats) -> Floats:
    """A small gap between distinct readings: the resolution, where that is coarse."""
    gaps = np.diff(np.sort(readings), append=np.nan)
    is_real = gaps > 1e-6 * np.abs(np.sort(readings))  # not only a 32-bit float's rounding
    steps: Floats = np.nan_to_num(quantiles(np.where(is_real, gaps, np.nan), 0.1)[0])
    return steps


def _knees(readings: Floats) -> Floats:
    """Below nearly all of a test's readings and of their sign, if they have one; otherwise 0."""
    low, high = quantiles(readings, 0.05, 0.95)
    signs = np.select([low >= 0, high <= 0], [1, -1], 0)
    least, small = quantiles(readings * signs[:, None], 0.002, 0.05)
    smallest = quantiles(np.where(readings != 0, np.abs(readings), np.nan), 0.05)[0]
    # Where no reading comes near 0, leave room for lots at a much lower level.
    knees: Floats = signs * np.nan_to_num(smallest) / np.where(least > small / 5, 100, 2)
    return knees


def _skew(departures: Sequence[Departure]) -> Floats:
    """The skew, from 0 to 1: how much longer one tail is than the other, within wafers."""
    sigmas = [
        each.offsets / np.where(each.spreads > 0, each.spreads, np.nan) for each in departures
    ]
    low, high = quantiles(np.hstack(sigmas), 0.03, 0.97)
    skew: Floats = np.abs(high + low) / np.where(high > low, high - low, np.nan)
    return skew


def fit_basis(offsets: Floats) -> Floats:
    """The `basis` of `unexplained`, from good dies' (tests, dies) offsets.

    A way in which many good dies stray is learnt as usual. A die that strays in a way of its own
    is left out, or it would hide its like.
    """
    offsets = offsets[:, ~np.isnan(offsets).any(axis=0)].astype(np.float64)
    if not offsets.any():
        return np.zeros((len(offsets), 0))
    count = int(np.clip(_BASIS_SCORES // len(offsets), *_BASIS_DIES))
    offsets = offsets[:, :: -(-offsets.shape[1] // count)]
    offsets = offsets / (np.abs(offsets).max(axis=0) / _WILD).clip(1)
    basis, leverages = _shrunk_basis(offsets)
    usual = np.median(leverages)
    kept = offsets[:, leverages <= usual + _OWN_WAY * max(1 - usual, usual)]
    return _shrunk_basis(kept)[0] if kept.any() and kept.shape != offsets.shape else basis


def _shrunk_basis(offsets: Floats) -> tuple[Floats, Floats]:
    """The basis by Ledoit and Wolf, which holds with more tests than dies; and the leverages."""
    tests, dies = offsets.shape
    vectors, roots, weights = np.linalg.svd(offsets, full_matrices=False)
    variances = roots**2 / dies
    mean, squares = variances.sum() / tests, variances @ variances
    noise = (np.square(np.square(offsets).sum(axis=0)).mean() - squares) / dies
    structure = squares - tests * mean**2
    shrinkage = max(noise / structure if noise < structure else 1.0, _LEAST_SHRINKAGE)
    rank = _BASIS_SCORES // tests
    kept = (1 - shrinkage) * variances
    shares = kept / (kept + kept[rank:].sum() / tests + shrinkage * mean)
    return (vectors * np.sqrt(shares))[:, :rank], shares @ weights**2
