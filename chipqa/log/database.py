"""Opening the log's database, and its transactions."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from chipqa.core.errors import InputError
from chipqa.log import decisions
from chipqa.log.errors import LogUnavailableError
from chipqa.log.record import Record
from chipqa.log.sql.postgres import Postgres
from chipqa.log.sql.schema import blocks
from chipqa.log.sql.sqlite import Sqlite
from chipqa.log.upkeep import migration

_TRIAL_BYTES = 65_536  # about a batch
_TURN_SECONDS = 0.01  # SQLite's lock has no queue, and those who wait for it only poll
_MIGRATING_SECONDS = 1.0


class Database:
    """Whoever only reads passes `create=False`: a new, empty log would hide that one is lost.

    An earlier format is migrated on first use. `progress` is told the share that is done. With no
    `progress`, each use does a second's work, and then raises an error that tells the share.
    """

    def __init__(
        self,
        url: str | Path,
        *,
        create: bool = True,
        progress: Callable[[float], object] | None = None,
    ) -> None:
        self._url, self.backend = url, _backend(url, create)
        self._progress = progress
        self._migrated = False
        self._to_move = 0  # by a migration, in all

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens it for itself, and never creates it."""
        return partial(Database, create=False), (self._url,)

    def reading(self, *, migrated: bool = True) -> AbstractContextManager[sql.Connection]:
        """A transaction that sees the log as of one moment."""
        return self._transaction(self.backend.reading(), migrated)

    def writing(
        self, size: int = 0, *, after_others: bool = False, brief: bool = False
    ) -> AbstractContextManager[sql.Connection]:
        """A transaction that holds the log's one write lock, and is durable once it ends.

        `size` is about how many bytes a large one will write. The next step of a long job comes
        `after_others`. A `brief` one is ended by PostgreSQL if its process falls silent.
        """
        if after_others:
            time.sleep(_TURN_SECONDS)
        return self._transaction(self.backend.writing(size, brief), migrated=True)

    @contextmanager
    def _transaction(
        self, begun: AbstractContextManager[sql.Connection], migrated: bool
    ) -> Iterator[sql.Connection]:
        try:
            if migrated and not self._migrated:
                self.migrate()
            with begun as connection:
                yield connection
        except (SQLAlchemyError, self.backend.driver.Error, OSError) as error:
            # The driver's own words: SQLAlchemy's would add the statement and its values.
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            raise LogUnavailableError(f"the decision log is unavailable: {cause}") from error

    def migrate(self) -> None:
        """Each step is a transaction, so any process can go on where another was killed."""
        with self.reading(migrated=False) as connection:
            self.backend.check_suitable(connection)
            is_complete = migration.is_complete(connection)
        until = time.monotonic() + _MIGRATING_SECONDS
        while not is_complete:
            with self._transaction(self.backend.writing(), migrated=False) as connection:
                migration.step(connection)
                is_complete = migration.is_complete(connection)
                moved = migration.work_done(connection)
                self._to_move = self._to_move or moved + migration.work_left(connection)
            done = 1.0 if is_complete else min(moved / (self._to_move or 1), 0.99)
            if self._progress:
                self._progress(done)
            elif not is_complete and time.monotonic() > until:
                raise LogUnavailableError(migration.describe(done))
        self._migrated = True

    def append(self, records: Sequence[Record]) -> None:
        """Durable on return."""
        with self.writing(sum(record.size for record in records), brief=True) as connection:
            decisions.add_requests(connection, records, [time.time_ns()] * len(records))

    def check(self, size: int = 0) -> None:
        """Raise unless a write of this many bytes goes through."""
        self.backend.checkpoint()
        key = -time.time_ns()
        trial = dict.fromkeys(blocks.c.keys(), 0) | {"id": key, "model": ""}
        with self._transaction(self.backend.unlocked(size), migrated=True) as connection:
            # Only a real write waits for a standby. SQLite has none, and is spared a sync.
            if size or isinstance(self.backend, Postgres):
                connection.execute(
                    blocks.insert(), trial | {"numbers": bytes(size), "details": b""}
                )
            connection.execute(blocks.delete().where(blocks.c.id == key))

    def reopen(self) -> None:
        """Start afresh, and raise unless a write the size of a batch goes through."""
        self.backend.checkpoint()
        self.close()
        self._migrated = False
        self.check(_TRIAL_BYTES)

    def interrupt(self) -> None:
        """Make another thread's wait for PostgreSQL end in an error. SQLite's waits time out."""
        if isinstance(self.backend, Postgres):
            self.backend.interrupt()

    def close(self) -> None:
        self.backend.engine.dispose()


def _backend(text: str | Path, create: bool) -> Sqlite | Postgres:
    if isinstance(text, Path):
        return Sqlite(text, create=create)
    with suppress(ArgumentError, ValueError):
        if scheme := re.match(r"postgres(ql)?(\+\w+)?://", text):
            return Postgres(f"postgresql://{text[scheme.end() :]}")
        url = sql.make_url(text)
        if url.drivername == "sqlite" and url.database and url.database != ":memory:":
            return Sqlite(Path(url.database), create=create)
    # The text is not repeated, as it may hold a password.
    raise InputError(
        "CHIPQA_DECISION_LOG must be sqlite:///FILE, postgresql://USER:PASSWORD@HOST/DATABASE "
        "or off; in a password, write @ as %40, / as %2F and % as %25"
    )
