import threading
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from chipqa.core.errors import InputError
from chipqa.log.database import Database
from chipqa.log.errors import LogDamagedError
from chipqa.log.upkeep.backup import back_up, restore
from chipqa.log.upkeep.migration import format_of
from tests.log.disks import small_disk
from tests.log.logs import chip, decisions_in, logging, records_of, send_outcomes
from tests.log.old_logs import load_fixture
from tests.log.reading import logged_ids
from tests.serving import wait_until


@pytest.fixture
def decisions(chipqa, monkeypatch):
    def run(url, *arguments):
        monkeypatch.setenv("CHIPQA_DECISION_LOG", url)
        return chipqa("decisions", *arguments)

    return run


def contents(url):
    with closing(Database(url, progress=lambda _: None)) as database:
        return decisions_in(database)


def test_a_restored_log_holds_and_finds_everything_and_takes_more(
    decisions, database, log_url, tmp_path, request
):
    database.append(records_of([chip(n, chip_id=n, lot="L") for n in range(3)]))
    database.append(records_of([chip(chip_id="µ")]))
    send_outcomes(database, [{"chip_id": "µ", "good": False}])
    file = tmp_path / "backups" / "what's this? #1.db"
    file.parent.mkdir()
    assert decisions(log_url, "backup", file)[1] == f"Backed up 4 decisions to {file}.\n"

    restored = f"sqlite:///{tmp_path}/new/log.db"
    if log_url.startswith("postgres"):
        restored = request.getfixturevalue("postgres").new_database()
    assert decisions(restored, "restore", file)[1] == f"Restored 4 decisions from {file}.\n"
    assert list(file.parent.iterdir()) == [file]
    assert contents(restored) == contents(file) == contents(log_url)
    assert contents(restored)[0]["outcome"] == "bad"
    with closing(Database(restored)) as database:
        database.append(records_of([chip(chip_id="µ")]))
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
    database.append(records_of([chip(chip_id=number) for number in range(12_000)]))
    with small_disk(tmp_path / "backups", 1) as disk:
        code, _, errors = decisions(log_url, "backup", disk / "backup")
        assert (code, "disk is full" in errors, list(disk.iterdir())) == (2, True, [])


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


@pytest.mark.parametrize("number", [1, 2, 3])
def test_an_old_format_is_backed_up_unmigrated_and_restored_whole(
    decisions, log_url, tmp_path, request, number
):
    expected = load_fixture(number, log_url)
    assert decisions(log_url, "backup", tmp_path / "backup")[0] == 0
    for url in (log_url, tmp_path / "backup"):
        with closing(Database(url)) as database, database.reading(migrated=False) as connection:
            assert format_of(connection) == number
    backup, restored = (tmp_path / "backup").read_bytes(), f"sqlite:///{tmp_path}/new"
    if log_url.startswith("postgres"):
        restored = request.getfixturevalue("postgres").new_database()
    said = decisions(restored, "restore", tmp_path / "backup")[1]
    assert f"Restored {len(expected)} decisions" in said
    assert (tmp_path / "backup").read_bytes() == backup
    found = [(row["scores"], row["outcome"]) for row in contents(restored)]
    assert found == [(row["scores"], row.get("outcome")) for row in expected]


def test_a_backup_with_any_block_zeroed_is_refused_or_restored_whole(log, tmp_path):
    scores = np.random.default_rng(0).random((1_000, 2)).tolist()
    log.append(records_of([chip(*own, chip_id=n, lot="L") for n, own in enumerate(scores)]))
    send_outcomes(log, [{"chip_id": n, "good": n > 9} for n in range(300)])
    back_up(log, file := tmp_path / "backup")
    whole, expected, refused = file.read_bytes(), decisions_in(log), 0
    for start in range(0, len(whole), 4_096):
        if any(whole[start : start + 4_096]):
            file.write_bytes(whole[:start] + bytes(4_096) + whole[start + 4_096 :])
            with closing(Database(tmp_path / f"restored{start}")) as restored:
                try:
                    restore(file, restored)
                except InputError:
                    refused += 1
                else:
                    assert decisions_in(restored) == expected
    assert refused > 10


@pytest.mark.parametrize("number", [2, 3, 4])
def test_a_backup_with_one_letter_changed_is_refused(log, tmp_path, number):
    """In text that no index and no block's checksum covers."""
    load_fixture(number, log.backend.file)
    back_up(log, file := tmp_path / "backup")
    before, version, after = file.read_bytes().rpartition(
        contents(log.backend.file)[0]["version"].encode()
    )
    file.write_bytes(before + b"_" + version[1:] + after)
    with closing(Database(tmp_path / "new")) as new, pytest.raises(InputError, match="checksum"):
        restore(file, new)


@pytest.mark.parametrize("by_a_server", [False, True])
def test_a_backup_that_was_used_as_a_log_can_still_be_restored(log, tmp_path, by_a_server):
    log.append(records_of([chip(chip_id="a")]))
    back_up(log, file := tmp_path / "backup")
    with closing(Database(file, create=by_a_server)) as used:
        used.append(records_of([chip(chip_id="b")]))
    with closing(Database(tmp_path / "new")) as new:
        assert restore(file, new) == 2


@pytest.mark.anyio
async def test_damaged_scores_give_a_503_with_the_cause_and_no_backup(models_dir, tmp_path):
    async with logging(models_dir) as client:
        await client.post("/predict/batch", json={"chips": [chip(0.5)] * 9})
        with client.state.log.database.writing() as connection:
            connection.exec_driver_sql("UPDATE chipqa_blocks SET numbers = zeroblob(216)")
        for path in ("/decisions", "/summary", "/histogram?test=test1"):
            answer = await client.get(path)
            assert (answer.status_code, "the decision log is damaged" in answer.text) == (503, True)
        with pytest.raises(LogDamagedError):
            back_up(client.state.log.database, tmp_path / "backup")
    assert not (tmp_path / "backup").exists()


def test_a_log_that_is_lost_but_for_its_reserve_can_be_restored(log, tmp_path):
    log.append(records_of([chip(chip_id="a")]))
    back_up(log, tmp_path / "backup")
    log.close()
    (tmp_path / "log").unlink()
    assert (tmp_path / "log-reserve").exists()
    with closing(Database(tmp_path / "log")) as new:
        assert restore(tmp_path / "backup", new) == 1
