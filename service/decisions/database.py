"""Opening the log's database, and changing what it holds."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, SQLAlchemyError

from service.decisions import index
from service.decisions.errors import LogUnavailableError
from service.decisions.record import Record
from service.decisions.schema import migrate, records
from service.errors import InputError

_INSERT = records.insert()
_PRUNE_CHIPS_AT_ONCE = 100_000
# So that a server that has gone silent is given up in seconds, not in the kernel's 15 minutes.
_POSTGRES_OPTIONS = {
    "connect_timeout": "3",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
}


class Database:
    def __init__(self, url: str, *, create: bool = True) -> None:
        self._engine = _engine(url)
        is_file = self._engine.dialect.name == "sqlite"
        self._file = Path(str(self._engine.url.database)).absolute() if is_file else None
        if self._file and not create and not self._file.exists():
            raise InputError(
                f"there is no decision log at {self._file}; set CHIPQA_DECISION_LOG to the server's"
            )
        self._migrated = False
        self._inode: int | None = None
        self._last_time = 0
        self._unsorted_rows = index.SORT_AFTER_ROWS  # an earlier run may have left as many
        self._unsorted_entries = 0

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        try:
            self._check_file()
            if not self._migrated:
                if self._file:
                    self._file.parent.mkdir(parents=True, exist_ok=True)
                with self._engine.begin() as connection:
                    migrate(connection)
                self._inode = self._file.stat().st_ino if self._file else None
                self._migrated = True
            with self._engine.begin() as connection:
                yield connection
            self._check_file()
        except (SQLAlchemyError, OSError) as error:
            # The driver's own words: SQLAlchemy's would add the statement and its values.
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            raise LogUnavailableError(f"the decision log is unavailable: {cause}") from error

    def _check_file(self) -> None:
        """SQLite would write on into a file that is gone, or start another and drop its journal."""
        file, inode = self._file, self._inode
        if file and inode and not (file.exists() and file.stat().st_ino == inode):
            raise OSError(f"{file} was moved or replaced; put it back, or restart the server")

    def append(self, new: Sequence[Record]) -> None:
        """Durable on return."""
        while True:
            first = max(time.time_ns(), self._last_time + 1)
            self._last_time = first + len(new) - 1
            try:
                return self._insert(dict(enumerate(new, start=first)))
            except LogUnavailableError as error:
                if not isinstance(error.__cause__, IntegrityError) or not self._is_taken(first):
                    raise

    def _is_taken(self, first: int) -> bool:
        """Whether another worker chose one of the same nanoseconds."""
        query = sql.select(records.c.time).where(records.c.time.between(first, self._last_time))
        with self.transaction() as connection:
            return connection.scalar(query) is not None

    def _insert(self, by_time: dict[int, Record]) -> None:
        rows = [_row(key, record) for key, record in by_time.items()]
        hashes = {key: record.hashes for key, record in by_time.items()}
        with self.transaction() as connection:
            connection.execute(_INSERT, rows)
            self._unsorted_entries += index.add(connection, hashes)
        self._unsorted_rows += 1

    @property
    def needs_sorting(self) -> bool:
        return (
            self._unsorted_rows >= index.SORT_AFTER_ROWS
            or self._unsorted_entries >= index.SORT_AFTER_ENTRIES
        )

    def sort_index(self) -> None:
        self._unsorted_rows = self._unsorted_entries = 0
        with self.transaction() as connection:
            index.sort(connection)

    def check(self) -> None:
        """Raise unless the log is still there."""
        self._checkpoint()
        with self.transaction() as connection:
            connection.execute(sql.select(sql.func.max(records.c.time)))

    def _checkpoint(self) -> None:
        """Bring SQLite's file up to date with its journal, for whoever copies or moves it."""
        pool: Any = self._engine.pool
        if self._file and pool.checkedin():
            with suppress(SQLAlchemyError), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint").all()

    def reopen(self) -> None:
        """Start afresh, and raise unless a write the size of a batch goes through."""
        self._checkpoint()
        self.close()
        self._migrated = False
        trial = Record("", "", 0.0, b"", bytes(65_536), b"", b"")
        key = -time.time_ns()
        with self.transaction() as connection:
            connection.execute(_INSERT, _row(key, trial))
            connection.execute(records.delete().where(records.c.time == key))

    def prune(self, before: int, model: str | None = None) -> int:
        """Delete older decisions, a few at a time so that servers write on. Returns how many."""
        of_model = sql.true() if model is None else records.c.model == model
        oldest = sql.select(records.c.time, sql.func.length(records.c.reasons)).limit(2_000)
        oldest = oldest.where(records.c.time < before, of_model).order_by(records.c.time)
        deleted = 0
        while True:
            with self.transaction() as connection:
                chips, last = 0, None
                for last, size in connection.execute(oldest).all():  # noqa: B007
                    if (chips := chips + size) >= _PRUNE_CHIPS_AT_ONCE:
                        break
                if last is None:
                    break
                connection.execute(records.delete().where(records.c.time <= last, of_model))
            deleted += chips
            self._let_others_write()
        while True:
            with self.transaction() as connection:
                if not index.prune(connection):
                    return deleted
            self._let_others_write()

    def _let_others_write(self) -> None:
        if self._file:
            time.sleep(0.02)  # SQLite's lock has no queue: waiting writers only poll it

    def close(self) -> None:
        self._engine.dispose()


def _row(key: int, record: Record) -> dict[str, Any]:
    row = {"time": key, **record._asdict()}
    del row["hashes"]  # they go into the index
    return row


def _engine(text: str) -> sql.Engine:
    """The pool has no cap, so that readers never keep the writer waiting for a connection."""
    try:
        url = sql.make_url(text)
    except (ArgumentError, ValueError):
        url = sql.URL.create("")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        engine = sql.create_engine(url, connect_args={"timeout": 10}, max_overflow=-1)
        sql.event.listen(engine, "connect", _make_durable)
        return engine
    if url.get_backend_name() in ("postgresql", "postgres"):
        url = url.set(drivername="postgresql+psycopg", query={**_POSTGRES_OPTIONS, **url.query})
        try:
            return sql.create_engine(url, pool_pre_ping=True, max_overflow=-1)
        except ImportError as error:
            raise InputError(
                'a PostgreSQL log needs its driver: run `pip install ".[postgres]"` in a clone'
            ) from error
    # The text is not repeated, as it may hold a password.
    raise InputError(
        "CHIPQA_DECISION_LOG must be sqlite:///FILE, postgresql://USER:PASSWORD@HOST/DATABASE "
        "or off"
    )


def _make_durable(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA page_size = 16384")  # fewer system calls for a batch
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # macOS: a plain fsync stops at the disk's cache
    connection.execute("PRAGMA journal_size_limit = 67108864")
