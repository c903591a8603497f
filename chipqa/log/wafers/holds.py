"""Holds in the log. Each is open while the wafer's runs make it true, or until it is released."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import counted, listed, printable
from chipqa.log import results, units
from chipqa.log.dispositions import records
from chipqa.log.dispositions.records import Record, Said
from chipqa.log.errors import NotLoggedError, NotReadyError
from chipqa.log.keys import key_of
from chipqa.log.notices import outbox
from chipqa.log.query import to_datetime
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import holds
from chipqa.log.units import Scope, Totals
from chipqa.wafer.groups import Unit
from chipqa.wafer.holds import Hold

IS_OPEN = holds.c.ended.is_(None)

_IS_RELEASED = holds.c.release.is_not(None)
_SCRAPPED = "that is scrapped, which no release lifts; if it was a mistake, undo the scrap"
# A promotion lifts none of these from a wafer, just as it clears no reject.
_BY_A_VERSIONS_LIMITS = "yield", "bin", "test", "screen_loss", "program"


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
    """Under the write lock, with all that a product's models now find against a unit or its lot.

    A release is of a finding as it was stated, so one with other figures is a new hold. But an
    open one keeps its id while it gets no worse. A unit that `is_empty` has lost all its runs.
    """
    same = *scope.is_in(holds), holds.c.by_lot == by_lot, holds.c.cause != "manual"
    known = _rows(connection, versions, *same, IS_OPEN | _IS_RELEASED)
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
    row["finding"] = _as_json(hold.check.name, hold.subject, hold.step, hold.file, hold.names)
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
    """Under the write lock. Returns its id."""
    hold, number = found.hold, bulk.next_id(connection, holds)
    row = _row_of(found, models) | {"id": number, "time": time.time_ns(), "by_lot": hold.by_lot}
    row |= {"model": found.model, "version": version}
    row |= {"lot": hold.lot and found.lot, "wafer": hold.wafer and found.wafer}
    connection.execute(holds.insert(), row | scope._asdict() | more)
    return number


def lapse(connection: sql.Connection, ids: Collection[int]) -> None:
    if ids:
        now, those = time.time_ns(), bulk.among(connection, holds.c.id, ids)
        ended = sql.func.coalesce(holds.c.ended, now)
        connection.execute(holds.update().where(those).values(lapsed=now, ended=ended))


def announce(connection: sql.Connection, ids: Collection[int]) -> None:
    """Under the write lock. A wafer's open holds of one screening are one event."""
    rows = _open(connection, None, bulk.among(connection, holds.c.id, ids)) if ids else []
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


def is_of(row: Any, models: Iterable[str]) -> bool:
    """A hold is of all the models of its product."""
    return not set(row.models.split(",")).isdisjoint(models)


def _rows(
    connection: sql.Connection, models: Collection[str] | None, *conditions: Any
) -> list[Any]:
    """Newest first."""
    found = connection.execute(holds.select().where(*conditions).order_by(holds.c.id.desc()))
    return [row for row in found if models is None or is_of(row, models)]


def _open(
    connection: sql.Connection, models: Collection[str] | None, *conditions: Any
) -> list[Any]:
    """A scrapped wafer's need nobody. They are open again if that is undone."""
    rows = _rows(connection, models, IS_OPEN, *conditions)
    scraps = records.standing(connection, "scrap", (row.lot_key for row in rows)) if rows else []
    return [row for row in rows if not any(_is_void(row, each.record) for each in scraps)]


def _is_void(row: Any, scrap: Record) -> bool:
    if not is_of(row, scrap.models):
        return False
    return _extent(row) in scrap.scopes if row.by_lot else scrap.covers(_scope(row), row.file)


def _scope(row: Any) -> Scope:
    return Scope(row.lot_key, row.wafer_key, row.datalog)


def _extent(row: Any) -> records.Extent:
    return row.lot_key, None if row.by_lot else row.wafer_key, row.datalog


def _listing(connection: sql.Connection, rows: Sequence[Any]) -> list[results.Hold]:
    releases = records.of_ids(connection, (row.release for row in rows))
    totals = defaultdict[tuple[str, records.Extent], Totals](Totals)
    in_lots = bulk.among(connection, schema.units.c.lot_key, {row.lot_key for row in rows})
    for unit in units.find(connection, in_lots) if rows else ():
        for extent in unit.scope, (unit.lot_key, None, unit.datalog):
            totals[unit.model, extent] = totals[unit.model, extent].plus(unit.totals)
    found = []
    for row in rows:
        release, now = releases.get(row.release), totals[row.model, _extent(row)]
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
    models, of_lot = model and [model], [] if lot is None else [holds.c.lot_key == key_of(lot)]
    if released:
        return _listing(connection, _rows(connection, models or None, _IS_RELEASED, *of_lot))
    return _listing(connection, _open(connection, models or None, *of_lot))


def count_open(connection: sql.Connection, field: str, model: str | None = None) -> Counter[str]:
    return Counter(getattr(row, field) for row in _open(connection, [model] if model else None))


def true_in(connection: sql.Connection, lot_keys: Collection[str]) -> dict[Scope, list[Any]]:
    """By lot, those that are open or released, and have not lapsed."""
    found, in_lots = (
        defaultdict[Scope, list[Any]](list),
        bulk.among(connection, holds.c.lot_key, lot_keys),
    )
    for row in _rows(connection, None, in_lots, holds.c.lapsed.is_(None)):
        found[_scope(row).lot].append(row)
    return found


def on(
    connection: sql.Connection,
    models: Collection[str] | None,
    scopes: Collection[Scope],
    *,
    ever: bool = False,
) -> list[results.Hold]:
    """Those that hold any of these wafers, or `ever` did. Oldest first."""
    wanted = set(scopes)
    found = [
        row
        for lot in {scope.lot for scope in wanted}
        for row in (_rows if ever else _open)(connection, models, *lot.lot_is_in(holds))
        if row.by_lot or _scope(row) in wanted
    ]
    return _listing(connection, sorted(found, key=lambda row: row.id))


def release(
    connection: sql.Connection,
    said: Said,
    model: str | None,
    *,
    ids: Sequence[int] = (),
    lot: str | None = None,
    wafer: str | None = None,
    every_wafer: bool = False,
) -> tuple[list[results.Hold], set[Scope]]:
    """Under the write lock. A lot with no wafer stands for the lot's own holds.

    Returns them, and their lots.
    """
    is_named = lot is not None or wafer is not None
    if bool(ids) == is_named or (every_wafer and (lot is None or wafer is not None)):
        raise InputError(
            f"name the holds by their ids, or by {parameter('lot')} with either "
            f"{parameter('wafer')}, {parameter('every_wafer')} or neither"
        )
    models = None if model is None else [model]
    if ids:
        those = bulk.among(connection, holds.c.id, ids)
        found = _open(connection, models, those)
        if len(found) < len(_rows(connection, models, IS_OPEN, those)):
            raise NotReadyError(_SCRAPPED)
        if gone := sorted(set(ids) - {hold.id for hold in found}):
            raise NotLoggedError(f"there is no open hold {listed(map(str, gone))}; list them again")
    else:
        found = _named(connection, models, lot or "", None if every_wafer else wafer or "")
    those, now = bulk.among(connection, holds.c.id, (hold.id for hold in found)), time.time_ns()
    number = record_release(connection, found[::-1], said, now)
    connection.execute(holds.update().where(those).values(ended=now, release=number))
    return _listing(connection, _rows(connection, None, those)), {_scope(row).lot for row in found}


def record_release(connection: sql.Connection, rows: Sequence[Any], said: Said, now: int) -> int:
    lots, places = {row.lot for row in rows}, {(row.lot, row.wafer): 0 for row in rows}
    lot, wafer = min(places) if len(places) == 1 else (min(lots) if len(lots) == 1 else None, None)
    ids, name = [row.id for row in rows], f" on {Unit(lot, wafer).name()}" if lot or wafer else ""
    message = f"Released hold{'s' * (len(ids) > 1)} {listed(map(str, ids))}{name}."
    scopes, models = list(dict.fromkeys(map(_extent, rows))), {row.model for row in rows}
    record = Record("release", message, said, scopes, models, lot, wafer, holds=ids)
    return records.add(connection, record, now)


def reopen(connection: sql.Connection, release: int, ids: Collection[int]) -> None:
    """Under the write lock. One that has lapsed since it was released stays ended."""
    those = bulk.among(connection, holds.c.id, ids), holds.c.release == release
    if connection.execute(
        holds.update().where(*those).values(release=None, ended=holds.c.lapsed)
    ).rowcount < len(ids):
        raise NotReadyError("its holds were pruned; hold the wafer anew")
    announce(connection, ids)


def _named(
    connection: sql.Connection, models: list[str] | None, lot: str, wafer: str | None
) -> list[Any]:
    of_lot = _open(connection, models, holds.c.lot_key == key_of(lot))
    found = [hold for hold in of_lot if wafer is None or hold.wafer_key == key_of(wafer)]
    name = ", ".join(f"{kind} {n}" for kind, n in (("lot", lot), ("wafer", wafer)) if n)
    if not found:
        scope, scraps = (
            Scope.of(key_of(lot), key_of(wafer)),
            records.standing(connection, "scrap", [key_of(lot)]),
        )
        if any(
            s.record.covers(scope, None) and s.record.is_of(models or s.record.models)
            for s in scraps
        ):
            raise NotReadyError(_SCRAPPED)
        held = dict.fromkeys(f"wafer {hold.wafer}" if hold.wafer else "the lot" for hold in of_lot)
        hint = f"; there are holds on {listed(held)}" if held else ""
        raise NotLoggedError(printable(f"{name} has no open hold of its own{hint}"))
    if not set.intersection(*(set(hold.models.split(",")) for hold in found)):
        raise InputError(printable(f"several models hold {name}; name one, or the holds' ids"))
    if wafer is not None and len({hold.file for hold in found}) > 1:
        raise InputError(printable(f"several files of {name} are held; name the holds' ids"))
    return found
