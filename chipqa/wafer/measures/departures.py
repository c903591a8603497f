"""How far each die is from its wafer, from its neighbours, and from what its other tests foretell.

Readings are laid out as (tests, dies), with NaN for a die that is not to be judged on a test.
"""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np
from pydantic import Field

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.section import Booleans, Numbers, Positions, Positives, stored
from chipqa.core.specs import OVER_RANGE
from chipqa.wafer.groups import Group

# What the screens measure, in sigmas. The first three have a row for each test.
Measure = Literal["wafer", "neighbours", "others", "distance", "failures"]
Sigmas = dict[Measure, Floats]  # each (rows, dies)

FEWEST_DIES = 30  # that a median and a spread are taken from, as AEC-Q001 asks
FEWEST_ON_A_SITE = 3  # for it to have a median of its own
IQR_PER_SIGMA = 1.35  # of a bell curve, as AEC-Q001 rounds it

_FEWEST_NEIGHBOURS = 3
_MEDIAN_VARIANCE = np.pi / 2  # of a bell curve's sample, against that of its mean
_INNER_VARIANCE = 0.973  # of a bell curve, within three sigma
_DIES_A_TERM = 10  # of the surface
_SURFACE_STEPS, _HUBER, _HUBER_DIES = 3, 1.5, 400
# The quartiles of eight neighbours are so unsure that they count only where they are well apart.
_LOCAL_SIGMA_PER_IQR = 0.5
_BLOCK_SCORES = 2**15
_SORTING_NETWORK = (  # for eight values
    *((0, 2), (1, 3), (4, 6), (5, 7), (0, 4), (1, 5), (2, 6), (3, 7), (0, 1), (2, 3)),
    *((4, 5), (6, 7), (2, 4), (3, 5), (1, 4), (3, 6), (1, 2), (3, 4), (5, 6)),
)
_FARTHEST = 1e9  # usual sigmas: its square still fits a 32-bit float
_LEAST_FAILING = 0.02  # of a wafer: or two failed dies would be a cluster on a nearly perfect one


class Departure(NamedTuple):
    offsets: Floats  # from what was expected of each die
    spreads: Floats  # the robust sigma of those: (tests, 1), or (tests, dies) where it is local

    def sigmas(self, floors: Floats) -> Floats:
        """A floor keeps coarse steps, or an unusually even wafer, from making outliers."""
        return self.offsets / np.maximum(self.spreads, floors[:, None], dtype=self.offsets.dtype)


@stored
@dataclass(frozen=True, eq=False)
class Scales:
    """What training learnt of each screened test."""

    tests: Annotated[Positions, Field(alias="test")]  # in the model's
    # A skewed test is judged by asinh(score / |knee|), which is a logarithm that takes 0 too. The
    # knee has the sign of its scores, and is 0 for any other test.
    knees: Annotated[Numbers, Field(alias="knee")]
    units: Annotated[Positives, Field(alias="unit")]  # the usual sigma within a wafer
    joint: Booleans  # the tests of the multivariate rule

    def readings(self, scores: Floats, judged: Flags) -> Floats:
        readings = readings_of(scores, self.tests, judged)
        logs = self.knees != 0
        readings[logs] = np.arcsinh(readings[logs] / np.abs(self.knees[logs, None]))
        return readings

    def scores(self, readings: Floats, test: int) -> Floats:
        """The inverse of `readings`, for one test."""
        with np.errstate(over="ignore"):
            return abs(self.knees[test]) * np.sinh(readings) if self.knees[test] else readings


def readings_of(scores: Floats, tests: Indices, judged: Flags) -> Floats:
    readings: Floats = np.ascontiguousarray(scores.T[tests])
    readings[~((np.abs(readings) < OVER_RANGE) & judged)] = np.nan
    return readings


def quartiles(readings: Floats, fewest: int = 1) -> Floats:
    """All three, along the last axis, and NaN where there are too few readings."""
    ordered = np.sort(readings, axis=-1)
    counts = ordered.shape[-1] - _count(np.isnan(ordered))[..., None]
    ranks = np.maximum(counts - 1, 0) * np.array([0.25, 0.5, 0.75])
    below, above = (
        np.take_along_axis(ordered, whole(ranks).astype(np.intp), -1)
        for whole in (np.floor, np.ceil)
    )
    found = np.where(counts >= fewest, below + (above - below) * (ranks % 1), np.nan)
    return np.moveaxis(found, -1, 0).astype(readings.dtype)


def _count(flags: Flags) -> Indices:
    """Along the last axis; several times quicker than `count_nonzero` is along one."""
    counts: Indices = np.bitwise_count(np.packbits(flags, axis=-1)).sum(axis=-1, dtype=np.intp)
    return counts


def from_median(readings: Floats) -> Departure:
    """The sigma is of the dies within three by the IQR, which alone is noisy on a small wafer."""
    first, median, third = quartiles(readings, FEWEST_DIES)[..., None]
    offsets = readings - median
    is_inner = np.abs(offsets) <= 3 * (third - first) / IQR_PER_SIGMA
    inner, counts = np.where(is_inner, offsets, 0), _count(is_inner)
    variances = np.vecdot(inner, inner) / np.where(counts, _INNER_VARIANCE * counts, np.nan)
    return Departure(offsets, np.sqrt(variances, dtype=offsets.dtype)[:, None])


def from_wafer(readings: Floats, sites: Indices) -> Departure:
    """Departures from the median of each die's site, as far as that differs beyond chance."""
    whole = from_median(readings)
    if not sites.any():
        return whole
    medians, iqrs, counts = np.zeros((3, len(readings), sites.max() + 1), readings.dtype)
    for site, dies in enumerate(np.split(np.argsort(sites), np.cumsum(np.bincount(sites))[:-1])):
        own = whole.offsets.take(dies, axis=1)
        first, median, third = quartiles(own, FEWEST_ON_A_SITE)
        medians[:, site], iqrs[:, site] = np.nan_to_num(median), np.nan_to_num(third - first)
        counts[:, site] = _count(~np.isnan(own))
    within = np.vecdot(iqrs, counts) / counts.sum(axis=1).clip(1) / IQR_PER_SIGMA
    chance = 2 * _MEDIAN_VARIANCE * within[:, None] ** 2 / counts.clip(1)
    is_real = medians**2 > chance
    shifts = np.divide(medians**2 - chance, medians, np.zeros_like(medians), where=is_real)
    return from_median(whole.offsets - shifts.take(sites, axis=1))


def from_neighbours(wafer: Departure, group: Group, judged: Flags) -> Departure:
    """Departures from the nearest dies' median, once the wafer's slopes and bowl are taken out.

    Without that, a die on the edge or on a slope would differ from its neighbours for no fault.
    """
    rough = np.where(group.placed, wafer.offsets, np.nan)
    if np.count_nonzero(group.placed & judged) < FEWEST_DIES:
        return Departure(rough * np.nan, wafer.spreads * np.nan)
    rough -= _surface(rough, wafer.spreads, group, group.placed & judged)
    first, median, third = _quartiles_around(rough, group.neighbours(judged))
    offsets, spreads = from_wafer(rough - median, group.sites)
    return Departure(offsets, np.maximum(spreads, _LOCAL_SIGMA_PER_IQR * (third - first)))


def _surface(offsets: Floats, spreads: Floats, group: Group, dies: Flags) -> Floats:
    """A polynomial in x and y for each test, by Huber's method, so that outliers hardly bend it."""
    x, y = ((axis - axis[dies].mean()) / (axis[dies].std() or 1.0) for axis in (group.x, group.y))
    count = np.count_nonzero(dies)
    degree = max(d for d in range(5) if (d + 1) * (d + 2) / 2 * _DIES_A_TERM <= count)
    terms = np.vander(x, degree + 1, True)[:, :, None] * np.vander(y, degree + 1, True)[:, None]
    terms = terms[:, np.add.outer(range(degree + 1), range(degree + 1)) <= degree] * dies[:, None]
    projection = np.linalg.pinv(terms.T @ terms, 1e-10, hermitian=True) @ terms.T
    terms, projection = terms.astype(offsets.dtype), projection.astype(offsets.dtype)
    surface, reach = np.zeros_like(offsets), 2 * _HUBER * spreads
    missing = np.isnan(offsets)
    for step in range(_SURFACE_STEPS):
        left = offsets - surface
        if step:
            some = np.flatnonzero(dies)[:: count // _HUBER_DIES + 1]
            reach = _HUBER * from_median(left.take(some, axis=1)).spreads
        left = np.fmax(np.fmin(left, reach, out=left), -reach, out=left)
        left[missing | np.isnan(left)] = 0
        surface += left @ projection.T @ terms.T
    return surface


def _quartiles_around(readings: Floats, neighbours: Indices) -> Floats:
    """A sorting network orders all dies' neighbours at once, far quicker than a sort for each."""
    found = np.empty((3, *readings.shape), readings.dtype)
    step = max(1, _BLOCK_SCORES // len(neighbours))
    for start in range(0, len(readings), step):
        own, block = readings[start : start + step], found[:, start : start + step]
        padded = np.pad(own, [(0, 0), (0, 1)], constant_values=np.nan)  # for NONE
        near = [padded.take(each, axis=1) for each in neighbours.T]
        for i, j in _SORTING_NETWORK:
            near[i], near[j] = np.minimum(near[i], near[j]), np.maximum(near[i], near[j])
        block[0] = 0.25 * near[1] + 0.75 * near[2]
        block[1] = 0.5 * (near[3] + near[4])
        block[2] = 0.75 * near[5] + 0.25 * near[6]
        if (is_short := np.isnan(block[1]) & ~np.isnan(own)).any():
            tests, dies = is_short.nonzero()
            fewer = padded[tests[:, None], neighbours[dies]]
            block[:, is_short] = quartiles(fewer, _FEWEST_NEIGHBOURS)
    return found


def unexplained(offsets: Floats, basis: Floats) -> Floats:
    """What the other tests leave unexplained of each, and in a last row the Mahalanobis distance.

    The offsets are in usual sigmas. Their inverse covariance is, but for a factor, I - B B',
    where B is the `basis`. One test that breaks a correlation is lost in a distance over many.
    """
    basis = basis.astype(offsets.dtype)
    weighted = _weighted(offsets, basis)
    distances = np.sqrt(np.einsum("td,td->d", offsets, weighted).clip(0))
    return np.vstack([weighted / (1 - np.vecdot(basis, basis))[:, None], distances])


def parts_of_distance(offsets: Floats, basis: Floats) -> Floats:
    """Each test's term of the squared Mahalanobis distance."""
    return offsets * _weighted(offsets, basis)


def _weighted(offsets: Floats, basis: Floats) -> Floats:
    return offsets - basis @ (basis.T @ offsets)


@dataclass(frozen=True, eq=False)
class Departures:
    """The departures of one group's dies."""

    group: Group
    scales: Scales
    scores: Floats  # (dies, the model's tests)
    judged: Flags  # the dies that the chip step accepted on their scores
    failed: Flags

    @cached_property
    def readings(self) -> Floats:
        return self.scales.readings(self.scores, self.judged)

    @cached_property
    def wafer(self) -> Departure:
        """Departures in usual sigmas, as are all below; in 32 bits, which are twice as quick."""
        readings, some = self.readings, np.flatnonzero(self.judged)
        levels = quartiles(readings.take(some[:: len(some) // FEWEST_DIES + 1], axis=1))[1]
        offsets = readings - np.nan_to_num(levels)[:, None]
        offsets /= self.scales.units[:, None]
        return from_wafer(
            offsets.clip(-_FARTHEST, _FARTHEST, offsets).astype(np.float32), self.group.sites
        )

    @cached_property
    def neighbours(self) -> Departure:
        return from_neighbours(self.wafer, self.group, self.judged)

    @property
    def joint_offsets(self) -> Floats:
        """The joint tests' offsets in usual sigmas, as their relations hold in fixed units."""
        return self.wafer.offsets[self.scales.joint]

    @cached_property
    def failures(self) -> Floats:
        """(2, dies): how much more the first and the second ring fail than the wafer, in sigmas.

        It is the root of the binomial deviance, so a wafer of low yield is not one big cluster.
        """
        rings = [self.group.count_around(self.failed, ring) for ring in (1, 2)]
        failed, tested = np.stack(rings, axis=1)
        expected = tested * np.clip(self.failed.mean(), _LEAST_FAILING, 1 - _LEAST_FAILING)
        deviance = sum(
            2 * seen * np.log(np.divide(seen, due, np.ones_like(due), where=seen > 0))
            for seen, due in ((failed, expected), (tested - failed, tested - expected))
        )
        return np.sqrt(np.where(failed > expected, np.maximum(deviance, 0), 0))


def departures_of(
    dies: Departures, left: Floats, wanted: Container[Measure] = get_args(Measure)
) -> dict[Measure, Departure]:
    """`left` is what `unexplained` gives for them."""
    found: dict[Measure, Departure] = {"wafer": dies.wafer}
    if "neighbours" in wanted:
        found["neighbours"] = dies.neighbours
    if "others" in wanted:
        offsets, spreads = from_wafer(left, dies.group.sites)
        found["others"] = Departure(offsets[:-1], spreads[:-1])
        found["distance"] = Departure(offsets[-1:], spreads[-1:])
    if "failures" in wanted:
        found["failures"] = Departure(dies.failures, np.ones((2, 1)))
    return found
