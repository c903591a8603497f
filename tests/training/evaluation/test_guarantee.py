from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from chipqa.core.errors import InputError
from chipqa.training.evaluation.guarantee import chips_needed, guaranteed_threshold, hold_out
from tests.training.chips import ring, trained


def test_the_chips_needed():
    assert [chips_needed(rate) for rate in (0.1, 0.05, 0.01)] == [29, 59, 299]


def test_too_few_bad_chips_are_refused_with_the_number_and_a_rate_that_works():
    good = np.arange(200) >= 60
    with pytest.raises(InputError, match=r"needs 299 bad chips.* are 60.* 0\.0582 or more"):
        hold_out(~good, 0.01)
    assert hold_out(~good, 0.0582).sum() == 50


@given(st.integers(59, 2_000), st.floats(0.05, 0.5))
def test_the_threshold_is_the_lowest_order_statistic_that_is_safe(count, rate):
    probabilities = np.linspace(0.01, 0.99, count)
    escapes = (probabilities >= guaranteed_threshold(probabilities, rate, 0.0)).sum()
    assert binom.cdf(escapes, count, rate) <= 0.05 < binom.cdf(escapes + 1, count, rate)


def test_tied_chips_are_all_stopped():
    assert 0.8 < guaranteed_threshold(np.full(100, 0.8), 0.1, 0.0) < 0.8 + 1e-15


def test_no_escape_is_allowed_that_saves_no_good_chip():
    assert guaranteed_threshold(np.full(40, np.nan), 0.1, lowest_good=0.3) == 0.3
    assert guaranteed_threshold(np.full(40, 1e-9), 0.1, lowest_good=0.99) == 0.5


def test_certainty_about_bad_chips_is_an_error():
    with pytest.raises(InputError, match="no threshold can guarantee"):
        guaranteed_threshold(np.ones(40), 0.1, 0.0)


def test_held_out_chips_move_nothing_but_the_threshold():
    scores, good, _ = ring(200)
    moved = np.where(hold_out(~good, 0.1)[:, None], 0.8 * scores, scores)
    options = {"degree": None, "regularization": None, "max_escape_rate": 0.1}
    first, second = (trained(x, good, **options).artifact for x in (scores, moved))
    assert (first.theta, first.feature_map) == (second.theta, second.feature_map)
    assert first.model_dump()["guard"] == second.model_dump()["guard"]
    assert first.threshold < second.threshold


@pytest.mark.slow
def test_the_promise_holds_and_probabilities_stay_calibrated():
    fresh, _, truth = ring(30_000, seed=999)
    broken, biases = 0, []
    for seed in range(60):
        outcome = trained(*ring(400, seed=seed)[:2], max_escape_rate=0.1, retest_band=0.001)
        decisions = replace(outcome.artifact.model, retest_band=0.0).decide(fresh)
        broken += np.average(decisions.accepted, weights=1 - truth) > 0.1
        biases.append(np.nanmean(decisions.probabilities - truth))
    assert broken <= 6  # 3 at most are expected
    assert abs(np.mean(biases)) < 0.015
