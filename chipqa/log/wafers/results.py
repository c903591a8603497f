"""What a wafer's last screening left in the log: its map, and its counts for its lot's holds."""

import zlib
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.core.identity import NONE, Geometry
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import wafers
from chipqa.log.wafers.scopes import Scope
from chipqa.wafer.checks import Counts
from chipqa.wafer.chip_step import Tally
from chipqa.wafer.maps import Bin, WaferMap
from chipqa.wafer.units import Judgement


def rows_of(judgement: Judgement, no_map: str | None) -> list[dict[str, Any]]:
    """One for each unit. `no_map` is why none of them can have a map, if that is so."""
    rows = []
    for each in judgement.units:
        tallies = [(t.step_name, *map(Tally._asdict, counts)) for t, counts in each.lot_counts()]
        unscreened = (own.screening.unscreened[own.group.rows].sum() for own in each.tested)
        row: dict[str, Any] = {
            "file": each.unit.file,
            "unscreened": int(sum(unscreened)),
            "map": None,
        }
        row |= {"tallies": orjson.dumps(tallies).decode(), "name": each.map_name, "no_map": no_map}
        if not each.unit.is_wafer:
            row |= {"name": None, "no_map": "these chips are on no wafer, so they have no map"}
        elif no_map is None:
            try:
                row["map"] = _packed(each.map())
            except InputError as error:
                row["no_map"] = str(error)
        rows.append(row)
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


def in_lot(connection: sql.Connection, model: str, scope: Scope) -> dict[str | None, list[Counts]]:
    """By step, the counts of each wafer. Release 0.3.0 kept only the final ones."""
    found = defaultdict(list)
    select = sql.select(wafers.c.tallies).where(*scope.lot_is_in(wafers, model))
    for text in connection.scalars(select):
        for step, *tallies in orjson.loads(text):
            found[step].append(Counts(_tally(tallies[0]), _tally(tallies[-1])._replace(screened=0)))
    return found


def _tally(counts: dict[str, Any]) -> Tally:
    return Tally(**counts)._replace(bins=Counter(counts["bins"]), tests=Counter(counts["tests"]))


def map_of(connection: sql.Connection, wafer_id: int) -> WaferMap:
    select = sql.select(*wafers.c["model", "map"]).where(wafers.c.id == wafer_id)
    stored = connection.execute(select).one()
    fields = orjson.loads(zlib.decompress(stored.map))
    first = next(column for column, die in enumerate(fields["grid"][0]) if die != NONE)
    fields = {"device": stored.model, "good_bins": [], "reference": [first, 0]} | fields  # 0.3.0's
    parts = {
        "geometry": Geometry.of(fields["geometry"]),
        "bins": [Bin(**each) for each in fields["bins"]],
        "grid": np.array(fields["grid"]),
    }
    return WaferMap(**fields | parts)


def _packed(drawn: WaferMap) -> bytes:
    return zlib.compress(orjson.dumps(drawn, option=orjson.OPT_SERIALIZE_NUMPY))
