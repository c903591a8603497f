"""From testers' files to decisions: the results that the READMEs beside the files state."""

import csv
import io
import json

import numpy as np
import pytest

from chipqa.store.repository import Repository
from tests.files.samples import INPUTS, save

DATALOGS = INPUTS / "datalogs"
FIXED = ("--degree", "2", "--lambda", "1")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def accepted(rows):
    return [row["decision"] == "accept" for row in rows]


def passed(name):
    chips = rows_of((DATALOGS / name).read_text())
    return [chip["result"] == "pass" for chip in chips if chip["chip_id"].isdigit()]


@pytest.fixture
def train(chipqa, tmp_path):
    def run(*arguments):
        status, out, err = chipqa("train", *arguments, "--json", "--models", tmp_path)
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def score(chipqa, tmp_path):
    """The rows and the summary."""

    def run(*arguments):
        status, out, err = chipqa("score", *arguments, "--models", tmp_path)
        assert status == 0, err
        return rows_of(out), err

    return run


@pytest.fixture
def theta(train, tmp_path):
    return lambda *given: Repository(tmp_path, "default").load(train(*given)["version"]).theta


@pytest.mark.parametrize("name", sorted(p.name for p in DATALOGS.iterdir() if p.suffix != ".md"))
def test_each_datalog_goes_live_and_accepts_exactly_its_good_chips(train, score, name):
    result = train(DATALOGS / name, *(["--accept", "1"] if name.endswith(".txt") else []))
    assert (result["good"], result["bad"], result["live"]) == (105, 15, True)
    assert len(result["tests"]) == (2 if name == "overrange_is_good.csv" else 3)
    rows, summary = score(DATALOGS / name)
    assert accepted(rows) == passed(name if name == "overrange_is_good.csv" else "clean.csv")
    if name != "changing_limits.stdf":  # where some parts broke only a limit of their own
        assert {row["reason"] for row in rows} == {"above_threshold", "out_of_spec"}
    assert "0 of 15 bad chips accepted" in summary
    assert "0 of 105 good chips rejected" in summary


def test_rows_say_where_a_chip_is_and_what_it_failed(train, score):
    train(DATALOGS / "limits_with_units.txt", "--accept", "1")
    third = score(DATALOGS / "limits_with_units.txt")[0][2]
    assert ",".join(third.values()) == "3,reject,,out_of_spec,vref,L77,14,3,0,"


def test_over_range_is_good_only_where_good_chips_read_so(train, score, tmp_path):
    train(DATALOGS / "overrange_is_good.csv")
    chips = save(tmp_path, "vref,r_iso\n1.2,9.9E+37\n1.2,9.91E+37\n9.9E+37,5E+09\n")
    assert accepted(score(chips)[0]) == [True, False, False]


def test_another_encoding(train, score, tmp_path):
    text = (DATALOGS / "clean.csv").read_text().replace("vref", "基準電壓")
    path = save(tmp_path, text.encode("big5"))
    assert train(path, "--encoding", "big5")["tests"][0] == "基準電壓"
    assert score(path, "--encoding", "big5")[0][2]["failed_test"] == "基準電壓"


@pytest.mark.slow
def test_one_table_in_every_form_gives_one_model(theta):
    reference = theta(INPUTS / "clean.csv", *FIXED)
    for name, *options in [
        ["tester_export.csv"],
        ["german_excel.csv"],
        ["unicode_text.txt"],
        ["headerless_bom.csv"],
        ["failure_flag.csv", "--accept", "0"],
        ["plus_minus_one.csv", "--accept=-1"],
    ]:
        np.testing.assert_allclose(theta(INPUTS / name, *FIXED, *options), reference, err_msg=name)


def test_an_over_range_score_changes_no_other_decision(train, score):
    train(INPUTS / "clean.csv", *FIXED)
    reference = accepted(score(INPUTS / "clean.csv")[0])
    result = train(INPUTS / "overrange.csv", *FIXED, "--promote")
    assert accepted(score(INPUTS / "overrange.csv")[0]) == [*reference, False]
    assert result["chips"] == 81
    assert result["left_out"] or result["wild"]["bad"]


def test_a_test_that_no_bad_chip_reached_is_required_but_not_fitted(train):
    result = train(INPUTS / "stop_on_fail.csv", *FIXED)
    assert (result["tests"], result["fitted_tests"]) == (["vref", "idd"], ["vref"])
    assert any("idd" in note for note in result["notes"])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("failure_flag.csv", [], "--accept"),
        ("plus_minus_one.csv", [], "--accept=-1"),
        ("ragged.csv", [], "line 42"),
        ("stop_on_fail.csv", ["--tests", "vref,idd"], "idd"),
        ("clean.csv", ["--unlisted", "good"], "need --labels"),
    ],
)
def test_files_that_are_refused(chipqa, tmp_path, name, options, message):
    status, _, err = chipqa("train", INPUTS / name, *options, "--models", tmp_path)
    assert status == 2
    assert message in err


@pytest.mark.slow
def test_a_real_final_test(train, score, public_data):
    result = train(public_data / "final_test.csv")
    assert (result["good"], result["bad"], result["live"]) == (1_334, 67, True)
    summary = score(public_data / "final_test.csv")[1]
    assert "0 of 67 bad chips accepted" in summary
    assert "0 of 1,334 good chips rejected" in summary


@pytest.mark.slow
def test_a_real_wafer(train, score, public_data):
    result = train(public_data / "lot2.stdf.gz")
    assert (result["good"], result["bad"], result["unmeasured"]) == (703, 30, 723)
    rows, summary = score(public_data / "lot2.stdf.gz")
    assert len({(row["x"], row["y"]) for row in rows}) == len(rows) == 1_456
    assert sum(accepted(rows)) == 1_389
    assert "0 of 30 bad chips accepted" in summary
    assert "Accepted 686 chips with no score at all" in summary


@pytest.mark.slow
def test_real_wafers_wait_until_a_wrong_limit_is_settled(train, score, public_data, tmp_path):
    files = sorted((public_data / "mosfet_probe").iterdir())
    result = train(*files, "--accept", "1")
    assert (result["good"], result["bad"], result["live"]) == (4_182, 43, False)
    assert "DELTABV" in result["objection"]
    limits = save(tmp_path, "test,low,high\nDELTABV,-10,\n")
    assert train(*files, "--accept", "1", "--limits", limits)["live"]
    summary = score(*files)[1]
    assert "0 of 43 bad chips accepted" in summary
    assert "0 of 4,182 good chips rejected" in summary
