import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path

import orjson
import pytest
import sqlalchemy as sql

from chipqa.log import schema
from chipqa.log.chips import Chip
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.outcomes import Outcome, add_outcomes, with_outcomes
from chipqa.log.query import DecisionQuery
from chipqa.log.search import page
from tests.log.logs import chip, records_of
from tests.log.reading import logged_ids

FIXTURES = Path(__file__).parent
LATER_FIELDS = {"failed_test": None, "outcome": None, "outcomes": [], "passed": None, "bin": None}


def reopened(url):
    with closing(Database(url)) as database:
        return with_outcomes(database, page(database, DecisionQuery(), 99, None)[0])


@pytest.mark.parametrize("number", range(1, len(schema.MIGRATIONS) + 1))
def test_every_format_opens_whole(tmp_path, number):
    with closing(sqlite3.connect(tmp_path / "log")) as connection:
        connection.executescript((FIXTURES / f"format_{number}.sql").read_text("utf-8"))
    expected = json.loads((FIXTURES / f"format_{number}.json").read_text("utf-8"))
    found = json.loads(orjson.dumps(reopened(f"sqlite:///{tmp_path}/log")))
    assert found == [LATER_FIELDS | row for row in expected]
    with closing(Database(f"sqlite:///{tmp_path}/log")) as database:
        for row in expected:
            assert page(database, DecisionQuery(chip_id=row["chip_id"], lot=row["lot"]), 1, None)[0]


def test_a_server_that_writes_format_1_loses_nothing_to_the_migration(
    database, log_url, monkeypatch
):
    with monkeypatch.context() as as_released:
        as_released.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        database.append(records_of([chip(chip_id=0)]))
    written, migrated = ["0"], threading.Event()

    def write_on():
        for _ in chain(iter(migrated.is_set, True), range(3)):
            database.append(records_of([chip(chip_id=len(written))]))
            written.append(str(len(written)))
            migrated.wait(0.002)

    with ThreadPoolExecutor(1) as pool, closing(Database(log_url)) as upgraded:
        writing = pool.submit(write_on)
        try:
            assert add_outcomes(upgraded, [Outcome(Chip(chip_id="0"), "", False)]).matched == 1
        finally:
            migrated.set()
        writing.result()
    assert logged_ids(log_url) == written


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
