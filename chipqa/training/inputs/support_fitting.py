"""Fitting the parts of the guard that see holes: the support of the chips, and gaps."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from chipqa.core.arrays import Flags, Floats
from chipqa.model.support import Gap, Support, compressed

_RANDOM_ANCHORS, _ANCHORS = 64, 256  # after the random ones, each is the chip farthest from all
_NORMAL_SPAN = 3.29  # standard deviations between the 5% and 95% quantiles
_SLACK = 1.2  # times the distance that held nearly every training chip
_LEAST_RADIUS = 0.1  # widths, for chips so dense, or so coarsely rounded, that they coincide
_MANY_GOOD = 300  # from which the one loneliest good chip no longer sets the radius
_ALL_CHIPS_SHARE = 0.99  # failed chips scatter, and may be a little more often outside

# Holes are sought on a grid of so many cells a side. On more tests, the radius is wider than they.
_GRID_CELLS = {1: 256, 2: 64, 3: 24}
_GOOD_BORDER = 0.75  # of the chips at a hole's edge
_CHANCE = 3e-6  # a hole less likely than this is real; it is low, as chips never lie evenly

_BESIDE_A_GAP = 0.02  # share of the chips that make a population
_FEWEST_BESIDE, _MOST_BESIDE = 10, 100
_GAP_RATIO = 4.0  # to the spread beside it; chance then empties the range of 1 chip in 10,000
_NOTABLE_GAP = 0.1  # of the span; narrower ones are the steps of a coarse instrument
_FEW_GAPS, _CHIPS_A_GAP = 2, 200  # a false gap costs 1 fresh chip in as many as were fitted
_GAP_AXES = 2  # principal axes: populations may differ a little in each of many tests


def fit_support(scores: Floats, good: Flags) -> Support:
    """Each chip's distance from the anchors other than itself foretells a fresh chip's."""
    low, middle, high = np.quantile(scores, [0.05, 0.5, 0.95], axis=0)
    widths = np.where(high > low, (high - low) / _NORMAL_SPAN, np.ptp(scores, axis=0))
    widths = np.where(widths > 0, widths, np.abs(middle) + 1)  # the box holds a constant test
    points = compressed(scores, middle, widths)
    norms, nearest = np.vecdot(points, points), np.full(len(points), np.inf)
    is_anchor = np.zeros(len(points), bool)
    anchors = np.random.default_rng(0).permutation(len(points))[:_RANDOM_ANCHORS].tolist()
    for turn in range(min(_ANCHORS, len(points))):
        if turn >= _RANDOM_ANCHORS:
            anchors.append(int(np.where(is_anchor, -np.inf, nearest).argmax()))
        chip = anchors[turn]
        squares = norms + norms[chip] - points @ (2 * points[chip])
        squares[chip], is_anchor[chip] = np.inf, True
        np.minimum(nearest, squares, out=nearest)

    distances = np.sqrt(nearest.clip(0)) if len(points) > 1 else np.zeros(1)
    needed = max(
        np.sort(distances[good])[-2 if good.sum() >= _MANY_GOOD else -1],
        np.quantile(distances, _ALL_CHIPS_SHARE),
        distances[~is_anchor].max(initial=0),
    )
    radius = max(_SLACK * float(needed), _LEAST_RADIUS)
    fillers = _fill_chance_holes(points, good, anchors, radius)
    return Support(middle, widths, np.vstack([points[anchors], *fillers]), radius)


def _fill_chance_holes(
    points: Floats, good: Flags, anchors: list[int], radius: float
) -> Iterator[Floats]:
    """Further anchors, for the holes that chance left and that good chips enclose."""
    if not (side := _GRID_CELLS.get(tests := points.shape[1])):
        return
    ticks, steps = np.linspace(points.min(axis=0), points.max(axis=0), side, retstep=True)
    cells = np.stack(np.meshgrid(*ticks.T), axis=-1).reshape(-1, tests)
    away = cdist(cells, points[anchors])
    depths, borders = away.min(axis=1), good[anchors][away.argmin(axis=1)]
    covered = max(radius - np.linalg.norm(steps) / 2, radius / 2)  # a hole may lie between cells
    is_open = (depths > covered).reshape((side,) * tests)
    holes = np.zeros(is_open.shape, np.int32)
    ndimage.label(ndimage.binary_fill_holes(~is_open) & is_open, output=holes)
    for number in range(1, holes.max() + 1):
        hole = np.flatnonzero(holes == number)
        deepest = cells[hole[depths[hole].argmax()]]
        if borders[hole].mean() >= _GOOD_BORDER and _is_chance(points, deepest):
            while len(hole):
                yield (deepest := cells[hole[depths[hole].argmax()]])
                hole = hole[np.linalg.norm(cells[hole] - deepest, axis=1) > covered]


def _is_chance(points: Floats, middle: Floats) -> bool:
    """Whether chance might leave so large an empty ball, somewhere among these chips.

    Were they spread evenly, one in v of the chips within v times its volume would lie inside it.
    A ring with a sharp inner edge shows at twice the volume, and one that fades at four times.
    """
    distances, volumes = np.linalg.norm(points - middle, axis=1), np.array([2, 4])
    around = (distances[:, None] <= distances.min() * volumes ** (1 / len(middle))).sum(axis=0)
    return bool(len(points) * np.min((1 - 1 / volumes) ** around) > _CHANCE)


def find_gaps(scores: Floats) -> tuple[Gap, ...]:
    """The widest ones, in single tests or else along the principal axes."""
    found = [
        (width, Gap((test,), (1.0,), low, high))
        for test, column in enumerate(scores.T)
        for width, low, high in _empty_ranges(column)
    ]
    if not found and scores.shape[1] > 2:  # on two tests, the support sees the other holes
        found = [
            (width, Gap(tuple(range(len(axis))), tuple(axis.tolist()), low, high))
            for axis in _principal_axes(scores)
            for width, low, high in _empty_ranges(scores @ axis)
        ]
    found.sort(key=lambda each: -each[0])
    return tuple(gap for _, gap in found[: max(_FEW_GAPS, len(scores) // _CHIPS_A_GAP)])


def _principal_axes(scores: Floats) -> Floats:
    spreads = (scores - scores[0]).std(axis=0)
    per_spread = 1 / np.where(spreads > 0, spreads, np.inf)
    standard = (scores - scores.mean(axis=0)) * per_spread
    axes: Floats = np.linalg.eigh(standard.T @ standard)[1].T[-_GAP_AXES:] * per_spread
    return axes


def _empty_ranges(values: Floats) -> Iterator[tuple[float, float, float]]:
    """The middles of the steps between sorted values that dwarf the spread on both sides.

    Each comes after its step's share of the whole span.
    """
    ordered = np.sort(values)
    steps = np.diff(ordered)
    far = int(np.clip(_BESIDE_A_GAP * len(values), _FEWEST_BESIDE, _MOST_BESIDE))
    at = np.arange(far, len(steps) - far)
    if not len(at) or not steps.any():
        return
    # The spread skips the nearest chips, one of which may be a stray in the middle of the gap.
    below = ordered[at - far // 2] - ordered[at - far]
    above = ordered[at + 1 + far] - ordered[at + 1 + far // 2]
    resolution = steps[steps > 0].min()
    margins = _GAP_RATIO * np.maximum(np.maximum(below, above), resolution) / 2
    is_gap = steps[at] > np.maximum(2 * margins, _NOTABLE_GAP * (ordered[-1 - far] - ordered[far]))
    for step, margin in zip(at[is_gap], margins[is_gap], strict=True):
        width = float(steps[step] / np.ptp(ordered))
        yield width, float(ordered[step] + margin), float(ordered[step + 1] - margin)
