import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from chipqa.training.options import Options
from chipqa.training.selection.choice import select
from chipqa.training.solvers.objective import FitError
from tests.artifacts import decide_one
from tests.training.chips import ring, trained


def course_chips(folder, name):
    rows = np.loadtxt(folder / name, delimiter=",")
    return rows[:, :2], rows[:, 2] == 1


def fitted(scores, good, degree, regularization, **options):
    names = ["t"] * scores.shape[1]
    return select(names, scores, good, Options(degree, regularization, **options)).fit


def test_every_reference_fit_is_met(public_data):
    scores, good = course_chips(public_data, "ex2data2.txt")
    reference = json.loads((public_data / "reference.json").read_text())
    for entry in reference["fits"]:
        options = {"regularization": entry["lambda"], "l1_ratio": entry["l1_ratio"]}
        artifact = trained(scores, good, degree=6, scale="none", **options).artifact
        assert artifact.training.cost == pytest.approx(entry["cost"], abs=1e-9)
        assert artifact.theta == pytest.approx(entry["theta"], abs=1e-7)
        assert np.count_nonzero(artifact.theta[1:]) == entry["nonzero_weights"]
        assert artifact.training.accuracy == entry["correct"] / 118


def test_gradient_descent_reaches_the_reference(public_data):
    scores, good = course_chips(public_data, "ex2data2.txt")
    entry = json.loads((public_data / "reference.json").read_text())["fits"][1]
    options = {"degree": 6, "regularization": 1.0, "scale": "none"}
    fit = trained(scores, good, solver="gd", alpha=1.0, iters=5_000, **options).selection.fit
    assert fit.theta == pytest.approx(entry["theta"], abs=1e-6)
    assert fit.history[0] == pytest.approx(np.log(2))
    assert max(np.diff(fit.history)) < 1e-15


def test_the_exam_scores(public_data):
    scores, good = course_chips(public_data, "ex2data1.txt")
    model = trained(scores, good, degree=1, regularization=0.0, scale="none").artifact.model
    assert model.regression.theta == pytest.approx([-25.1613, 0.2062, 0.2015], abs=1e-4)
    assert decide_one(model, [45.0, 85.0])[1] == pytest.approx(0.7763, abs=1e-4)
    assert trained(scores, good, degree=6, regularization=1.0).artifact.training.accuracy > 0.9


@pytest.mark.parametrize(
    ("count", "tests", "degree"), [(200, 4, 3), (40_000, 2, 4), (40_000, 3, 2)]
)
def test_theta_and_cost_match_scikit_learn(count, tests, degree):
    scores, good, _ = ring(count, tests)
    fit = fitted(scores, good, degree, 0.5)
    terms = fit.features.terms(scores)
    oracle = LogisticRegression(C=2, solver="newton-cholesky", tol=1e-12).fit(terms[:, 1:], good)
    theta = np.append(oracle.intercept_, oracle.coef_)
    assert fit.theta == pytest.approx(theta, abs=1e-6)
    losses = np.logaddexp(0, terms @ theta) - good * (terms @ theta)
    assert fit.cost == pytest.approx(losses.mean() + theta[1:] @ theta[1:] / 4 / count, abs=1e-12)


@given(
    st.integers(0, 999),
    st.integers(1, 6),
    st.floats(1e-3, 100),
    st.sampled_from([0, 0.3, 1]),
    st.sampled_from([np.exp, np.round, np.positive]),
)
def test_the_result_meets_the_conditions_for_a_minimum(seed, degree, strength, ratio, distort):
    scores, good, _ = ring(80, seed=seed)
    fit = fitted(distort(scores), good, degree, strength, l1_ratio=ratio)
    terms, weights = fit.features.terms(distort(scores)), fit.theta[1:]
    slope = (np.exp(-np.logaddexp(0, -terms @ fit.theta)) - good) @ terms
    pull = slope[1:] + strength * ((1 - ratio) * weights + ratio * np.sign(weights))
    assert abs(slope[0]) < 1e-6
    assert (np.abs(pull) <= strength * ratio * (weights == 0) + 1e-5).all()


@pytest.mark.parametrize("ratio", [0.0, 1.0])
def test_gradient_descent_agrees_with_newton(ratio):
    scores, good, _ = ring(100)
    options = {"regularization": 2.0, "l1_ratio": ratio}
    descent, newton = (trained(scores, good, solver=s, **options) for s in ("gd", "newton"))
    assert descent.artifact.theta == pytest.approx(newton.artifact.theta, abs=1e-6)
    assert np.count_nonzero(descent.artifact.theta) == np.count_nonzero(newton.artifact.theta)


@pytest.mark.parametrize(
    ("alpha", "iters", "words"),
    [(1e3, 200, "diverged"), (1e300, 200, "diverged"), (0.01, 20, "did not converge in 20")],
)
def test_a_failed_descent_is_an_error(alpha, iters, words):
    with pytest.raises(FitError, match=words):
        trained(*ring()[:2], solver="gd", alpha=alpha, iters=iters)


@pytest.mark.parametrize("solver", ["newton", "gd"])
def test_lambda_0_on_separable_chips_is_an_error(solver):
    scores = ring()[0]
    with pytest.raises(FitError, match="separable"):
        trained(scores, scores[:, 0] > 0, degree=1, regularization=0.0, solver=solver)


@pytest.mark.parametrize("count", [300, 40_000])
def test_lambda_0_on_partly_separable_chips_is_an_error(count):
    scores, good, _ = ring(count)
    scores[:, 1] = ~good & (scores[:, 1] > 1)  # a code that only bad chips have
    with pytest.raises(FitError, match="separable"):
        fitted(scores, good, 1, 0.0)


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_constant_and_duplicated_tests_change_no_probability_at_lambda_0(scale):
    scores, good, _ = ring()
    padded = np.column_stack([scores, scores[:, 0], np.full(len(good), 0.1)])
    options = Options(degree=2, regularization=0.0, scale=scale)
    plain, other = (select("abcd"[: x.shape[1]], x, good, options).fit for x in (scores, padded))
    logits = other.features.terms(padded) @ other.theta
    np.testing.assert_allclose(logits, plain.features.terms(scores) @ plain.theta, atol=1e-6)


@pytest.mark.parametrize("count", [3_000, 40_000])
def test_heavy_tails_at_a_high_degree_still_reach_the_minimum(count):
    random = np.random.default_rng(0)
    scores = random.standard_t(3, (count, 2))
    good = (scores**2).sum(axis=1) + random.logistic(size=count) < 4
    fit = fitted(scores, good, 8, 0.01)
    terms = fit.features.terms(scores)
    slope = (np.exp(-np.logaddexp(0, -terms @ fit.theta)) - good) @ terms
    assert np.abs(slope[1:] + 0.01 * fit.theta[1:]).max() < 1e-3


def test_unscaled_scores_that_overflow_are_an_error():
    scores, good, _ = ring()
    with pytest.raises(FitError, match="--scale auto"):
        fitted(scores * 1e30, good, 6, 1.0, scale="none")
