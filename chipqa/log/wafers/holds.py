"""Holds in the log. Each stays until a person releases it, or until more chips make it untrue."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import AXES
from chipqa.core.text import listed, printable
from chipqa.log.names import key_of
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import holds
from chipqa.log.stored import to_datetime
from chipqa.log.wafers import results
from chipqa.log.wafers.scopes import Scope
from chipqa.wafer.checks import lot_holds
from chipqa.wafer.groups import Unit
from chipqa.wafer.holds import Check, Hold
from chipqa.wafer.units import Judgement

LISTED = "id", "time", "model", "lot", "wafer", "file", "cause", "subject", "message"
IS_OPEN = holds.c.ended.is_(None)

_IS_RELEASED = holds.c.reason.is_not(None)
_LAPSING = "unjudged", "incomplete"  # once they are no longer true, as does one on the axes
_STORED = "cause", "subject", "message", "file", "by_lot"


class NoHoldError(InputError):
    pass


def update(
    connection: sql.Connection, made: dict[str, Any], scope: Scope, judgement: Judgement
) -> None:
    """With what a wafer's screening found, and then with its lot's counts as they are now."""
    runs = judgement.screenings[0].runs
    spelt = {name: min(runs.chips.identity[name].values, default=None) for name in ("lot", "wafer")}
    own = [hold for each in judgement.units for hold in each.holds]
    if results.is_pruned(connection, made["model"], scope):
        own += [Hold(g.unit, g.stated_step, Check.pruned) for g in runs.groups if g.unit.is_wafer]
    _replace(connection, made | spelt, scope, own, by_lot=False)
    of_lot = [
        hold
        for step, wafers in results.in_lot(connection, made["model"], scope).items()
        for hold in lot_holds(scope.lot_key, step, wafers, runs.wafer_step.holds)
    ]
    _replace(connection, made | spelt, scope._replace(wafer_key=""), of_lot, by_lot=True)


def _replace(
    connection: sql.Connection,
    shared: dict[str, Any],
    scope: Scope,
    found: Sequence[Hold],
    *,
    by_lot: bool,
) -> None:
    """A release is of a finding as it was stated, so one with other figures is a new hold."""
    select = sql.select(*holds.c["id", "ended", "message", "file", "cause", "subject"])
    select = select.where(*scope.is_in(holds, shared["model"]), holds.c.by_lot == by_lot)
    known = bulk.fetch(connection, select.where(IS_OPEN | _IS_RELEASED))
    new = [hold for hold in found if hold.message not in known["message"]]
    messages = {hold.message for hold in found}
    restated = {(hold.file, hold.cause, hold.subject) for hold in new}
    lapsed = [
        number
        for number, ended, message, file, cause, subject in bulk.tuples(known, known)
        if not ended
        and message not in messages
        and (by_lot or cause in _LAPSING or subject in AXES or (file, cause, subject) in restated)
    ]
    bulk.update(connection, holds, {"id": lapsed, "ended": [shared["time"]] * len(lapsed)})
    _insert(connection, shared, scope, new)


def _insert(
    connection: sql.Connection, shared: dict[str, Any], scope: Scope, new: Sequence[Hold]
) -> None:
    for number, hold in enumerate(new, bulk.next_id(connection, holds)):
        row = {name: getattr(hold, name) for name in _STORED}
        row |= shared | scope._asdict() | {"id": number}
        row |= {name: None for name in ("lot", "wafer") if getattr(hold, name) is None}
        bulk.insert(connection, holds, {name: [value] for name, value in row.items()})


def for_left_out(
    connection: sql.Connection, model: str, version: str, scope: Scope, file: str
) -> None:
    """Once, on a logged wafer that has results in a file which no model took."""
    named = {"lot": scope.lot_key, "wafer": scope.wafer_key}
    hold = Hold(Unit(scope.lot_key, scope.wafer_key), None, Check.left_out, names=(file,))
    same = *scope.is_in(holds, model), holds.c.message == hold.message
    if scope.newest(connection, model) and not listing(connection, *same):
        made = {"time": time.time_ns(), "model": model, "version": version}
        _insert(connection, made | named, scope, [hold])


def end_since(connection: sql.Connection, model: str, scope: Scope, since: int) -> None:
    """Those that were raised on a file which is now withdrawn. A screening raises any anew."""
    theirs = IS_OPEN, holds.c.time >= since, *scope.is_in(holds, model)
    connection.execute(holds.update().where(*theirs).values(ended=time.time_ns()))


def listing(connection: sql.Connection, *conditions: Any) -> list[dict[str, Any]]:
    """Newest first."""
    select = sql.select(
        *holds.c[LISTED], holds.c.ended.label("released"), *holds.c["reason", "by_lot"]
    )
    rows = bulk.fetch(connection, select.where(*conditions).order_by(holds.c.id.desc()))
    rows["by_lot"] = list(map(bool, rows["by_lot"]))
    for name in ("time", "released"):
        rows[name] = [moment and to_datetime(moment) for moment in rows[name]]
    return bulk.dicts(rows)


def find(
    connection: sql.Connection, model: str | None, lot: str | None = None, *, released: bool = False
) -> list[dict[str, Any]]:
    """The open ones, or else those that were released."""
    return listing(connection, _IS_RELEASED if released else IS_OPEN, *_of(model, lot))


def on(connection: sql.Connection, model: str, scopes: Sequence[Scope]) -> list[dict[str, Any]]:
    """The open ones that hold any of these wafers, oldest first."""
    found = {}
    for lot in {scope._replace(wafer_key="") for scope in scopes}:
        keys = {each.wafer_key for each in scopes if each._replace(wafer_key="") == lot}
        theirs = bulk.among(connection.dialect, holds.c.wafer_key, keys) | holds.c.by_lot
        for hold in listing(connection, IS_OPEN, theirs, *lot.lot_is_in(holds, model)):
            found[hold["id"]] = hold
    return [found[number] for number in sorted(found)]


def release(
    connection: sql.Connection,
    reason: str,
    model: str | None,
    *,
    ids: Sequence[int] = (),
    lot: str | None = None,
    wafer: str | None = None,
    every_wafer: bool = False,
) -> list[dict[str, Any]]:
    """Under the write lock. A lot with no wafer stands for the lot's own holds."""
    if not reason.strip():
        raise InputError(f"{parameter('reason')} must say why the hold is released")
    is_named = lot is not None or wafer is not None
    if bool(ids) == is_named or (every_wafer and (lot is None or wafer is not None)):
        raise InputError(
            f"name the holds by their ids, or by {parameter('lot')} with either "
            f"{parameter('wafer')}, {parameter('every_wafer')} or neither"
        )
    if ids:
        those = bulk.among(connection.dialect, holds.c.id, ids)
        found = listing(connection, IS_OPEN, those, *_of(model, None))
        if gone := sorted(set(ids) - {hold["id"] for hold in found}):
            raise NoHoldError(f"there is no open hold {listed(map(str, gone))}; list them again")
    else:
        found = _named(connection, model, lot or "", None if every_wafer else wafer or "")
    ended = {"ended": time.time_ns(), "reason": reason.strip()}
    ids = [hold["id"] for hold in found]
    bulk.update(connection, holds, {"id": ids} | {k: [v] * len(ids) for k, v in ended.items()})
    return listing(connection, bulk.among(connection.dialect, holds.c.id, ids))


def _named(
    connection: sql.Connection, model: str | None, lot: str, wafer: str | None
) -> list[dict[str, Any]]:
    of_lot = find(connection, model, lot)
    found = [h for h in of_lot if wafer is None or key_of(h["wafer"] or "") == key_of(wafer)]
    name = ", ".join(f"{kind} {n}" for kind, n in (("lot", lot), ("wafer", wafer)) if n)
    if not found:
        held = dict.fromkeys(f"wafer {h['wafer']}" if h["wafer"] else "the lot" for h in of_lot)
        hint = f"; there are holds on {listed(held)}" * bool(held)
        raise NoHoldError(printable(f"{name} has no open hold of its own{hint}"))
    if len({hold["model"] for hold in found}) > 1:
        raise InputError(printable(f"several models hold {name}; name one, or the holds' ids"))
    if wafer is not None and len({hold["file"] for hold in found}) > 1:
        raise InputError(printable(f"several files of {name} are held; name the holds' ids"))
    return found


def _of(model: str | None, lot: str | None) -> list[Any]:
    of_lot = [] if lot is None else [holds.c.lot_key == bulk.storable(key_of(lot))]
    return of_lot if model is None else [*of_lot, holds.c.model == model]
