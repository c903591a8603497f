"""A datalog whose lot, wafer or places are corrected must not shed what people decided of it."""

from collections.abc import Sequence

import sqlalchemy as sql

from chipqa.log.dispositions import records
from chipqa.log.dispositions.records import Stored
from chipqa.log.sql import schema
from chipqa.log.units import Extent, Unit
from chipqa.log.wafers import holds


def hold_renamed(connection: sql.Connection, old: Sequence[Unit], new: Sequence[Unit]) -> None:
    """Under the write lock. Only a person knows if they meant these dies, or those of the name."""
    standing = {each.id: each for unit in old for each in _standing(connection, unit)}
    for unit in new:
        for each in standing.values():
            record = each.record
            if record.action == "ink" or not record.covers(unit.scope):
                clause = (
                    f"its datalog was corrected after disposition {each.id}, which may have to be "
                    f"made anew. {record.message.removesuffix('.')}"
                )
                extent = Extent(*unit.scope)
                number = holds.add_manual(connection, unit, extent, record.models, clause)
                holds.announce(connection, [number])


def _standing(connection: sql.Connection, unit: Unit) -> list[Stored]:
    """Its inks and scraps, and its holds that were not released."""
    in_lot = holds.IS_OPEN, *unit.scope.lot_is_in(schema.holds)
    held = {row.id for row in holds.rows_of(connection, None, *in_lot)}
    return [
        each
        for action in ("ink", "scrap", "hold")
        for each in records.standing(connection, action, [unit.lot_key])
        if each.record.covers(unit.scope) and each.record.is_of([unit.model])
        if action != "hold" or held.intersection(holds.made_by(connection, each))
    ]
