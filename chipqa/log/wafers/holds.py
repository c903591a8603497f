"""Holds in the log. Each is open while the wafer's runs make it true, or until it is released."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import listed, printable
from chipqa.log import results
from chipqa.log.errors import NotLoggedError
from chipqa.log.keys import key_of
from chipqa.log.query import to_datetime
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import holds
from chipqa.log.units import Scope
from chipqa.wafer.holds import Hold

IS_OPEN = holds.c.ended.is_(None)

_IS_RELEASED = holds.c.reason.is_not(None)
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
) -> None:
    """Under the write lock, with all that a product's models now find against a unit or its lot.

    A release is of a finding as it was stated, so one with other figures is a new hold. But an
    open one keeps its id while it gets no worse.
    """
    now, models = time.time_ns(), ",".join(sorted(versions))
    same = *scope.is_in(holds), holds.c.by_lot == by_lot, IS_OPEN | _IS_RELEASED
    known, kept, restated = _rows(connection, versions, *same), set[int](), set[Any]()
    for hold, model, lot, wafer, contents in found:
        row = {name: getattr(hold, name) for name in ("cause", "subject", "file", "message")}
        row["finding"] = _as_json(hold.check.name, hold.subject, hold.step, hold.file, hold.names)
        row["figures"] = _as_json(
            hold.count, hold.of, hold.limit, hold.usual, hold.before, *contents
        )
        restated.add((hold.file, hold.cause, hold.subject))
        if old := next((old for old in known if _is_stated_by(old, row, hold.count)), None):
            kept.add(old.id)
            if not old.ended:
                connection.execute(holds.update().filter_by(id=old.id), row | {"models": models})
        else:
            row |= {"id": bulk.next_id(connection, holds), "time": now, "by_lot": by_lot}
            row |= {"model": model, "version": versions[model], "models": models}
            row |= {"lot": hold.lot and lot, "wafer": hold.wafer and wafer}
            connection.execute(holds.insert(), row | scope._asdict())
    lapsed = [
        old.id
        for old in known
        if not old.ended and old.id not in kept
        if by_lot
        or old.cause not in _BY_A_VERSIONS_LIMITS
        or old.version == versions.get(old.model)
        or (old.file, old.cause, old.subject) in restated
    ]
    bulk.update(connection, {holds.c.id: lapsed, holds.c.ended: now})


def _is_stated_by(old: Any, new: Mapping[str, Any], count: int) -> bool:
    if old.finding is None:  # format 3 kept only the sentence
        return bool(old.message == new["message"])
    is_no_worse = not old.ended and count <= orjson.loads(old.figures)[0]
    return bool(old.finding == new["finding"] and (old.figures == new["figures"] or is_no_worse))


def _as_json(*values: Any) -> str:
    return orjson.dumps(values).decode()


def _rows(
    connection: sql.Connection, models: Collection[str] | None, *conditions: Any
) -> list[Any]:
    """Newest first. A hold is of all the models of its product."""
    found = connection.execute(holds.select().where(*conditions).order_by(holds.c.id.desc()))
    return [row for row in found if models is None or set(row.models.split(",")) & {*models}]


def _listing(rows: Iterable[Any]) -> list[results.Hold]:
    return [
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
            released=row.ended and to_datetime(row.ended),
            reason=row.reason,
        )
        for row in rows
    ]


def find(
    connection: sql.Connection, model: str | None, lot: str | None = None, *, released: bool = False
) -> list[results.Hold]:
    """The open ones, or else those that were released."""
    of_lot = [] if lot is None else [holds.c.lot_key == key_of(lot)]
    state = _IS_RELEASED if released else IS_OPEN
    return _listing(_rows(connection, None if model is None else [model], state, *of_lot))


def open_in(connection: sql.Connection, models: Collection[str], lot: Scope) -> list[Any]:
    return _rows(connection, models, IS_OPEN, *lot.lot_is_in(holds))


def on(
    connection: sql.Connection, models: Collection[str], scopes: Collection[Scope]
) -> list[results.Hold]:
    """The open ones that hold any of these wafers, oldest first."""
    wanted = set(scopes)
    found = [
        row
        for lot in {scope.lot for scope in wanted}
        for row in open_in(connection, models, lot)
        if row.by_lot or lot._replace(wafer_key=row.wafer_key) in wanted
    ]
    return _listing(sorted(found, key=lambda row: row.id))


def release(
    connection: sql.Connection,
    reason: str,
    model: str | None,
    *,
    ids: Sequence[int] = (),
    lot: str | None = None,
    wafer: str | None = None,
    every_wafer: bool = False,
) -> list[results.Hold]:
    """Under the write lock. A lot with no wafer stands for the lot's own holds."""
    if not reason.strip():
        raise InputError(f"{parameter('reason')} must say why the hold is released")
    is_named = lot is not None or wafer is not None
    if bool(ids) == is_named or (every_wafer and (lot is None or wafer is not None)):
        raise InputError(
            f"name the holds by their ids, or by {parameter('lot')} with either "
            f"{parameter('wafer')}, {parameter('every_wafer')} or neither"
        )
    models = None if model is None else [model]
    if ids:
        found = _rows(connection, models, IS_OPEN, bulk.among(connection, holds.c.id, ids))
        if gone := sorted(set(ids) - {hold.id for hold in found}):
            raise NotLoggedError(f"there is no open hold {listed(map(str, gone))}; list them again")
    else:
        found = _named(connection, models, lot or "", None if every_wafer else wafer or "")
    those = bulk.among(connection, holds.c.id, (hold.id for hold in found))
    connection.execute(
        holds.update().where(those).values(ended=time.time_ns(), reason=reason.strip())
    )
    return _listing(_rows(connection, None, those))


def _named(
    connection: sql.Connection, models: list[str] | None, lot: str, wafer: str | None
) -> list[Any]:
    of_lot = _rows(connection, models, IS_OPEN, holds.c.lot_key == key_of(lot))
    found = [hold for hold in of_lot if wafer is None or hold.wafer_key == key_of(wafer)]
    name = ", ".join(f"{kind} {n}" for kind, n in (("lot", lot), ("wafer", wafer)) if n)
    if not found:
        held = dict.fromkeys(f"wafer {hold.wafer}" if hold.wafer else "the lot" for hold in of_lot)
        hint = f"; there are holds on {listed(held)}" if held else ""
        raise NotLoggedError(printable(f"{name} has no open hold of its own{hint}"))
    if not set.intersection(*(set(hold.models.split(",")) for hold in found)):
        raise InputError(printable(f"several models hold {name}; name one, or the holds' ids"))
    if wafer is not None and len({hold.file for hold in found}) > 1:
        raise InputError(printable(f"several files of {name} are held; name the holds' ids"))
    return found
