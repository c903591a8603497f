import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from service.decisions.control import drift_limit, reject_limits


@given(st.floats(0, 1), st.integers(10, 10**6), st.integers(1, 2_000))
def test_reject_limits_are_the_beta_binomials_quantiles(rate, training_chips, chips):
    rejects = stats.betabinom(chips, rate * training_chips + 0.5, (1 - rate) * training_chips + 0.5)
    low, high = (round(limit * chips) for limit in reject_limits(rate, training_chips, chips))
    assert rejects.cdf(low - 1) < 0.00135 <= rejects.cdf(low)
    assert rejects.cdf(high - 1) < 1 - 0.00135 <= rejects.cdf(high)


def test_with_much_data_they_are_the_textbook_three_sigma():
    sigma = (0.2 * 0.8 / 10_000) ** 0.5
    expected = 0.2 - 3 * sigma, 0.2 + 3 * sigma
    assert reject_limits(0.2, 10**9, 10_000) == pytest.approx(expected, abs=2e-4)


def test_drift_must_be_both_significant_and_large():
    assert drift_limit(50, 50, 1) == pytest.approx(3 * (2 / 50) ** 0.5, rel=1e-3)
    assert drift_limit(10**6, 10**6, 1) == 0.5
