import numpy as np
import pytest
from scipy.special import expit
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold

from chipqa.training.evaluation.risk import log_loss
from chipqa.training.options import Options
from chipqa.training.selection.candidates import linear, of_degree
from chipqa.training.selection.choice import select
from chipqa.training.selection.fitting import fit
from chipqa.training.selection.search import criterion
from chipqa.training.solvers.newton import newton
from chipqa.training.solvers.objective import Penalty
from tests.training.chips import ring


def chosen(scores, good, **options):
    return select(
        [str(test) for test in range(scores.shape[1])], scores, good, Options(**options)
    ).fit


def predict(fit, scores):
    return expit(fit.features.terms(scores[:, list(map(int, fit.features.tests))]) @ fit.theta)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "header", "splitter", "target"),
    [
        (
            "ex2data2.txt",
            0,
            RepeatedStratifiedKFold(n_splits=10, n_repeats=3, random_state=0),
            0.406,
        ),
        ("esl_mixture.txt", 1, StratifiedKFold(5, shuffle=True, random_state=0), 0.51),
    ],
)
def test_cross_validated_log_loss(public_data, name, header, splitter, target):
    rows = np.loadtxt(public_data / name, delimiter=",", skiprows=header)
    scores, good = rows[:, :2], rows[:, 2] == 1
    losses = [
        log_loss(predict(chosen(scores[seen], good[seen]), scores[unseen]), good[unseen])
        for seen, unseen in splitter.split(scores, good)
    ]
    assert np.mean(losses) < target


def test_ripleys_test_set(public_data):
    seen, unseen = (np.loadtxt(public_data / f"synth.{end}", skiprows=1) for end in ("tr", "te"))
    probabilities = predict(chosen(seen[:, :2], seen[:, 2] == 1), unseen[:, :2])
    assert log_loss(probabilities, unseen[:, 2] == 1) < 0.243


@pytest.mark.parametrize(
    ("count", "tests"),
    [(800, 1), (800, 2), (800, 4), (500, 30), pytest.param(40_000, 2, marks=pytest.mark.slow)],
)
def test_the_search_comes_near_the_truth(count, tests):
    best = chosen(*ring(count, tests)[:2])
    fresh, _, truth = ring(3_000, tests, seed=1)
    assert np.abs(predict(best, fresh) - truth).mean() < 0.045


def test_a_straight_boundary_gets_degree_1():
    random = np.random.default_rng(0)
    scores = random.normal(size=(1_000, 2))
    assert chosen(scores, random.random(1_000) < expit(scores @ [2, -1])).features.degree == 1


@pytest.mark.parametrize(
    "options",
    [{"degree": 4}, {"regularization": 0.5}, {"regularization": 0.0}, {"l1_ratio": 1.0}],
)
def test_with_anything_fixed_the_result_is_a_plain_fit(options):
    scores, good, _ = ring()
    best = chosen(scores, good, **options)
    settings = {"degree": best.features.degree, "regularization": best.regularization}
    assert settings["degree"] > 1
    assert settings | options == options | settings
    assert chosen(scores, good, **options | settings).theta.tolist() == best.theta.tolist()


@pytest.mark.parametrize("options", [{"degree": 6, "regularization": 0.1}, {}])
def test_units_and_offsets_change_no_probability(options):
    scores, good, _ = ring(120)
    plain_units, other_units = (
        predict(chosen(x, good, **options), x)
        for x in (scores, scores * [1e-12, 1e6] + [3e-11, -4e8])
    )
    np.testing.assert_allclose(other_units, plain_units, atol=1e-8)


def test_leave_one_out_is_near_the_real_thing():
    scores, good, _ = ring(150)
    candidate, exact = of_degree(linear("01", scores, (0, 1)), 2), 0.0
    for chip in range(150):
        rest = np.arange(150) != chip
        p = predict(fit(candidate, scores[rest], good[rest], 0.0), scores[~rest])
        exact += log_loss(p, good[~rest])
    loss = candidate.loss(scores, good)
    assert -criterion(loss, Penalty(0), newton(loss, Penalty(0))) == pytest.approx(exact, rel=0.02)


def test_the_searchs_fit_has_the_cost_and_a_covariance_of_its_own_theta():
    scores, good, _ = ring(100)
    selection = select("ab", scores, good, Options())
    best = selection.fit
    logits = best.features.terms(scores) @ best.theta
    summed = (np.logaddexp(0, logits) - good * logits).sum()
    assert 100 * best.cost == pytest.approx(
        summed + best.regularization * sum(best.theta[1:] ** 2) / 2
    )
    assert np.linalg.eigvalsh(best.covariance).min() > -1e-9


def test_the_covariance_is_the_spread_of_theta_over_fresh_samples():
    fits = [
        chosen(*ring(1_500, seed=seed)[:2], degree=2, regularization=0.0, scale="none")
        for seed in range(150)
    ]
    stated = np.mean([each.covariance.diagonal() for each in fits], axis=0) ** 0.5
    assert np.std([each.theta for each in fits], axis=0) == pytest.approx(stated, rel=0.2)
