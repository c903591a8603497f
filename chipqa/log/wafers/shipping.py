"""Which wafers may ship."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import sqlalchemy as sql

from chipqa.log import units
from chipqa.log.results import State
from chipqa.log.sql import schema
from chipqa.log.units import Scope, Unit
from chipqa.log.wafers import holds, screenings

NOT_SCREENED = "the wafer has not been screened since its last chip was tested"


class Shipping(NamedTuple):
    """Of a wafer, or of a lot's packaged parts."""

    scope: Scope
    state: State
    no_map: str | None  # why none may be handed out
    screening: int | None = None
    name: str | None = None  # of its map's file; None for packaged parts


def standings(
    connection: sql.Connection, models: Collection[str], lot: Scope
) -> Iterator[Shipping]:
    """Of each unit in the lot that a product's models have decisions of."""
    causes = {
        None if row.by_lot else (row.wafer_key, row.file): row.message
        for row in holds.open_in(connection, models, lot)
    }
    in_lot = units.find(connection, *lot.lot_is_in(schema.units))
    stored, by_scope = screenings.of_units(connection, in_lot), defaultdict[Scope, list[Unit]](list)
    for unit in in_lot:
        by_scope[unit.scope].append(unit)
    for scope, found in by_scope.items():
        if not (own := [unit for unit in found if unit.model in models and unit.newest]):
            continue
        rows = max((stored[unit.id] for unit in own), key=len)
        judged = {*models, *(name for row in rows for name in row.models.split(","))}
        is_current = all(
            screenings.is_current(unit, stored[unit.id]) for unit in found if unit.model in judged
        )
        if not rows:
            yield Shipping(scope, "unscreened", NOT_SCREENED)
        for row in rows:
            if cause := causes.get((scope.wafer_key, row.file)) or causes.get(None):
                no_map = f"the wafer is held. {cause.removesuffix('.')}"
                yield Shipping(scope, "held", no_map, row.id, row.name)
            elif is_current:
                yield Shipping(scope, "released", row.no_map, row.id, row.name)
            else:
                yield Shipping(scope, "unscreened", NOT_SCREENED, row.id, row.name)
