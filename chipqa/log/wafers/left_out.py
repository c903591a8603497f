"""The wafers that have results in a file which could not be read, or which no model took."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sql

from chipqa.log import units
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import left_out
from chipqa.log.units import Scope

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
    marks: str = ""


def in_lots(connection: sql.Connection, models: Iterable[str], lots: Iterable[str]) -> set[Missing]:
    select = sql.select(*_ROW[Missing._fields]).where(bulk.among(connection, _ROW.lot_key, lots))
    return {Missing(*row) for row in connection.execute(select.where(_ROW.model.in_(models)))}


def replace(connection: sql.Connection, old: set[Missing], new: set[Missing]) -> set[Scope]:
    """Under the write lock. Returns the logged units that either concerns."""
    for row in old | new:
        same = (_ROW[name] == value for name, value in row._asdict().items())
        connection.execute(left_out.delete().where(*same))
    if new:
        connection.execute(left_out.insert(), [row._asdict() for row in new])
    unit, concerned, changed = schema.units.c, set[Scope](), old ^ new
    for row in old | new:
        theirs = [unit.model == row.model, unit.lot_key == row.lot_key, unit.datalog == row.datalog]
        theirs += [unit.wafer_key == row.wafer_key] if row.wafer_key else []
        if row in changed:
            units.revise(connection, *theirs)
        concerned.update(each.scope for each in units.find(connection, *theirs))
    return concerned


def of_unit(connection: sql.Connection, models: Collection[str], scope: Scope) -> list[Missing]:
    rows = sorted(in_lots(connection, models, [scope.lot_key]), key=str)
    return [
        r for r in rows if r.wafer_key in (None, scope.wafer_key) and r.datalog == scope.datalog
    ]
