"""Models trained for real, and lines replayed against them."""

from dataclasses import replace

import numpy as np
import pytest

from chipqa.files.options import Expected
from chipqa.files.reading import read_to_decide, read_to_train
from chipqa.log.query import to_datetime
from chipqa.monitoring.alarms import Monitor, _told_apart
from chipqa.training.options import Options
from chipqa.training.simulation import simulated_lot, training_chips
from chipqa.training.trainer import train
from tests.files.samples import to_train
from tests.training.chips import chips_of, stop_on_fail

VREF = 12  # among the simulated tests


def monitor_of(artifact, scores):
    """The chips are decided a second apart."""
    monitor, times = Monitor(artifact), 10**9 * np.arange(len(scores))
    monitor.add(scores[::-1], ~artifact.model.decide(scores[::-1]).accepted, times[::-1])
    return monitor


def alarms(artifact, scores):
    """The drifted tests, and `reject_rate`."""
    return {alarm.test or alarm.kind for alarm in monitor_of(artifact, scores).alarms()}


def alarms_along(artifact, scores, step):
    ends = range(len(scores), 0, -step)
    runs = (scores[max(0, end - last) : end] for end in ends for last in (100, 1_000, end))
    return set().union(*(alarms(artifact, run) for run in runs))


def shifted(artifact, scores, test, deviations):
    return scores + deviations * artifact.profiles[test].std * (np.arange(scores.shape[1]) == test)


def losing(scores, every):
    """One chip in `every` fails the first test."""
    scores = scores.copy()
    scores[::every, 0] = 99.0
    return scores


@pytest.fixture(scope="module")
def sorted_lots():
    lots = [simulated_lot(number, wafers=2) for number in range(1, 6)]
    return replace(training_chips(lots), later=None)


@pytest.fixture(scope="module")
def line():
    return simulated_lot(6, wafers=3).scores


def test_wafers_may_differ_as_they_did_in_training(sorted_lots, line):
    artifact = train(sorted_lots, Options()).artifact
    assert alarms_along(artifact, line, 300) == set()
    assert alarms(artifact, np.r_[line, shifted(artifact, line[:100], VREF, 2)]) == {"vref"}
    assert "reject_rate" in alarms(artifact, np.r_[line, losing(line[:100], 4)])


@pytest.mark.parametrize("bad_chips_last", [False, True])
def test_extra_bad_chips_in_training_neither_raise_alarms_nor_hide_a_loss(
    sorted_lots, line, bad_chips_last
):
    rows = np.flatnonzero(~sorted_lots.good | (np.arange(len(sorted_lots.good)) % 10 == 0))
    rows = sorted(rows, key=lambda row: bad_chips_last and not sorted_lots.good[row])
    artifact = train(sorted_lots.take(rows), Options()).artifact
    assert artifact.baseline.reject_rate > 0.3
    assert alarms_along(artifact, line, 300) == set()
    assert "reject_rate" in alarms(artifact, np.r_[line, losing(line[:100], 4)])


def test_a_line_that_suddenly_rejects_nothing(sorted_lots):
    chips = sorted_lots.take(np.arange(1_000))
    chips = chips_of(losing(chips.scores, 2), chips.good & (np.arange(1_000) % 2 > 0), chips.tests)
    artifact, good = train(chips, Options()).artifact, chips.scores[chips.good]
    assert "reject_rate" in alarms(artifact, np.r_[chips.scores, good[:100]])


def test_an_artifact_with_no_baseline_is_judged_by_its_sample(sorted_lots):
    chips = sorted_lots.take(np.random.default_rng(0).permutation(len(sorted_lots.good)))
    artifact = train(chips.take(np.arange(2_000)), Options()).artifact
    artifact, line = artifact.model_copy(update={"baseline": None}), chips.scores[-1_000:]
    assert alarms_along(artifact, line, 300) == set()
    assert alarms(artifact, np.r_[line, shifted(artifact, line[:100], VREF, 1)]) == {"vref"}
    assert "reject_rate" in alarms(artifact, np.r_[line, losing(line[:100], 4)])


def test_a_far_shift_is_stated_in_full_and_one_gross_reading_is_none(sorted_lots, line):
    artifact = train(sorted_lots, Options()).artifact
    usual = monitor_of(artifact, line).shifts()[VREF]
    monitor = monitor_of(artifact, np.r_[line[:-100], shifted(artifact, line[-100:], VREF, 21)])
    alarm, shift = next(a for a in monitor.alarms() if a.test), monitor.shifts()[VREF]
    assert shift.recent_shift == pytest.approx(usual.recent_shift + 21, abs=0.1)
    assert f"{shift.recent_shift:+.2f} standard deviations over the last 100" in alarm.message
    assert (alarm.chips, alarm.since) == (100, to_datetime(10**9 * (len(line) - 100)))
    assert alarm.until == to_datetime(10**9 * (len(line) - 1))
    gross = monitor_of(artifact, np.r_[line, shifted(artifact, line[:1], VREF, 1e6)])
    assert gross.shifts()[VREF].shift == pytest.approx(usual.shift, abs=0.01)


@pytest.mark.parametrize("earlier", [-3, -0.6, 3])
def test_a_drift_alarm_and_its_shift_agree_in_sign(sorted_lots, line, earlier):
    artifact = train(sorted_lots, Options()).artifact
    runs = shifted(artifact, line[:900], VREF, earlier), shifted(artifact, line[:100], VREF, 3)
    monitor = monitor_of(artifact, np.concatenate(runs))
    assert "vref has moved by +" in next(a for a in monitor.alarms() if a.test).message
    shift = monitor.shifts()[VREF]
    assert (shift.shift > 0, shift.chips) == (True, 100 if earlier < 0 else 1_000)


def test_one_bad_wafer_in_training_does_not_excuse_the_next():
    scores, _, tests = stop_on_fail(6_000, 1)
    scores[:40] = 9
    chips = chips_of(
        scores, abs(scores[:, 0]) < 2.3, tests, {"wafer": [f"W{n // 200}" for n in range(6_000)]}
    )
    artifact, fresh = train(chips, Options()).artifact, stop_on_fail(400, 1, seed=1)[0]
    assert "reject_rate" not in alarms(artifact, fresh)
    assert "reject_rate" in alarms(artifact, np.r_[fresh[:200], losing(fresh[200:], 10)])


@pytest.mark.slow
def test_a_tenth_more_of_a_real_wafer_is_seen_although_its_retests_come_last(public_data):
    chips = to_train([public_data / "lot2.stdf.gz"])
    artifact, wafer = (
        train(read_to_train([public_data / "lot2.stdf.gz"]), Options()).artifact,
        chips.scores,
    )
    assert max(point.high_limit for point in monitor_of(artifact, wafer).chart()[1:-1]) < 0.15
    for order in (wafer, wafer[::-1], *map(np.random.default_rng(0).permutation, [wafer] * 5)):
        assert "reject_rate" not in alarms(artifact, order)
        assert "reject_rate" in alarms(artifact, losing(order, 10))
        assert "reject_rate" in alarms(artifact, np.r_[order, losing(order, 10)][-1_000:])


@pytest.mark.slow
def test_a_real_wafer_against_its_own_model(public_data):
    files = [public_data / "lot2.stdf.gz"]
    artifact, measured = train(read_to_train(files), Options()).artifact, to_train(files).scores
    every_die = read_to_decide(files, Expected.by(artifact)).scores[:, : len(artifact.tests)]
    for scores in (measured, every_die, np.r_[every_die, every_die]):
        assert alarms_along(artifact, scores, 170) == set()
    assert alarms(artifact, np.r_[measured, shifted(artifact, measured[:100], 0, 2)]) == {"1000"}
    assert "reject_rate" in alarms(artifact, losing(measured[:200], 3))
    assert alarms(artifact, np.r_[every_die, np.nan * measured[:100]]) == {"reject_rate"}


@pytest.mark.slow
def test_each_real_wafer_against_a_model_of_the_others(public_data, tmp_path):
    (limits := tmp_path / "limits.csv").write_text("test,low,high\nDELTABV,-10,50\n")
    files = sorted(public_data.glob("mosfet_probe/*.txt"))
    chips = to_train(files, accept="1", limits=limits)
    wafers = chips.identity.numbered_by("datalog")
    for wafer in range(25):
        artifact = train(chips.take(np.flatnonzero(wafers != wafer)), Options()).artifact
        scores = chips.scores[wafers == wafer]
        assert alarms(artifact, scores) == set()
        vth = artifact.model.tests.index("VTH")
        assert "VTH" in alarms(artifact, shifted(artifact, scores, vth, 2))


def test_a_reject_rate_is_not_rounded_onto_the_limit_that_it_broke():
    assert _told_apart(0.05004, 0.0, 0.05) == ["5.004%", "0.000%", "5.000%"]
    assert _told_apart(0.2, 0.05) == ["20.0%", "5.0%"]
