import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import orjson
import pytest
import sqlalchemy as sql

from service.decisions import schema
from service.decisions.database import Database
from service.decisions.errors import LogUnavailableError
from service.decisions.query import DecisionQuery
from service.decisions.search import page
from tests.decisions.logs import chip, records_of

FORMAT_1 = Path(__file__).parent / "format_1"


def reopened(url):
    with closing(Database(url)) as database:
        return page(database, DecisionQuery(), 99, None)[0]


def test_format_1_still_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "log")) as connection:
        connection.executescript(FORMAT_1.with_suffix(".sql").read_text())
    expected = json.loads(FORMAT_1.with_suffix(".json").read_text())
    expected = [row | {"failed_test": None} for row in expected]
    assert json.loads(orjson.dumps(reopened(f"sqlite:///{tmp_path}/log"))) == expected
    with closing(Database(f"sqlite:///{tmp_path}/log")) as database:
        for row in expected:
            assert page(database, DecisionQuery(chip_id=row["chip_id"], lot=row["lot"]), 1, None)[0]


def test_replicas_that_start_together_migrate_once(log_url):
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(reopened, [log_url] * 6)) == [[]] * 6
    with closing(Database(log_url)) as database, database.transaction() as connection:
        assert connection.scalars(sql.select(schema.formats)).all() == [1, 2]


def test_a_later_step_is_all_or_nothing_and_shuts_out_older_code(database, log_url, monkeypatch):
    database.append(records_of([chip(chip_id="a")]))

    def add_column(connection):
        connection.exec_driver_sql("ALTER TABLE chipqa_records ADD COLUMN note TEXT")

    def fail(connection):
        connection.exec_driver_sql("SELECT nothing_of_the_kind")

    released = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, add_column, fail])
    with pytest.raises(LogUnavailableError, match="nothing_of_the_kind"):
        reopened(log_url)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, add_column])
    assert [row["chip_id"] for row in reopened(log_url)] == ["a"]
    monkeypatch.setattr(schema, "MIGRATIONS", [*released])
    with pytest.raises(LogUnavailableError, match="newer format 3"):
        reopened(log_url)
