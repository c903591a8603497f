import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures

from chipqa.model.polynomial import Polynomial
from chipqa.training.solvers.loss import LogLoss
from chipqa.training.solvers.objective import Penalty, pointwise
from tests.training.chips import ring


def unscaled(scores, good, degree):
    tests = scores.shape[1]
    return LogLoss(Polynomial(("t",) * tests, degree, (0.0,) * tests, (1.0,) * tests), scores, good)


def test_cost_and_gradient_match_the_reference(public_data):
    rows = np.loadtxt(public_data / "ex2data2.txt", delimiter=",")
    loss = unscaled(rows[:, :2], rows[:, 2] == 1, 6)
    for entry in json.loads((public_data / "reference.json").read_text())["objective"]:
        theta = getattr(np, entry["theta"])(28)
        penalty, near = Penalty.of(entry["lambda"], 0, 118), loss.expand(theta)
        assert near.loss + penalty.value(theta) == pytest.approx(entry["cost"], abs=1e-12)
        gradient = near.gradient + penalty.gradient(theta)
        assert gradient[:5] == pytest.approx(entry["gradient_first_five"], abs=1e-12)


@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 99))
def test_derivatives_match_finite_differences(tests, degree, seed):
    loss = unscaled(*ring(40, tests, seed)[:2], degree)
    theta, direction = np.random.default_rng(seed).normal(0, 0.3, (2, loss.size))
    here, ahead, behind = (loss.expand(theta + step * direction) for step in (0, 1e-6, -1e-6))
    assert (ahead.loss - behind.loss) / 2e-6 == pytest.approx(here.gradient @ direction, abs=1e-6)
    change = (ahead.gradient - behind.gradient) / 2e-6
    assert change == pytest.approx(here.hessian @ direction, abs=1e-6)


@pytest.mark.parametrize(("tests", "count"), [(2, 500), (2, 9_001), (3, 9_001), (3, 130_000)])
def test_every_way_of_summing_gives_the_textbook_formulas(tests, count):
    scores, good, _ = ring(count, tests)
    terms = PolynomialFeatures(4).fit_transform(scores)
    theta = np.random.default_rng(1).normal(0, 0.05, terms.shape[1])
    near, logits = unscaled(scores, good, 4).expand(theta), terms @ theta
    p = 1 / (1 + np.exp(-logits))
    assert near.loss == pytest.approx(np.mean(np.logaddexp(0, logits) - good * logits), rel=1e-12)
    np.testing.assert_allclose(near.gradient, (p - good) @ terms / count, atol=1e-12)
    np.testing.assert_allclose(near.hessian, terms.T * (p * (1 - p)) @ terms / count, atol=1e-11)


@given(st.floats(-1e300, 1e300), st.sampled_from([1, 1_024]))
def test_no_logit_overflows(logit, count):
    logits = np.append(logit, np.zeros(count - 1))
    chips = pointwise(logits, np.ones(count, dtype=bool))
    assert chips.loss == pytest.approx(np.logaddexp(0, -logits).sum())
    assert -1 <= chips.residuals[0] <= 0 <= chips.curvatures[0] <= 0.25


def test_the_intercept_is_never_penalised():
    penalty, theta = Penalty.of(10, 0.25, 5), np.array([7.0, 1.0, -2.0])
    assert penalty.value(theta) == pytest.approx(2 * (0.75 / 2 * 5 + 0.25 * 3))
    assert penalty.gradient(theta).tolist() == [0, 1.5, -3]
    assert penalty.added_to(np.zeros((3, 3))).diagonal().tolist() == [0, 1.5, 1.5]
