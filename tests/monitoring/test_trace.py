import csv
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import chipqa
from chipqa.core.errors import InputError
from chipqa.log.errors import NotLoggedError
from chipqa.log.results import alike_as_csv
from tests.wafer.probing import BINNED, LEAKY, PLACES, UNLOGGED, both_steps, probe
from tests.wafer.wafers import failed, trained, wafers, with_fields, write_datalog

SPEED, TWIN, LEAK, BOWL = range(4)
LOTS = tuple("ABCD")
# By defect: its test, the dies that have it, and how far it moves them.
DEFECTS = {
    "leak": (LEAK, slice(11, None, 401), None),
    "twin up": (TWIN, slice(50, None, 389), 12),
    "twin down": (TWIN, slice(90, None, 397), -12),
    "bowl": (BOWL, slice(170, None, 349), 10),
}


def with_defects():
    chips = wafers(LOTS, 2, seed=5, failing=0)
    for test, dies, shift in DEFECTS.values():
        chips.scores[dies, test] = (
            chips.scores[dies, test] + shift if shift else chips.scores[dies, test] * 30
        )
    return chips


def name_of(chips, die):
    return {field: chips.identity[field][die] for field in ("lot", "wafer", "x", "y")}


def places(found):
    return [(each["lot"], each["wafer"], each["x"], each["y"]) for each in found["alike"]]


def logged(folder, chips, url=None, **options):
    trained(**options).save(folder, promote=True)
    write_datalog(folder / "sort.csv", chips)
    log = chipqa.open_log(url or folder / "log.db", folder, create=True)
    log.ingest(folder / "sort.csv")
    return log


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """Under a model that has no screen."""
    with logged(tmp_path_factory.mktemp("line"), chips := with_defects()) as log:
        yield chips, log


@pytest.mark.parametrize(
    ("defect", "rule", "test"),
    [
        ("leak", "dpat", "leak"),
        ("twin up", "multivariate", "twin"),
        ("twin down", "multivariate", "twin"),
        ("bowl", "nnr", "bowl"),
    ],
)
def test_a_return_leads_to_its_screen_and_to_the_dies_of_its_defect(line, defect, rule, test):
    chips, log = line
    first, *others = np.arange(len(chips))[DEFECTS[defect][1]]
    found = log.trace(**name_of(chips, first))
    (screen,) = (each for each in found["screens"] if (each["rule"], each["test"]) == (rule, test))
    assert (screen["distance"] < 0) == (defect == "twin down")
    assert screen["score"] == chips.scores[first, DEFECTS[defect][0]]
    assert (screen["cut"], found["searched"]) == (None, len(chips) - 1)
    assert screen["loss"] <= len(others) / found["compared"] < found["chance"] + 0.01
    assert set(places(found)[: len(others)]) == {(*name_of(chips, d).values(),) for d in others}
    likeness = [each["likeness"] for each in found["alike"]]
    assert likeness == sorted(likeness, reverse=True)
    assert found["found"] == len(likeness) < len(others) + 10
    assert places(log.trace(**name_of(chips, first), limit=2)) == places(found)[:2]


def test_the_distance_and_the_loss_are_those_of_a_plain_calculation(tmp_path):
    chips = with_fields(wafers(LOTS, failing=0), site=None, x=None, y=None, wafer=None)
    chips.scores[:, 4] = np.random.default_rng(1).normal(size=len(chips))
    chips.scores[[7, 500, 900, 1000], 4] = 8, 12, 20, -30
    ids = [f"SN{n}" for n in range(len(chips))]
    chips = replace(chips, identity=chips.identity.with_fields(chip_id=chips.bins.of(ids)))
    with logged(tmp_path, chips) as log:
        log.record_outcomes([{"chip_id": "SN900", "good": False}])
        found = log.trace("SN7")
    (screen,) = (each for each in found["screens"] if each["rule"] == "dpat")
    own = chips.scores[: len(chips) // 4, 4]
    assert screen["wafer_median"] == np.median(own)
    assert screen["distance"] == pytest.approx((8 - np.median(own)) / np.delete(own, 7).std(), 0.1)
    assert (found["compared"], screen["loss"]) == (len(chips) - 2, 1 / (len(chips) - 2))
    listed = [(each["chip_id"], each["outcome"]) for each in found["alike"]]
    assert listed == [("SN900", "bad"), ("SN500", None)]


def test_a_defect_that_one_die_in_sixty_has_does_not_hide_itself(tmp_path):
    chips = wafers(LOTS, failing=0)
    chips.scores[::60, LEAK] *= 100
    with logged(tmp_path, chips) as log:
        found = log.trace(**name_of(chips, 60))
    assert ("dpat", "leak") in [(each["rule"], each["test"]) for each in found["screens"]]
    assert set(places(found)) >= {
        (*name_of(chips, d).values(),) for d in range(120, len(chips), 60)
    }


def test_an_ordinary_die_leaves_no_trace(line):
    chips, log = line
    found = [log.trace(**name_of(chips, die)) for die in range(3, len(chips), 70)]
    clean = [each for each in found if not each["screens"]]
    assert len(clean) >= 0.9 * len(found)
    assert all("left no trace" in each["message"] and not each["alike"] for each in clean)
    assert 0.35 < np.mean([each["chance"] for each in found]) < 0.65  # as it is a true share


def test_under_screens_it_has_their_distances_and_lists_no_reject(tmp_path, log_url):
    chips = with_defects()
    with logged(tmp_path, chips, log_url, screen=0.005) as log:
        found = log.trace(**name_of(chips, 11))
        rejects = log.decisions(reason="outlier", limit=1_000)["decisions"]
    (own,) = (each for each in rejects if name_of(chips, 11).items() <= each.items())
    (screen,) = (each for each in found["screens"] if each["rule"] == "dpat")
    assert (screen["distance"], screen["cut"]) == pytest.approx(
        (own["distance"], own["why"]["cut"])
    )
    assert found["message"].startswith("It is not accepted; the reason is outlier. It left a trace")
    assert not set(places(found)) & {(e["lot"], e["wafer"], e["x"], e["y"]) for e in rejects}


def test_a_die_among_failures_is_like_others_that_are(tmp_path):
    chips = wafers(LOTS, failing=0.01)
    x, y = (chips.identity[axis].numbers() for axis in "xy")
    around = (np.maximum(abs(x), abs(y)) == 1) & chips.identity["lot"].where("AC".__contains__)
    with logged(tmp_path, failed(chips, around)) as log:
        found = log.trace(lot="A", wafer=1, x=0, y=0)
    assert (found["screens"][0]["rule"], places(found)[0]) == ("gdbn", ("C", "1", 0, 0))
    assert found["screens"][0]["message"].startswith("8 of the 8 dies around it failed")


def test_every_step_is_looked_at_and_a_die_that_another_rejected_is_not_listed(plant):
    for wafer, at_hot in ("1", {}), ("2", {(1, 1): LEAKY}), ("3", {}):
        hot, cold = both_steps(at_hot, wafer=wafer)
        probe(cold, {(1, 1): 6.2, (2, 2): 6.2}, wafer=wafer, step="COLD")
        plant.ingest([hot, cold])
    plant.dispose("hold", "Why not", lot="L1", wafer=3)
    plant.dispose("ink", "Scratch", lot="L1", wafer=3, dies=[(2, 2)])
    found = plant.trace(lot="L1", wafer=1, x=1, y=1)
    assert {(each["model"], each["test"]) for each in found["screens"]} - {("cold", None)} == {
        ("cold", "2")
    }
    assert any(e["message"].startswith("At step COLD: 2 (leak) is ") for e in found["screens"])
    states = dict(zip(places(found), (each["state"] for each in found["alike"]), strict=True))
    assert states == {
        ("L1", "1", 2, 2): "released",
        ("L1", "2", 2, 2): "released",
        ("L1", "3", 1, 1): "held",
    }
    assert plant.trace(PLACES.index((1, 1)) + 1, lot="L1", wafer="01")["alike"] == found["alike"]


def test_a_result_that_a_retest_replaced_still_tells(plant):
    for wafer in "123":
        plant.ingest(probe(f"{wafer}.stdf", [((0, 0), 62.0), *PLACES], wafer=wafer))
    screens = plant.trace(lot="L1", wafer=1, x=0, y=0)["screens"]
    (screen,) = (each for each in screens if each["rule"] == "dpat")
    assert screen["score"] == 62
    assert screen["message"].endswith("in a result that a retest replaced.")


def test_what_cannot_be_traced_says_why(plant):
    plant.ingest(probe("a.stdf", {(0, 0): UNLOGGED, (3, 3): BINNED}))
    plant.ingest([probe("b.stdf", PLACES[:20], lot="L2"), probe("c.stdf", PLACES[:5], wafer="2")])
    assert "it has no scores" in plant.trace(lot="L1", wafer=1, x=0, y=0)["message"]
    assert "reason is tester_fail" in plant.trace(lot="L1", wafer=1, x=3, y=3)["message"]
    assert "fewer than 30 passing dies" in plant.trace(1, lot="L2")["message"]
    for wanted, message in (
        ({}, "name the chip by"),
        ({"lot": "L1", "x": 1}, "name the chip by"),
        ({"x": 2**40, "y": 0}, "32 bits"),
        ({"chip_id": 1, "limit": -1}, "from 0 to 100,000"),
        ({"chip_id": 1, "model": "warm"}, "no model named 'warm'"),
        ({"chip_id": 1, "lot": "L1"}, r"several chips .*wafer 1 file a.stdf, wafer 2 file c.stdf"),
    ):
        with pytest.raises(InputError, match=message):
            plant.trace(**wanted)
    assert plant.trace(1, file="c.stdf")["wafer"] == "2"
    plant.dispose("withdraw", "Wrong lot", file="b.stdf")
    with pytest.raises(NotLoggedError, match="no chip of lot 'L2', chip_id '1'"):
        plant.trace(1, lot="L2")


def test_of_two_parts_with_one_number_a_return_is_the_one_that_passed(public_data, tmp_path):
    file = public_data / "FT5222.csv.gz"
    chipqa.train(file).save(tmp_path, promote=True)
    with chipqa.open_log(tmp_path / "log.db", tmp_path, create=True) as log:
        log.ingest(file)
        parts = {each["decision"]: each for each in log.decisions(chip_id="5")["decisions"]}
        assert log.trace(5) == log.trace(cursor=parts["accept"]["cursor"])
        assert "not accepted" not in log.trace(5)["message"]
        assert "not accepted" in log.trace(cursor=parts["reject"]["cursor"])["message"]


def test_another_step_at_which_no_die_is_as_far_hardly_adds_to_the_chance(plant):
    for wafer in "123456":
        plant.ingest(both_steps({(0, 0): 70.0}, wafer=wafer))
    found = plant.trace(lot="L1", wafer=1, x=0, y=0)
    assert (found["model"], found["found"]) == ("hot", 5)
    assert found["chance"] <= 7 / 582 + 1e-9


def test_it_names_the_tests_that_the_live_version_cannot_measure(tmp_path):
    chips = with_defects()
    with logged(tmp_path, chips) as log:
        chipqa.train(tmp_path / "sort.csv", exclude=["leak"], dpat=6).save(tmp_path, promote=True)
        assert log.trace(**name_of(chips, 11))["message"].endswith("cannot measure its leak.")


def test_the_list_is_safe_in_a_spreadsheet():
    (row,) = csv.DictReader(io.StringIO(alike_as_csv([{"lot": "=1+1", "x": -3, "y": 0}])))
    assert (row["lot"], row["x"], row["y"], row["chip_id"]) == ("'=1+1", "-3", "0", "")


@pytest.mark.parametrize(("name", "part"), [("htp", 581), ("htp", 619), ("htp2", 28), ("htp3", 32)])
def test_each_real_return_left_a_trace(public_data, tmp_path, name, part):
    file = public_data / f"{name}.csv.gz"
    Path(returns := tmp_path / "returns.csv").write_text(f"part_id\n{part}\n")
    chipqa.train(file, labels=returns, unlisted="good", dpat=1e6).save(tmp_path, promote=True)
    with chipqa.open_log(tmp_path / "log.db", tmp_path, create=True) as log:
        log.ingest(file)
        found = log.trace(part)
    assert found["screens"][0]["loss"] <= 1 / found["compared"]
    assert name != "htp" or found["alike"][0]["chip_id"] == str(581 + 619 - part)
