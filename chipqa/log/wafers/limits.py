"""The dynamic limits that each wafer was screened by, kept for its history."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sql

from chipqa.log.results import Limit
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import limits
from chipqa.log.units import Unit
from chipqa.log.wafers.screenings import packed, unpacked
from chipqa.wafer import groups
from chipqa.wafer.explanation import used_limits
from chipqa.wafer.screening import Runs

_FIELDS = tuple(Limit.__annotations__)

Used = Mapping[str | None, bytes]  # by the file that tells a unit's wafers apart, if any


def used_on(wafers: Iterable[groups.Unit], runs: Runs) -> Used:
    rows = defaultdict[groups.Unit, list[Any]](list)
    for each in used_limits(runs):
        rows[each.group.unit].append([getattr(each, name) for name in _FIELDS])
    return {wafer.file: packed(list(zip(*rows[wafer], strict=True))) for wafer in wafers}


def add(connection: sql.Connection, unit: Unit, version: str, now: int, used: Used) -> None:
    """Stores a screening's limits, under the write lock, if they differ from the last."""
    for file, content in used.items():
        select = sql.select(*limits.c["version", "limits"]).filter_by(unit=unit.id, file=file)
        last = connection.execute(select.order_by(limits.c.id.desc()).limit(1)).first()
        if not last or tuple(last) != (version, content):
            row = {"id": bulk.next_id(connection, limits), "time": now, "unit": unit.id}
            row_of_it = {"version": version, "file": file, "limits": content}
            connection.execute(limits.insert(), row | row_of_it)


def read(stored: bytes) -> list[Limit]:
    rows: Any = [
        dict(zip(_FIELDS, row, strict=True)) for row in zip(*unpacked(stored), strict=True)
    ]
    return list(rows)
