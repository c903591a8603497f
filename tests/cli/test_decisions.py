import csv
import io
import json
from contextlib import closing
from datetime import UTC, datetime

import pyarrow.parquet as parquet
import pytest

from chipqa.log.database import Database
from tests.log.logs import chip, records_of

IDS = ["=1+1", 'a,"b"\nµ', "plain"]


@pytest.fixture(autouse=True)
def _logged_chips(log_url, monkeypatch):
    monkeypatch.setenv("CHIPQA_DECISION_LOG", log_url)
    with closing(Database(log_url)) as database:
        database.append(
            records_of([chip(n, chip_id=name, lot=n % 2, x=-n) for n, name in enumerate(IDS)])
        )


def test_export_to_csv_keeps_text_as_text(chipqa):
    _, output, errors = chipqa("decisions", "export")
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [row["chip_id"] for row in rows] == ["'=1+1", *IDS[1:]]
    assert (rows[1]["x"], rows[1]["decision"]) == ("-1", "reject")
    assert json.loads(rows[1]["scores"]) == {"test1": 1, "test2": 0}
    assert errors == "Exported 3 decisions.\n"


def test_export_to_parquet_never_overwrites(chipqa, tmp_path):
    file = tmp_path / "lot.parquet"
    assert chipqa("decisions", "export", "--lot", "0", "--output", file)[0] == 0
    assert chipqa("decisions", "export", "--output", file)[0] == 2
    rows = parquet.read_table(file).to_pylist()
    assert [(row["chip_id"], row["x"]) for row in rows] == [("=1+1", 0), ("plain", -2)]


def test_prune_needs_a_date(chipqa):
    assert chipqa("decisions", "prune")[0] == 2
    assert "is not a date" in chipqa("decisions", "prune", "--before", "01/02/2030")[2]
    assert "Deleted 0 decisions" in chipqa("decisions", "prune", "--before", "2020-01-01")[1]
    assert "is in the future" in chipqa("decisions", "prune", "--before", "2200-01-01")[2]
    assert "Deleted 3" in chipqa("decisions", "prune", "--before", datetime.now(UTC).isoformat())[1]
    assert chipqa("decisions", "export")[2] == "Exported 0 decisions.\n"
