from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from chipqa.core.capability import capability

SHARES = (np.arange(10_000) + 0.5) / 10_000
BELL, LEAKAGE = stats.norm.ppf(SHARES), stats.lognorm.ppf(SHARES, 0.7)


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3), st.floats(0.1, 3))
def test_it_is_the_process_s_own_with_its_failing_chips(mean, sigma, cpk):
    scores, near, far = mean + sigma * BELL, 3 * cpk * sigma, 12 * sigma
    if 0 not in (mean - near, mean + near):
        assert capability(scores, mean - near, mean + far) == (pytest.approx(cpk, 1e-3), "low")
        assert capability(scores, -inf, mean + near) == (pytest.approx(cpk, 1e-3), "high")


def test_missing_and_over_range_scores_are_no_readings():
    scores = np.r_[BELL, nan, inf, -9.9e37, 9.91e37]
    assert capability(scores, -9, 3) == capability(BELL, -9, 3)


@pytest.mark.parametrize("scores", [[], [1.0], [0.1] * 9, [nan, 1.0]])
def test_none_without_a_spread(scores):
    assert capability(np.array(scores), -1, 2) is None


def test_a_limit_of_zero_counts_only_where_readings_can_cross_it():
    upper = pytest.approx((20 - LEAKAGE.mean()) / 3 / LEAKAGE.std(), 1e-3)
    assert capability(np.r_[LEAKAGE, -0.01], 0, 20) == (upper, "high")
    assert capability(-LEAKAGE, -20, 0) == (upper, "low")
    assert capability(LEAKAGE, 0, inf) is None
    assert capability(BELL + 1.5, 0, 20) == (pytest.approx(0.5, 1e-3), "low")


@given(st.floats(0, 0.4), st.sampled_from([999.9, -999.9, 30.0]))
def test_a_testers_mark_for_an_open_is_no_reading(share, mark):
    scores = np.r_[BELL, np.full(int(share * len(BELL)), mark)]
    assert capability(scores, -12, 9) == (pytest.approx(3, 1e-3), "high")
    assert capability(scores, -9, inf) == (pytest.approx(3, 1e-3), "low")


def test_a_process_that_has_left_its_limits_is_not_capable():
    assert capability(BELL + 30, -9, 9) == (pytest.approx(-7, 1e-3), "high")
