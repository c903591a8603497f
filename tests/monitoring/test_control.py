import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from chipqa.monitoring.control import has_drifted, rate_limits
from chipqa.store.baseline import ScoreBaseline


@given(st.floats(0, 1), st.integers(10, 10**6), st.floats(0.003, 0.5), st.integers(1, 2_000))
def test_rate_limits_are_the_beta_binomials_quantiles(rate, sample, correlation, chips):
    worth = 1 / (1 / sample + correlation)
    rejects = stats.betabinom(chips, rate * worth + 0.5, (1 - rate) * worth + 0.5)
    low, high = (round(limit * chips) for limit in rate_limits(rate, sample, correlation, chips))
    assert rejects.cdf(low - 1) < 0.00135 <= rejects.cdf(low)
    assert rejects.cdf(high - 1) < 1 - 0.00135 <= rejects.cdf(high)


def test_with_any_number_of_chips_a_trifling_change_of_yield_is_within_them():
    sigma = 0.1 * 0.2 * 0.8
    expected = 0.2 - 3 * sigma, 0.2 + 3 * sigma
    assert rate_limits(0.2, 10**9, 0, 5_000_000) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("readings", "trained", "limit"),
    [
        (50, {}, 3 * (2 / 50) ** 0.5),
        (10**6, {}, 0.5),
        (10**6, {"wafer_variance": 0.25}, 1.5),
        (100, {"worst_runs": [3.0, 2.0, 1.5, 1.0]}, 1.3),
        (10**6, {"mean": 1.0}, 1.5),
    ],
)
def test_drift_must_be_significant_large_and_unlike_training(readings, trained, limit):
    plain = {"mean": 0.0, "good_mean": 0.0, "variance": 1.0, "worst_runs": []}
    test = ScoreBaseline(readings=readings, **plain | trained)
    assert has_drifted(test, limit * 1.01, readings, 1)
    assert not has_drifted(test, limit * 0.99, readings, 1)
