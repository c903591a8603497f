"""The results that inputs/testers/README.md states."""

import csv
import io
import json
from collections import Counter
from pathlib import Path

import pytest

from chipqa.store.repository import Repository
from tests.files.samples import INPUTS
from tests.wafer.wafers import AXES

TESTERS = INPUTS / "testers"


@pytest.fixture
def run(chipqa, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("axes.toml").write_text(AXES)

    def succeeding(*arguments):
        status, out, err = chipqa(*arguments)
        assert status == 0, err
        return json.loads(out) if "--json" in arguments else list(csv.DictReader(io.StringIO(out)))

    return succeeding


@pytest.mark.parametrize(
    ("name", "good", "rejects", "tests", "places"),
    [
        ("no_wir_first.stdf", 121, {"20": 8}, ["10", "20", "30"], 129),
        ("running_totals.stdf", 363, {"20": 24}, ["10", "20", "30"], 387),
        ("alarm_for_fail.stdf", 110, {"20": 10}, ["10", "20", "30"], 0),
        ("place_in_reticle.csv", 121, {"idd": 8}, ["vref", "idd", "gain"], 129),
        ("reticle_and_prober.csv", 121, {"idd": 8}, ["vref", "idd", "gain"], 129),
        ("prefixed_values.csv", 121, {"IGSS": 8}, ["CONT", "IGSS", "BVDSS", "VF"], 129),
        ("numeric_lot.csv", 129, {}, ["vref"], 129),
        ("three_values.csv", 27, {"vref": 20}, ["vref", "step"], 0),
    ],
)
def test_each_is_trained_on_and_scored(run, name, good, rejects, tests, places):
    trained = run("train", TESTERS / name, "--json", *["--accept", "1"] * ("prefixed" in name))
    assert (trained["good"], trained["bad"], trained["live"]) == (good, sum(rejects.values()), True)
    assert [
        test.name for test in Repository(Path("model_artifacts"), "default").load().tests
    ] == tests
    rows = run("score", TESTERS / name)
    found = Counter(
        (row["reason"], row["failed_test"]) for row in rows if row["decision"] != "accept"
    )
    assert found == {("out_of_spec", test): count for test, count in rejects.items()}
    assert len({(row["wafer"], row["x"], row["y"]) for row in rows if row["x"]}) == places


def test_prefixes_and_sides(run):
    run("train", TESTERS / "prefixed_values.csv", "--json", "--accept", "1")
    tests = Repository(Path("model_artifacts"), "default").load().tests
    assert [(test.unit, test.low_limit, test.high_limit) for test in tests[1:]] == [
        ("A", None, 200e-9),
        ("V", 60, None),
        ("V", None, 0.95),
    ]
    first = run("score", TESTERS / "prefixed_values.csv")[0]
    assert [first[name] for name in ("lot", "wafer", "x", "y")] == ["L9", "4", "5", "1"]


@pytest.mark.parametrize("command", ["screen", "ingest"])
def test_a_reprobe_with_no_wir_is_of_the_same_wafer(run, command):
    files = sorted(TESTERS.glob("no_wir_*"))
    trained = run("train", *files, "--json", "--layout", "axes.toml")
    assert (trained["good"], trained["bad"]) == (124, 5)
    run(command, *files[::-1], "--maps", "maps")
    (path,) = Path("maps").glob("*.sinf")
    dies = Counter(
        " ".join(part.partition("\n")[0] for part in path.read_text().split("RowData:")[1:]).split()
    )
    assert (path.name, dies["01"], dies.total() - dies["__"]) == ("L1_W02.sinf", 124, 129)


@pytest.mark.parametrize("form", ["sinf", "g85"])
def test_our_own_maps_are_named_as_maps(run, chipqa, form):
    run("train", TESTERS / "no_wir_first.stdf", "--json", "--layout", "axes.toml")
    run("screen", TESTERS / "no_wir_first.stdf", "--maps", "maps", "--map-format", form)
    status, _, err = chipqa("train", "maps")
    assert (status, "is a wafer map" in err) == (2, True)


def test_the_real_workbook_with_unjudged_limits(run, public_data):
    path = public_data / "subcontractor" / "dc.xlsx"
    trained = run("train", path, "--json")
    assert (trained["good"], trained["bad"], trained["live"]) == (4_911, 53, True)
    tests = {t.name: t for t in Repository(Path("model_artifacts"), "default").load().tests}
    assert (tests["VTH (1)"].low_limit, tests["VTH (1)"].high_limit) == (None, 2.2)
    assert tests["SAME (1)"].low_limit == 1.25
    assert Counter(row["decision"] for row in run("score", path)) == {"accept": 4_911, "reject": 53}
