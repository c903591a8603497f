"""Holds in the log. Each is open while the wafer's runs make it true, or until it is released."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sql

from chipqa.core.text import counted
from chipqa.log import results, units
from chipqa.log.dispositions import records
from chipqa.log.keys import key_of
from chipqa.log.notices import outbox
from chipqa.log.query import to_datetime
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import holds
from chipqa.log.units import Extent, Scope, Totals
from chipqa.log.wafers import screenings
from chipqa.log.wafers.screenings import models_of
from chipqa.wafer.groups import Unit
from chipqa.wafer.holds import Check, Hold

IS_OPEN = holds.c.ended.is_(None)

_IS_RELEASED = holds.c.release.is_not(None)
# A promotion lifts none of these from a wafer, just as it clears no reject.
_BY_A_VERSIONS_LIMITS = "yield", "bin", "test", "shift", "screen_loss", "program"


class Found(NamedTuple):
    hold: Hold
    model: str  # of its step
    lot: str | None  # as they were spelt
    wafer: str | None
    contents: Sequence[str] = ()  # the hashes of the files that it says were left out


def update(
    connection: sql.Connection,
    versions: Mapping[str, str],
    scope: Scope,
    found: Iterable[Found],
    *,
    by_lot: bool,
    is_empty: bool = False,
) -> None:
    """Stores all that a product's models now find against a unit or lot, under the write lock.

    A release is of a finding as it was stated, so one with other figures is a new hold. But an
    open one keeps its id while it gets no worse. A unit that `is_empty` has lost all its runs.
    """
    same = *scope.is_in(holds), holds.c.by_lot == by_lot, holds.c.cause != "manual"
    known = rows_of(connection, versions, *same, IS_OPEN | _IS_RELEASED)
    known.sort(key=lambda old: not old.release)
    were_open = {(old.file, old.cause, old.subject) for old in known if not old.ended}
    kept, restated, news = set[int](), set[Any](), list[int]()
    for each in found:
        hold, row = each.hold, _row_of(each, versions)
        restated.add(kind := (hold.file, hold.cause, hold.subject))
        if old := next((old for old in known if _is_stated_by(old, row, hold)), None):
            kept.add(old.id)
            changes = {"lapsed": None} if old.ended else row
            connection.execute(holds.update().filter_by(id=old.id), changes)
        else:
            number = add(connection, each, scope, versions[each.model], versions)
            news += [] if kind in were_open else [number]
    lapsed = [
        old.id
        for old in known
        if not old.lapsed and old.id not in kept
        if by_lot
        or is_empty
        or old.cause not in _BY_A_VERSIONS_LIMITS
        or old.version == versions.get(old.model)
        or (old.file, old.cause, old.subject) in restated
    ]
    lapse(connection, lapsed)
    announce(connection, news)


def _row_of(found: Found, models: Collection[str]) -> dict[str, Any]:
    hold = found.hold
    row = {name: getattr(hold, name) for name in ("cause", "subject", "file", "message")}
    names = hold.names if hold.site is None else (hold.site, *hold.names)
    row["finding"] = _as_json(hold.check.name, hold.subject, hold.step, hold.file, names)
    figures = hold.count, hold.of, hold.limit, hold.usual, hold.before, *found.contents
    return row | {"figures": _as_json(*figures), "models": ",".join(sorted(models))}


def add(
    connection: sql.Connection,
    found: Found,
    scope: Scope,
    version: str,
    models: Collection[str],
    **more: Any,
) -> int:
    """Adds a hold, under the write lock, and returns its id."""
    hold, number = found.hold, bulk.next_id(connection, holds)
    row = _row_of(found, models) | {"id": number, "time": time.time_ns(), "by_lot": hold.by_lot}
    row |= {"model": found.model, "version": version}
    row |= {"lot": hold.lot and found.lot, "wafer": hold.wafer and found.wafer}
    connection.execute(holds.insert(), row | scope._asdict() | more)
    return number


def add_manual(
    connection: sql.Connection,
    unit: units.Unit,
    extent: Extent,
    models: Collection[str],
    clause: str,
    file: str | None = None,
) -> int:
    """Adds a hold that no screening ends, under the write lock. Returns its id."""
    name = Unit(extent.lot_key or None, extent.wafer_key or None)
    hold = Hold(name, None, Check.manual, names=(clause,), by_lot=extent.wafer_key is None)
    found = Found(hold, unit.model, unit.lot, unit.wafer)
    return add(connection, found, extent.scope, "", models, file=file)


def made_by(connection: sql.Connection, disposition: records.Stored) -> Sequence[int]:
    """A disposition's holds that are left. A later one may have the id of one that was pruned."""
    own = bulk.among(connection, holds.c.id, disposition.record.holds)
    select = sql.select(holds.c.id).where(own, holds.c.time <= disposition.time)
    return connection.scalars(select).all()


def revive(connection: sql.Connection, scopes: Collection[Scope], since: int) -> None:
    """Under the write lock, brings back the holds of these wafers that have lapsed `since` then,
    and that another version might not find again. The next screening ends any that are untrue.
    """
    then = holds.c.time < since, holds.c.lapsed >= since, holds.c.cause.in_(_BY_A_VERSIONS_LIMITS)
    for scope in scopes:
        own = *then, *scope.is_in(holds), ~holds.c.by_lot
        ids = connection.scalars(sql.select(holds.c.id).where(*own)).all()
        ended = sql.case((_IS_RELEASED, holds.c.ended))
        connection.execute(holds.update().where(*own).values(lapsed=None, ended=ended))
        announce(connection, ids)


def lapse(connection: sql.Connection, ids: Collection[int]) -> None:
    if ids:
        now, those = time.time_ns(), bulk.among(connection, holds.c.id, ids)
        ended = sql.func.coalesce(holds.c.ended, now)
        connection.execute(holds.update().where(those).values(lapsed=now, ended=ended))


def announce(connection: sql.Connection, ids: Collection[int]) -> None:
    """Queues notices, under the write lock: one for a wafer's open holds of one screening."""
    rows = open_rows(connection, None, bulk.among(connection, holds.c.id, ids)) if ids else []
    events = defaultdict[tuple[Any, ...], list[Any]](list)
    for row in reversed(rows):
        events[row.model, row.lot, row.wafer, row.file].append(row)
    for (model, lot, wafer, file), own in events.items():
        lines = [f"{counted(len(own), 'hold')} for model {model}.", *(row.message for row in own)]
        told = [{n: getattr(row, n) for n in ("id", "cause", "subject", "message")} for row in own]
        fields = {"model": model, "lot": lot, "wafer": wafer, "file": file, "holds": told}
        outbox.add(connection, "hold", lines, fields)


def _is_stated_by(old: Any, new: Mapping[str, Any], hold: Hold) -> bool:
    if old.finding is None:  # format 3 kept only the sentence
        return bool(old.message == replace(hold, titles={}).message)
    is_no_worse = not old.ended and hold.count <= orjson.loads(old.figures)[0]
    return bool(old.finding == new["finding"] and (old.figures == new["figures"] or is_no_worse))


def _as_json(*values: Any) -> str:
    return orjson.dumps(values).decode()


def is_of(row: Any, models: Iterable[str] | None) -> bool:
    """A hold is of all the models of its product. None stands for any."""
    return models is None or not models_of([row]).isdisjoint(models)


def rows_of(
    connection: sql.Connection, models: Collection[str] | None, *conditions: Any
) -> list[Any]:
    """Newest first."""
    found = connection.execute(holds.select().where(*conditions).order_by(holds.c.id.desc())).all()
    # A person's hold is of a product, whose models may since have been given other names.
    lots = {row.lot_key for row in found if row.cause == "manual" and not is_of(row, models)}
    if lots and models:
        models = {*models, *screenings.products_in(connection, models, lots)}
    return [row for row in found if is_of(row, models)]


def open_rows(
    connection: sql.Connection, models: Collection[str] | None, *conditions: Any
) -> list[Any]:
    """A scrapped wafer's need nobody. They are open again if that is undone."""
    rows = rows_of(connection, models, IS_OPEN, *conditions)
    if not rows:
        return rows
    scraps = records.Scraps(connection, (row.lot_key for row in rows))
    return [row for row in rows if not scraps.on(extent_of(row), row.file, models_of([row]))]


def extent_of(row: Any) -> Extent:
    return Extent(row.lot_key, None if row.by_lot else row.wafer_key, row.datalog)


def listing(connection: sql.Connection, rows: Sequence[Any]) -> list[results.Hold]:
    releases = records.of_ids(connection, (row.release for row in rows))
    totals = defaultdict[tuple[str, Extent], Totals](Totals)
    in_lots = bulk.among(connection, schema.units.c.lot_key, {row.lot_key for row in rows})
    for unit in units.find(connection, in_lots) if rows else ():
        for extent in Extent.around(unit.scope):
            totals[unit.model, extent] = totals[unit.model, extent].plus(unit.totals)
    found = []
    for row in rows:
        release, now = releases.get(row.release), totals[row.model, extent_of(row)]
        said = release.record.said if release else None
        found.append(
            results.Hold(
                id=row.id,
                time=to_datetime(row.time),
                model=row.model,
                lot=row.lot,
                wafer=row.wafer,
                by_lot=row.by_lot,
                file=row.file,
                cause=row.cause,
                subject=row.subject,
                message=row.message,
                released=to_datetime(release.time) if release else None,
                reason=said.reason if said else None,
                by=said.by if said else None,
                account=said.account if said else None,
                release=row.release,
                lapsed=row.lapsed and to_datetime(row.lapsed),
                yield_now=now.accepted / now.chips if now.chips else None,
                first_pass_yield=now.first_accepted / now.chips if now.chips else None,
            )
        )
    return found


def find(
    connection: sql.Connection, model: str | None, lot: str | None = None, *, released: bool = False
) -> list[results.Hold]:
    """The open ones, or else those that were released."""
    models = [model] if model else None
    of_lot = [] if lot is None else [holds.c.lot_key == key_of(lot)]
    if released:
        return listing(connection, rows_of(connection, models, _IS_RELEASED, *of_lot))
    return listing(connection, open_rows(connection, models, *of_lot))


def count_open(connection: sql.Connection, field: str, model: str | None = None) -> Counter[str]:
    return Counter(getattr(row, field) for row in open_rows(connection, [model] if model else None))


def true_in(connection: sql.Connection, lot_keys: Collection[str]) -> dict[Scope, list[Any]]:
    """Each lot's holds that have not lapsed, whether open or released."""
    found = defaultdict[Scope, list[Any]](list)
    in_lots = bulk.among(connection, holds.c.lot_key, lot_keys)
    for row in rows_of(connection, None, in_lots, holds.c.lapsed.is_(None)):
        found[extent_of(row).scope.lot].append(row)
    return found


def on(
    connection: sql.Connection,
    models: Collection[str] | None,
    scopes: Collection[Scope],
    *,
    ever: bool = False,
) -> list[results.Hold]:
    """The holds that hold any of these wafers, or `ever` did, scrapped or not. Oldest first."""
    wanted = set(scopes)
    found = [
        row
        for lot in {scope.lot for scope in wanted}
        for row in rows_of(
            connection, models, *lot.lot_is_in(holds), sql.true() if ever else IS_OPEN
        )
        if row.by_lot or extent_of(row).scope in wanted
    ]
    return listing(connection, sorted(found, key=lambda row: row.id))
