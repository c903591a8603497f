import gzip
import os
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from chipqa.files.options import ReadOptions
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.ingest import Ingested, Intake, watching
from chipqa.store.products import LiveModels
from tests.artifacts import disc_model, publish
from tests.log.logs import chip, chips_in, decisions_in, logging, opened, records_of, send_outcomes
from tests.serving import CHIPQA, metric, wait_until

# The second passes the model, and its tester failed it. The third is outside the disc.
PARTS = "chip_id,test1,test2,result\n1,0.1,0.1,pass\n2,0.2,0.1,fail\n3,0.9,0.9,pass\n"


@pytest.fixture
def log(models_dir, monkeypatch):
    monkeypatch.chdir(models_dir.parent)
    monkeypatch.setenv("CHIPQA_DECISION_LOG", "sqlite:///model_artifacts/log")
    Path("in").mkdir()
    with closing(Database(models_dir / "log")) as database:
        yield database


def unreadable(log):
    return [Path(file["path"]).name for file in opened(log).files(unreadable=True)]


def watcher(log, settle=5):
    intake = Intake(log, LiveModels.load(Path("model_artifacts")), ReadOptions(), None)
    return watching.Watcher(intake, [Path("in")], settle)


def test_any_verdict_is_the_testers_and_the_source_is_kept(chipqa, log):
    Path("a.csv").write_text(PARTS)
    assert chipqa("ingest", "a.csv")[:2] == (0, "a.csv: accepted 1 of 3 chips.\n")
    found = [(row["reason"], row["passed"], row["file"]) for row in decisions_in(log)]
    reasons = "below_threshold", "tester_fail", "above_threshold"
    assert found == list(zip(reasons, (True, False, True), ["a.csv"] * 3, strict=True))


def test_a_file_sent_again_changes_nothing_however_it_is_named_or_packed(chipqa, log, models_dir):
    Path("in/a.csv").write_text(PARTS)
    chipqa("ingest", "in")
    publish(models_dir, disc_model(1.0))
    Path("in/copy.txt").write_text(PARTS)
    Path("in/a.csv.gz").write_bytes(gzip.compress(PARTS.encode()))
    assert chipqa("ingest", "in")[1].count("in the log already") == 3
    with zipfile.ZipFile("lot.zip", "w") as archive:
        archive.writestr("a.csv", PARTS)
        archive.writestr("b.csv", PARTS.replace("0.1", "0.15"))
    chipqa("ingest", "lot.zip")
    assert chips_in(log, "chip_id") == list("123123")


def test_a_file_that_has_grown_replaces_its_beginning(chipqa, log):
    Path("a.csv").write_text(PARTS[: PARTS.index("3,")])
    chipqa("ingest", "a.csv")
    send_outcomes(log, [{"chip_id": 1, "good": False}])
    Path("a.csv").write_text(PARTS)
    chipqa("ingest", "a.csv")
    assert chips_in(log, "chip_id", "verdict") == [("1", 3), ("2", 0), ("3", 0)]
    assert len(decisions_in(log)) == 3


def test_a_copy_that_stalled_leaves_no_trace_once_it_is_whole(chipqa, log):
    whole = PARTS.replace("\n2,", "\nSN2,")
    Path("a.csv").write_text(whole)
    chipqa("ingest", "a.csv")
    send_outcomes(log, [{"chip_id": "SN2", "good": False}])
    before = decisions_in(log), chips_in(log, "id")
    for text in (whole[: whole.index("3,")], whole):
        Path("copy.csv").write_text(text)
        chipqa("ingest", "copy.csv")
    assert (decisions_in(log), chips_in(log, "id")) == before


def test_a_stations_running_number_is_no_retest_of_a_datalogs(chipqa, log):
    Path("a.csv").write_text(PARTS.replace("\n3,", "\nSN3,"))
    chipqa("ingest", "a.csv")
    for _ in range(2):
        log.append(records_of([chip(chip_id=1), chip(chip_id="SN3")]))
    # The station's accept of SN3 is of the same chip, whose fail stands.
    assert chips_in(log, "chip_id", "first_accepted") == [("1", 1), ("2", 0), ("SN3", 0), ("1", 1)]


@pytest.mark.anyio
async def test_it_goes_on_past_a_bad_file_and_reports_it(chipqa, log, models_dir):
    Path("in/bad.csv").write_text("chip_id,vdd\n1,0.5\n")
    Path("in/long.csv").write_text(PARTS.replace("\n1,", f"\n{'x' * 129},"))
    Path("in/good.csv").write_text(PARTS)
    code, _, errors = chipqa("ingest", "in")
    assert (code, "2 of 3 files could not be read" in errors) == (2, True)
    assert "cannot read absent" in chipqa("ingest", "absent")[2]
    async with logging(models_dir) as client:
        files = (await client.get("/files?unreadable=true")).json()["files"]
        causes = {Path(file["path"]).name: file["cause"] for file in files}
        assert "no column for test1" in causes["bad.csv"]
        assert "chip_id too long" in causes["long.csv"]
        assert len((await client.get("/files")).json()["files"]) == 3
        assert metric((await client.get("/metrics")).text, "chipqa_unreadable_files") == 2


def test_a_watch_waits_for_a_copy_and_tries_again_on_any_change(log, models_dir, monkeypatch):
    now, follower = [0], watcher(log)
    monkeypatch.setattr(watching.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(watching, "_LISTING_SHARE", 9)

    def after(seconds):
        now[0] += seconds
        events = (each for each in follower.poll() if isinstance(each, Ingested))
        return {each.path.name: each.cause is None for each in events}

    Path("in/lot").mkdir()
    (file := Path("in/lot/a.csv")).write_text(PARTS[:40])
    for name in (".hidden", "b.csv.part", "bad.csv"):
        Path("in", name).write_text("chip_id,vdd\n1,0.5\n")
    assert after(0) == after(4) == {}
    file.write_text(PARTS)
    os.utime(file, (0, 0))  # as a copy that keeps the time
    assert (after(4), after(5), after(99)) == ({"bad.csv": False}, {"a.csv": True}, {})
    publish(models_dir, disc_model(1.0))
    assert (after(1), unreadable(log)) == ({"bad.csv": False}, ["bad.csv"])
    Path("in/bad.csv").write_text(PARTS.replace("0.1", "0.3"))
    Path("in/worse.csv").write_text("?")
    assert (after(1), after(5)) == ({}, {"bad.csv": True, "worse.csv": False})
    Path("in/worse.csv").unlink()
    assert (after(1), unreadable(log), len(decisions_in(log))) == ({}, [], 6)

    follower = watcher(log)  # a restart reads nothing
    assert after(0) == after(9) == {}


def test_a_watch_waits_out_a_share_or_a_log_that_is_away(log, models_dir, monkeypatch):
    monkeypatch.setattr(watching, "_POLL_SECONDS", 0)
    events = opened(log).watch("share", settle=0)
    assert "cannot read share" in str(next(events).error)
    Path("share").mkdir()
    Path("share/a.csv").write_text(PARTS)
    log.check()
    (models_dir / "log").rename("moved")
    assert isinstance(next(events).error, LogUnavailableError)
    Path("moved").rename(models_dir / "log")
    assert next(events).chips == 3


KILLED = """
import os, sys
from chipqa.log import matching
from service.cli.main import main
matching.find_outcomes = lambda *_: os.kill(os.getpid(), 9)  # when every row is written
main(["ingest", "in"])
"""


@pytest.mark.slow
def test_a_file_is_logged_whole_or_not_at_all(log, log_url, monkeypatch):
    monkeypatch.setenv("CHIPQA_DECISION_LOG", log_url)
    Path("in/a.csv").write_text(PARTS)
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -9
    with closing(Database(log_url)) as database:
        assert decisions_in(database) == []
        with subprocess.Popen([*CHIPQA, "ingest", "in", "--watch", "--settle", "0"]) as process:
            try:
                assert len(wait_until(lambda: decisions_in(database), 60)) == 3
            finally:
                process.terminate()
    assert list(Path("in").iterdir()) == [Path("in/a.csv")]


@pytest.mark.anyio
async def test_a_real_wafer_has_one_yield_on_every_route(chipqa, log, models_dir, public_data):
    datalog = public_data / "lot2.stdf.gz"
    assert chipqa("train", datalog, "--name", "real")[0] == 0
    assert "accepted 1,389 of 1,456 chips" in chipqa("ingest", datalog, "--name", "real")[1]
    async with logging(models_dir) as client:

        async def get(path):
            return (await client.get(f"{path}&model=real")).json()

        for by in ("wafer", "site"):
            summary = await get(f"/summary?by={by}")
            for groups in ([summary], summary["groups"], summary["bins"]):
                assert [sum(g[n] for g in groups) for n in ("chips", "accepted")] == [1_456, 1_389]
        assert (
            summary["first_pass_yield"]
            < summary["yield"]
            == (await get("/lots?"))["yields"][0]["yield"]
        )
        wafer, (newest,) = await get("/wafer-map?"), (await get("/decisions?limit=1"))["decisions"]
    reasons = wafer["dies"]["reason"]
    assert len(reasons) == 1_456
    assert reasons.count("above_threshold") + reasons.count("tester_pass") == 1_389
    assert sum(map(bool, wafer["dies"]["failed_test"])) == 30
    assert wafer["geometry"]["y_grows"] == "up"
    assert all(newest[field] for field in ("program", "revision", "tested", "bin"))
