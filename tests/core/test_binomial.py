import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from chipqa.core.binomial import proportion, sign_test

COUNTS = st.integers(0, 30) | st.integers(0, 2_500_000)


@given(COUNTS, COUNTS)
@example(0, 1)
def test_intervals_and_tests_are_scipys(count, others):
    if total := count + others:
        exact, found = stats.binomtest(count, total), proportion(count, total)
        assert (found.low, found.high) == pytest.approx(exact.proportion_ci(), rel=1e-5, abs=1e-11)
        assert sign_test(count, others) == pytest.approx(exact.pvalue, rel=1e-5)


@given(st.floats(0.01, 1e4), st.floats(0.01, 1e6))
def test_fractional_counts(count, others):
    found = proportion(count, count + others)
    exact = stats.beta.ppf([0.025, 0.975], [count, count + 1], [others + 1, others])
    assert (found.low, found.high) == pytest.approx(exact, rel=1e-5, abs=1e-11)
