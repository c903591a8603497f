"""No unrecorded decision leaves, whatever happens to the server, the disk or the database."""

import resource
import shutil
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from chipqa.log.database import Database
from chipqa.log.upkeep.pruning import prune
from tests.log.disks import fill, small_disk
from tests.log.logs import DECIDER, chips_in, decisions_in, records_of
from tests.serving import GOOD, Server, metric, stations, wait_until

pytestmark = pytest.mark.slow


def assert_all_answered_are_logged(seen, url):
    answered = [chip_id for status, ids, _ in seen if status == 200 for chip_id in ids]
    with closing(Database(url)) as database:
        logged = set(chips_in(database, "chip_id"))
        assert answered
        assert logged >= set(answered)
        for chip_id in answered[-30:] + answered[:: len(answered) // 30 + 1]:
            assert decisions_in(database, chip_id=chip_id)


def wait_for_statuses(seen, status):
    start = len(seen)
    wait_until(lambda: len(seen) > start + 30 and {s for s, _, _ in seen[-30:]} == {status})


@pytest.mark.parametrize("workers", [1, 2])
def test_kill_9_under_load(models_dir, log_url, workers):
    server = Server(models_dir.parent, workers=workers, decision_log=log_url)
    with server, stations(server.url, threads=8) as seen:
        wait_for_statuses(seen, 200)
        time.sleep(0.2)
        server.kill()
    assert {status for status, _, _ in seen} <= {200, None}
    assert_all_answered_are_logged(seen, log_url)


# Forked, as starting a server for each kill would take a second.
KILLED_WRITERS = """
import asyncio, itertools, os, random, sys, threading
from chipqa.log.database import Database
from chipqa.log.writer import Writer
from tests.log.logs import chip, records_of

async def station(writer, name):
    for number in itertools.count():
        await writer.write(records_of([chip(chip_id=f"{name}-{number}")]))
        os.write(1, f"{name}-{number}\\n".encode())

async def serve(life):
    writer = Writer(database)
    async with writer.running():
        threading.Timer(random.Random(life).uniform(0, 0.12), os.kill, (os.getpid(), 9)).start()
        await asyncio.gather(*(station(writer, f"{life}-{number}") for number in range(4)))

database = Database(sys.argv[1])
for life in range(16):
    if not os.fork():
        asyncio.run(serve(life))
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -9
"""


def test_kill_9_at_many_moments_each_followed_by_a_restart(log_url, pytestconfig):
    command = [sys.executable, "-c", KILLED_WRITERS, log_url]
    answered = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).split()
    assert_all_answered_are_logged([(200, answered, None)], log_url)


def test_postgres_stops_and_starts_under_two_replicas(models_dir, postgres):
    url = postgres.new_database()
    replicas = [Server(models_dir.parent, decision_log=url) for _ in range(2)]
    with replicas[0], replicas[1], stations(*(replica.url for replica in replicas)) as seen:
        wait_for_statuses(seen, 200)
        postgres.stop()
        try:
            wait_for_statuses(seen, 503)
            for replica in replicas:
                health = replica.http.get("/health")
                assert (health.status_code, "decision log" in health.text) == (503, True)
                assert replica.http.get("/decisions").status_code == 503
                assert "chipqa_decision_log_up 0.0" in replica.http.get("/metrics").text
                assert "hush" not in health.text + replica.output
        finally:
            postgres.start()
        for replica in replicas:
            wait_until(lambda replica=replica: replica.http.get("/health").is_success)
        wait_for_statuses(seen, 200)
        replicas[0].http.post("/predict", json=GOOD | {"chip_id": "shared"})
        assert replicas[1].http.get("/decisions?chip_id=shared").json()["decisions"]
    assert {status for status, _, _ in seen} == {200, 503}
    assert_all_answered_are_logged(seen, url)


@contextmanager
def full_disk(folder, _server):
    ballast = fill(folder)
    yield
    ballast.unlink()


@contextmanager
def file_size_limit(_folder, server):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**15, resource.RLIM_INFINITY))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@contextmanager
def full_disk_until_pruned(folder, _server):
    fill(folder)
    yield
    with closing(Database(folder / "decisions.db", create=False)) as database:
        assert prune(database, 2**63 - 1, "retired")


def test_the_disk_fills_and_is_cleared(models_dir, tmp_path):
    if not hasattr(resource, "prlimit"):
        pytest.skip("limiting another process needs Linux")
    with small_disk(tmp_path / "var", 24) as disk:
        with closing(Database(disk / "decisions.db")) as database:
            bulky = {"scores": {"test1": 0, "test2": 0, "note": " " * 2**20}}
            database.append(records_of([bulky], DECIDER._replace(model="retired")) * 6)
        with Server(tmp_path) as server, stations(server.url) as seen:
            wait_for_statuses(seen, 200)
            for no_room in (file_size_limit, full_disk, full_disk_until_pruned):
                with no_room(disk, server):
                    wait_for_statuses(seen, 503)
                    wait_until(lambda: "disk" in server.http.get("/health").text)
                wait_for_statuses(seen, 200)
                assert metric(server.http.get("/metrics").text, "chipqa_decision_log_up") == 1
        assert {status for status, _, _ in seen} == {200, 503}
        assert_all_answered_are_logged(seen, f"sqlite:///{disk}/decisions.db")


def test_a_log_that_is_moved_away_stops_decisions_and_loses_none(models_dir, tmp_path):
    log, archive = tmp_path / "var" / "decisions.db", tmp_path / "archive.db"
    with Server(tmp_path) as server, stations(server.url) as seen:
        wait_for_statuses(seen, 200)
        log.rename(archive)
        wait_for_statuses(seen, 503)
        assert "put it back" in server.http.get("/health").text
        for path in ("/decisions", "/summary", "/summary?lot=L1"):
            assert server.http.get(path).status_code == 503
        server.http.get("/metrics")
        assert not log.exists()
        time.sleep(0.5)
        shutil.copy(archive, tmp_path / "copy.db")
        assert_all_answered_are_logged(seen, f"sqlite:///{tmp_path}/copy.db")
        archive.rename(log)
        wait_for_statuses(seen, 200)
    assert_all_answered_are_logged(seen, f"sqlite:///{log}")
