"""A model never overrules the tester, after its test program has changed too."""

import csv
import io
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.files.samples import INPUTS, save

REVISIONS = INPUTS / "revisions"
FIRST = sorted(REVISIONS.glob("first_w*"))
HEADER = "chip_id,bin,vref,idd\nLSL,,1.1,100\nUSL,,1.3,500\n"
LOT = HEADER + "".join(
    f"C{n},{1 + 4 * (n % 9 == 0)},{1.2 + n / 1e4 + (n % 9 == 0)},{300 + n / 7}\n" for n in range(60)
)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score(chipqa, *arguments):
    code, output, summary = chipqa("score", *arguments)
    assert code == 0, summary
    return [(r["reason"], r["failed_test"]) for r in csv.DictReader(io.StringIO(output))], summary


def reasons(chipqa, text, *options):
    return score(chipqa, save(Path(), text, "next.csv"), *options)[0]


def train(chipqa, *options, text=LOT):
    assert chipqa("train", save(Path(), text), "--accept", 1, "--promote", *options)[0] == 0


@pytest.mark.slow
def test_revised_test_programs(chipqa):
    assert chipqa("train", *FIRST)[0] == 0
    for name, ten, said in (
        ("test_added", ("out_of_spec", "600"), "does not know, in test_added.stdf.gz: 600"),
        ("last_limit_tighter", ("out_of_spec", "500"), "high limit of 500 (fosc) is 10500000"),
        ("middle_limit_tighter", ("out_of_spec", "200"), "low limit of 200 (vref) is 1.18"),
        ("bin_only", ("tester_fail", ""), "escapes   10 of 18"),
        ("bin_only", ("tester_fail", ""), "verdict stopped 10 more chips"),
        ("limit_wider", ("out_of_spec", "300"), "is 0.035, not 0.03"),
    ):
        found, summary = score(chipqa, REVISIONS / f"{name}.stdf.gz")
        assert Counter(found) == {("above_threshold", ""): 382, ("out_of_spec", "100"): 8, ten: 10}
        assert said in summary
    code, _, error = chipqa("score", REVISIONS / "test_dropped.stdf.gz")
    assert (code, "no column for 400" in error) == (2, True)
    code, _, error = chipqa("score", FIRST[0], "--labels", REVISIONS / "final_test.stdf.gz")
    assert (code, "numbered the parts from 1" in error) == (2, True)


@pytest.mark.slow
def test_a_real_wafer_gets_the_testers_own_yield(chipqa, public_data):
    assert chipqa("train", public_data / "lot2.stdf.gz")[0] == 0
    found = Counter(reason for reason, _ in score(chipqa, public_data / "lot2.stdf.gz")[0])
    assert (found["above_threshold"], found["tester_pass"], found.total()) == (703, 686, 1_456)


def test_a_bin_is_the_testers_verdict_and_a_plain_label_is_not(chipqa):
    train(chipqa)
    assert reasons(chipqa, "bin,vref,idd\n7,1.2,300\n7,,\n1,,\n") == [
        ("tester_fail", ""),
        ("tester_fail", ""),
        ("tester_pass", ""),
    ]
    assert reasons(chipqa, "result,vref,idd\nfail,1.2,300\npass,,\n") == [
        ("above_threshold", ""),
        ("no_measurement", "vref"),
    ]


def test_a_score_on_an_unknown_test_is_a_measurement(chipqa):
    train(chipqa)
    assert reasons(chipqa, "bin,vref,idd,leak\n1,,,0.5\n1,1.2,300,0.6\n")[0][0] == "no_measurement"


@pytest.mark.parametrize(
    ("options", "limits", "scored", "expected"),
    [
        ((), None, HEADER, "tester_pass"),
        ((), None, HEADER.replace("500", "450"), "tester_pass"),
        ((), None, HEADER.replace("500", "550"), "no_measurement"),
        ((), "idd,,600", HEADER, "tester_pass"),
        ((), "idd,,400", HEADER, "no_measurement"),
        (("--degree", 1), None, HEADER, "tester_pass"),
        (("--pat", 6), None, HEADER, "no_measurement"),
        (("--unmeasured", "reject"), None, HEADER, "no_measurement"),
        (("--unmeasured", "accept"), "idd,,400", HEADER.replace("500", "550"), "tester_pass"),
    ],
)
def test_who_takes_the_testers_word(chipqa, options, limits, scored, expected):
    if limits:
        options += ("--limits", save(Path(), f"test,low,high\n{limits}\n", "limits.csv"))
    train(chipqa, *options)
    found, summary = score(chipqa, save(Path(), f"{scored}A,1,1.2,300\nB,1,,\n", "next.csv"))
    assert found[1][0] == expected
    assert ("The tester passed 1 of those" in summary) == (expected != "tester_pass")


def test_what_training_settled_stays_settled(chipqa):
    text = "chip_id,bin,vref,idd,spare\nLSL,,1.1,100,0\nUSL,,1.3,250,0\nA,1,1.2,300,4.5\n"
    train(chipqa)
    assert reasons(chipqa, text) == [("out_of_spec", "idd")]
    train(chipqa, "--exclude", "idd")
    assert reasons(chipqa, text) == [("above_threshold", "")]
    train(chipqa, "--limits", save(Path(), "test,low,high\nidd,,480\n", "limits.csv"))
    assert reasons(chipqa, text) == [("above_threshold", "")]
    assert reasons(chipqa, text.replace("1.1,100", "1.1,301").replace("250", "310")) == [
        ("out_of_spec", "idd")
    ]


def test_a_stored_model_obeys_the_fail_and_no_more(chipqa):
    shutil.copytree(Path(__file__).parents[1] / "store" / "format_1", "model_artifacts/default")
    text = "chip_id,bin,vref,idd\nLSL,,1.1,100\nUSL,,1.3,310\nA,1,1.2,320\nB,2,1.2,320\nC,1,,\n"
    found = reasons(chipqa, text, "--label", "bin", "--accept", 1)
    assert [reason for reason, _ in found] == ["above_threshold", "tester_fail", "no_measurement"]


def test_dies_probed_again_in_a_text_datalog_count_once(chipqa):
    train(chipqa)
    text = "wafer,x,y,part_id,bin,vref,idd\n1,0,0,1,5,2.2,\n1,0,1,2,1,1.2,300\n01,0,0,3,1,1.2,301\n"
    assert reasons(chipqa, text) == [("above_threshold", "")] * 2
