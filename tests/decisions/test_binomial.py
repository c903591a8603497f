import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from service.decisions.binomial import proportion, sign_test

COUNTS = st.integers(0, 30) | st.integers(0, 2_500_000)


@given(COUNTS, COUNTS)
@example(0, 1)
def test_intervals_and_tests_are_scipys(count, others):
    if total := count + others:
        exact, found = stats.binomtest(count, total), proportion(count, total)
        assert (found.low, found.high) == pytest.approx(exact.proportion_ci(), rel=1e-5, abs=1e-11)
        assert sign_test(count, others) == pytest.approx(exact.pvalue, rel=1e-5)
