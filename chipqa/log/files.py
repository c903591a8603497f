"""The record of the files that were ingested, and of those that could not be read."""

import os
import re
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import orjson
import sqlalchemy as sql

from chipqa.core.text import printable
from chipqa.log import decisions, units
from chipqa.log.query import to_datetime
from chipqa.log.results import File
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import RunState, datalogs, files, runs, withdrawn
from chipqa.log.units import Scope

if TYPE_CHECKING:
    from chipqa.log.database import Database

IS_LOGGED, IS_UNREADABLE = files.c.datalogs.is_not(None), files.c.cause.is_not(None)

_IS_REPORTED = IS_UNREADABLE & ~sql.exists().where(withdrawn.c.sha256 == files.c.sha256)
_SWEPT_AT_ONCE = 10_000
_CHECKSUM = re.compile("[0-9a-f]{12,64}")  # or its start
# SQLite uses a partial index only if the query repeats its condition.
_IS_PENDING = (runs.c.state > sql.literal_column("0")) & (runs.c.state == RunState.pending)


def path_name(path: Path) -> str:
    return printable(os.path.normpath(path.absolute()))


class Withdrawn(NamedTuple):
    """What people have withdrawn, each with the id of that disposition."""

    sha256s: dict[str, int]
    datalogs: dict[int, int]

    @classmethod
    def of(cls, connection: sql.Connection) -> Self:
        rows = connection.execute(withdrawn.select()).all()
        return cls(
            {row.sha256: row.disposition for row in rows if row.sha256},
            {row.datalog: row.disposition for row in rows if row.datalog},
        )

    def by(self, sha256: str | None, own: Collection[int]) -> int | None:
        """The disposition that withdrew a file, or the last of the datalogs that it has."""
        numbers = [self.datalogs.get(number, 0) for number in own]
        return self.sha256s.get(sha256 or "") or (
            max(numbers) if numbers and all(numbers) else None
        )

    def has(self, file: Any) -> bool:
        """Whether the file in this row of the table of files is withdrawn."""
        return bool(self.by(file.sha256, datalogs_in([file.datalogs or "[]"])))


def called(connection: sql.Connection, name: str) -> dict[str, str]:
    """Each content's first path, oldest first: of this path, or else this name or checksum."""
    name, whole, found = printable(name), path_name(Path(name)), list[Any]()
    for path, sha256 in files.c["path", "sha256"], schema.left_out.c["path", "whole_sha256"]:
        is_called = (path == whole) | (
            sql.func.substr(path, sql.func.length(path) - len(name)) == os.sep + name
        )
        if _CHECKSUM.fullmatch(name):
            is_called |= sha256.startswith(name)
        select = sql.select(sha256, path).where(is_called, sha256.is_not(None))
        found += connection.execute(select.order_by(*path.table.primary_key))
    first: dict[str, str] = {}
    for sha256, path in [row for row in found if row[1] == whole] or found:
        first.setdefault(sha256, path)
    return first


def add(connection: sql.Connection, **file: Any) -> int:
    """Adds a file's row, under the write lock, and returns its id."""
    number = bulk.next_id(connection, files)
    connection.execute(files.insert(), {"id": number, "time": time.time_ns()} | file)
    return number


def add_copy(connection: sql.Connection, original: int, **source: Any) -> None:
    """Notes another path of a logged file, under the write lock. It is not listed."""
    row = connection.execute(files.select().filter_by(id=original)).one()
    same = "model", "version", "datalogs"
    add(connection, **{name: getattr(row, name) for name in same}, **source)


def datalogs_in(stored: Iterable[str]) -> set[int]:
    """The ids from logged files' `datalogs`."""
    return {number for text in stored for number in orjson.loads(text)}


def scopes_in(connection: sql.Connection, stored: Iterable[str]) -> list[Scope]:
    """The units that those have runs of, unless they are withdrawn."""
    theirs = bulk.among(
        connection,
        runs.c.datalog,
        datalogs_in(stored).difference(Withdrawn.of(connection).datalogs),
    )
    return sorted({unit.scope for unit in units.of_runs(connection, theirs)})


def forget(connection: sql.Connection, *conditions: Any) -> None:
    """Files that were not logged. What was written of them is left to `sweep`."""
    ids = connection.scalars(sql.select(files.c.id).where(~IS_LOGGED, *conditions)).all()
    if ids:
        theirs = bulk.among(connection, runs.c.file, ids), _IS_PENDING
        written = connection.scalars(sql.select(runs.c.datalog).where(*theirs)).all()
        unlogged = bulk.among(connection, datalogs.c.id, written), datalogs.c.opening.is_(None)
        connection.execute(datalogs.delete().where(*unlogged))
        connection.execute(runs.update().where(*theirs).values(file=None))
        connection.execute(files.delete().where(bulk.among(connection, files.c.id, ids)))


def sweep(database: "Database") -> None:
    """Deletes the pending runs whose files are forgotten, in short transactions."""
    abandoned = sql.select(runs.c.id).where(_IS_PENDING, runs.c.file.is_(None)).correlate(None)
    row = schema.decisions.c
    with database.reading() as connection:
        is_left = connection.scalar(abandoned.limit(1)) is not None
    while is_left:
        with database.writing(after_others=True) as connection:
            theirs = sql.select(row.id).where(row.run.in_(abandoned)).limit(_SWEPT_AT_ONCE)
            (ids,) = bulk.fetch(connection, theirs)
            decisions.delete(connection, ids)
            if not (is_left := bool(ids)):
                connection.execute(runs.delete().where(runs.c.id.in_(abandoned)))


def newest_files(
    connection: sql.Connection, model: str | None, unreadable: bool, limit: int | None
) -> list[File]:
    was_read = IS_UNREADABLE | files.c.chips.is_not(None)
    select = files.select().where(_IS_REPORTED if unreadable else was_read)
    select = select.where(files.c.model == model) if model else select
    gone = Withdrawn.of(connection)
    return [
        File(
            time=to_datetime(row.time),
            model=row.model,
            version=row.version,
            path=row.path,
            sha256=row.sha256,
            chips=row.chips,
            accepted=row.accepted,
            notes=(row.notes or "").splitlines(),
            cause=row.cause,
            withdrawn=gone.has(row),
        )
        for row in connection.execute(select.order_by(files.c.id.desc()).limit(limit))
    ]


def count_unreadable(connection: sql.Connection) -> dict[str, int]:
    """The number of unreadable files, by model."""
    select = sql.select(files.c.model, sql.func.count().label("files")).where(_IS_REPORTED)
    return {row.model: row.files for row in connection.execute(select.group_by(files.c.model))}
