import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss

from chipqa.core.errors import InputError
from chipqa.store.codec import decode, encode
from chipqa.training.options import Options
from chipqa.training.selection import evidence, select
from chipqa.training.selection.relevance import find_relevant
from tests.training.chips import AUTO, trained


def names(scores):
    return [str(test) for test in range(scores.shape[1])]


def predict(fit, scores):
    return expit(fit.features.terms(scores[:, list(map(int, fit.features.tests))]) @ fit.theta)


def labelled(logits):
    return np.random.default_rng(1).random(len(logits)) < expit(logits)


def normal(chips, tests):
    return np.random.default_rng(0).normal(size=(chips, tests))


def test_three_windows_are_found_among_more_tests_than_terms_are_allowed():
    scores = normal(900, 2_100)
    logits = 6 - 1.5 * (scores[:, [5, 70, 2_099]] ** 2).sum(axis=1)
    fit = select(names(scores), scores, labelled(logits), Options()).fit
    assert fit.features.tests == ("5", "70", "2099")
    assert np.abs(predict(fit, scores) - expit(logits)).mean() < 0.04
    with pytest.raises(InputError, match="2,101 terms"):
        select(names(scores), scores, labelled(logits), Options(degree=1))


@pytest.mark.slow
def test_a_rare_defect_off_a_tight_correlation_of_skewed_tests_is_found():
    levels = normal(6_000, 40)
    apart = levels[:, 1].copy()
    levels[:, 1] = levels[:, 0] + 0.05 * apart
    scores, good = np.exp(levels * np.linspace(1, 0.3, 40)), labelled(9 - 1.3 * apart**2)
    fit = select(names(scores), scores[:3_000], good[:3_000], Options()).fit
    assert {"0", "1"} <= set(fit.features.tests)
    assert len(fit.features.tests) < 5
    fresh, apart = predict(fit, scores[3_000:]), np.abs(apart[3_000:])
    assert fresh[apart > 3].mean() < 0.4
    assert fresh[apart < 1.5].mean() > 0.995


def test_a_product_of_two_independent_tests_is_found():
    scores = normal(1_500, 60)
    assert find_relevant(scores, labelled(2 + 2 * scores[:, 3] * scores[:, 40])).tests == (3, 40)


def test_noise_with_few_bad_chips_seldom_yields_a_test():
    found = [
        find_relevant(random.lognormal(size=(1_000, 40)), np.arange(1_000) >= 20).tests
        for random in map(np.random.default_rng, range(10))
    ]
    assert found.count(()) >= 7


def test_with_no_useful_test_the_fit_is_the_yield():
    # Each bad chip has nine good twins, so not even chance favours a test.
    scores, good = np.tile(normal(50, 30), (10, 1)), np.arange(500) >= 50
    fit = select(names(scores), scores, good, Options()).fit
    assert (fit.features.tests, fit.theta.tolist()) == ((), [pytest.approx(np.log(9))])


def test_many_weak_tests_are_all_fitted():
    scores = normal(1_000, 60)
    fit = select(names(scores), scores, labelled(0.25 * scores.sum(axis=1)), Options()).fit
    assert (len(fit.features.tests), fit.features.degree) == (60, 1)


@pytest.mark.slow
def test_a_curved_boundary_across_many_correlated_tests_gets_radial_terms():
    causes, random = normal(2_300, 5), np.random.default_rng(2)
    scores = causes @ random.normal(size=(5, 60)) + 1.5 * random.normal(size=(2_300, 60))
    logits = 5 + causes[:, 0] * 1.5 - (causes**2).sum(axis=1)
    good = labelled(logits)
    run = trained(scores[:300], good[:300], **AUTO)
    features = decode(encode(run.artifact)).model.regression.features
    assert (len(features.tests), len(set(features.lengths))) == (60, 1)
    ours = expit(run.artifact.model.regression.logits(scores[300:]))
    forest = RandomForestClassifier(random_state=0).fit(scores[:300], good[:300])
    assert log_loss(good[300:], ours) < log_loss(good[300:], forest.predict_proba(scores[300:]))


def test_named_tests_are_all_in_the_map_though_few_matter():
    scores = normal(500, 60)
    logits = 4 * (1.2 - np.abs(scores[:, 41]))
    fit = select(names(scores), scores, labelled(logits), Options(fits_all_tests=True)).fit
    assert list(fit.features.tests) == names(scores)
    assert np.abs(predict(fit, scores) - expit(logits)).mean() < 0.06


def test_a_fold_chooses_its_tests_afresh():
    scores = normal(400, 20)
    selection = select(names(scores), scores, labelled(3 * scores[:, 2]), Options())
    other = selection.refit(names(scores), scores, labelled(3 * scores[:, 9]))
    assert selection.repeats_search
    assert (selection.fit.features.tests, other.features.tests) == (("2",), ("9",))


@pytest.mark.slow
def test_a_test_that_spans_decades_gets_splines_and_the_yield_of_all_chips():
    level = normal(150_000, 1)
    scores, truth = np.exp(3 * level), expit(logits := 8 - 2.5 * level[:, 0])
    fit = select(["0"], scores, good := labelled(logits), Options()).fit
    assert fit.features.degree is None
    assert 1 - predict(fit, scores).mean() == pytest.approx(1 - good.mean(), rel=0.03)
    assert np.abs(predict(fit, scores) - truth)[truth < 0.9].mean() < 0.03


@settings(max_examples=12)
@given(st.integers(4, 60), st.integers(1, 16), st.integers(0, 999))
def test_awkward_tests_give_finite_probabilities(chips, tests, seed):
    random = np.random.default_rng(seed)
    x, good = random.normal(size=chips), np.arange(chips) >= random.integers(1, chips)
    kinds = x, -x, 0 * x + 3.3, x > 1, x.round(), 1e30 * x, 1e-30 * np.exp(9 * x), good, 1e9 + x
    scores = np.column_stack([kinds[kind] for kind in random.integers(9, size=tests)]) * 1.0
    fit = select(names(scores), scores, good, Options()).fit
    assert np.isfinite(predict(fit, scores)).all()
    assert np.isfinite(fit.covariance).all()


def test_the_gradient_of_the_evidence_is_that_of_finite_differences(monkeypatch):
    monkeypatch.setattr(evidence, "_TOLERANCE", 1e-18)
    levels = normal(80, 2)
    good, curves = labelled(2 - 2 * levels[:, 0] ** 2), np.hstack([levels, levels**2])
    cost = evidence.Evidence(curves, levels, levels[:9], good).cost
    point = np.linspace(-1, 1, 8)
    expected = approx_fprime(point, lambda x: cost(x)[0], 1e-5)
    assert cost(point)[1] == pytest.approx(expected, abs=2e-3)
