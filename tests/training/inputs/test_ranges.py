import numpy as np
import pytest

from chipqa.core.specs import TestSpec
from chipqa.model.limits import Limits
from chipqa.training.inputs import with_ranges

SHAPES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "leakage": lambda random, shape: random.lognormal(0, 1.5, shape),
    "heavy": lambda random, shape: random.standard_t(2, shape),
    "count": lambda random, shape: random.poisson(0.05, shape) * 1.0,
}


def ranges(scores, good=None):
    good = np.ones(len(scores), bool) if good is None else good
    limits = Limits.of(list(map(TestSpec, [str(test) for test in range(scores.shape[1])])))
    found = with_ranges(limits, scores, good, ~good, np.zeros(scores.shape[1], bool))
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
    scores[:5] *= 1_000  # good chips', in the training file
    low, high = ranges(scores)
    passes = [low <= factor * level <= high for factor in (0.001, 0.9, 1.1, 1_000)]
    assert passes == [False, True, True, False]


def test_the_range_stops_short_of_bad_chips():
    scores = np.random.default_rng(0).normal(100, 1, (300, 1))
    scores[0] = 120
    assert 103 < ranges(scores, np.arange(300) > 0)[1] < 120


@pytest.mark.parametrize("count", [27, 300, 20_000])
@pytest.mark.parametrize("share", [0.01, 0.05, 0.3])
def test_a_coarse_test_whose_zero_is_noise_keeps_its_other_values(count, share):
    scores = np.random.default_rng(0).choice([0, 0, 1.9e-6, -3.8e-6], (count, 1))
    some = max(2, int(share * count))
    scores[:some], scores[-some:] = 0.9524, -0.9524
    low, high = ranges(scores)
    assert low < -0.9524 < 0.9524 < high
