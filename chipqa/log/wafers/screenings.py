"""What a unit's last screening left in the log: its map, and its counts for its lot's holds."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.core.identity import NONE, Geometry
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import screenings, units
from chipqa.log.units import Scope, Unit
from chipqa.wafer.checks import Counts
from chipqa.wafer.chip_step import Tally
from chipqa.wafer.maps import Bin, WaferMap
from chipqa.wafer.screening import Screening
from chipqa.wafer.units import Dies, JudgedUnit

_ROW = screenings.c
_DRAWN = "map", "no_map", "bins", "dies", "good"
_SMALL = [name for name in _ROW.keys() if name not in ("map", "bins", "tallies")]  # noqa: SIM118
_WITH_UNITS = screenings.join(units, units.c.id == _ROW.unit)


def row_of(judged: JudgedUnit, by: Screening) -> dict[str, Any]:
    """A screening's row for one of its models. Each has the whole product's map."""
    tallies = [
        (tested.step_name, *map(Tally._asdict, counts))
        for tested, counts in judged.lot_counts()
        if tested.screening is by
    ]
    own = (each.group.rows for each in judged.tested if each.screening is by)
    row: dict[str, Any] = dict.fromkeys(("name", *_DRAWN)) | {"file": judged.unit.file}
    row["unscreened"] = int(sum(by.unscreened[rows].sum() for rows in own))
    row["tallies"] = orjson.dumps(tallies).decode()
    if not judged.unit.is_wafer:
        return row | {"no_map": "these chips are on no wafer, so they have no map"}
    places, bins, codes = judged.dies
    if any(len(each.group.places) for each in judged.tested):
        good = np.isin(codes, [at for at, each in enumerate(bins) if each.is_good])
        row |= {"dies": len(places), "good": int(good.sum())}
        row["bins"] = packed([np.diff(places, prepend=0), bins, codes])  # steps compress well
    try:
        return row | {"name": judged.map_name, "map": packed(judged.map())}
    except InputError as error:
        return row | {"name": judged.map_name, "no_map": str(error)}


def packed(value: object) -> bytes:
    return zlib.compress(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY))


def unpacked(stored: bytes) -> Any:
    return orjson.loads(zlib.decompress(stored))


def keep(connection: sql.Connection, unit: Unit, rows: list[dict[str, Any]]) -> None:
    """Stores a unit's screenings, in place of its earlier ones, and under new ids.

    A wafer that has lost its results keeps the name of its map, which may still be in a folder.
    """
    if not rows:
        emptied = dict.fromkeys(_DRAWN) | {"revision": unit.revision, "tallies": "[]"}
        connection.execute(screenings.update().filter_by(unit=unit.id), emptied)
        return
    first = bulk.next_id(connection, screenings)
    connection.execute(screenings.delete().where(_ROW.unit == unit.id))
    for number, row in enumerate(rows, first):
        own = {"unit": unit.id, "revision": unit.revision}
        connection.execute(screenings.insert(), own | row | {"id": number})
        if row["file"] and row["name"]:
            _refuse_namesakes(connection, unit.model, row["name"])


def redraw(connection: sql.Connection, unit: Unit, rows: list[dict[str, Any]]) -> None:
    """Replaces a unit's stored maps with those of `rows`, and keeps their revision."""
    drawn = {row["file"]: {name: row[name] for name in _DRAWN} for row in rows}
    stored = connection.execute(screenings.select().filter_by(unit=unit.id).order_by(_ROW.id))
    keep(connection, unit, [row._asdict() | drawn.get(row.file, {}) for row in stored])


def _refuse_namesakes(connection: sql.Connection, model: str, name: str) -> None:
    """Maps are named after their files where lots or wafers are not, and files may be alike."""
    same = _ROW.name == name, units.c.model == model, _ROW.file.is_not(None), units.c.newest > 0
    ids = connection.scalars(sql.select(_ROW.id).select_from(_WITH_UNITS).where(*same)).all()
    if len(ids) > 1:
        cause = "another wafer's map has its name; give their files other names"
        connection.execute(
            screenings.update().where(_ROW.id.in_(ids)).values(map=None, no_map=cause)
        )


def of_units(connection: sql.Connection, found: Collection[Unit]) -> dict[int, list[Any]]:
    """The screenings' rows but for the large columns, by the unit's id."""
    select = sql.select(*_ROW[*_SMALL])
    theirs = bulk.among(connection, _ROW.unit, (unit.id for unit in found))
    rows: dict[int, list[Any]] = {unit.id: [] for unit in found}
    for row in connection.execute(select.where(theirs).order_by(_ROW.id)):
        rows[row.unit].append(row)
    return rows


def is_current(unit: Unit, rows: list[Any]) -> bool:
    """Whether nothing has changed since these screenings of it."""
    return bool(rows[0].revision == unit.revision if rows else not unit.newest)


def are_current(found: Iterable[Unit], stored: dict[int, list[Any]], models: set[str]) -> bool:
    """A wafer's map is of all the models that it was judged with."""
    return all(is_current(unit, stored[unit.id]) for unit in found if unit.model in models)


def models_of(rows: Iterable[Any]) -> set[str]:
    """The models that were judged together in these screenings, holds or handouts."""
    return {name for row in rows for name in row.models.split(",")}


def names_of_emptied(connection: sql.Connection, models: list[str], lot: Scope) -> dict[str, Scope]:
    """The maps' names of a lot's named wafers whose results were all withdrawn or corrected."""
    select = sql.select(_ROW.name, units.c.wafer_key).select_from(_WITH_UNITS)
    select = select.where(*lot.lot_is_in(units), units.c.model.in_(models))
    emptied = units.c.newest == 0, ~units.c.pruned, _ROW.file.is_(None), _ROW.name.is_not(None)
    rows = connection.execute(select.where(*emptied))
    return {name: lot._replace(wafer_key=wafer_key) for name, wafer_key in rows}


def products_in(connection: sql.Connection, models: Iterable[str], lots: set[str]) -> set[str]:
    """The products that these models have screened these lots as."""
    theirs = bulk.among(connection, units.c.lot_key, lots), units.c.model.in_(models)
    select = sql.select(_ROW.product).select_from(_WITH_UNITS).where(*theirs)
    return set(connection.scalars(select.where(_ROW.product.is_not(None))))


def in_lot(connection: sql.Connection, model: str, lot: Scope) -> dict[str | None, list[Counts]]:
    """By step, the counts of each wafer. Release 0.3.0 kept only the final ones."""
    found = defaultdict(list)
    select = sql.select(_ROW.tallies).select_from(_WITH_UNITS)
    for text in connection.scalars(select.where(*lot.lot_is_in(units), units.c.model == model)):
        for step, *tallies in orjson.loads(text):
            found[step].append(Counts(_tally(tallies[0]), _tally(tallies[-1])._replace(screened=0)))
    return found


def _tally(counts: dict[str, Any]) -> Tally:
    return Tally(**counts)._replace(bins=Counter(counts["bins"]), tests=Counter(counts["tests"]))


def dies_of(connection: sql.Connection, screening: int) -> Dies | None:
    """Release 0.3.0 kept none."""
    if not (stored := connection.scalar(sql.select(_ROW.bins).where(_ROW.id == screening))):
        return None
    steps, bins, codes = unpacked(stored)
    return Dies(np.cumsum(steps), [Bin(**each) for each in bins], np.array(codes))


def map_of(connection: sql.Connection, screening: int) -> WaferMap:
    select = sql.select(units.c.model, _ROW.map).select_from(_WITH_UNITS)
    stored = connection.execute(select.where(_ROW.id == screening)).one()
    fields = unpacked(stored.map)
    first = next((column for column, die in enumerate(fields["grid"][0]) if die != NONE), 0)
    fields = {"device": stored.model, "good_bins": [], "reference": [first, 0]} | fields  # 0.3.0's
    parts = {
        "geometry": Geometry.of(fields["geometry"]),
        "bins": [Bin(**each) for each in fields["bins"]],
        "grid": np.array(fields["grid"]),
    }
    return WaferMap(**fields | parts)
