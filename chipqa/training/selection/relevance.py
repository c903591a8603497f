"""Finding the few inputs that foretell the label, among thousands of tests and combinations.

It is forward selection. Each step takes the input whose score test against a rough additive fit
is the most surprising, until none is more so than the luckiest idle input would be.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlog1py

from chipqa.core.arrays import Flags, Floats
from chipqa.training.selection.combinations import Combination, Singles, combinations
from chipqa.training.selection.warping import normal_scores
from chipqa.training.solvers import LogLoss, Penalty, newton, pointwise

MOST_INPUTS = 48

_BINS, _REACH = 33, 4.0  # inputs are rounded to quarters of a standard deviation, out to four
_Z = np.linspace(-_REACH, _REACH, _BINS)
# How the log-odds may depend on an input: by a slope, a window, or a step in either tail.
_SHAPES = np.array([_Z, _Z**2, *(side * _Z > edge for side in (1, -1) for edge in (1, 2, 3))]).T
_ROUGH_TERMS = np.array([_Z, np.abs(_Z), (_Z - 1.5).clip(0), (-_Z - 1.5).clip(0)]).T
_MARGIN = 2.0  # nats beyond the log of the rivals; one search in five then takes an idle input
_SCANS = 3  # of all inputs; between them, only a shortlist is tested
_SHORTLIST = 40
_SHUFFLES = 99  # of the labels, to learn what slopes chance gives tests so correlated


@dataclass(frozen=True)
class Relevance:
    tests: tuple[int, ...]  # rising, with those that the combinations need
    combinations: tuple[Combination, ...]
    log_prior: float  # picking by the labels flatters a fit by the log of the ways to pick
    is_diffuse: bool  # whether the other tests also say something, though none says much


def find_relevant(scores: Floats, good: Flags) -> Relevance:
    count = scores.shape[1]
    normal = np.empty((count, len(good)), np.float32)
    for test, column in enumerate(scores.T):
        normal[test] = normal_scores(np.ascontiguousarray(column))
    inputs = [Combination((test,), (1.0,), count) for test in range(count)]
    inputs += combinations(normal, good)
    bins = np.array([_binned(each, normal, good) for each in inputs])

    chosen = _forward_selection(inputs, bins, good)
    tests = _tests_of(inputs, chosen)
    return Relevance(
        tuple(tests),
        tuple(inputs[at] for at in chosen if at >= count),
        -sum(log(max(inputs[at].rivals / rank, 1)) for rank, at in enumerate(chosen, 1)),
        _say_something(normal, tests, good),
    )


def _say_something(normal: Singles, apart_from: list[int], good: Flags) -> bool:
    """Whether the other tests' slopes are together steeper than with any shuffle of the labels."""
    labels = (good - good.mean()).astype(np.float32)
    shuffled = np.random.default_rng(0).permuted(np.tile(labels, (_SHUFFLES, 1)), axis=1)
    slopes = np.delete(normal @ np.vstack([labels, shuffled]).T, apart_from, axis=0)
    steepness = np.square(slopes).sum(axis=0)
    return bool(steepness[0] > steepness[1:].max())


def _binned(each: Combination, normal: Singles, good: Flags) -> NDArray[np.uint8]:
    values = normal[each.tests[0]]
    if len(each.tests) > 1:
        values = np.array(each.weights, np.float32) @ normal[list(each.tests)]
        values = (values - values.mean()) / (values.std() or 1.0)
    places = (values.clip(-_REACH, _REACH) + _REACH) * ((_BINS - 1) / 2 / _REACH)
    bins: NDArray[np.uint8] = places.round().astype(np.uint8)
    return bins


def _tests_of(inputs: list[Combination], chosen: list[int]) -> list[int]:
    return sorted({test for at in chosen for test in inputs[at].tests})


def _forward_selection(
    inputs: list[Combination], bins: NDArray[np.uint8], good: Flags
) -> list[int]:
    bars = np.log([each.rivals for each in inputs]) + _MARGIN
    chosen: list[int] = []
    terms, theta = np.ones((len(good), 1)), np.array([log(good.sum() / (~good).sum())])
    for _ in range(_SCANS):
        before, shortlist = len(chosen), np.setdiff1d(np.arange(len(inputs)), chosen)
        while len(shortlist):
            leads = _surprises(bins[shortlist], terms @ theta, good) - bars[shortlist]
            order = np.argsort(-leads, kind="stable")
            best, shortlist = int(shortlist[order[0]]), shortlist[order[1:_SHORTLIST]]
            more = [*chosen, best]
            size = len(_tests_of(inputs, more)) + sum(len(inputs[at].tests) > 1 for at in more)
            if leads.max() <= 0 or size > MOST_INPUTS:
                break
            chosen, terms = more, np.hstack([terms, _ROUGH_TERMS[bins[best]]])
            loss = LogLoss(None, terms, good)
            start = loss.expand(np.append(theta, np.zeros(_ROUGH_TERMS.shape[1])))
            theta = newton(loss, Penalty.of(1.0, 0.0, len(good)), start, tolerance=1e-3).theta
        if len(chosen) == before or len(inputs) <= _SHORTLIST:
            break
    return chosen


def _surprises(bins: NDArray[np.uint8], logits: Floats, good: Flags) -> Floats:
    """For each input, about -log of the p-value of its best shape, given the logits so far."""
    chips = pointwise(logits, good)
    skews = chips.curvatures * np.tanh(logits / 2)  # each residual's third cumulant
    residuals, weights, skews = np.transpose(
        [
            [np.bincount(row, each, _BINS) for each in (chips.residuals, chips.curvatures, skews)]
            for row in (row.astype(np.intp) for row in bins)
        ],
        (1, 0, 2),
    )
    shapes = _SHAPES - (weights @ _SHAPES / weights.sum(axis=1, keepdims=True))[:, None]
    score, variance, skew = (
        np.einsum("ib,ibs->is", sums, shapes**power)
        for power, sums in enumerate((residuals, weights, skews), 1)
    )
    # With few bad chips the score is skewed, and a normal tail would flatter it: Bennett's bound
    # takes the tail of a Poisson count of the same skew. The floor is worth a tenth of a chip.
    variance = variance + 0.1
    tilt = (score * skew / variance**2).clip(1e-4)
    surprises = score**2 / variance * (xlog1py(1 + tilt, tilt) - tilt) / tilt**2
    return np.asarray(surprises.max(axis=1))
