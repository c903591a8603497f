import csv
import io
import json
from contextlib import closing
from pathlib import Path

import pytest

from chipqa.log.database import Database
from tests.log.logs import chip, records_of


@pytest.fixture(autouse=True)
def _two_wafers(tmp_path, monkeypatch):
    """Each has the chips 1, 2 and 3, of which the last was rejected."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log")
    places = [{"wafer": w, "chip_id": n, "x": n, "y": 0} for w in (1, 2) for n in (1, 2, 3)]
    with closing(Database("sqlite:///log")) as database:
        database.append(records_of([chip(p["x"] // 3, lot="L", **p) for p in places]))


@pytest.fixture
def add(chipqa):
    def run(text, *options):
        Path("later.csv").write_text(text)
        code, output, errors = chipqa("outcomes", "add", "later.csv", *options)
        rows = csv.DictReader(io.StringIO(chipqa("decisions", "export")[1]))
        return code, "".join(row["outcome"][:1] or "-" for row in rows), output + errors

    return run


def test_a_file_twice_and_then_another_stage(add):
    burn_in = "lot,wafer,chip_id,result\nL,01,1,pass\nL,01,2,fail\nL,2.0,1,pass\n"
    assert add(burn_in, "--stage", "burn-in")[:2] == (0, "gb-g--")
    assert add(burn_in, "--stage", "burn-in")[:2] == (0, "gb-g--")
    later = "wafer,x,y,stage,result\n1,1,0,field,fail\n1,2,0,burn-in,pass\n"
    _, verdicts, said = add(later, "--json")
    receipt = json.loads(said.splitlines()[0])
    assert (verdicts, receipt["matched"], receipt["conflicting"]) == ("bb-g--", 2, 1)
    assert "add --correct" in said
    assert add(later, "--correct")[:2] == (0, "bg-g--")


def test_a_pass_after_a_fail_is_a_retest_only_in_a_datalog(add):
    listed = "lot,wafer,x,y,result\nL,1,1,0,fail\nL,1,1,0,pass\nL,1,2,0,pass\n"
    code, verdicts, said = add(listed, "--correct")
    assert (code, verdicts, "Conflicting: 1 outcome" in said) == (0, "bg----", True)
    datalog = "lot,wafer,x,y,vdd,result\nL,2,1,0,0.5,fail\nL,2,2,0,1.1,pass\nL,2,1,0,1.2,pass\n"
    assert add(datalog)[:2] == (0, "bg-gg-")


def test_ids_that_start_afresh_need_their_wafer(add):
    text = "chip_id,verdict\n1,hot\n2,cold\n"
    options = "--outcome-label", "verdict", "--outcome-accept", "cold"
    code, verdicts, said = add(text, *options)
    assert (code, verdicts) == (2, "------")
    assert "2 outcomes could be of more than one chip" in said
    assert add(text, *options, "--wafer", "2")[:2] == (0, "---bg-")


def test_what_matched_nothing_is_shown_beside_a_logged_chip(add):
    code, verdicts, said = add("lot,wafer,chip_id,result\nM,1,1,fail\nL,1,1,pass\n")
    assert (code, verdicts) == (0, "g-----")
    for words in ("1 matched none", "lot 'M', wafer '1', chip_id '1'", "newest one is lot 'L'"):
        assert words in said


def test_lists_of_returns(add):
    assert add("wafer,chip_id\n1,1\n", "--returns")[:2] == (0, "b-----")
    assert add("wafer,chip_id\n3,1\n", "--unlisted", "good", "--lot", "L")[:2] == (2, "b-----")
    assert add("wafer,chip_id\n2,2\n", "--unlisted", "good", "--lot", "L")[:2] == (0, "bg-gb-")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("x,y,result\n1,0,pass\n2,0,fail\n", [], "give the lot or the wafer"),
        ("lot,chip_id,result\nL,1,pass\nL,2,fail\n", ["--lot", "M"], "--lot says 'M'"),
        ("wafer,chip_id\n1,1\n", ["--unlisted", "good"], "needs --lot"),
        ("wafer,chip_id,result\n1,1,fail\n", ["--stage", "s" * 65], "at most 64"),
    ],
)
def test_mistakes_record_nothing(add, text, options, cause):
    code, verdicts, said = add(text, *options)
    assert (code, verdicts) == (2, "------")
    assert cause in said
