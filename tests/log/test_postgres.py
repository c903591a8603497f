"""PostgreSQL as sites run it: pooled, tuned, replicated, and now and then stuck."""

import asyncio
import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from chipqa.core.errors import InputError
from chipqa.log import writer
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.upkeep.backup import back_up, restore
from chipqa.log.upkeep.pruning import prune
from tests.log.logs import chip, chips_in, decisions_in, records_of, send_outcomes
from tests.log.old_logs import load_fixture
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
    ("text", "hosts"),
    [
        ("postgresql://u:p,q@a:1,b:2/d", [("a", "1"), ("b", "2")]),
        ("postgres://u:p%2Cq@a,b:2,[::1]/d", [("a", ""), ("b", "2"), ("::1", "")]),
        ("postgresql://u:p,q@a,b/d?port=5433", [("a", "5433"), ("b", "5433")]),
        ("postgresql://u:p,q@/d?host=a,b&port=1,2", [("a", "1"), ("b", "2")]),
        ("postgresql+psycopg2://u:p,q@a:1/d?application_name=x,y", [("a", "1")]),
        ("postgresql://u:p,q@%2Fvar%2Frun/d", [("/var/run", None)]),
    ],
)
def test_a_url_means_what_it_means_to_libpq(text, hosts):
    found = Database(text).backend.hosts
    assert [(each["host"], each.get("port")) for each in found] == hosts
    for each in found:
        assert (each["user"], each["password"], each["dbname"]) == ("u", "p,q", "d")
        assert each.get("target_session_attrs") == ("read-write" if hosts[1:] else None)


@pytest.mark.parametrize("text", ["u:hush%zz@a/d", "u:hush@a,b/d?port=1,2,3", "u:hush@a/d?x=1"])
def test_a_wrong_url_is_refused_and_not_repeated(text):
    with pytest.raises(InputError, match="must be") as error:
        Database(f"postgresql://{text}")
    assert "hush" not in str(error.value)


def test_a_silent_first_host_holds_up_no_decision(url):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = url.replace("@", f"@127.0.0.1:{silent.getsockname()[1]},") + "?connect_timeout=20"
        with closing(Database(both)) as database:
            began = time.monotonic()
            database.append(records_of([chip(chip_id="a")]))
            assert time.monotonic() - began < 20


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_replicas_open_and_write_together_under_any_default_isolation(url, level):
    name = url.rpartition("/")[2]
    execute(url, f"ALTER DATABASE {name} SET default_transaction_isolation = '{level}'")

    def replica(_):
        with closing(Database(url)) as database:
            for number in range(5):
                database.append(records_of([chip(chip_id=number, lot="L")]))
                send_outcomes(database, [{"chip_id": number + 1, "good": False}])
            return chips_in(database, "chip_id")

    with ThreadPoolExecutor(4) as pool:
        assert [sorted(ids) for ids in pool.map(replica, range(4))] == [list("01234")] * 4
    assert execute(url, "SELECT count(*), count(outcome) FROM chipqa_chips") == [(5, 4)]


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8_is_refused_at_the_start(postgres, encoding):
    options = f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
    with (
        closing(Database(postgres.new_database(options))) as database,
        pytest.raises(LogUnavailableError, match=f"is in {encoding}"),
    ):
        database.reopen()


def test_an_old_log_moves_out_of_a_latin1_database_by_backup(postgres, url, tmp_path):
    old = postgres.new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    expected = load_fixture(2, old)
    with closing(Database(old)) as source, closing(Database(url)) as target:
        back_up(source, tmp_path / "backup")
        restore(tmp_path / "backup", target)
        assert [row["chip_id"] for row in decisions_in(target)] == [e["chip_id"] for e in expected]


def test_an_id_is_found_whatever_its_length_in_bytes(database):
    ids = ["良" * length for length in (1, 3, 7, 8)]
    for _ in range(2):
        database.append(records_of([chip(lot="晶圆", chip_id=each) for each in ids]))
    assert chips_in(database, "chip_id", lot="晶圆") == ids
    assert send_outcomes(database, [{"chip_id": each, "good": False} for each in ids]).matched == 4


async def test_an_idle_replica_is_not_ready_without_its_synchronous_standby(
    models_dir, url, monkeypatch
):
    def require_standby(names):
        execute(url, f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        execute(url, "SELECT pg_reload_conf()")

    monkeypatch.setattr(writer, "PATIENCE_SECONDS", 1)
    async with in_process(models_dir, decision_log=url) as client:
        await readiness_becomes(client, 200)
        require_standby("gone")
        try:
            await readiness_becomes(client, 503)
        finally:
            require_standby("")
        await readiness_becomes(client, 200)


def test_outcomes_read_few_rows_of_tables_that_have_no_statistics_yet(url):
    with closing(Database(url)) as database:
        database.append(records_of([chip(chip_id=n, lot="L") for n in range(20)]))
        execute(url, "ALTER TABLE chipqa_matches SET (autovacuum_enabled = false)")
        others = "SELECT -n, -n, 1 FROM generate_series(1, 30000) AS n"
        execute(url, f"INSERT INTO chipqa_matches {others}")
        passes = [{"chip_id": n, "lot": "L", "good": True} for n in range(20)]
        assert send_outcomes(database, passes, correct=True).matched == 20
        assert decisions_in(database)[0]["outcome"] == "good"
    # A session reports what it has read before it ends.
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
    wait_until(lambda: execute(url, sessions) == [(1,)])
    assert 20 <= execute(url, "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes")[0][0] < 5_000


def test_a_replica_that_freezes_with_the_write_lock_soon_loses_it(url):
    with closing(Database(url)) as frozen, closing(Database(url)) as other:

        def freeze():
            with frozen.writing(brief=True) as connection:
                other.append(records_of([chip(chip_id="a")]))
                connection.exec_driver_sql("SELECT 1")

        with pytest.raises(LogUnavailableError):
            freeze()
    assert logged_ids(url) == ["a"]


def test_two_replicas_share_one_session_of_pgbouncer(postgres, url, require, tmp_path):
    program = require(shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer"), "PgBouncer")
    with pgbouncer(program, postgres, tmp_path) as port:
        pooled = url.replace(f":{postgres.port}/", f":{port}/")
        with closing(Database(pooled)) as one, closing(Database(pooled)) as other:
            for number, database in enumerate([one, other] * 10):
                database.append(records_of([chip(chip_id=number)]) + records_of([chip()]))
                database.check()
                assert decisions_in(database, chip_id=str(number))
            assert prune(one, 2**63 - 1) == 40
        assert execute(pooled, "SHOW lock_timeout") == [("0",)]  # nothing is left on the session


@pytest.mark.parametrize(("site", "ours"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_waits_for_the_disk_and_for_whatever_more_the_site_asks(url, site, ours):
    execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = {site}")
    with closing(Database(url)) as database:
        database.check()
        column = "committed text DEFAULT current_setting('synchronous_commit')"
        execute(url, f"ALTER TABLE chipqa_blocks ADD {column}")
        database.append(records_of([chip()]))
    assert execute(url, "SELECT committed FROM chipqa_blocks") == [(ours,)]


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
