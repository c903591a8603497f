"""What the logged datalogs state besides their records."""

from collections.abc import Iterable
from dataclasses import fields
from functools import lru_cache
from typing import Any

import orjson
import sqlalchemy as sql

from chipqa.core.identity import Datalog, Geometry
from chipqa.core.specs import Bounds
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import datalogs

_FIELDS = tuple(field.name for field in fields(Datalog) if field.name in datalogs.c)


def as_row(datalog: Datalog) -> dict[str, Any]:
    """JSON has no infinity, so a limit is text."""
    tests = {test: list(map(str, bounds)) for test, bounds in datalog.tests.items()}
    as_json = {"geometry": vars(datalog.geometry), "own_axes": datalog.own_axes, "tests": tests}
    row = {name: getattr(datalog, name) for name in _FIELDS}
    return row | {name: orjson.dumps(value).decode() for name, value in as_json.items()}


def of_ids(connection: sql.Connection, ids: Iterable[int | None]) -> dict[int, Datalog]:
    found: dict[int, Datalog] = {}
    if wanted := set(ids) - {None}:
        those = bulk.among(connection, datalogs.c.id, wanted)
        for number, *cells in connection.execute(
            sql.select(*datalogs.c["id", *_FIELDS]).where(those)
        ):
            row = dict(zip(_FIELDS, cells, strict=True))
            row["geometry"] = Geometry.of(orjson.loads(row["geometry"]))
            row["own_axes"], row["tests"] = orjson.loads(row["own_axes"]), _tests_of(row["tests"])
            found[number] = Datalog(**row)
    return found


@lru_cache(maxsize=16)  # a program's datalogs all have the same
def _tests_of(text: str) -> dict[str, Bounds]:
    return {test: (float(low), float(high)) for test, (low, high) in orjson.loads(text).items()}
