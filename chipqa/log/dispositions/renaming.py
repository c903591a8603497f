"""A datalog that comes again under other names must not shed what people decided of it.

Only a person knows whether they meant those dies, or the wafer of that name. So it is held.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import sqlalchemy as sql

from chipqa.log import units
from chipqa.log.dispositions import records
from chipqa.log.sql import schema
from chipqa.log.sql.schema import RunState, runs
from chipqa.log.units import Extent, Unit
from chipqa.log.wafers import holds
from chipqa.log.wafers.screenings import models_of

_CLAUSE = "its datalog was corrected, so a person may have to decide anew"


class _Decided(NamedTuple):
    """Ink, or a person's open hold. A scrap has such a hold too."""

    message: str
    models: Collection[str]
    file: str | None
    extent: Extent | None  # None for ink, which is of places


def hold_renamed(
    connection: sql.Connection, earlier: int, datalog: int, file: str | None, *, is_corrected: bool
) -> None:
    """Holds wafers that `datalog` renamed from `earlier`. Under the lock, once it is in force.

    The two are the same, unless that one was withdrawn. Its name was `file`, and that is all that
    has changed, unless its lot, wafer or places are corrected.
    """
    ever = units.of_runs(connection, runs.c.datalog == earlier)
    decided = [each for unit in ever for each in _decided(connection, unit)]
    now = runs.c.datalog == datalog, runs.c.state == RunState.logged
    for unit in units.of_runs(connection, *now) if decided else ():
        shed = [each for each in decided if each.file and each.file == file]
        if is_corrected:
            shed += (d for d in decided if not (d.file or d.extent in Extent.around(unit.scope)))
        on_it = holds.rows_of(connection, None, holds.IS_OPEN, *unit.scope.is_in(schema.holds))
        if shed and not any(_CLAUSE in hold.message for hold in on_it):  # by another step's file
            clause = f"{_CLAUSE}. Before that: {' '.join(dict.fromkeys(d.message for d in shed))}"
            extent, models = Extent(*unit.scope), shed[0].models
            number = holds.add_manual(connection, unit, extent, models, clause.removesuffix("."))
            holds.announce(connection, [number])


def _decided(connection: sql.Connection, unit: Unit) -> Iterator[_Decided]:
    for ink in (each.record for each in records.standing(connection, "ink", [unit.lot_key])):
        if ink.covers(unit.scope) and ink.is_of([unit.model]):
            yield _Decided(ink.message, ink.models, ink.file, None)
    in_lot = holds.IS_OPEN, schema.holds.c.cause == "manual", *unit.scope.lot_is_in(schema.holds)
    for hold in holds.rows_of(connection, [unit.model], *in_lot):
        if (extent := holds.extent_of(hold)) in Extent.around(unit.scope):
            yield _Decided(hold.message, models_of([hold]), hold.file, extent)
