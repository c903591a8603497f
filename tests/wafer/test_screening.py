from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipqa
from chipqa.core.identity import Coded
from chipqa.core.verdicts import Verdicts
from chipqa.model.datalogs import decide_chips
from chipqa.model.decision import REASONS
from chipqa.store import codec
from chipqa.wafer.explanation import used_limits, whys
from chipqa.wafer.groups import groups_of, in_dies
from chipqa.wafer.measures.departures import _quartiles_around, quartiles
from chipqa.wafer.screening import Runs, screen
from tests.wafer.wafers import at, failed, judged, screened, trained, wafers, with_fields

AROUND = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]


def with_defects():
    """By place, the rule, reason and failed test that each should get."""
    chips = wafers(failing=0)
    chips.scores[at(chips, -5, 2), 2] *= 30
    chips.scores[at(chips, 9, 3), 3] -= 12  # at the edge, towards the wafer's median
    chips.scores[at(chips, 2, -6), 1] += 12  # about one sigma of the wafer
    chips.scores[at(chips, 0, 7), 4] += 10  # between the two sites' readings
    chips = failed(chips, [at(chips, x - 4, y - 4) for x, y in AROUND[:6]])
    return chips, {
        (-5, 2): ("dpat", "outlier", 2),
        (9, 3): ("nnr", "outlier", 3),
        (2, -6): ("multivariate", "outlier", -1),
        (0, 7): ("dpat", "outlier", 4),
        (-4, -4): ("gdbn", "bad_neighbourhood", -1),
    }


def test_each_rule_stops_its_defect():
    chips, expected = with_defects()
    screening = screened(chips)
    for place, (rule, reason, test) in expected.items():
        die = at(chips, *place)
        found, probability, failed_test = screening.decisions.of_chip(die)
        assert (screening.rules[die], REASONS[found], failed_test) == (rule, reason, test)
        assert np.isnan(probability)
    assert screening.rules.where("gdbn".__ne__).sum() == 4
    assert not screening.unscreened.any()


def test_an_unusual_combination_names_the_test_that_was_moved():
    chips = with_defects()[0]
    reason = whys(screened(chips))[at(chips, 2, -6)]
    assert (reason.rule, reason.tests[0]) == ("multivariate", "twin")
    assert "twin" in reason.message


def test_the_regressions_reject_names_the_test_in_which_returns_stood_out():
    past = wafers(tuple("PQRSTU"), 3, seed=1)
    returned = past.good & (np.random.default_rng(0).random(len(past)) < 0.01)
    past.scores[returned, 3] += 5
    later = Verdicts(past.good & ~returned, returned, "outcome", "good")
    model, chips = chipqa.train(replace(past, later=later), screen=0), wafers(failing=0)
    chips.scores[die := at(chips, 1, 1), 3] += 12
    reason = whys(screened(chips, model))[die]
    assert (reason.rule, reason.tests[0]) == ("regression", "bowl")
    assert " 0.000%" not in reason.message


def test_it_says_why():
    chips = with_defects()[0]
    screening, die = screened(chips), at(chips, -5, 2)
    reason, leak = whys(screening)[die], chips.scores[:, 2]
    assert (reason.rule, reason.test, reason.score) == ("dpat", "leak", leak[die])
    assert reason.wafer_median == np.median(leak[chips.good])
    around = [at(chips, x - 5, y + 2) for x, y in AROUND]
    assert reason.neighbours_median == pytest.approx(np.median(leak[around]))
    logs = np.log(leak[chips.good])
    assert reason.distance == pytest.approx((np.log(leak[die]) - np.median(logs)) / 0.4, rel=0.15)
    assert reason.distance > reason.cut > 3
    assert "6 of the 8 dies around it failed" in whys(screening)[at(chips, -4, -4)].message
    assert "what its other tests foretell" in whys(screening)[at(chips, 2, -6)].message
    assert at(chips, 0, 0) not in whys(screening)


@settings(max_examples=15)
@given(st.randoms(use_true_random=False), st.booleans(), st.integers(0, 2**16))
def test_neither_order_nor_other_wafers_matter(random, is_packaged, seed):
    chips, model = wafers(("A", "B"), seed=seed), trained(screen=0.2, dpat=3)
    chips = with_fields(chips, wafer=None, x=None, y=None) if is_packaged else chips
    whole = screened(chips, model)
    rows = np.random.default_rng(random.getrandbits(32)).permutation(len(chips) // 2)
    some = screened(chips.take(rows), model)
    assert some.rules.given.any()
    assert some.rules.tolist() == whole.rules.take(rows).tolist()
    assert some.bins.tolist() == whole.bins.take(rows).tolist()
    assert whys(whole).items() >= {(rows[at], why) for at, why in whys(some).items()}
    assert not (whole.decisions.accepted & chips.bad).any()


def test_chips_from_requests_get_the_same_and_their_decisions_are_left_alone():
    chips, artifact = with_defects()[0], trained(screen=0.005).artifact
    decided = decide_chips(artifact.model, chips)
    stored = codec.decode(codec.encode(artifact))
    logged = screen(
        Runs(stored.model, stored.wafer_step, with_fields(chips, datalog=None), decided)
    )
    assert logged.rules.tolist() == screened(chips).rules.tolist()
    assert decided.accepted.tolist() == chips.good.tolist()


@pytest.mark.parametrize("step", [2, 10, 1234.5])
def test_coordinates_may_count_in_any_step(step):
    chips = with_defects()[0]
    spread = with_fields(chips, x=lambda x: round(x * step) + 7, y=lambda y: round(y * step))
    assert screened(spread).rules.tolist() == screened(chips).rules.tolist()


def test_missing_lines_stay_gaps():
    assert in_dies(np.array([8.0, 0, 2, 4, 10, 12])).tolist() == [4, 0, 1, 2, 5, 6]
    assert in_dies(np.array([1.0, 5])).tolist() == [0, 4]


@pytest.mark.parametrize("kept", ["reticle gaps", "a third"])
def test_part_of_a_wafer(kept):
    chips = with_defects()[0]
    x = chips.identity["x"].numbers()
    chips = chips.take(x % 4 != 0 if kept == "reticle gaps" else x > 2)
    screening = screened(chips)
    assert screening.rules[at(chips, 9, 3)] == "nnr"
    assert screening.rules.given.sum() <= 5


def test_undatalogged_dies_are_counted_and_keep_the_testers_word():
    chips = with_defects()[0]
    unmeasured = (chips.identity["x"].numbers() + chips.identity["y"].numbers()) % 2 == 1
    chips.scores[unmeasured] = np.nan
    screening = screened(chips)
    assert screening.rules[at(chips, 9, 3)] == "nnr"
    trusted = unmeasured & chips.good & ~screening.rules.where("gdbn".__eq__)
    assert screening.unscreened.tolist() == trusted.tolist()
    assert screening.decisions.accepted[trusted].all()
    assert judged(chips).holds == []


def test_wild_readings_hide_nothing():
    chips = with_defects()[0]
    specs = [replace(test, low_limit=None, high_limit=None) for test in chips.tests]
    artifact, die = trained(screen=0.005).artifact, at(chips, 8, 3)
    decided = decide_chips(artifact.model, chips)
    chips.scores[die] = -8e37
    screening = screen(
        Runs(artifact.model, artifact.wafer_step, replace(chips, tests=specs), decided)
    )
    assert (screening.rules[die], screening.rules[at(chips, 9, 3)]) == ("dpat", "nnr")
    assert screening.rules.where("gdbn".__ne__).sum() == 5


def test_plain_dpat_is_aec_q001():
    chips = wafers(count=2, seed=5)
    screening = screened(chips, trained(dpat=2.5, pat_tests=("leak", "twin")))
    expected, limits = np.zeros(len(chips), bool), {}
    for wafer in "12":
        own = chips.good & (np.array(chips.identity["wafer"].tolist()) == wafer)
        for test in (1, 2):
            first, median, third = np.percentile(chips.scores[own, test], [25, 50, 75])
            reach = 2.5 * (third - first) / 1.35
            expected |= own & (np.abs(chips.scores[:, test] - median) > reach)
            limits[wafer, chips.tests[test].name] = pytest.approx((median - reach, median + reach))
    assert expected.sum() > 10
    assert screening.rules.given.tolist() == expected.tolist()
    assert {
        (row.group.unit.wafer, row.test): (row.low, row.high) for row in used_limits(screening.runs)
    } == limits


def test_exported_limits_are_those_that_rejected():
    chips = wafers(seed=3)
    chips.scores[::9, 2] *= np.linspace(1, 8, len(chips.scores[::9]))
    screening, expected = screened(chips), np.zeros(len(chips), bool)
    for row in used_limits(screening.runs):
        scores = chips.scores[:, [test.name for test in chips.tests].index(row.test)]
        own = chips.good & (np.array(chips.identity["site"].tolist()) == row.site)
        expected |= own & ((scores < row.low) | (scores > row.high))
    assert expected.sum() > 3
    assert screening.rules.where("dpat".__eq__).tolist() == expected.tolist()


def test_a_model_with_no_screen_rejects_nothing_more():
    chips = with_defects()[0]
    screening = screened(chips, trained())
    assert screening.decisions.accepted.tolist() == chips.good.tolist()
    assert not screening.unscreened.any()


def test_no_chips():
    judgement = judged(wafers().take(slice(0)))
    assert (judgement.holds, judgement.screenings[0].bins.tolist()) == ([], [])


def test_groups():
    def names(chips):
        return [(str(group), bool(group.placed.any())) for group in groups_of(chips)]

    chips = wafers(count=2, radius=3)
    assert names(chips) == [("lot A, wafer 1", True), ("lot A, wafer 2", True)]
    assert names(with_fields(chips, wafer=None)) == [("lot A", False)]  # each place comes twice
    one = chips.take(slice(len(chips) // 2))
    assert names(with_fields(one, wafer=None)) == [("lot A, file sort.csv", True)]
    assert names(with_fields(chips, lot=None, wafer=None, x=None)) == [("file sort.csv", False)]
    respelt = Coded.of(["1", "01"] * len(one)).take(slice(len(one)))
    assert len(names(replace(one, identity=one.identity.with_fields(wafer=respelt)))) == 1


@given(st.integers(0, 2**16))
def test_quartiles_of_neighbours(seed):
    random = np.random.default_rng(seed)
    readings = random.integers(0, 9, (3, 40)).astype(float)
    readings[0, :4] = np.nan
    neighbours = np.array([random.choice(np.arange(-1, 40), 8, False) for _ in range(40)])
    near = np.pad(readings, [(0, 0), (0, 1)], constant_values=np.nan)[:, neighbours]
    expected = np.nanpercentile(near, [25, 50, 75], axis=-1)
    np.testing.assert_allclose(quartiles(near), expected)
    np.testing.assert_allclose(_quartiles_around(readings, neighbours)[..., 4:], expected[..., 4:])
