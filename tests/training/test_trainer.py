import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from threadpoolctl import threadpool_limits

import chipqa
from chipqa.core.errors import InputError
from chipqa.model.decision import Reason
from chipqa.store import codec
from tests.training.chips import AUTO, ring, trained


def test_the_same_chips_and_options_give_the_same_version():
    scores, good, _ = ring(100)
    version = trained(scores, good, **AUTO).artifact.version
    with threadpool_limits(1):
        assert trained(scores.copy(), good, **AUTO).artifact.version == version
    assert trained(scores, good).artifact.version != version


def test_risk_is_measured_on_unseen_chips():
    random = np.random.default_rng(0)
    outcome = trained(random.normal(size=(80, 8)), random.random(80) < 0.5, regularization=1e-3)
    assert outcome.artifact.training.accuracy > 0.9
    assert outcome.artifact.evaluation.auc < 0.65
    assert "no skill" in outcome.objection


@pytest.mark.parametrize("count", [3_000, 250_000])
def test_stated_risk_is_the_risk_on_fresh_chips(count):
    artifact = trained(*ring(count)[:2], escape_cost=4.0, retest_band=0.1).artifact
    fresh, _, truth = ring(400_000, seed=1)
    decisions, stated = artifact.model.decide(fresh), artifact.evaluation
    assert artifact.threshold == 0.8
    assert decisions.probabilities[decisions.accepted].min() > 0.9
    assert (decisions.reasons == Reason.retest).any()
    for estimate, real in (
        (stated.escape_rate, np.average(decisions.accepted, weights=1 - truth)),
        (stated.overkill, np.average(~decisions.accepted, weights=truth)),
        (stated.dppm, 1e6 * (1 - truth[decisions.accepted]).mean()),
        (stated.reject_rate, 1 - decisions.accepted.mean()),
    ):
        assert abs(estimate.value - real) < 0.75 * (estimate.high - estimate.low)


def test_a_model_that_stops_no_bad_chip_is_held_back_until_escapes_are_priced():
    random = np.random.default_rng(0)
    scores = random.uniform(-1, 1, (4_000, 2))
    good = random.random(4_000) > 0.1 * (scores[:, 0] > 0.8)
    scores[np.flatnonzero(~good)[0]] = 9.91e37  # stopping this one is no skill
    assert "of the bad chips; raise the threshold" in trained(scores, good).objection
    assert trained(scores, good, escape_cost=100.0).objection is None


def test_a_model_that_accepts_nothing_is_held_back():
    assert (
        "of the good chips, so it would stop the line"
        in trained(*ring()[:2], threshold=0.999999).objection
    )


def test_one_bad_chip_is_too_few_to_check():
    outcome = trained(ring(50)[0], np.arange(50) > 0)
    assert outcome.artifact.evaluation is None
    assert "could not be checked" in outcome.objection


def test_the_sample_shows_rare_bad_chips_and_the_profiles_describe_all():
    scores, good, _ = ring(20_000, level=20)
    artifact = trained(scores, good).artifact
    assert len(artifact.sample.good) == 600
    assert artifact.sample.good.count(False) == min(150, (~good).sum())
    profile, column = artifact.profiles[1], scores[:, 1]
    assert (profile.mean, profile.std) == pytest.approx((column.mean(), column.std()))
    assert profile.good_median == np.median(column[good])


def test_too_many_terms_are_refused():
    with pytest.raises(InputError, match=r"1,947,792 terms.*2,000"):
        trained(*ring(20, 30)[:2], degree=6)


SCORES = st.sampled_from([0.0, 1.0, -1.0, 0.1, 3.3, 1e-300, 1e-12, 1e12, 1e37, 9.91e37, -1e300])


@settings(max_examples=40)
@given(
    arrays(float, st.tuples(st.integers(2, 14), st.integers(1, 3)), elements=SCORES),
    st.sampled_from([{}, {"degree": 5, "scale": "none"}, {"l1_ratio": 1.0}, {"degree": None}]),
)
def test_odd_tables_train_or_are_refused(scores, options):
    try:
        outcome = trained(scores, np.arange(len(scores)) % 3 > 0, **options)
    except InputError:
        return
    assert codec.decode(codec.encode(outcome.artifact)).version == outcome.artifact.version


@pytest.mark.parametrize("options", [{}, {"pat": 6}, {"dpat": 6}])
@pytest.mark.parametrize("share", [0.05, 0.15])
def test_a_coarse_test_whose_zero_is_noise_loses_no_good_chip(share, options):
    random = np.random.default_rng(1)
    vref, noise = random.normal(1.2, 0.02, 600), random.normal(0, 1e-6, 600)
    step = np.where(random.random(600) < share, random.choice([-0.9524, 0.9524], 600), noise)
    chips = pa.table({"vref": vref, "step": step, "passed": abs(vref - 1.2) < 0.025})
    model = chipqa.train(chips, tests=["vref", "step"], degree=2, regularization=0.01, **options)
    reasons = np.array(model.screen(chips)["reason"])
    assert set(reasons[abs(vref - 1.2) < 0.02]) == {"above_threshold"}
