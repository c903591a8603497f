import json
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest.mock import ANY

import numpy as np
import orjson
import pytest
import sqlalchemy as sql

import chipqa as library
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.sql import schema
from chipqa.log.upkeep import from_format_2, migration
from chipqa.store.products import LiveModels
from tests.artifacts import artifact_of, limited_model, publish
from tests.log.logs import chip, chips_in, decisions_in, records_of, send_outcomes
from tests.log.old_logs import FIXTURES, load_fixture, write_as_format_2
from tests.log.reading import logged_ids
from tests.wafer.wafers import AXES, at, failed, trained, wafers, write_datalog

LATER_FIELDS = (
    {"outcomes": [], "step": "chip", "overruled": False, "withdrawn": False, "cursor": ANY}
    | dict.fromkeys(["failed_test", "outcome", "passed", "bin", "soft_bin", "file", "tested"])
    | dict.fromkeys(["program", "revision", "rule", "distance", "why"])
)


def as_json(rows):
    return json.loads(orjson.dumps(rows))


@pytest.mark.parametrize("number", range(1, schema.FORMAT + 1))
def test_every_format_opens_whole(log_url, number):
    expected = load_fixture(number, log_url)
    with closing(Database(log_url)) as database:
        assert as_json(decisions_in(database)) == [LATER_FIELDS | row for row in expected]
        for row in expected:
            assert decisions_in(database, chip_id=row["chip_id"], lot=row["lot"])


def assert_format_3_is_whole(url):
    """Its wafer A-1 has a map with one outlier. A-2 is held, and A-3 was released."""
    expected = json.loads((FIXTURES / "format_3.json").read_text("utf-8"))
    with chipqa_log(url) as log:
        assert as_json(decisions_in(log.database)) == [LATER_FIELDS | row for row in expected]
        assert [(w["state"], w["chips"], w["screened"]) for w in log.wafers("A")] == [
            ("released", 61, 1),
            ("held", 2, 0),
            ("released", 2, 0),
        ]
        assert log.wafer_map("A", "1").content.count(b"E7") == 1
        assert [hold["reason"] for hold in log.holds(released=True)] == ["A sample"]
        (release,) = log.history("A", "3")["dispositions"]
        assert (release["action"], release["reason"], release["by"]) == (
            "release",
            "A sample",
            None,
        )
        assert [(lot["lot"], lot["chips"], lot["first_pass_yield"]) for lot in log.lots()] == [
            ("L2", 1, 1),
            ("L1", 2, 0.5),
        ]
        assert chips_in(log.database, "verdict", lot="L1") == [0, 3]
        assert len(log.files()) == 3


def chipqa_log(url):
    models = {"default": artifact_of(limited_model()), "wafers": trained(dpat=6).artifact}
    return library.open_log(url, LiveModels(models), progress=float)


def test_what_stood_in_format_3_stands_until_its_wafer_gets_a_new_run(log_url, tmp_path):
    load_fixture(3, log_url)
    assert_format_3_is_whole(log_url)
    chips = wafers(count=3, radius=4, failing=0)
    write_datalog(tmp_path / "copy.csv", chips.take(np.arange(len(chips))[-2:]))
    write_datalog(tmp_path / "retest.csv", failed(chips, [0], test=0).take(np.array([0])))
    (tmp_path / "axes.toml").write_text(AXES)
    with chipqa_log(log_url) as log:
        options = {"maps": tmp_path / "maps", "layout": tmp_path / "axes.toml"}
        assert log.ingest(tmp_path / "copy.csv", **options)[0].is_copy
        assert_format_3_is_whole(log_url)
        assert sorted(path.stem for path in options["maps"].iterdir()) == ["A_1", "A_3"]
        log.ingest(tmp_path / "retest.csv", **options)
        assert next((w["chips"], w["accepted"]) for w in log.wafers("A")) == (61, 59)
        log.database.append(records_of([chip(chip_id="early")]))
        assert chips_in(log.database, "verdict", chip_id="early") == [1]


def test_a_server_of_format_3_fails_from_the_first_step_on(log_url):
    load_fixture(3, log_url)
    columns = "id, block, time, model, version, chip, first_accepted, lot_key, wafer_key, placed"
    row = "99, 99, 1, 'm', 'v', 99, true, '', '', false, 0, true"
    insert = f"INSERT INTO chipqa_decisions ({columns}, reason, measured) VALUES ({row})"
    with closing(Database(log_url)) as database:
        with database.backend.writing() as connection:
            migration.step(connection)
        with pytest.raises(LogUnavailableError), database.reading(migrated=False) as connection:
            connection.exec_driver_sql(insert)
    assert_format_3_is_whole(log_url)


def dump(database):
    database.close()
    with closing(sqlite3.connect(database.backend.file)) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def _screen_and_release(chipqa, folder):
    """A wafer with an outlier and a map, and two held: one is released, and one scrapped."""
    trained(dpat=6).save(folder / "model_artifacts", "wafers")
    chips = wafers(count=3, radius=4, failing=0)
    chips.scores[at(chips, 0, 0), 2] *= 100
    write_datalog(folder / "A.csv", chips.take(np.arange(len(chips) // 3 + 2)))
    write_datalog(folder / "A3.csv", chips.take(np.arange(len(chips))[-2:]))
    (folder / "axes.toml").write_text(AXES)
    assert chipqa("ingest", "A.csv", "A3.csv", "--name", "wafers", "--layout", "axes.toml")[0] == 0
    assert chipqa("holds", "release", "--lot", "A", "--wafer", 3, "--reason", "A sample")[0] == 0
    for action, *more in ("ink", 1, "--die", "1,1"), ("scrap", 2):
        said = "--reason", "Scratched", "--by", "Quality"
        assert chipqa("dispose", action, "--lot", "A", "--wafer", *more, *said)[0] == 0


def test_the_newest_fixture_has_todays_tables(log, tmp_path, chipqa, monkeypatch):
    """While this format is unreleased, run this test with REMAKE_FIXTURES=1 to remake it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///log")
    publish(tmp_path / "model_artifacts", limited_model())
    (tmp_path / "w1.csv").write_text(
        "lot,wafer,x,y,idd,test1,test2,bin\nL1,01,0,0,5,,,7\nL1,01,1,0,0.5,0.1,0.2,1\n"
        "L1,01,0,0,0.5,0.25,0.5,1\n"
    )
    assert chipqa("ingest", "w1.csv", "--accept", 1)[0] == 0
    _screen_and_release(chipqa, tmp_path)
    log.append(records_of([chip(0.25, chip_id="007", lot="L2", site=2, station="FT µ")]))
    bad, early = {"lot": "L1", "wafer": 1, "x": 0, "y": 0}, {"chip_id": "early"}
    send_outcomes(log, [bad | {"good": False, "stage": "field"}, early | {"good": True}])
    rows, text = as_json(decisions_in(log)), dump(log).replace(str(tmp_path), "/datalogs")

    fixture = FIXTURES / f"format_{schema.FORMAT}.sql"
    if os.environ.get("REMAKE_FIXTURES"):
        fixture.write_text(text, "utf-8")
        lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        fixture.with_suffix(".json").write_text(f"[\n{lines}\n]\n", "utf-8")

    def layout(script):
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(script)
            parts = "sqlite_master AS m LEFT JOIN pragma_table_info(m.name) AS c"
            return sorted(
                connection.execute(f"SELECT m.name, c.name, c.type FROM {parts}"), key=str
            )

    assert layout(fixture.read_text("utf-8")) == layout(text)


@pytest.fixture
def old_log(log_url):
    """Format 2's fixture and 40 decisions more, on 30 chips. The first was stamped in 2100."""
    load_fixture(2, log_url)
    with closing(Database(log_url)) as database, database.reading(migrated=False) as connection:
        for number in range(40):
            time = number + 1 if number else 4_102_444_800 * 10**9
            write_as_format_2(connection, time, chip_id=number % 30, lot="old", site=number)
    return log_url


def assert_whole(url):
    with closing(Database(url)) as database:
        assert len(decisions_in(database)) == 43
        assert chips_in(database, "site", lot="old") == list(map(str, range(10, 40)))
        assert sorted(filter(None, chips_in(database, "verdict"))) == [1, 3]


def test_a_server_of_the_old_format_fails_from_the_first_step_on(old_log):
    with closing(Database(old_log)) as database:
        with database.backend.writing() as connection:
            migration.step(connection)
        with (
            pytest.raises(LogUnavailableError, match="chipqa_records"),
            database.reading(migrated=False) as connection,
        ):
            write_as_format_2(connection, 99)
    assert_whole(old_log)


def test_a_command_shows_the_progress_and_a_server_says_it(old_log, chipqa, monkeypatch):
    monkeypatch.setattr(from_format_2, "_STEP_RECORDS", 8)
    monkeypatch.setattr("chipqa.log.database._MIGRATING_SECONDS", 0)
    with (
        closing(Database(old_log)) as server,
        pytest.raises(LogUnavailableError, match="being migrated to format 4: 0% done"),
    ):
        server.reopen()
    monkeypatch.setenv("CHIPQA_DECISION_LOG", old_log)
    assert chipqa("decisions", "export")[2].endswith("100% done.\nExported 43 decisions.\n")


def test_the_progress_counts_what_other_processes_have_moved(old_log, monkeypatch):
    monkeypatch.setattr(from_format_2, "_STEP_RECORDS", 8)
    shares = []

    def stop(share):
        shares.append(share)
        raise KeyboardInterrupt

    while 1 not in shares:
        with closing(Database(old_log, progress=stop)) as database, suppress(KeyboardInterrupt):
            database.migrate()
    assert shares == sorted(shares)
    assert shares[4] > 0.5  # 25 decisions of 43, and a few outcomes


# Each life is killed at a later statement than the one before, until one gets through.
KILLED_MIGRATIONS = """
import itertools, os, sys
import sqlalchemy as sql
from chipqa.log.database import Database
from chipqa.log.upkeep import from_format_2, from_format_3

from_format_3._STEP_ROWS, from_format_3._STEP_DECISIONS = 2, 9
from_format_2._STEP_RECORDS, from_format_2._STEP_OUTCOMES = 8, 1
for life in itertools.count():
    if not os.fork():
        database, statements = Database(sys.argv[1], progress=float), itertools.count()
        end = lambda *_: next(statements) == 9 + 4 * life and os.kill(os.getpid(), 9)
        sql.event.listen(database.backend.engine, "after_cursor_execute", end)
        database.migrate()
        os._exit(0)
    if not os.wait()[1]:
        sys.exit(life < 8)
"""


@pytest.mark.slow
def test_kill_9_at_any_point_loses_nothing(old_log):
    subprocess.run([sys.executable, "-c", KILLED_MIGRATIONS, old_log], check=True, timeout=120)
    assert_whole(old_log)


@pytest.mark.slow
def test_kill_9_at_any_point_of_format_3_loses_nothing(log_url):
    load_fixture(3, log_url)
    subprocess.run([sys.executable, "-c", KILLED_MIGRATIONS, log_url], check=True, timeout=120)
    assert_format_3_is_whole(log_url)


def test_the_outcome_of_a_chip_that_was_pruned_goes_to_no_other(log_url):
    load_fixture(2, log_url)
    with closing(Database(log_url)) as database:
        with database.reading(migrated=False) as connection:
            connection.exec_driver_sql("DELETE FROM chipqa_records")
        database.append(records_of([chip(lot="L1", wafer=3, chip_id="007")]))
        assert chips_in(database, "verdict") == [0]


def test_replicas_that_start_together_migrate_once(old_log):
    def migrate(_):
        with closing(Database(old_log, progress=float)) as database:
            database.migrate()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(migrate, range(4)))
    assert_whole(old_log)


def test_a_newer_format_is_refused(database, log_url):
    with database.writing() as connection:
        connection.execute(sql.insert(schema.formats).values(format=5))
    with pytest.raises(LogUnavailableError, match="newer format 5"):
        logged_ids(log_url)
