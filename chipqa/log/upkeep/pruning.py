"""Deleting old decisions in short steps, so that servers write on and a full disk is no bar."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sql

from chipqa.log import decisions, matching
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import blocks, files, holds, wafers
from chipqa.log.sql.sqlite import Sqlite

# The most that one step takes on: each holds the write lock for some tens of milliseconds.
_BLOCKS, _CHIPS, _PAGES = 512, 4_096, 512
_TRIES = 12  # enough to halve any step down to one row
_NO_SPACE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")  # the last two: for its journal

Step = Callable[[sql.Connection, int], int]  # does up to so much, and returns how much it did


def prune(database: Database, before: int, model: str | None = None) -> int:
    """Delete the decisions made before a time, and free their space. Returns how many."""
    deleted = _repeat(database, partial(_delete_oldest, before, model), _BLOCKS)
    _repeat(database, partial(_delete_ended_holds, before, model), 1)
    if model is None:
        _repeat(database, partial(_delete_unmatched, before), _CHIPS)
    _repeat(database, partial(_forget_unreadable, before, model), 1)
    if isinstance(database.backend, Sqlite):
        _repeat(database, _shrink_file, _PAGES)
        if deleted:
            database.backend.release_reserve()  # it and the journal have grown meanwhile
        with suppress(OSError):  # the next write tries again
            database.backend.reserve_for(0)
    return deleted


def _delete_oldest(before: int, model: str | None, connection: sql.Connection, most: int) -> int:
    """With the outcomes of the chips that they were the last decisions on."""
    oldest = sql.select(*blocks.c["id", "count"]).where(blocks.c.time < before, _of(blocks, model))
    count, ids = 0, []
    for block, size in connection.execute(oldest.order_by(blocks.c.time).limit(most)).all():
        ids.append(block)
        if (count := count + size) >= _CHIPS:
            break
    _drop_maps(connection, ids)
    theirs = matching.detach(connection, decisions.remove(connection, ids))
    matching.delete(connection, theirs)
    return count


def _drop_maps(connection: sql.Connection, block_ids: list[int]) -> None:
    """What is left of a wafer must never pass for the whole of it."""
    row = schema.decisions.c
    in_blocks = row.id.between(blocks.c.id, blocks.c.id + blocks.c["count"] - 1)
    datalog = sql.case((row.lot_key == "", sql.func.coalesce(row.datalog, 0)), else_=0)
    theirs = sql.select(row.model, row.lot_key, row.wafer_key, datalog).join(blocks, in_blocks)
    theirs = theirs.where(bulk.among(connection.dialect, blocks.c.id, block_ids))
    scope = sql.tuple_(*wafers.c["model", "lot_key", "wafer_key", "datalog"])
    connection.execute(
        wafers.update().where(scope.in_(theirs)).values(pruned=True, newest=0, map=None)
    )


def _delete_ended_holds(before: int, model: str | None, connection: sql.Connection, _: int) -> int:
    """An open one stays until a person releases it, however old it is."""
    old = holds.c.ended < before, _of(holds, model)
    return connection.execute(holds.delete().where(*old)).rowcount


def _delete_unmatched(before: int, connection: sql.Connection, most: int) -> int:
    """Or a chip that is given the same id, much later, would get them."""
    row = schema.outcomes.c
    waiting = sql.select(row.id).where(sql.text("fits = 0"), row.time < before)
    matching.delete(connection, ids := connection.scalars(waiting.limit(most)).all())
    return len(ids)


def _forget_unreadable(before: int, model: str | None, connection: sql.Connection, _: int) -> int:
    """The files that were read stay on record, so that none is taken in again."""
    old = files.c.cause.is_not(None), files.c.time < before, _of(files, model)
    return connection.execute(files.delete().where(*old)).rowcount


def _of(table: sql.Table, model: str | None) -> sql.ColumnElement[bool]:
    return sql.true() if model is None else table.c.model == model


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
    return total


def _take(database: Database, step: Step, most: int, tries: int = _TRIES) -> int:
    try:
        with database.writing(after_others=True) as connection:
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
