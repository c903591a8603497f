"""Releasing holds, and undoing that."""

import time
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import listed, printable
from chipqa.log.dispositions import records
from chipqa.log.dispositions.records import Record, Said, the_only
from chipqa.log.dispositions.targets import Named
from chipqa.log.errors import NotLoggedError, NotReadyError
from chipqa.log.keys import key_of
from chipqa.log.results import Hold
from chipqa.log.sql import bulk, schema
from chipqa.log.units import Extent
from chipqa.log.wafers import holds, recalls
from chipqa.log.wafers.screenings import models_of

_ROW = schema.holds.c
_SCRAPPED = "that is scrapped, which no release lifts; if it was a mistake, undo the scrap"


def release(
    connection: sql.Connection,
    said: Said,
    model: str | None,
    *,
    ids: Sequence[int] = (),
    lot: str | None = None,
    wafer: str | None = None,
    every_wafer: bool = False,
) -> list[Hold]:
    """Releases holds, under the write lock. A lot with no wafer stands for the lot's own holds."""
    is_named = lot is not None or wafer is not None
    if bool(ids) == is_named or (every_wafer and (lot is None or wafer is not None)):
        raise InputError(
            f"name the holds by their ids, or by {parameter('lot')} with either "
            f"{parameter('wafer')}, {parameter('every_wafer')} or neither"
        )
    models = None if model is None else [model]
    if ids:
        found = _numbered(connection, models, ids)
    else:
        found = _named(connection, models, lot or "", None if every_wafer else wafer or "")
    now = time.time_ns()
    number = record(connection, found[::-1], said, now)
    those = bulk.among(connection, _ROW.id, (hold.id for hold in found))
    connection.execute(schema.holds.update().where(those).values(ended=now, release=number))
    for each in {holds.extent_of(hold).scope.lot for hold in found}:
        recalls.check(connection, each)
    return holds.listing(connection, holds.rows_of(connection, None, those))


def record(connection: sql.Connection, rows: Sequence[Any], said: Said, now: int) -> int:
    """Adds the disposition that releases these holds, and returns its id."""
    lot = the_only(row.lot for row in rows)
    _, wafer = the_only((row.lot, row.wafer) for row in rows) or (None, None)
    ids = [row.id for row in rows]
    message = f"Released {'holds' if len(ids) > 1 else 'hold'} {listed(map(str, ids))}"
    message += f" on {Named(lot, wafer)}." if lot or wafer else "."
    scopes = list(dict.fromkeys(map(holds.extent_of, rows)))
    models = {row.model for row in rows}
    made = Record("release", message, said, scopes, models, lot, wafer, holds=ids)
    return records.add(connection, made, now)


def undo(connection: sql.Connection, number: int, ids: Collection[int]) -> None:
    """Reopens a release's holds, under the write lock, but for those that have lapsed."""
    those = bulk.among(connection, _ROW.id, ids), _ROW.release == number
    reopen = schema.holds.update().where(*those).values(release=None, ended=_ROW.lapsed)
    if connection.execute(reopen).rowcount < len(ids):
        raise NotReadyError("its holds were pruned; hold the wafer anew")
    holds.announce(connection, ids)


def _numbered(
    connection: sql.Connection, models: list[str] | None, ids: Sequence[int]
) -> list[Any]:
    those = bulk.among(connection, _ROW.id, filter(records.is_an_id, ids))
    found = holds.open_rows(connection, models, those)
    if len(found) < len(holds.rows_of(connection, models, holds.IS_OPEN, those)):
        raise NotReadyError(_SCRAPPED)
    if gone := sorted(set(ids) - {hold.id for hold in found}):
        raise NotLoggedError(
            f"there is no open hold {listed(map(str, gone))}, so none was released. It may have "
            "ended, or got worse and become a new one; list them again"
        )
    return found


def _named(
    connection: sql.Connection, models: list[str] | None, lot: str, wafer: str | None
) -> list[Any]:
    of_lot = holds.open_rows(connection, models, _ROW.lot_key == key_of(lot))
    found = [hold for hold in of_lot if wafer is None or hold.wafer_key == key_of(wafer)]
    name = Named(lot or None, wafer or None)
    if not found:
        extent = Extent(key_of(lot), key_of(wafer), 0)
        if records.Scraps(connection, [extent.lot_key]).on(extent, None, models):
            raise NotReadyError(_SCRAPPED)
        held = dict.fromkeys(f"wafer {hold.wafer}" if hold.wafer else "the lot" for hold in of_lot)
        hint = f"; there are holds on {listed(held)}" if held else ""
        raise NotLoggedError(printable(f"{name} has no open hold of its own{hint}"))
    if not set.intersection(*(models_of([hold]) for hold in found)):
        raise InputError(f"several models hold {name}; name one, or the holds' ids")
    if wafer is not None and len({hold.file for hold in found}) > 1:
        raise InputError(f"several files of {name} are held; name the holds' ids")
    return found
