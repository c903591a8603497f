"""Building a spline feature map and its prior: knots, levels, centres, and then their tuning."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, ndtri

from chipqa.core.arrays import Flags, Floats
from chipqa.model.polynomial import MAX_TERMS
from chipqa.model.splines import Spline, SplineMap, spline_inputs
from chipqa.training.selection.candidates import Candidate, share_of
from chipqa.training.selection.combinations import Combination
from chipqa.training.selection.evidence import Evidence
from chipqa.training.selection.fitting import case_control
from chipqa.training.selection.warping import KNOTS, quantile_knots
from chipqa.training.solvers import LogLoss, Penalty, newton

_RANK_SHARE = 0.8  # of a level, the rest being the normal score: ranks resolve the crowded middle
_WAVES = np.arange(2, 7)  # half periods of the cosines that bend a curve, after two straight shapes
MOST_CENTRES, _CENTRES_AN_INPUT, _CHIPS_A_FURTHER_CENTRE = 180, 20, 200
_RADIAL_KNOTS = 7  # more did no better, and the artifact grows with their square
MOST_RADIAL_TESTS = (MAX_TERMS - 1 - MOST_CENTRES) // 3  # which have three knots each
_TUNING_WORK = 1.2e8  # chips x weights^2, for one step of the tuning
_TUNING_CHIPS = 1_000, 4_000  # at least and at most
_LAMBDAS = (1.0,)  # the tuning has already scaled the prior
_ROUGH_LAMBDA = 10.0
_EASY_CHIP = 0.05  # its chance of being a centre, against that of a chip that is wholly misjudged


def spline_candidate(
    tests: Sequence[str],
    scores: Floats,
    good: Flags,
    columns: Sequence[int],
    combinations: Sequence[Combination],
    log_prior: float,
) -> Candidate:
    """Splines on the tests at `columns`, and on combinations of those."""
    scores = scores[:, list(columns)]
    splines = _splines(scores, columns, combinations)
    count = min(
        MOST_CENTRES,
        len(good),
        _CENTRES_AN_INPUT * len(splines) + len(good) // _CHIPS_A_FURTHER_CENTRE,
    )
    names, label = tuple(tests[test] for test in columns), f"splines{share_of(columns, tests)}"
    features, basis, tuning = _tuned(names, splines, scores, good, count, alike=False)
    return Candidate(label, features, tuple(columns), log_prior + tuning, basis, _LAMBDAS)


def radial_candidate(tests: Sequence[str], scores: Floats, good: Flags) -> Candidate:
    """A candidate for many weak tests: a slope in each, and radial terms of one shared length."""
    knots = min(_RADIAL_KNOTS, (MAX_TERMS - 1 - MOST_CENTRES) // len(tests))
    splines = [_spline(at, column, _RANK_SHARE, knots) for at, column in enumerate(scores.T)]
    count = min(MOST_CENTRES, len(good))
    features, basis, tuning = _tuned(tuple(tests), splines, scores, good, count, alike=True)
    return Candidate("radial terms", features, tuple(range(len(tests))), tuning, basis, _LAMBDAS)


def _tuned(
    tests: tuple[str, ...],
    splines: Sequence[Spline],
    scores: Floats,
    good: Flags,
    count: int,
    alike: bool,
) -> tuple[SplineMap, Floats, float]:
    """The map with `count` centres, the basis of its theta, and the log prior of the tuning."""
    size = count + len(splines) * (1 if alike else 2 + len(_WAVES))
    sample = case_control(scores, good, int(np.clip(_TUNING_WORK / size**2, *_TUNING_CHIPS)))

    values, levels = spline_inputs(splines, sample.scores)
    shapes = [_shapes(spline, value, alike) for spline, value in zip(splines, values, strict=True)]
    curves = np.hstack([at_chips for _, at_chips in shapes])
    centres = levels[_hard_chips(curves, sample.good, count)]
    tuned = Evidence(curves, levels, centres, sample.good, alike).maximise()

    curve_bases = (
        at_knots * each for (at_knots, _), each in zip(shapes, tuned.scales, strict=True)
    )
    lengths = zip(splines, tuned.lengths.tolist(), strict=True)
    with_lengths = tuple(replace(spline, length=length) for spline, length in lengths)
    features = SplineMap(tests=tests, splines=with_lengths, centres=centres)
    return features, block_diag(np.eye(1), *curve_bases, tuned.radial_basis), tuned.log_prior


def _splines(
    scores: Floats, columns: Sequence[int], combinations: Sequence[Combination]
) -> list[Spline]:
    """A test in a combination keeps its normal scores, in which a correlation is straight."""
    combined = {test for each in combinations for test in each.tests}
    splines = [
        _spline(at, scores[:, at], 0.0 if test in combined else _RANK_SHARE)
        for at, test in enumerate(columns)
    ]
    levels = spline_inputs(splines, scores)[1]
    for each in combinations:
        inputs = [columns.index(test) for test in each.tests]
        spline = _spline(None, levels[:, inputs] @ each.weights, _RANK_SHARE)
        splines.append(replace(spline, inputs=tuple(inputs), weights=each.weights))
    return splines


def _spline(test: int | None, values: Floats, rank_share: float, most_knots: int = KNOTS) -> Spline:
    knots, shares = quantile_knots(values, most_knots)
    ranks = (shares - 0.5) * 12**0.5  # with a variance of 1
    levels = rank_share * ranks + (1 - rank_share) * ndtri(shares)
    return Spline(test, (), (), tuple(knots.tolist()), tuple(levels.tolist()))


def _shapes(spline: Spline, values: Floats, only_level: bool) -> tuple[Floats, Floats]:
    """What a curve is made of, at the knots and at the chips: the score, the level, and cosines."""
    knots, levels = np.array(spline.knots), np.array(spline.levels)
    along = (levels - levels[0]) / (np.ptp(levels) or 1.0)
    straight = (knots - knots[0]) / (np.ptp(knots) or 1.0)
    straight /= np.interp(values, knots, straight).std() or 1.0
    waves = np.cos(np.pi * np.outer(along, _WAVES)) * _WAVES[0] / _WAVES
    at_knots = np.column_stack([levels] if only_level else [straight, levels, waves])
    at_chips = np.column_stack([np.interp(values, knots, shape) for shape in at_knots.T])
    means = at_chips.mean(axis=0)
    return at_knots - means, at_chips - means


def _hard_chips(curves: Floats, good: Flags, count: int) -> np.ndarray:
    """A draw of chips, mostly from those that the curves alone misjudge."""
    terms = np.column_stack([np.ones(len(good)), curves])
    penalty = Penalty.of(_ROUGH_LAMBDA, 0.0, len(good))
    theta = newton(LogLoss(None, terms, good), penalty, tolerance=1e-2).theta
    chances = np.abs(good - expit(terms @ theta)) + _EASY_CHIP
    return np.random.default_rng(0).choice(len(good), count, False, chances / chances.sum())
