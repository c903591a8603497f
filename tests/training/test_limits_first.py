"""Training where the tester's limits come first."""

from dataclasses import replace
from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.chips import Reading
from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.core.verdicts import Verdicts
from chipqa.files.reading import read_to_train
from chipqa.model.datalogs import decide_chips
from chipqa.training.options import Options
from chipqa.training.summary import remarks
from chipqa.training.trainer import train
from tests.training.chips import AUTO, chips_of, ring, stop_on_fail, summary_of, trained, why

ACCEPT = "above_threshold", None


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 12))
def test_limits_that_explain_every_verdict_are_the_model(seed, tests):
    run = trained(*stop_on_fail(400, tests, seed), **AUTO)
    fresh, good, _ = stop_on_fail(500, tests, seed + 1)
    assert run.artifact.model.decide(fresh).accepted.tolist() == good.tolist()
    assert (run.artifact.feature_map.tests, run.objection) == ((), None)
    assert run.artifact.evaluation.overkill.value == 0
    assert "only its limits" in remarks(run.artifact, run)[0]


@pytest.mark.parametrize(
    "option", [{"threshold": 0.999999}, {"escape_cost": 1e5}, {"retest_band": 0.4999}]
)
def test_no_threshold_makes_limits_reject_a_chip_in_spec(option):
    model = trained(*stop_on_fail(), **AUTO, **option).artifact.model
    assert why(model, 0, 2.3, -2.3, 1) == ACCEPT


def test_an_escape_rate_that_the_limits_cannot_keep_is_refused():
    scores, good, tests = stop_on_fail()
    assert 29 <= (~good).sum() < 59  # what 10% and 5% take
    assert trained(scores, good, tests, **AUTO, max_escape_rate=0.1).objection is None
    with pytest.raises(InputError, match=r"0\.05 cannot be kept.*59 bad chips"):
        trained(scores, good, tests, **AUTO, max_escape_rate=0.05)


def test_a_fit_without_skill_gives_way_to_the_limits_unless_it_is_asked_for():
    scores, good, tests = stop_on_fail(600, 2, limit=2.0)
    good[np.flatnonzero(good)[:20]] = False
    run = trained(scores, good, tests, **AUTO)
    assert (run.selection, run.objection) == (None, None)
    assert run.artifact.evaluation.escape_rate.value == pytest.approx(20 / (~good).sum())
    assert trained(scores, good, tests).artifact.feature_map.tests == (
        "test1",
        "test2",
    )


def test_the_regression_is_fitted_to_the_chips_in_spec():
    scores, good, _ = ring()
    tests = [TestSpec("a", None, -1.9, 1.9), TestSpec("b")]
    in_spec = np.abs(scores[:, 0]) <= 1.9
    whole = trained(scores, good & in_spec, tests).artifact
    assert whole.theta == trained(scores[in_spec], good[in_spec]).artifact.theta
    assert whole.training.chips == whole.evaluation.good + whole.evaluation.bad == 300


def test_good_chips_alone_train_given_limits_or_pat():
    scores, good, tests = stop_on_fail()
    for specs, options in ((tests, {}), (None, {"pat": 6.0})):
        run = trained(scores[good], good[good], specs, **AUTO, **options)
        assert run.artifact.evaluation.escape_rate is None
        assert len(run.objections) == len(options)  # part average limits want six lots
        assert why(run.artifact.model, 0, 7, 0, 0)[1] == "test2"
    with pytest.raises(InputError, match="no chip is bad"):
        trained(scores[good], good[good], **AUTO)


def test_a_test_that_some_good_chips_skip_is_held_to_its_limits_when_sent():
    scores, good, tests = stop_on_fail()
    scores[np.flatnonzero(good)[:3], 2] = nan  # under 1%
    scores[np.flatnonzero(good)[::3], 3] = nan
    model = trained(scores, good, tests, **AUTO).artifact.model
    assert model.required == ("test1", "test2", "test3")
    assert why(model, 0, 0, 0, nan) == ACCEPT
    assert why(model, 0, 0, 0, 3) == ("out_of_spec", "test4")
    assert why(model, 0, 0, nan, 0) == ("no_measurement", "test3")


def test_named_tests_are_fitted_and_required_and_the_others_keep_their_limits():
    scores, good, _ = ring(tests=3)
    tests = [TestSpec("a"), TestSpec("b"), TestSpec("c", high_limit=9)]
    model = train(chips_of(scores, good, tests, named=("a", "b")), Options(2, 0.1)).artifact.model
    assert model.required == model.regression.tests == ("a", "b")
    assert why(model, 0, 0, nan) == ACCEPT
    assert why(model, 0, 0, 10) == ("out_of_spec", "c")


def test_without_limits_a_test_that_no_bad_chip_reached_is_required_but_not_fitted():
    scores = ring()[0]
    good = np.abs(scores[:, 0]) < 1.5
    scores[~good, 1] = nan
    run = trained(scores, good)
    assert (run.artifact.model.required, run.objection) == (("test1", "test2"), None)
    assert run.artifact.feature_map.tests == ("test1",)
    with pytest.raises(InputError, match=r"bad chips has a score for test2"):
        train(chips_of(scores, good, named=("test1", "test2")), Options(2, 0.1))


@pytest.mark.slow
def test_scattered_gaps_cost_only_what_the_fitted_tests_lack():
    def gappy(count, seed):
        scores, good, _ = ring(count, 40, seed)
        scores[np.random.default_rng(seed + 1).random(scores.shape) < 0.008] = nan
        return scores, good

    artifact = trained(*gappy(1_500, 0), **AUTO).artifact
    assert {"test1", "test2"} <= set(artifact.model.required) == set(artifact.feature_map.tests)
    fresh, good = gappy(20_000, 7)
    overkill = 1 - artifact.model.decide(fresh).accepted[good].mean()
    assert artifact.evaluation.overkill.low < overkill < artifact.evaluation.overkill.high < 0.15


@pytest.mark.parametrize("limit", [None, 9.0])
def test_a_gappy_test_that_tells_the_label_is_fitted_and_its_gaps_are_counted(limit):
    scores, good, _ = ring()
    scores[::15, 1] = nan
    tests = [TestSpec(name, high_limit=limit) for name in ("test1", "test2")]
    artifact = trained(scores, good, tests).artifact
    assert artifact.feature_map.tests == (
        "test1",
        "test2",
    )
    assert artifact.evaluation.overkill.value > np.isnan(scores[good, 1]).mean()


def test_a_limit_that_good_chips_break_is_named_and_holds_the_version_back():
    scores, good, tests = stop_on_fail()
    count = (scores[good, 1] < -1.5).sum()
    chips = chips_of(scores, good, [tests[0], replace(tests[1], low_limit=-1.5), *tests[2:]])
    run = train(chips, Options())
    assert f"the low limit -1.5 of test2 ({count} of {good.sum()})" in run.objection
    run = train(replace(chips, reading=Reading(settled=frozenset({("test2", "low")}))), Options())
    assert run.objection is None
    assert f"the low limit -1.5 of test2 ({count} chips)" in remarks(run.artifact, run)[0]


def test_limits_that_let_most_bad_chips_through_are_held_back():
    scores, good, tests = stop_on_fail(100, 1, limit=9)
    good[:5] = False
    assert "accepts 100.0% of the bad chips" in trained(scores, good, tests, **AUTO).objection


def test_over_range_is_good_only_where_good_chips_read_it():
    scores, good, _ = stop_on_fail(tests=2)
    scores[::3, 1] = 9.9e37
    tests = [TestSpec("vref", low_limit=-2.3), TestSpec("r_iso", low_limit=-2.3)]
    model = trained(scores[good], good[good], tests, **AUTO).artifact.model
    assert why(model, 0, 9.9e37) == why(model, 0, np.float32(9.9e37)) == ACCEPT
    assert why(model, 0, 9.91e37) == ("out_of_range", "r_iso")
    assert why(model, 9.9e37, 0) == ("out_of_range", "vref")


def test_the_ranking_counts_catches_and_shares_out_the_fits_gain():
    scores, good, _ = ring(600, 4)
    caught = scores[:, 3] > 1.5
    tests = [TestSpec("a"), TestSpec("b"), TestSpec("idle"), TestSpec("d", high_limit=1.5)]
    ranking = trained(scores, good & ~caught, tests).artifact.ranking
    by_test = {rank.test: rank for rank in ranking}
    assert (ranking[-1].test, by_test["d"].caught) == ("idle", caught.sum())
    assert min(by_test["a"].gain, by_test["b"].gain) > 20 * by_test["idle"].gain
    every = scores[:, 3]
    assert by_test["d"].cpk == pytest.approx((1.5 - every.mean()) / 3 / every.std(ddof=1))
    assert by_test["d"].cpk_side == "high"


def test_removing_the_tests_that_catch_failures_does_not_look_free():
    scores, good, tests = stop_on_fail(2_000)
    of_removed = int((np.abs(scores[:, :3]) > 2.3).sum())
    excluded = frozenset((test.name, "low") for test in tests[:3])
    run = train(chips_of(scores[:, 3:], good, tests[3:], settled=excluded), Options())
    assert run.unmeasured == run.artifact.evaluation.unexplained == of_removed
    of_removed -= int((np.abs(scores[:, 0]) > 2.3).sum())
    run = trained(scores[:, ::3], good, tests[::3], **AUTO)
    stated = run.artifact.evaluation
    assert (stated.escape_rate.value, stated.unexplained) == (0, of_removed)
    assert f"Unexplained {of_removed} bad chips break no limit" in summary_of(run)
    assert "Only the tester stops them" in summary_of(run)
    whole = trained(scores, good, tests, **AUTO)
    assert whole.artifact.evaluation.unexplained == 0
    assert "Unexplained" not in summary_of(whole)


def test_limits_alone_promise_no_escape_rate():
    run = trained(*stop_on_fail(2_000), **AUTO)
    summary, promised = summary_of(run), run.artifact.promised
    assert f"agree with the tester: it rejects the {promised.bad} chips that failed" in summary
    assert "Escape rate" not in summary
    assert "DPPM" not in summary
    assert (promised.escape_rate, promised.dppm) == (None, None)


def test_overkill_counts_the_good_dies_that_are_lost_for_having_no_scores(public_data):
    chips = read_to_train([public_data / "lot2.stdf.gz"])
    run = train(chips, Options(pat=6.0))
    lost = 1 - decide_chips(run.artifact.model, chips).accepted[chips.good].mean()
    stated = run.artifact.evaluation
    assert stated.on_the_line(stated.overkill).value == pytest.approx(lost, abs=0.015)
    assert "Overkill 53.9% of good chips" in summary_of(run)
    assert "the line loses 53.9%" in run.objection


def test_a_failure_on_an_alarm_belongs_to_its_test(public_data):
    artifact = train(read_to_train([public_data / "lot2.stdf.gz"]), Options()).artifact
    assert sum(rank.caught for rank in artifact.ranking) == artifact.evaluation.bad == 30
    assert artifact.evaluation.unexplained == 0


@pytest.mark.parametrize("option", [{"screen": 0.0}, {"screen": 0.005}, {"dpat": 6.0}])
def test_a_screen_needs_no_limits_and_no_skill_of_the_chip_step(option):
    scores = ring(400)[0]
    for bad in (0, 2, 30):
        chips = chips_of(scores, np.arange(400) >= bad)
        run = train(
            replace(chips, label=Verdicts.unknown(400), later=chips.label), Options(**option)
        )
        assert run.objections == run.wafer.objections


def test_too_many_tests_are_refused():
    with pytest.raises(InputError, match="5,001 tests, and the limit is 5,000"):
        trained(*ring(4, 5_001)[:2], **AUTO)


def test_bad_chips_that_only_the_removed_tests_measured_are_named():
    scores, good = ring(100)[:2]
    scores[~good] = np.nan
    with pytest.raises(InputError, match=rf"none of the {(~good).sum()} bad chips has a score"):
        trained(scores, good, **AUTO)
