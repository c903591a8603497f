"""PostgreSQL as sites run it: pooled, tuned, replicated, and now and then stuck."""

import asyncio
import os
import shutil
import signal
from contextlib import closing

import psycopg
import pytest

from chipqa.log import writer
from chipqa.log.database import Database
from chipqa.log.postgres import parse_url
from chipqa.log.pruning import prune
from chipqa.log.query import DecisionQuery
from chipqa.log.search import find
from tests.log.logs import chip, records_of
from tests.log.reading import logged_ids
from tests.postgres import Postgres, execute, pgbouncer
from tests.serving import GOOD, in_process, wait_until

pytestmark = pytest.mark.anyio


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture(autouse=True)
def _check_often(monkeypatch):
    monkeypatch.setattr(writer, "_CHECK_SECONDS", 0.05)
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0.05)


async def readiness_becomes(client, status):
    async with asyncio.timeout(30):
        while (await client.get("/v2/health/ready")).status_code != status:
            await asyncio.sleep(0.02)


async def decide(client, chip_id):
    return (await client.post("/predict", json=GOOD | {"chip_id": chip_id})).status_code


@pytest.mark.parametrize(
    ("text", "hosts", "ports", "wanted"),
    [
        ("postgresql://u:p@a:1,b:2/d", "a,b", "1,2", "read-write"),
        ("postgres://u:p@a,b:2,[::1]/d", "a,b,::1", ",2,", "read-write"),
        ("postgresql://u:p@[::1]:1,b/d?target_session_attrs=primary", "::1,b", "1,", "primary"),
        ("postgresql://u:p@/d?host=a,b&port=1,2", "a,b", "1,2", "read-write"),
        ("postgresql://u:p@/d?host=a:1&host=b:2", "a,b", "1,2", "read-write"),
        ("postgresql+psycopg2://u:p@a:1/d?application_name=x,y", "a", "1", None),
    ],
)
def test_hosts_reach_the_driver_as_libpq_lists(text, hosts, ports, wanted):
    engine = Database(text).backend.engine
    _, given = engine.dialect.create_connect_args(engine.url)
    assert (given["host"], str(given["port"])) == (hosts, ports)
    assert (given["user"], given["password"], given["dbname"]) == ("u", "p", "d")
    assert given.get("target_session_attrs") == wanted


@pytest.mark.parametrize("hosts", ["a", "a:1,b:2"])
@pytest.mark.parametrize("password", ["p,q", "p,q:r", "p,q/r", "p%2Cq"])
def test_a_comma_in_a_password_is_no_list_of_hosts(hosts, password):
    url = parse_url(f"postgresql://u:{password}@{hosts}/d")
    assert (url.password, url.database) == (password.replace("%2C", ","), "d")


def test_two_replicas_share_one_session_of_pgbouncer(postgres, url, require, tmp_path):
    program = require(shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "PgBouncer")
    with pgbouncer(program, postgres, tmp_path) as port:
        pooled = url.replace(f":{postgres.port}/", f":{port}/")
        with closing(Database(pooled)) as one, closing(Database(pooled)) as other:
            for number, database in enumerate([one, other] * 10):
                database.append(records_of([chip(chip_id=number)]) + records_of([chip()]))
                database.sort_index()
                database.check()
                assert next(find(database, DecisionQuery(chip_id=str(number)), newest_first=True))
            assert prune(one, 2**63 - 1) == 40
        assert execute(pooled, "SHOW lock_timeout") == [("0",)]  # nothing is left on the session


@pytest.mark.parametrize(("site", "ours"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_waits_for_the_disk_and_for_whatever_more_the_site_asks(url, site, ours):
    execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = {site}")
    with closing(Database(url)) as database:
        database.check()
        column = "committed text DEFAULT current_setting('synchronous_commit')"
        execute(url, f"ALTER TABLE chipqa_records ADD {column}")
        database.append(records_of([chip()]))
    assert execute(url, "SELECT committed FROM chipqa_records") == [(ours,)]


async def test_an_idle_replica_is_not_ready_while_the_database_is_read_only(
    models_dir, postgres, url
):
    def set_read_only(value):
        options = "?options=-c%20default_transaction_read_only%3Doff"
        execute(url + options, f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        execute(url, "SELECT pg_reload_conf()")

    async with in_process(models_dir, decision_log=url) as client:
        assert await decide(client, "before") == 200
        set_read_only("on")
        try:
            await readiness_becomes(client, 503)
            assert "read-only" in (await client.get("/health")).text
        finally:
            set_read_only("off")
        await readiness_becomes(client, 200)
        assert await decide(client, "after") == 200


async def test_a_list_of_hosts_follows_a_failover(models_dir, postgres):
    with Postgres(postgres.programs) as primary, Postgres(postgres.programs, primary) as standby:
        url = f"{standby.url},127.0.0.1:{primary.port}/postgres"
        async with in_process(models_dir, decision_log=url) as client:
            await readiness_becomes(client, 200)
            assert await decide(client, "before") == 200
            caught_up = "SELECT replay_lsn = pg_current_wal_lsn() FROM pg_stat_replication"
            wait_until(lambda: execute(f"{primary.url}/postgres", caught_up) == [(True,)])
            primary.stop()
            await readiness_becomes(client, 503)
            standby.promote()
            await readiness_becomes(client, 200)
            assert await decide(client, "after") == 200
        assert logged_ids(url) == ["before", "after"]


async def test_a_replica_leaves_a_stuck_session_for_a_new_one(models_dir, url, monkeypatch):
    monkeypatch.setattr(writer, "PATIENCE_SECONDS", 1)
    async with in_process(models_dir, decision_log=f"{url}?application_name=stuck") as client:
        await readiness_becomes(client, 200)
        sessions = execute(url, "SELECT pid FROM pg_stat_activity WHERE application_name = 'stuck'")
        for (pid,) in sessions:
            os.kill(pid, signal.SIGSTOP)
        try:
            await readiness_becomes(client, 503)
            await readiness_becomes(client, 200)
            assert await decide(client, "after") == 200
        finally:
            for (pid,) in sessions:
                os.kill(pid, signal.SIGCONT)


def test_a_session_stuck_while_sorting_the_index_holds_up_no_other(url):
    with closing(Database(url)) as database, psycopg.connect(url) as stuck:
        database.append(records_of([chip(chip_id="claimed")]))
        stuck.execute("DELETE FROM chipqa_buckets")
        database.append(records_of([chip(chip_id="free")]))
        database.sort_index()
        stuck.rollback()
        for chip_id in ("claimed", "free"):
            assert next(find(database, DecisionQuery(chip_id=chip_id), newest_first=True))
