"""A log in PostgreSQL, reached directly, through PgBouncer, or by a list of hosts."""

import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager, suppress
from threading import Lock
from typing import Any
from weakref import WeakSet

import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.log.errors import LogUnavailableError

# So that a server that has gone silent is given up in seconds, not in the kernel's 15 minutes.
_OPTIONS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}
_HEAD_START_SECONDS = 0.2  # of each host over the next
# For one transaction, as PgBouncer may give the next one another session. The time-outs keep
# sessions from piling up behind a lock, and a frozen replica from holding one for ever.
# Every value of synchronous_commit but off waits for the disk, and is the site's to choose.
# Every query and join has an index, which the planner would pass over on a young log's statistics.
_BEGIN = """
SET TRANSACTION ISOLATION LEVEL {isolation};
SET LOCAL lock_timeout = '5s';
SET LOCAL idle_in_transaction_session_timeout = '{idle}s';
SET LOCAL enable_seqscan = off;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_mergejoin = off;
SET LOCAL jit = off;
SELECT set_config('synchronous_commit', 'on', true)
WHERE current_setting('synchronous_commit') = 'off';
"""
_LOCK = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'chipqa')})"
_IDLE_SECONDS, _BRIEF_SECONDS = 30, 2


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError as error:
            raise InputError(
                'a PostgreSQL log needs its driver: run `pip install ".[postgres]"` in a clone'
            ) from error
        try:
            self.hosts = _each_host(psycopg.conninfo.conninfo_to_dict(url))
        except psycopg.Error:
            raise ValueError from None  # its message may hold the password
        # The pool has no cap, so that readers never keep the writer waiting for a connection.
        self.engine = sql.create_engine(
            "postgresql+psycopg://", creator=self._connect, pool_pre_ping=True, max_overflow=-1
        )
        self.driver = psycopg
        self._connections: WeakSet[Any] = WeakSet()
        self._lock = Lock()

    def _connect(self) -> Any:
        """Connects to the first host that answers. libpq would sit out a silent one's time."""
        threads, attempts = ThreadPoolExecutor(len(self.hosts)), list[Future[Any]]()
        for host in self.hosts:
            # A prepared statement belongs to one session, which PgBouncer shares between clients.
            attempts.append(threads.submit(self.driver.connect, **host, prepare_threshold=None))
            if wait(attempts[-1:], _HEAD_START_SECONDS).done and not attempts[-1].exception():
                break
        threads.shutdown(wait=False)
        first = next(
            (each for each in as_completed(attempts) if not each.exception()), attempts[-1]
        )
        for other in set(attempts) - {first}:
            other.add_done_callback(lambda late: late.exception() or late.result().close())
        with self._lock:
            self._connections.add(connection := first.result())
        return connection

    def reading(self) -> Any:
        return self._begin(_BEGIN.format(isolation="REPEATABLE READ", idle=_IDLE_SECONDS))

    def writing(self, _size: int = 0, brief: bool = False) -> Any:
        """Holds the write lock, at read committed, to see what the last writer wrote."""
        idle = _BRIEF_SECONDS if brief else _IDLE_SECONDS
        return self._begin(_BEGIN.format(isolation="READ COMMITTED", idle=idle) + _LOCK)

    def unlocked(self, _size: int) -> Any:
        return self._begin(_BEGIN.format(isolation="READ COMMITTED", idle=_IDLE_SECONDS))

    @contextmanager
    def _begin(self, statements: str) -> Iterator[sql.Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql(statements)
            yield connection

    def check_suitable(self, connection: sql.Connection) -> None:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding != "UTF8":  # SQL_ASCII stores any name, but gives its length in bytes
            raise LogUnavailableError(
                f"the decision log's database is in {encoding}, and not every name would work; "
                "create one with ENCODING 'UTF8', and move any log there by backup and restore"
            )

    def checkpoint(self) -> None:
        """PostgreSQL sees to its own."""

    def interrupt(self) -> None:
        """Cut every connection. A stuck session answers keepalives, and ignores a cancel."""
        with self._lock:
            connections = [each for each in self._connections if not each.closed]
        for connection in connections:
            gone = OSError, connection.Error
            with suppress(*gone), socket.socket(fileno=socket.dup(connection.fileno())) as copy:
                copy.shutdown(socket.SHUT_RDWR)


def _each_host(options: dict[str, Any]) -> list[dict[str, Any]]:
    """Each host's options. As in libpq, the lists go together, and one port serves all."""
    lists = {key: options[key].split(",") for key in ("host", "hostaddr", "port") if key in options}
    count = max(map(len, lists.values()), default=1)
    if len(lists.get("port", ())) == 1:
        lists["port"] *= count
    defaults = _OPTIONS | {"target_session_attrs": "read-write"} if count > 1 else _OPTIONS
    shared = defaults | options | {"client_encoding": "utf8"}
    hosts = zip(*lists.values(), strict=True)
    return [shared | dict(zip(lists, host, strict=True)) for host in hosts] or [shared]
