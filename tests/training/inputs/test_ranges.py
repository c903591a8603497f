import numpy as np
import pytest

from chipqa.core.specs import TestSpec
from chipqa.model.limits import Limits
from chipqa.training.inputs import too_coarse_for_pat, with_ranges

SHAPES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "leakage": lambda random, shape: random.lognormal(0, 1.5, shape),
    "heavy": lambda random, shape: random.standard_t(2, shape),
    "count": lambda random, shape: random.poisson(0.05, shape) * 1.0,
}


def ranges(scores, good=None, pat=None, fitted=False):
    good = np.ones(len(scores), bool) if good is None else good
    limits = Limits.of(list(map(TestSpec, [str(test) for test in range(scores.shape[1])])))
    found = with_ranges(limits, scores, good, ~good, np.full(scores.shape[1], fitted), pat)
    return found.range_low, found.range_high


@pytest.mark.parametrize("shape", SHAPES)
def test_fresh_good_chips_pass_hundreds_of_unfitted_tests(shape):
    random = np.random.default_rng(0)
    low, high = ranges(SHAPES[shape](random, (1_000, 200)))
    fresh = SHAPES[shape](random, (4_000, 200))
    assert ((low <= fresh) & (fresh <= high)).all(axis=1).mean() > 0.995


@pytest.mark.parametrize("level", [1.2, -60e-6, 700])
def test_a_shifted_wafer_passes_and_a_slip_of_the_prefix_does_not(level):
    scores = level * np.random.default_rng(0).normal(1, 0.002, (300, 1))
    scores[0] *= 1_000  # a good chip's, in the training file
    low, high = ranges(scores)
    passes = [low <= factor * level <= high for factor in (0.001, 0.9, 1.1, 1_000)]
    assert passes == [False, True, True, False]


def test_the_range_stops_short_of_bad_chips():
    scores = np.random.default_rng(0).normal(100, 1, (300, 1))
    scores[0] = 120
    assert 103 < ranges(scores, np.arange(300) > 0)[1] < 120


def test_part_average_limits_are_aec_q001s():
    scores = np.random.default_rng(0).gamma(4, size=(501, 3))
    scores[:100, 2] = np.nan
    first, median, third = np.nanquantile(scores, [0.25, 0.5, 0.75], axis=0)
    low, high = ranges(scores, pat=4.0, fitted=True)
    assert low == pytest.approx(median - 4 * (third - first) / 1.35)
    assert high == pytest.approx(median + 4 * (third - first) / 1.35)


def test_quartiles_one_step_apart_are_not_taken_for_the_spread():
    scores = np.repeat([192.0, 200, 201, 208, 209, 280], [10, 337, 209, 106, 38, 1])[:, None]
    low, high = ranges(scores, pat=6.0, fitted=True)
    assert scores[(scores < low) | (scores > high)].tolist() == [280]


def test_a_test_with_few_values_gets_no_part_average_limits_that_one_step_would_break():
    random = np.random.default_rng(0)
    scores = np.column_stack([random.poisson(0.1, 400), random.integers(3, size=400)]) * 1.0
    low, high = ranges(scores, pat=6.0, fitted=True)
    assert too_coarse_for_pat(scores, np.ones(400, bool)).tolist() == [True, False]
    assert ((low <= scores) & (scores <= high)).all()
