"""Holds for a wafer or a site that has moved within spec, and for the mix of grades."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chipqa
from chipqa.core.identity import Coded
from tests.wafer.wafers import failed, judged, trained, wafers, with_fields, write_datalog

BOWL, SITED = 3, 4


def found(chips, model=None):
    return [(h.cause, h.subject, h.site) for h in judged(chips, model or trained()).holds]


def on_site(chips, site="1"):
    return chips.identity["site"].where(site.__eq__) & chips.good


def graded(chips, share):
    lower = chips.good & (np.random.default_rng(0).random(len(chips)) < share)
    return replace(chips, bins=Coded.of(np.where(lower, "2", chips.bins.tolist()).tolist()))


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1_000), st.sampled_from([-1, 1]), st.floats(25, 500))
def test_a_wafer_that_has_moved_is_held_and_an_ordinary_one_is_not(seed, side, sigmas):
    chips = wafers(seed=seed, failing=0)
    chips.scores[:, 2] = np.random.default_rng(seed).lognormal(0, 0.4, len(chips))
    assert found(chips) == []
    chips.scores[:, BOWL] += side * sigmas * 11  # about its IQR over 1.35
    (hold,) = judged(chips, trained()).holds
    assert (hold.cause, hold.subject) == ("shift", "bowl")
    assert hold.count == pytest.approx(sigmas, 0.25)
    assert hold.medians[0] == pytest.approx(np.median(chips.scores[:, BOWL]), abs=3)


def test_tests_that_move_together_are_one_hold():
    chips = wafers()
    chips.scores[:, BOWL:] += 2_000, 9_000
    (hold,) = judged(chips, trained()).holds
    assert hold.message.startswith("Lot A, wafer 1: the median of sited is 90")
    assert hold.message.endswith(". The like holds for bowl.")


@pytest.mark.parametrize("screen", [{}, {"screen": 0.005}])
def test_a_site_that_is_stuck_within_the_usual_range(screen):
    chips = wafers()
    chips.scores[on_site(chips), BOWL] = 0
    (hold,) = (each for each in judged(chips, trained(**screen)).holds if each.cause == "shift")
    assert hold.message.startswith("Lot A, wafer 1: bowl is stuck at 0 on site 1, and usually")
    chips.scores[chips.good, BOWL] = 0
    assert ("shift", "bowl", None) in found(chips, trained(**screen))


def test_a_site_that_reads_apart_beyond_what_is_usual():
    chips = wafers()
    chips.scores[on_site(chips, "0"), SITED] -= 60
    assert found(chips) == [("shift", "sited", "0")]


def test_a_site_that_fails_too_many_on_a_wafer_of_ordinary_yield():
    chips = with_fields(wafers(radius=30, failing=0.01), site=None)
    sites = Coded.of(map(str, np.arange(len(chips)) % 16))
    chips = replace(chips, identity=chips.identity.with_fields(site=sites))
    chips.scores[:, SITED] = np.random.default_rng(0).normal(6, 1, len(chips))
    assert found(chips, trained(radius=30)) == []
    chips = failed(chips, np.flatnonzero(on_site(chips, "5"))[::6], test=0)
    assert found(chips, trained(radius=30)) == [("shift", None, "5")]


def test_a_retest_does_not_clear_a_sites_hold(tmp_path):
    chips = wafers(failing=0)
    dies = np.flatnonzero(on_site(chips))[::6]
    write_datalog(tmp_path / "first.csv", failed(chips, dies, test=0))
    write_datalog(tmp_path / "again.csv", chips.take(dies))
    screened = trained().screening(tmp_path)
    assert set(screened.table["decision"].to_pylist()) == {"accept"}
    (hold,) = (each for each in screened.holds if each.cause == "shift")
    assert "on site 1 before retests" in hold.message


def test_fails_that_are_all_retested_on_one_site_do_not_count_against_it(tmp_path):
    chips = wafers(failing=0)
    chips = failed(chips, dies := np.arange(0, len(chips), 25), test=0)
    write_datalog(tmp_path / "first.csv", chips)
    write_datalog(tmp_path / "again.csv", with_fields(chips.take(dies), site=lambda _: "7"))
    assert "shift" not in {hold.cause for hold in trained().screening(tmp_path).holds}


def test_a_site_of_few_dies_is_held_only_if_all_of_them_are_far_out():
    chips = wafers(failing=0)
    sites = Coded.of(map(str, np.arange(len(chips)) % 80))
    chips = replace(chips, identity=chips.identity.with_fields(site=sites))
    dies = np.flatnonzero(on_site(chips, "5"))
    chips.scores[dies[1:], BOWL] += 2_000
    assert found(chips) == []
    chips.scores[dies[0], BOWL] += 2_000
    assert found(chips) == [("shift", "bowl", "5")]


@pytest.mark.parametrize("share", [0.3, 0.45])
def test_a_wafer_of_which_part_has_moved(share):
    chips = wafers(failing=0)
    chips.scores[np.random.default_rng(0).random(len(chips)) < share, BOWL] += 2_000
    (hold,) = judged(chips, trained()).holds
    assert "a quarter of its dies have bowl at 20" in hold.message


def test_a_steady_offset_between_sites_hides_no_shift():
    chips = wafers()
    chips.scores[:, SITED] += 40  # its sites are 12 apart
    assert found(chips) == [("shift", "sited", None)]
    assert found(wafers().take(on_site(wafers())))[1:] == []  # but for being incomplete


def test_a_lot_of_low_yield_or_grade_in_training_sets_no_limit():
    past = wafers(tuple("PQR"), 3)
    first = past.identity["lot"].where("P".__eq__)
    model = chipqa.train(failed(past, np.flatnonzero(first)[::3], test=0))
    assert "lot P (3 wafers; its yield is far below" in model.artifact.training.notes[-1]
    assert ("yield", None, None) in found(wafers(failing=0.12), model)
    bins = Coded.of(np.where(first & past.good, "2", past.bins.tolist()).tolist())
    assert found(graded(wafers(), 1), chipqa.train(replace(past, bins=bins))) == [
        ("bin", "2", None)
    ]


def test_a_coarse_test_may_read_alike_on_a_whole_site():
    def coarse(chips):
        chips.scores[:, BOWL] = (0.4 * chips.scores[:, 2]).round().clip(max=2)
        return chips

    chips = coarse(wafers())
    chips.scores[:, BOWL] = 0
    assert found(chips, chipqa.train(coarse(wafers(tuple("PQR"), 2)))) == []


def test_the_mix_of_grades():
    model = chipqa.train(graded(wafers(tuple("PQR"), 3), 0.1))
    assert found(graded(wafers(), 0), model) == found(graded(wafers(), 0.25), model) == []
    assert found(graded(wafers(), 1), model) == [("bin", "2", None)]
    assert found(graded(wafers(), 0.5), model) == [("bin", "2", None)]
    assert found(graded(wafers(), 1)) == [("bin", "2", None)]  # training never saw the grade


def test_each_step_has_its_own_levels():
    def at(step, chips):
        chips.scores[:, BOWL] += 1_000 * (step == "hot")
        return with_fields(chips, datalog=lambda datalog: replace(datalog, step=step))

    past = wafers(tuple("PQRSTU"), failing=0)
    hot = past.identity["lot"].where("PQ".__contains__)
    past.scores[hot, BOWL] += 1_000
    (datalog,) = past.identity["datalog"].values
    steps = Coded([replace(datalog, step=step) for step in ("cold", "hot")], hot.astype(int))
    model = chipqa.train(replace(past, identity=past.identity.with_fields(datalog=steps)))
    assert not model._run.wafer.mavericks
    assert ("shift", "bowl", None) not in found(at("hot", wafers()), model)
    cold_as_hot = with_fields(wafers(), datalog=lambda datalog: replace(datalog, step="hot"))
    assert ("shift", "bowl", None) in found(cold_as_hot, model)


def test_a_wafer_that_had_moved_in_training_sets_no_limit_and_is_named():
    past = wafers(tuple("PQR"), 3)
    past.scores[: len(past) // 9, BOWL] += 2_000
    model = chipqa.train(past)
    assert "lot P, wafer 1 (bowl has shifted)" in model.artifact.training.notes[-1]
    assert found(past, model) == [("shift", "bowl", None)]


@pytest.mark.slow
@pytest.mark.parametrize("product", ["mosfet_lots", "mosfet_lots_2"])
def test_no_real_wafer_is_held_for_a_shift(public_data, product):
    lots = sorted((public_data / product).iterdir())
    for lot in lots:
        model = chipqa.train([each for each in lots if each != lot], accept=1)
        assert "shift" not in {hold.cause for hold in model.screening(lot).holds}
