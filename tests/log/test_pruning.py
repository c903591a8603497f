import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.lots import newest_lots
from chipqa.log.upkeep.backup import back_up, restore
from chipqa.log.upkeep.pruning import prune
from tests.log.disks import fill, small_disk
from tests.log.logs import DECIDER, chip, chips_in, records_of, send_outcomes
from tests.log.reading import logged_ids

FOREVER = 2**63 - 1


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("chipqa.log.database._TURN_SECONDS", 0)


def bulky(chip_id, size):
    """One chip's record, which takes the space of many."""
    sent = chip(chip_id=chip_id)
    sent["scores"]["note"] = " " * size
    return records_of([sent])[0]


def append_until_full(database, size):
    """Returns the time before each commit that went through."""
    times = []
    while True:
        started = time.time_ns()
        try:
            database.append([bulky(len(times), size)] * 20)
        except LogUnavailableError:
            return times
        times.append(started)


def test_the_file_shrinks(tmp_path):
    with closing(Database(file := tmp_path / "log")) as database:
        database.append([bulky("old", 100_000)] * 100)
        middle = time.time_ns()
        database.append([bulky("new", 100_000)] * 10)
        database.check()
        assert file.stat().st_size > 11e6
        assert prune(database, middle) == 100
        assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 4e6
    assert logged_ids(file, chip_id="new") == ["new"] * 10


def test_a_file_of_release_0_1_0_is_pruned_and_can_shrink_once_restored(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old")) as connection:
        connection.executescript((Path(__file__).parent / "format_1.sql").read_text())
    with closing(Database(tmp_path / "old")) as old, closing(Database(tmp_path / "new")) as new:
        old.append([bulky("bulky", 100_000)] * 20)
        decisions = back_up(old, tmp_path / "backup")
        assert restore(tmp_path / "backup", new) == decisions > 20
        assert prune(old, FOREVER) == prune(new, FOREVER) == decisions
    assert (tmp_path / "new").stat().st_size < 1_000_000


@pytest.mark.parametrize("size", [2_000, 20_000])
@pytest.mark.parametrize("server", ["running", "stopped"])
def test_on_a_disk_without_a_free_byte(tmp_path, size, server):
    with small_disk(tmp_path / "var", 6) as disk, closing(Database(disk / "log")) as writer:
        times = append_until_full(writer, size)
        half = len(times) // 2
        if server == "stopped":
            writer.close()
        fill(disk)
        assert shutil.disk_usage(disk).free == 0

        with closing(Database(disk / "log", create=False)) as command:
            assert back_up(command, tmp_path / "backup") >= 20 * len(times)
            fill(disk)
            assert prune(command, times[half]) == 20 * half
        assert shutil.disk_usage(disk).free > 2**20
        assert set(logged_ids(disk / "log")) >= set(map(str, range(half, len(times))))

        writer.reopen()
        assert len(append_until_full(writer, size)) >= half // 2
        fill(disk)
        assert prune(writer, FOREVER)
        assert logged_ids(disk / "log") == []


def test_with_no_reserve_either_it_says_what_to_do_and_deletes_nothing(tmp_path):
    with small_disk(tmp_path / "var", 3) as disk, closing(Database(disk / "log")) as database:
        database.append(records_of([chip(chip_id="a")]))
        database.close()
        (disk / "log-reserve").unlink()
        ballast = fill(disk)
        with pytest.raises(LogUnavailableError, match="free some on that disk"):
            prune(database, FOREVER)
        ballast.unlink()
        assert logged_ids(disk / "log") == ["a"]


@pytest.mark.parametrize(("model", "kept"), [(None, ["default"]), ("other", ["default"] * 2)])
def test_it_deletes_only_what_is_asked(database, model, kept):
    for number, decider in enumerate((DECIDER, DECIDER._replace(model="other"), DECIDER)):
        before = time.time_ns()
        database.append(records_of([chip(chip_id=number, lot="L")] * 2, decider))
    assert prune(database, before, model) == 6 - 2 * len(kept)
    assert chips_in(database, "model") == kept
    with database.reading() as connection:
        assert [lot["chips"] for lot in newest_lots(connection, "default", ["default"])] == [
            len(kept)
        ]
        assert newest_lots(connection, "other", ["other"]) == []


def test_outcomes_go_with_the_last_decision_and_no_later_chip_inherits_them(database):
    def decide(*ids, **identity):
        database.append(records_of([chip(chip_id=each, **identity) for each in ids]))

    decide("gone", "retested")
    decide("twin", wafer=1)
    decide("twin", wafer=2)
    send_outcomes(database, [{"chip_id": "waiting", "good": False}])
    before = time.time_ns()
    send_outcomes(database, [{"chip_id": c, "good": False} for c in ("gone", "retested", "twin")])
    decide("retested")
    assert prune(database, before) == 4
    decide("gone", "twin", "waiting")
    assert chips_in(database, "verdict") == [3, 0, 0, 0]
