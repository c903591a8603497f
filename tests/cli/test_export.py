import csv
import io
from contextlib import closing
from math import inf

import pyarrow.parquet as parquet
import pytest

from chipqa.log.database import Database
from tests.log.logs import records_of


@pytest.fixture(autouse=True)
def _logged_chips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log")
    with closing(Database("sqlite:///log")) as database:
        database.append(records_of([{"scores": {"test1": -0.5, "test2": 0.1, "=note": "=1+1"}}]))
        database.append(records_of([{"scores": {"test1": inf, "test2": None, "x": 7}, "x": 3}]))


def test_wide_csv_has_a_column_for_every_test_that_any_chip_has(chipqa):
    rows = csv.DictReader(io.StringIO(chipqa("decisions", "export", "--wide")[1]))
    columns = "failed_test", "x", "test1", "test2", "'=note", "scores.x"
    assert [[row[column] for column in columns] for row in rows] == [
        ["", "", "-0.5", "0.1", "'=1+1", ""],
        ["test1", "3", "inf", "", "", "7.0"],
    ]
    assert "scores" not in rows.fieldnames


def test_wide_parquet_keeps_numbers_as_numbers(chipqa):
    assert chipqa("decisions", "export", "--wide", "--output", "lot.parquet")[0] == 0
    assert parquet.read_table("lot.parquet", columns=["test1", "test2", "=note"]).to_pydict() == {
        "test1": [-0.5, inf],
        "test2": [0.1, None],
        "=note": ["=1+1", None],
    }


@pytest.mark.parametrize(
    "options",
    [["x.xlsx"], ["x.csv.gz"], ["x.xlsx", "--format", "csv"], ["x.csv", "--format", "parquet"]],
)
def test_a_file_is_never_named_as_what_it_is_not(chipqa, tmp_path, options):
    code, _, errors = chipqa("decisions", "export", "--output", *options)
    assert (code, ".parquet" in errors, list(tmp_path.glob("x*"))) == (2, True, [])


def test_one_chip_with_a_myriad_of_tests_spoils_no_wide_export(chipqa):
    myriad = {"test1": 0, "test2": 0} | {f"t{n}": n for n in range(16_001)}
    with closing(Database("sqlite:///log")) as database:
        database.append(records_of([{"scores": myriad, "passed": False, "bin": 7}]))
        database.append(records_of([{"scores": {"test1": 0, "test2": 0, "late": 5}}]))
    header, *lines = chipqa("decisions", "export", "--wide")[1].splitlines()
    assert ",outcome,test1,test2,'=note,scores.x,late,passed,bin," in header
    assert header.endswith(",scores")
    assert ',false,7,,,,,,chip,false,,,false,"{""t0"":0.0,' in lines[2]
    assert lines[2].endswith('""t16000"":16000.0}"')
