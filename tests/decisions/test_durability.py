"""No unrecorded decision leaves, whatever happens to the server, the disk or the database."""

import random
import resource
import shutil
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import pytest

from service.decisions.database import Database
from service.decisions.query import DecisionQuery
from service.decisions.search import find
from tests.serving import GOOD, Server, metric, stations, wait_until


def assert_all_answered_are_logged(seen, url):
    answered = [chip_id for status, ids, _ in seen if status == 200 for chip_id in ids]
    with closing(Database(url)) as database:
        found = find(database, DecisionQuery(), newest_first=False)
        logged = {chip_id for record, _ in found for chip_id in record.identity("chip_id")}
        assert answered
        assert logged >= set(answered)
        for chip_id in answered[-30:] + answered[:: len(answered) // 30 + 1]:
            assert next(find(database, DecisionQuery(chip_id=chip_id), newest_first=True))


def wait_for_statuses(seen, status):
    start = len(seen)
    wait_until(lambda: len(seen) > start + 30 and {s for s, _, _ in seen[-30:]} == {status})


@pytest.mark.parametrize("workers", [1, 2])
def test_kill_9_under_load(models_dir, log_url, workers):
    seen_by_all, pauses = [], random.Random(workers)
    for _ in range(8 if log_url.startswith("sqlite") else 2):
        server = Server(models_dir.parent, workers=workers, decision_log=log_url)
        with server, stations(server.url, threads=8) as seen:
            wait_for_statuses(seen, 200)
            time.sleep(pauses.uniform(0, 0.7))
            server.kill()
        seen_by_all += seen
    assert {status for status, _, _ in seen_by_all} <= {200, None}
    assert_all_answered_are_logged(seen_by_all, log_url)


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
    with suppress(OSError), (folder / "ballast").open("wb", buffering=0) as ballast:
        for _ in range(1_024):
            ballast.write(bytes(2**16))
    yield
    (folder / "ballast").unlink()


@contextmanager
def file_size_limit(_folder, server):
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**15, resource.RLIM_INFINITY))
    yield
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@pytest.fixture(params=[full_disk, file_size_limit])
def no_room(request, tmp_path):
    (folder := tmp_path / "var").mkdir()
    if request.param is file_size_limit:
        if not hasattr(resource, "prlimit"):
            pytest.skip("limiting another process needs Linux")
        yield request.param
        return
    mount = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield request.param
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_the_disk_fills_and_is_cleared(models_dir, tmp_path, no_room):
    with Server(tmp_path) as server, stations(server.url) as seen:
        wait_for_statuses(seen, 200)
        with no_room(tmp_path / "var", server):
            wait_for_statuses(seen, 503)
            wait_until(lambda: "disk" in server.http.get("/health").json().get("detail", ""))
        wait_for_statuses(seen, 200)
        assert metric(server.http.get("/metrics").text, "chipqa_decision_log_up") == 1
    assert {status for status, _, _ in seen} == {200, 503}
    assert_all_answered_are_logged(seen, f"sqlite:///{tmp_path}/var/decisions.db")


def test_a_log_that_is_moved_away_stops_decisions_and_loses_none(models_dir, tmp_path):
    log, archive = tmp_path / "var" / "decisions.db", tmp_path / "archive.db"
    with Server(tmp_path) as server, stations(server.url) as seen:
        wait_for_statuses(seen, 200)
        log.rename(archive)
        wait_for_statuses(seen, 503)
        assert "put it back" in server.http.get("/health").text
        time.sleep(0.5)
        shutil.copy(archive, tmp_path / "copy.db")
        assert_all_answered_are_logged(seen, f"sqlite:///{tmp_path}/copy.db")
        archive.rename(log)
        wait_for_statuses(seen, 200)
    assert_all_answered_are_logged(seen, f"sqlite:///{log}")
