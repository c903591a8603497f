"""Deleting old decisions in short steps, so that servers write on and a full disk is no bar."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sql

from chipqa.log import index
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.schema import records
from chipqa.log.sqlite import Sqlite

# The most that one step takes on: each holds SQLite's write lock for some tens of milliseconds.
_RECORDS, _CHIPS, _INDEX_ROWS, _PAGES = 512, 100_000, 4_096, 512
_PAUSE_SECONDS = 0.02  # SQLite's lock has no queue: waiting writers only poll it
_TRIES = 12  # enough to halve any step down to one row
_NO_SPACE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")  # the last two: for its journal

Step = Callable[[sql.Connection, int], int]  # does up to so much, and returns how much it did


def prune(database: Database, before: int, model: str | None = None) -> int:
    """Delete the decisions made before a time, and free their space. Returns how many."""
    deleted = _repeat(database, partial(_delete_oldest, before, model), _RECORDS)
    _repeat(database, index.prune, _INDEX_ROWS)
    if isinstance(database.backend, Sqlite):
        _repeat(database, _shrink_file, _PAGES)
        if deleted:
            database.backend.release_reserve()  # it and the journal have grown meanwhile
        with suppress(OSError):  # the next write tries again
            database.backend.reserve_for(0)
    return deleted


def _delete_oldest(before: int, model: str | None, connection: sql.Connection, most: int) -> int:
    of_model = sql.true() if model is None else records.c.model == model
    oldest = sql.select(records.c.time, sql.func.length(records.c.reasons)).limit(most)
    oldest = oldest.where(records.c.time < before, of_model).order_by(records.c.time)
    chips, keys = 0, []
    for key, size in connection.execute(oldest).all():
        keys.append(key)
        if (chips := chips + size) >= _CHIPS:
            break
    connection.execute(records.delete().where(records.c.time.in_(keys)))
    return chips


def _shrink_file(connection: sql.Connection, most: int) -> int:
    """Gives free pages back to the disk. In a file that release 0.1.0 made, it does nothing."""
    driver: Any = connection.connection.driver_connection
    (before,) = driver.execute("PRAGMA freelist_count").fetchone()
    driver.executescript(f"PRAGMA incremental_vacuum({most})")  # execute() would free one page
    (after,) = driver.execute("PRAGMA freelist_count").fetchone()
    return max(0, int(before - after))


def _repeat(database: Database, step: Step, most: int) -> int:
    total = 0
    while done := _take(database, step, most):
        total += done
        time.sleep(_PAUSE_SECONDS)
    return total


def _take(database: Database, step: Step, most: int, tries: int = _TRIES) -> int:
    try:
        with database.transaction() as connection:
            return step(connection, most)
    except LogUnavailableError as error:
        if not (isinstance(database.backend, Sqlite) and _wants_space(error)):
            raise
        if not tries:
            raise LogUnavailableError(
                f"{error}; deleting needs a little space too, so free some on that disk first"
            ) from error
        database.backend.release_reserve()
    return _take(database, step, max(1, most // 2), tries - 1)


def _wants_space(error: LogUnavailableError) -> bool:
    cause = getattr(error.__cause__, "orig", error.__cause__)
    return isinstance(cause, sqlite3.Error) and cause.sqlite_errorname.startswith(_NO_SPACE)
