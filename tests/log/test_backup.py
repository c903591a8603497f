import json
import sqlite3
import threading
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from chipqa.log.database import Database
from chipqa.log.query import DecisionQuery
from chipqa.log.schema import outcomes
from chipqa.log.search import page
from tests.log.disks import small_disk
from tests.log.logs import chip, records_of
from tests.log.reading import logged_ids
from tests.serving import wait_until

FORMAT_1 = Path(__file__).parent / "format_1"
OUTCOME = (1, 2, '["L","7","a",null,null]', "burn-in", True, False, 3)


@pytest.fixture
def decisions(chipqa, monkeypatch):
    def run(url, *arguments):
        monkeypatch.setenv("CHIPQA_DECISION_LOG", url)
        return chipqa("decisions", *arguments)

    return run


def contents(url):
    with closing(Database(url)) as database, database.transaction() as connection:
        rows = page(database, DecisionQuery(), 1_000, None)[0]
        return rows, connection.execute(outcomes.select()).all()


def test_a_restored_log_holds_and_finds_everything_and_takes_more(
    decisions, database, log_url, tmp_path, request
):
    database.append(records_of([chip(n, chip_id=n, lot="L") for n in range(3)]))
    database.sort_index()
    database.append(records_of([chip(chip_id="µ")]))
    with database.transaction() as connection:
        connection.execute(outcomes.insert().values(OUTCOME))
    file = tmp_path / "backups" / "what's this? #1.db"
    file.parent.mkdir()
    assert decisions(log_url, "backup", file)[1] == f"Backed up 4 decisions to {file}.\n"

    restored = f"sqlite:///{tmp_path}/new/log.db"
    if log_url.startswith("postgres"):
        restored = request.getfixturevalue("postgres").new_database()
    assert decisions(restored, "restore", file)[1] == f"Restored 4 decisions from {file}.\n"
    assert list(file.parent.iterdir()) == [file]
    assert contents(restored) == contents(file) == (contents(log_url)[0], [OUTCOME])
    with closing(Database(restored)) as database:
        database.append(records_of([chip(chip_id="µ")]))
        database.sort_index()
    assert logged_ids(restored, chip_id="µ") == ["µ", "µ"]
    assert logged_ids(restored, lot="L") == ["0", "1", "2"]


def test_a_backup_of_a_busy_log_holds_all_that_came_before_it(
    decisions, database, log_url, tmp_path
):
    committed, stop = [], threading.Event()

    def write():
        for number in count():
            database.append(records_of([chip(chip_id=number)]))
            committed.append(str(number))
            if number % 7 == 0:
                database.sort_index()
            if stop.is_set():
                return

    (writer := threading.Thread(target=write)).start()
    try:
        wait_until(lambda: len(committed) > 20)
        before = list(committed)
        assert decisions(log_url, "backup", tmp_path / "backup")[0] == 0
    finally:
        stop.set()
        writer.join()
    kept = logged_ids(tmp_path / "backup")
    assert kept == committed[: max(len(kept), len(before))]
    assert all(logged_ids(tmp_path / "backup", chip_id=each) == [each] for each in kept[-10:])


def test_a_backup_that_does_not_fit_leaves_nothing(decisions, database, log_url, tmp_path):
    database.append(records_of([chip(chip_id=number) for number in range(1_000)]) * 60)
    with small_disk(tmp_path / "backups", 1) as disk:
        code, _, errors = decisions(log_url, "backup", disk / "backup")
        assert (code, "disk is full" in errors, list(disk.iterdir())) == (2, True, [])


def test_format_1_is_backed_up_unmigrated_and_restored_whole(decisions, log_url, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old")) as connection:
        connection.executescript(FORMAT_1.with_suffix(".sql").read_text())
    original = (tmp_path / "old").read_bytes()
    decisions(f"sqlite:///{tmp_path}/old", "backup", tmp_path / "backup")
    backup = (tmp_path / "backup").read_bytes()
    decisions(log_url, "restore", tmp_path / "backup")
    assert [(tmp_path / name).read_bytes() for name in ("old", "backup")] == [original, backup]
    expected = json.loads(FORMAT_1.with_suffix(".json").read_text())
    assert [row["scores"] for row in contents(log_url)[0]] == [row["scores"] for row in expected]


@pytest.mark.parametrize(
    ("log", "arguments", "cause"),
    [
        ("log", ["backup", "log"], "exists already"),
        ("log", ["backup", "absent/backup"], "No such file or directory: 'absent'"),
        ("absent", ["backup", "new"], "no decision log at"),
        ("empty", ["backup", "new"], "holds no decision log"),
        ("log", ["restore", "backup"], "is not empty"),
        ("new", ["restore", "absent"], "there is no file absent"),
        ("new", ["restore", "empty"], "cannot restore empty"),
        ("new", ["restore", "text"], "cannot restore text"),
        ("new", ["restore", "cut"], "cannot restore cut"),
    ],
)
def test_mistakes_take_one_line_and_change_no_log(
    decisions, tmp_path, monkeypatch, log, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    with closing(Database(Path("log"))) as database:
        database.append(records_of([chip(chip_id="a")]))
    decisions("sqlite:///log", "backup", "backup")
    Path("empty").touch()
    Path("text").write_text("chip_id,decision\n" * 99)
    Path("cut").write_bytes(Path("backup").read_bytes()[:-20_000])
    before = sorted(tmp_path.iterdir())

    code, _, errors = decisions(f"sqlite:///{log}", *arguments)
    assert (code, errors.count("\n")) == (2, 1)
    assert cause in errors
    assert (sorted(tmp_path.iterdir()), logged_ids(Path("log"))) == (before, ["a"])
