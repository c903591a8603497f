"""The wafers that have results in a file which could not be read, or which no model took."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import sqlalchemy as sql

from chipqa.log import files, units
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import left_out
from chipqa.log.units import Scope, Unit

_ROW = left_out.c


class Missing(NamedTuple):
    """A row of its table."""

    model: str
    lot_key: str
    wafer_key: str | None
    datalog: int
    name: str
    is_unreadable: bool
    path: str
    size: int | None
    sha256: str | None
    whole_sha256: str | None
    marks: str = ""


def in_lots(connection: sql.Connection, models: Iterable[str], lots: Iterable[str]) -> set[Missing]:
    select = sql.select(*_ROW[Missing._fields]).where(bulk.among(connection, _ROW.lot_key, lots))
    return {Missing(*row) for row in connection.execute(select.where(_ROW.model.in_(models)))}


def replace(connection: sql.Connection, old: set[Missing], new: set[Missing]) -> set[Scope]:
    """Replaces a file's rows, under the write lock. Returns the logged units of old and new."""
    for row in old | new:
        same = (_ROW[name] == value for name, value in row._asdict().items())
        connection.execute(left_out.delete().where(*same))
    if new:
        connection.execute(left_out.insert(), [row._asdict() for row in new])
    for row in old ^ new:
        units.revise(connection, *_concerning(row))
    return {unit.scope for unit in units_of(connection, old | new)}


def _concerning(row: Missing) -> list[Any]:
    unit = schema.units.c
    theirs = [unit.model == row.model, unit.lot_key == row.lot_key, unit.datalog == row.datalog]
    return [*theirs, unit.wafer_key == row.wafer_key] if row.wafer_key else theirs


def of_files(connection: sql.Connection, sha256s: Iterable[str]) -> list[Missing]:
    theirs = bulk.among(connection, _ROW.whole_sha256, sha256s)
    return [
        Missing(*row)
        for row in connection.execute(sql.select(*_ROW[Missing._fields]).where(theirs))
    ]


def units_of(connection: sql.Connection, rows: Iterable[Missing]) -> set[Unit]:
    return {unit for row in rows for unit in units.find(connection, *_concerning(row))}


def of_unit(connection: sql.Connection, models: Collection[str], scope: Scope) -> list[Missing]:
    rows = sorted(in_lots(connection, models, [scope.lot_key]), key=str)
    rows = [
        r for r in rows if r.wafer_key in (None, scope.wafer_key) and r.datalog == scope.datalog
    ]
    gone = files.Withdrawn.of(connection).sha256s if rows else ()
    return [row for row in rows if row.whole_sha256 not in gone]
