import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from chipqa.model.regression import explain
from tests.artifacts import disc_model, random_model


def test_a_separable_polynomial_gives_each_test_its_own_terms():
    why = explain(disc_model().regression, 0.01 * np.eye(6), np.zeros(2), np.array([1.0, 0.5]))
    assert why.contributions == pytest.approx({"test1": -4, "test2": -1})
    spread = 1.96 * 0.1 * np.linalg.norm([1, 1, 0.5, 1, 0.5, 0.25])
    assert why.interval == pytest.approx(expit([-3 - spread, -3 + spread]), rel=1e-3)


@given(st.integers(1, 4), st.integers(1, 6), st.integers(0, 99))
def test_contributions_add_up_to_the_change_in_log_odds(tests, degree, seed):
    model = random_model(tests, degree, seed)
    typical, chip = points = np.random.default_rng(seed).uniform(-1, 1, (2, tests))
    start, end = model.regression.features.terms(points) @ model.regression.theta
    why = explain(model.regression, np.eye(len(model.regression.theta)), typical, chip)
    assert sum(why.contributions.values()) == pytest.approx(end - start)
