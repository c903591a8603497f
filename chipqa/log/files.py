"""The record of the files that were ingested, and of those that could not be read."""

import time
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sql

from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import files
from chipqa.log.stored import to_datetime

_LISTED = "time", "model", "version", "path", "sha256", "chips", "accepted", "notes", "cause"
_IS_UNREADABLE = files.c.cause.is_not(None)


def record(connection: sql.Connection, **file: Any) -> int:
    """Under the write lock. It replaces any earlier failure of the same path. Returns its id."""
    forget_unreadable(connection, file["model"], [file["path"]])
    file |= {"id": bulk.next_id(connection, files), "time": time.time_ns()}
    bulk.insert(connection, files, {name: [value] for name, value in file.items()})
    return int(file["id"])


def forget_unreadable(connection: sql.Connection, model: str, paths: Iterable[str]) -> None:
    those = bulk.among(connection.dialect, files.c.path, paths)
    connection.execute(files.delete().where(those, files.c.model == model, _IS_UNREADABLE))


def of_model(connection: sql.Connection, model: str, **values: str) -> Rows:
    """Those that were logged, and have these values."""
    conditions = (files.c[name] == value for name, value in values.items())
    select = sql.select(*files.c["id", "path", "size", "modified", "sha256", "wafers"])
    return bulk.fetch(
        connection, select.where(files.c.model == model, ~_IS_UNREADABLE, *conditions)
    )


def newest_files(
    connection: sql.Connection, model: str | None, unreadable: bool, limit: int | None
) -> list[dict[str, Any]]:
    select = sql.select(*files.c[_LISTED]).order_by(files.c.id.desc()).limit(limit)
    select = select.where(files.c.model == model) if model else select
    rows = bulk.fetch(connection, select.where(_IS_UNREADABLE) if unreadable else select)
    rows["time"] = list(map(to_datetime, rows["time"]))
    rows["notes"] = [(notes or "").splitlines() for notes in rows["notes"]]
    return bulk.dicts(rows)


def count_unreadable(connection: sql.Connection) -> dict[str, int]:
    """By model."""
    select = sql.select(files.c.model, sql.func.count().label("files")).where(_IS_UNREADABLE)
    return {row.model: row.files for row in connection.execute(select.group_by(files.c.model))}
