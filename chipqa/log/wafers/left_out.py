"""The wafers that have results in a file which could not be read, or which no model took."""

from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sql

from chipqa.log import units
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import left_out
from chipqa.log.units import Scope
from chipqa.wafer.holds import Check
from chipqa.wafer.units import LeftOut

_ROW = left_out.c


def add(connection: sql.Connection, rows: Iterable[dict[str, Any]]) -> list[Scope]:
    """Under the write lock. Returns the logged units that they concern."""
    concerned = list[Scope]()
    for row in rows:
        same = [_ROW[name].is_not_distinct_from(row[name]) for name in ("wafer_key", "name")]
        same += [_ROW[name] == row[name] for name in ("model", "lot_key", "path", "is_unreadable")]
        is_new = not connection.execute(left_out.update().where(*same).values(row)).rowcount
        if is_new:
            connection.execute(left_out.insert(), row)
        concerned += _units_of(connection, row, revise=is_new)
    return concerned


def in_lots(connection: sql.Connection, lots: Iterable[str]) -> list[Any]:
    select = left_out.select().where(bulk.among(connection, _ROW.lot_key, lots))
    return list(connection.execute(select).mappings())


def remove(connection: sql.Connection, rows: Iterable[Any]) -> list[Scope]:
    """Under the write lock, for rows from `in_lots`. Returns the logged units that they concern."""
    concerned = list[Scope]()
    for row in rows:
        same = (_ROW[name] == value for name, value in row.items())
        connection.execute(left_out.delete().where(*same))
        concerned += _units_of(connection, row, revise=True)
    return concerned


def _units_of(connection: sql.Connection, row: Any, *, revise: bool) -> list[Scope]:
    unit = schema.units.c
    theirs = [unit.model == row["model"], unit.lot_key == row["lot_key"]]
    theirs += [unit.wafer_key == row["wafer_key"]] if row["wafer_key"] else []
    if revise:
        units.revise(connection, *theirs)
    return [each.scope for each in units.find(connection, *theirs)]


def of_unit(connection: sql.Connection, models: Collection[str], scope: Scope) -> LeftOut:
    files = {
        row["name"]: Check.unreadable if row["is_unreadable"] else Check.left_out
        for row in in_lots(connection, [scope.lot_key])
        if row["model"] in models and row["wafer_key"] in (None, scope.wafer_key)
    }
    return {(scope.lot_key or None, scope.wafer_key or None): files}
