"""The results that inputs/layouts/README.md states, and the way from `inspect` to `--layout`."""

import csv
import io
import json
import tomllib

import pytest

from chipqa.files.options import ReadOptions
from chipqa.files.reading import read_to_train
from chipqa.store.repository import Repository
from tests.files.samples import BODY, INPUTS, save

LAYOUTS = INPUTS / "layouts"
FIXED = ("--degree", "1", "--lambda", "1")


@pytest.fixture
def run(chipqa, tmp_path):
    def succeeding(command, *arguments):
        models = ("--models", tmp_path) if command != "inspect" else ()
        status, out, err = chipqa(command, *arguments, *models)
        assert status == 0, err
        return out

    return succeeding


def decisions(text):
    return {row["chip_id"]: row for row in csv.DictReader(io.StringIO(text))}


@pytest.mark.parametrize("name", ["statistics_above", "legend", "lower_header", "over"])
def test_a_subcontractors_workbook(run, tmp_path, name):
    path = LAYOUTS / f"{name}.xlsx"
    result = json.loads(run("train", path, "--json", *FIXED))
    assert (result["good"], result["bad"], result["live"]) == (36, 4, True)
    tests = {test.name: test.bounds for test in Repository(tmp_path, "default").load().tests}
    assert (tests["VREF"], tests["IDD"][1]) == ((1.1, 1.3), 400)
    rejected = [
        n for n, row in decisions(run("score", path)).items() if row["decision"] != "accept"
    ]
    assert rejected == ["0010", "0020", "0030", "0040"]
    chip = decisions(run("score", save(tmp_path, "chip_id,CONT,VREF,IDD\na,PASS,1.305,300\n")))["a"]
    assert (chip["reason"], chip["failed_test"]) == ("out_of_spec", "VREF")


def test_reprobed_dies_count_once():
    chips = read_to_train(LAYOUTS / "reprobed.csv")
    assert (chips.good.sum(), chips.bad.sum()) == (38, 2)


@pytest.mark.parametrize("name", ["field_coordinates.csv", "touchdown_counter.csv"])
def test_bookkeeping_is_no_test(name):
    assert [test.name for test in read_to_train(LAYOUTS / name).tests] == ["vref"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("datalog.atdf", "is ATDF, which has a record on each line"),
        ("record_a_line.log", "has a record on each line, and is not a table"),
        ("zeroed_parts.stdf.gz", "damaged"),
        ("zeroed_limit.stdf.gz", "damaged"),
    ],
)
def test_what_training_refuses_can_be_inspected(chipqa, run, tmp_path, name, message):
    status, _, err = chipqa("train", LAYOUTS / name, "--models", tmp_path)
    assert (status, message in err) == (2, True)
    assert "Training would refuse" in run("inspect", LAYOUTS / name)


def test_stdf_defaults_and_scan_tests(run, tmp_path):
    run("train", LAYOUTS / "defaults_train.stdf.gz", "--promote", *FIXED)
    tests = {test.name: test for test in Repository(tmp_path, "default").load().tests}
    assert (tests["3:leak B"].bounds, tests["3:leak B"].unit) == ((0, 2), "V")
    rows = decisions(run("score", LAYOUTS / "defaults_score.stdf")).values()
    assert [(row["decision"], row["failed_test"]) for row in rows] == [
        ("accept", ""),
        *(("reject", test) for test in ("2", "3:leak B", "9")),
    ]


def test_a_model_remembers_the_lots_pattern(run, tmp_path):
    wafers, layout = (
        sorted(LAYOUTS.glob("lot_text*")),
        save(tmp_path, "lot.pattern = '^[^-]+'", "l"),
    )
    run("train", *wafers[:2], "--accept", "1", "--layout", layout, "--promote", *FIXED)
    assert {row["lot"] for row in decisions(run("score", wafers[2])).values()} == {"L77.00"}


def test_from_a_refusal_to_a_model_that_reads_the_next_file(chipqa, run, tmp_path):
    heading = "chip_id,vref,idd,result\nFloor,1.1,100,\nCeiling,1.3,520,\n"
    path = save(tmp_path, heading + BODY)
    assert "chipqa inspect" in chipqa("train", path, "--models", tmp_path)[2]
    proposal = run("inspect", path)
    assert "lines 2 and 3 may be limits" in proposal
    assert "1.1962" in proposal
    corrected = proposal.replace("# low = 0", "low = 2").replace("# high = 0", "high = 3")
    layout = save(tmp_path, corrected, "layout.toml")
    assert "refuse" not in run("inspect", path, "--layout", layout)
    run("train", path, "--layout", layout, "--promote", *FIXED)

    next_file = save(tmp_path, heading + "1,1.31,300,\n2,1.2,300,\n", "next.csv")
    assert decisions(run("score", next_file))["1"]["reason"] == "out_of_spec"
    other = save(tmp_path, "chip_id,vref,idd\n" + "".join(f"{n},1.2,300\n" for n in "12345"))
    status, _, err = chipqa("score", other, "--models", tmp_path)
    assert (status, "the layout does not fit" in err) == (2, True)
    assert len(decisions(run("score", other, "--layout", save(tmp_path, "[rows]", "l")))) == 5


def test_a_files_text_stays_text(run, tmp_path):
    name = 'a"\\ # \x1b[2J\u2028\n[lot]😀 v'
    content = io.StringIO()
    csv.writer(content).writerows([["id", name, "result"], [name, 1.5, "pass"], [2, 1.6, "fail"]])
    text = run("inspect", save(tmp_path, content.getvalue()))
    assert "\x1b" not in text
    layout = save(tmp_path, text, "layout.toml")
    assert tomllib.loads(text)["lot"] == {}
    assert len(read_to_train(tmp_path / "chips.csv", ReadOptions(layout=layout))) == 2


REFUSED = (
    "README",
    "ragged",
    "zeroed",
    "datalog.atdf",
    "record_a",
    "flag",
    "minus",
    "revisions",
    ".git",
)
FILES = [
    p
    for p in INPUTS.rglob("*.*")
    if not any(word in str(p.relative_to(INPUTS)) for word in REFUSED)
]


@pytest.mark.parametrize("path", sorted(FILES), ids=lambda path: path.name)
def test_a_proposal_taken_back_changes_nothing(run, tmp_path, path):
    accept = "1" if path.name.startswith(("lot_text", "limits_with", "prefixed")) else None
    layout = save(tmp_path, run("inspect", path), "layout.toml")
    guessed, stated = (
        read_to_train(path, ReadOptions(accept=accept, layout=each)) for each in (None, layout)
    )
    assert (stated.tests, stated.scores.tobytes()) == (guessed.tests, guessed.scores.tobytes())
    assert stated.good.tolist() == guessed.good.tolist()
    assert stated.bins.tolist() == guessed.bins.tolist()
    assert stated.identity.describe(1) == guessed.identity.describe(1)
