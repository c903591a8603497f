"""Deleting old decisions in short steps, so that servers write on and a full disk is no bar."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sql

from chipqa.log import decisions, files, same_key, units
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.notices import outbox
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import WITH_STATES, RunState, blocks, holds, matches, runs, states
from chipqa.log.sql.sqlite import Sqlite
from chipqa.log.units import Totals
from chipqa.model.decision import ACCEPTS

# The most that one step takes on: each holds the write lock for some tens of milliseconds.
_BLOCKS, _CHIPS, _PAGES = 512, 4_096, 512
_TRIES = 12  # enough to halve any step down to one row
_NO_SPACE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")  # the last two: for its journal

Step = Callable[[sql.Connection, int], int]  # does up to so much, and returns how much it did


def prune(database: Database, before: int, model: str | None = None) -> int:
    """Delete the decisions made before a time, and free their space. Returns how many."""
    _repeat(database, partial(_forget_unlogged, before, model), 1)
    deleted = _repeat(database, partial(_delete_oldest, before, model), _BLOCKS)
    _repeat(database, partial(_delete_ended_holds, before, model), 1)
    if model is None:
        _repeat(database, partial(outbox.delete_old, before), 1)
        _repeat(database, partial(_delete_unmatched, before), _CHIPS)
    if isinstance(database.backend, Sqlite):
        _repeat(database, _shrink_file, _PAGES)
        if deleted:
            database.backend.release_reserve()  # it and the journal have grown meanwhile
        with suppress(OSError):  # the next write tries again
            database.backend.reserve_for(0)
    return deleted


def _delete_oldest(before: int, model: str | None, connection: sql.Connection, most: int) -> int:
    """Deletes the oldest decisions, and the outcomes of chips that then have none."""
    oldest = sql.select(*blocks.c["id", "count"]).where(blocks.c.time < before, _of(blocks, model))
    ids = list[int]()
    for first, count in connection.execute(oldest.order_by(blocks.c.time).limit(most)).all():
        ids += range(first, first + count)
        if len(ids) >= _CHIPS:
            break
    row = schema.decisions.c
    is_counted = (runs.c.state == RunState.logged) & row.why.is_(None)
    columns = row.id, runs.c.unit, is_counted.label("is_counted"), row.reason
    select = sql.select(*columns, *states.c["superseded", "first_accepted", "overruled"])
    select = select.select_from(WITH_STATES.join(runs, runs.c.id == row.run))
    ids, *theirs = bulk.fetch(connection, select.where(bulk.among(connection, row.id, ids)))
    has_outcome = schema.verdict_of_chip.is_not(None)
    names, chip_keys = same_key.of_decisions(
        connection, bulk.among(connection, row.id, ids), has_outcome
    )
    decisions.delete(connection, ids)
    _take_from_units(connection, Counter(zip(*theirs, strict=True)))

    (left,) = same_key.every(connection, names, chip_keys, "chip_key")
    gone = bulk.among(connection, matches.c.chip_key, set(chip_keys).difference(left))
    (outcomes,) = bulk.fetch(connection, sql.select(matches.c.outcome).where(gone))
    connection.execute(matches.delete().where(gone))
    outcome = schema.outcomes.c.id
    is_of_another = sql.exists().where(matches.c.outcome == outcome)
    connection.execute(
        schema.outcomes.delete().where(bulk.among(connection, outcome, outcomes), ~is_of_another)
    )
    return len(ids)


def _take_from_units(connection: sql.Connection, gone: Counter[tuple[Any, ...]]) -> None:
    """What is left of a wafer must never pass for the whole of it, so its map goes too."""
    totals = defaultdict[int, Totals](Totals)
    for (unit, is_counted, reason, superseded, first_accepted, overruled), count in gone.items():
        if is_counted:
            accepted = ACCEPTS.item(reason)
            chip = Totals.of_chip(
                accepted, accepted if first_accepted is None else first_accepted, overruled
            )
            totals[unit] = totals[unit].plus(chip, 0 if superseded else count)
    changed, row = [], schema.decisions.c
    for unit in units.find(connection, bulk.among(connection, schema.units.c.id, totals)):
        is_left = connection.scalar(sql.select(row.id).where(row.id == unit.newest))
        unit = unit._replace(pruned=True, settled=unit.settled + 1, newest=is_left or 0)
        changed.append(unit.with_totals(unit.totals.plus(totals[unit.id], times=-1)))
    units.save(connection, changed)
    theirs = bulk.among(connection, schema.screenings.c.unit, totals)
    connection.execute(
        schema.screenings.update().where(theirs).values(revision=0, map=None, bins=None)
    )


def _delete_ended_holds(before: int, model: str | None, connection: sql.Connection, _: int) -> int:
    """An open one stays until a person releases it, however old it is."""
    old = holds.c.ended < before, _of(holds, model)
    return connection.execute(holds.delete().where(*old)).rowcount


def _delete_unmatched(before: int, connection: sql.Connection, most: int) -> int:
    """Deletes old unmatched outcomes, or a much later chip of that id would get them."""
    row = schema.outcomes.c
    is_linked = sql.exists().where(matches.c.outcome == row.id)
    waiting = sql.select(row.id).where(sql.text("fits <> 1"), row.time < before, ~is_linked)
    ids = connection.scalars(waiting.limit(most)).all()
    return connection.execute(
        schema.outcomes.delete().where(bulk.among(connection, row.id, ids))
    ).rowcount


def _forget_unlogged(before: int, model: str | None, connection: sql.Connection, _: int) -> int:
    """The files that were read stay on record, so that none is taken in again."""
    files.forget(connection, schema.files.c.time < before, _of(schema.files, model))
    return 0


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
