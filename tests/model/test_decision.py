from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from chipqa.model.decision import REASONS
from tests.artifacts import decide_one, disc_model, model_of, random_model


@pytest.mark.parametrize(
    ("scores", "reason", "probability"),
    [
        ([0.25, 0.5], "above_threshold", expit(0.75)),
        ([0.5, 0.5], "above_threshold", 0.5),
        ([1.0, 0.5], "below_threshold", expit(-3)),
        ([2.1, 0.0], "out_of_range", nan),
        ([1.9, 1.9], "out_of_range", nan),
        ([1e200, -1e308], "out_of_range", nan),
        ([nan, 0.0], "no_measurement", nan),
        ([1e200, -inf], "no_measurement", nan),
    ],
)
def test_reasons(scores, reason, probability):
    found = decide_one(disc_model(), scores)
    assert (REASONS[found[0]], found[1]) == (reason, pytest.approx(probability, nan_ok=True))


def test_the_retest_band_rejects_on_both_sides_of_the_threshold():
    model = model_of([0, 1], ["a"], 1, threshold=0.6, retest_band=0.1)
    probabilities = np.array([0.49, 0.51, 0.69, 0.71])
    reasons = model.decide(np.log(probabilities / (1 - probabilities))[:, None]).reasons
    expected = ["below_threshold", "retest", "retest", "above_threshold"]
    assert [REASONS[reason] for reason in reasons] == expected


def test_a_polynomial_that_overflows_inside_the_guard_does_not_accept():
    model = model_of([0, 1e308, 1e308], ["a"], 2)
    assert REASONS[decide_one(model, [1.9])[0]] == "out_of_range"
    assert not model.decide(np.array([[1.9]])).accepted[0]


@given(st.sampled_from([(1, 6), (2, 6), (4, 3), (9, 2), (40, 1)]), st.integers(0, 99), st.floats())
def test_one_chip_and_a_batch_agree_to_the_last_bit(shape, seed, odd_score):
    model = random_model(*shape, seed, retest_band=0.1 * (seed % 2))
    scores = np.random.default_rng(seed).normal(size=(50, shape[0])) * 2 / np.sqrt(shape[0])
    scores[3, 0] = odd_score
    # On the very edges, where any difference in rounding would show.
    scores[4] *= model.regression.guard.radius / np.linalg.norm(scores[4])
    scores[5] /= 10
    model = replace(model, threshold=decide_one(model, scores[5].tolist())[1])

    batch = model.decide(scores)
    reasons, probabilities, failed_tests = zip(
        *(decide_one(model, chip) for chip in scores), strict=True
    )
    np.testing.assert_array_equal(batch.reasons, reasons)
    np.testing.assert_array_equal(batch.failed_tests, failed_tests)
    np.testing.assert_array_equal(batch.probabilities, probabilities)


def test_a_batch_of_many_blocks_keeps_its_order():
    scores = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    expected = expit(2 - 4 * (scores**2).sum(axis=1))
    np.testing.assert_allclose(disc_model().decide(scores).probabilities, expected, rtol=1e-12)
