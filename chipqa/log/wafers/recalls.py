"""Maps that were handed out, and are now wrong."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import sqlalchemy as sql

from chipqa.core.text import counted, listed
from chipqa.log import units
from chipqa.log.notices import outbox
from chipqa.log.sql import schema
from chipqa.log.sql.schema import handouts
from chipqa.log.units import Scope
from chipqa.log.wafers import screenings
from chipqa.log.wafers.shipping import Shipping, standings
from chipqa.wafer.maps import SUFFIXES

if TYPE_CHECKING:
    from chipqa.log.database import Database

_ROW = handouts.c
_SETTLING_SECONDS = 4.0  # in which a retest is mostly screened, and may prove to change nothing


def check(connection: sql.Connection, lot: Scope, outdated: Collection[Scope] = ()) -> None:
    """Recalls a changed lot's wrong maps, under the write lock. The webhook hears of each once.

    A recall is for good. If the same map becomes right again, it is handed out anew.
    A wafer that waits to be screened is left until it is, unless it is among the `outdated`.
    """
    select = handouts.select().where(*lot.lot_is_in(handouts), _ROW.sha256.is_not(None))
    last = defaultdict[str, dict[tuple[Any, ...], Any]](dict)
    for row in connection.execute(select.order_by(_ROW.id)):
        last[row.models][_destination(row)] = row
    wrong = defaultdict[str, list[Any]](list)  # by cause
    for models, rows in last.items():
        found = {(s.scope, s.name): s for s in standings(connection, models.split(","), [lot])}
        for row in (row for row in rows.values() if not row.recalled):
            scope = lot._replace(wafer_key=row.wafer_key)
            each = found.get((scope, row.name))
            if each and each.state == "unscreened" and (each.is_pruned or scope not in outdated):
                continue
            own = handouts.update().filter_by(id=row.id)
            if cause := _fault(connection, row, each):
                wrong[cause].append(row)
                connection.execute(own.values(recalled=time.time_ns()))
            elif each and row.screening != each.screening:
                connection.execute(own.values(screening=each.screening))
    if wrong:
        _tell(connection, lot, wrong)


def not_taken_back(connection: sql.Connection, lot: Scope) -> list[Any]:
    """The recalled handouts that are still the last of their name, in their folder or download."""
    select = handouts.select().where(*lot.lot_is_in(handouts)).order_by(_ROW.id)
    last = {_destination(row): row for row in connection.execute(select)}
    return [row for row in last.values() if row.recalled]


def _destination(handout: Any) -> tuple[Any, ...]:
    return handout.folder, handout.account, handout.name, handout.map_format


def _fault(connection: sql.Connection, handout: Any, wafer: Shipping | None) -> str | None:
    if wafer is None:
        return "the wafer's results were withdrawn or corrected"
    if wafer.no_map:
        return wafer.no_map
    if wafer.screening and wafer.screening != handout.screening:
        content = screenings.map_of(connection, wafer.screening).content(handout.map_format)
        if hashlib.sha256(content).hexdigest() != handout.sha256:
            return "the wafer has another map now"
    return None


def _tell(connection: sql.Connection, lot: Scope, wrong: dict[str, list[Any]]) -> None:
    spelt = units.find(connection, *lot.lot_is_in(schema.units))
    wafers = {unit.wafer_key: unit.wafer for unit in spelt}
    lines, maps = [], []
    for cause, rows in wrong.items():
        names = [row.name + SUFFIXES[row.map_format] for row in rows]
        own = list(dict.fromkeys(names))
        lines.append(
            f"Do not use {listed(own, 5)}. {'It was' if len(own) == 1 else 'They were'} "
            f"handed out, but {cause}."
        )
        maps += [
            {"name": name, "wafer": wafers.get(row.wafer_key), "cause": cause}
            | {"sha256": row.sha256, "folder": row.folder}
            for name, row in zip(names, rows, strict=True)
        ]
    name = spelt[0].lot if lot.lot_key else None
    count = counted(len({each["name"] for each in maps}), "wrong map")
    heading = f"{count} of lot {name}." if name else f"{count}."
    outbox.add(connection, "wrong_map", [heading, *lines], {"lot": name, "maps": maps})


class Outdated:
    """Finds the wafers that were tested again after their maps went out, and then not screened."""

    def __init__(self, database: "Database") -> None:
        self._database, self._revision, self._due = database, 0, 0.0
        self._waiting = set[Scope]()

    def poll(self) -> None:
        if time.monotonic() < self._due:
            return
        for lot in {scope.lot for scope in self._waiting}:
            with self._database.writing(after_others=True) as connection:
                check(connection, lot, self._waiting)
        unit, screening = schema.units.c, schema.screenings.c
        is_out = sql.exists().where(
            *(_ROW[name] == unit[name] for name in Scope._fields),
            _ROW.sha256.is_not(None) & _ROW.recalled.is_(None),
        )
        is_screened = sql.exists().where(
            screening.unit == unit.id, screening.revision == unit.revision
        )
        with self._database.reading() as connection:
            is_new = unit.revision >= self._revision, unit.newest > 0
            found = units.find(connection, *is_new, ~is_screened, is_out)
            self._revision = units.next_revision(connection)
        self._waiting = {each.scope for each in found}
        self._due = time.monotonic() + _SETTLING_SECONDS
