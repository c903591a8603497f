"""What a wafer's last screening left in the log: its map, and its counts for its lot's holds."""

import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import wafers
from chipqa.log.wafers.scopes import Scope
from chipqa.wafer.chip_step import Tally
from chipqa.wafer.groups import Group
from chipqa.wafer.holds import InLot
from chipqa.wafer.maps import Bin, WaferMap, wafers_of
from chipqa.wafer.screening import Screening


def rows_of(screening: Screening) -> list[dict[str, Any]]:
    """One for each wafer, and one for any packaged parts."""

    def row(groups: list[Group], **of_map: Any) -> dict[str, Any]:
        tallies = [(step, each._asdict()) for _, step, each in screening.in_lots(groups)]
        unscreened = sum(int(screening.unscreened[group.rows].sum()) for group in groups)
        own = {"unscreened": unscreened, "tallies": orjson.dumps(tallies).decode()}
        return dict.fromkeys(("name", "map", "no_map")) | own | of_map | {"file": groups[0].file}

    rows = []
    for wafer in wafers_of(screening):
        try:
            rows.append(row(wafer.groups, name=wafer.name, map=_packed(wafer.map())))
        except InputError as error:
            rows.append(row(wafer.groups, name=wafer.name, no_map=str(error)))
    if parts := [group for group in screening.groups if not group.is_wafer]:
        rows.append(row(parts, no_map="these chips are on no wafer, so they have no map"))
    return rows


def keep(
    connection: sql.Connection,
    made: dict[str, Any],
    scope: Scope,
    newest: int,
    rows: list[dict[str, Any]],
) -> None:
    """In place of the earlier ones, and under new ids."""
    first, pruned = bulk.next_id(connection, wafers), is_pruned(connection, made["model"], scope)
    connection.execute(wafers.delete().where(*scope.is_in(wafers, made["model"])))
    for number, row in enumerate(rows, first):
        if row["file"] and row["name"] and _is_taken(connection, made["model"], row["name"]):
            cause = "another wafer's map has its name; give their files other names"
            row = row | {"name": f"{row['name']}_{number}", "map": None, "no_map": cause}
        values = row | made | scope._asdict() | {"id": number, "newest": newest, "pruned": pruned}
        connection.execute(wafers.insert(), {k: bulk.storable(v) for k, v in values.items()})


def _is_taken(connection: sql.Connection, model: str, name: str) -> bool:
    """Maps are named after their files where lots or wafers are not, and files may be alike."""
    same = wafers.c.name == name, wafers.c.model == model, wafers.c.file.is_not(None)
    connection.execute(wafers.delete().where(*same, wafers.c.newest == 0))  # withdrawn, or pruned
    return connection.scalar(sql.select(wafers.c.id).where(*same).limit(1)) is not None


def ids(connection: sql.Connection, model: str, scope: Scope) -> set[int]:
    return set(connection.scalars(sql.select(wafers.c.id).where(*scope.is_in(wafers, model))))


def is_pruned(connection: sql.Connection, model: str, scope: Scope) -> bool:
    return any(connection.scalars(sql.select(wafers.c.pruned).where(*scope.is_in(wafers, model))))


def is_current(
    connection: sql.Connection, model: str, scope: Scope, newest: int, version: str | None
) -> bool:
    select = sql.select(wafers.c.version).where(wafers.c.newest == newest)
    by = connection.scalar(select.where(*scope.is_in(wafers, model)).limit(1))
    return by is not None and version in (None, by)


def unscreened(connection: sql.Connection, model: str, scope: Scope) -> int:
    """How many accepted chips the screens could not judge."""
    return sum(
        connection.scalars(sql.select(wafers.c.unscreened).where(*scope.is_in(wafers, model)))
    )


def in_lot(connection: sql.Connection, model: str, scope: Scope) -> Iterator[InLot]:
    for text in connection.scalars(
        sql.select(wafers.c.tallies).where(*scope.lot_is_in(wafers, model))
    ):
        for step, counts in orjson.loads(text):
            counters = {name: Counter(counts[name]) for name in ("bins", "tests")}
            yield InLot(scope.lot_key, step, Tally(**counts | counters))


def map_of(connection: sql.Connection, wafer_id: int) -> WaferMap:
    packed = connection.execute(sql.select(wafers.c.map).where(wafers.c.id == wafer_id)).one()
    fields = orjson.loads(zlib.decompress(packed.map))
    parts = {
        "geometry": Geometry(**fields["geometry"]),
        "bins": [Bin(**each) for each in fields["bins"]],
        "grid": np.array(fields["grid"]),
    }
    return WaferMap(**fields | parts)


def _packed(drawn: WaferMap) -> bytes:
    return zlib.compress(orjson.dumps(drawn, option=orjson.OPT_SERIALIZE_NUMPY))
