"""Opening the log's database, and adding to it."""

import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, SQLAlchemyError

from chipqa.core.errors import InputError
from chipqa.log import clock, index
from chipqa.log.errors import LogUnavailableError
from chipqa.log.postgres import Postgres
from chipqa.log.record import Record
from chipqa.log.schema import migrate, records
from chipqa.log.sqlite import Sqlite

_INSERT = records.insert()
_TRIAL_BYTES = 65_536  # about a batch


class Database:
    """Whoever only reads passes `create=False`: a new, empty log would hide that one is lost."""

    def __init__(self, url: str | Path, *, create: bool = True) -> None:
        self.backend = _backend(url, create)
        self._migrated = False
        self._last_time = 0
        self._unsorted_rows = index.SORT_AFTER_ROWS  # an earlier run may have left as many
        self._unsorted_entries = 0

    @contextmanager
    def transaction(self, *, migrated: bool = True, size: int = 0) -> Iterator[sql.Connection]:
        """Durable once it ends. `size` is about how many bytes a large one will write."""
        if migrated and not self._migrated:
            with self.transaction(migrated=False) as connection:
                migrate(connection)
            self._migrated = True
        backend = self.backend
        try:
            if isinstance(backend, Postgres):
                with backend.engine.begin() as connection:
                    backend.configure(connection)
                    yield connection
            else:
                backend.check_in_place()
                if size:
                    backend.reserve_for(size)
                with backend.engine.begin() as connection:
                    yield connection
                backend.check_in_place()
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            # The driver's own words: SQLAlchemy's would add the statement and its values.
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            raise LogUnavailableError(f"the decision log is unavailable: {cause}") from error

    def append(self, new: Sequence[Record]) -> None:
        """Durable on return."""
        while True:
            first = clock.next_time(self._last_time)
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
        size = sum(len(record.numbers) + len(record.details) for record in by_time.values())
        with self.transaction(size=size) as connection:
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
        size = self._unsorted_entries * index.ENTRY_BYTES
        self._unsorted_rows = self._unsorted_entries = 0
        with self.transaction(size=size) as connection:
            index.sort(connection)

    def check(self) -> None:
        """Raise unless the log is still there, and not read-only."""
        self._checkpoint()
        with self.transaction() as connection:
            connection.execute(records.delete().where(sql.false()))

    def reopen(self) -> None:
        """Start afresh, and raise unless a write the size of a batch goes through."""
        self._checkpoint()
        self.close()
        self._migrated = False
        trial = Record("", "", 0.0, b"", bytes(_TRIAL_BYTES), b"", b"")
        key = -time.time_ns()
        with self.transaction(size=_TRIAL_BYTES) as connection:
            connection.execute(_INSERT, _row(key, trial))
            connection.execute(records.delete().where(records.c.time == key))

    def _checkpoint(self) -> None:
        """For whoever copies or moves SQLite's file without its journal."""
        if isinstance(self.backend, Sqlite):
            self.backend.checkpoint()

    def interrupt(self) -> None:
        """Make another thread's wait for PostgreSQL end in an error. SQLite's waits time out."""
        if isinstance(self.backend, Postgres):
            self.backend.interrupt()

    def close(self) -> None:
        self.backend.engine.dispose()


def _row(key: int, record: Record) -> dict[str, Any]:
    row = {"time": key, **record._asdict()}
    del row["hashes"]  # they go into the index
    return row


def _backend(text: str | Path, create: bool) -> Sqlite | Postgres:
    if isinstance(text, Path):
        return Sqlite(text, create=create)
    with suppress(ArgumentError, ValueError):
        if re.match(r"postgres(ql)?(\+\w+)?://", text):
            return Postgres(text)
        url = sql.make_url(text)
        if url.drivername == "sqlite" and url.database and url.database != ":memory:":
            return Sqlite(Path(url.database), create=create)
    # The text is not repeated, as it may hold a password.
    raise InputError(
        "CHIPQA_DECISION_LOG must be sqlite:///FILE, postgresql://USER:PASSWORD@HOST/DATABASE "
        "or off"
    )
