"""Which wafers may ship."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sql

from chipqa.log import units
from chipqa.log.dispositions import records
from chipqa.log.results import State
from chipqa.log.sql import bulk, schema
from chipqa.log.units import Extent, Scope, Unit
from chipqa.log.wafers import holds, screenings

NOT_SCREENED = "the wafer has not been screened since its last chip was tested"


class Shipping(NamedTuple):
    """The state of a wafer, or of a lot's packaged parts."""

    scope: Scope
    state: State
    no_map: str | None  # why none may be handed out
    screening: int | None = None
    name: str | None = None  # of its map's file; None for packaged parts
    fault: str | None = None  # why that could not be written to a folder
    by_release: bool = False  # it may ship because a person released a hold
    is_pruned: bool = False  # wholly


def standings(
    connection: sql.Connection, models: Collection[str], lots: Collection[Scope]
) -> Iterator[Shipping]:
    """The state of each unit in the lots that a product's models have, or had before pruning."""
    row, keys = schema.units.c, {lot.lot_key for lot in lots}
    files = bulk.among(connection, row.datalog, {lot.datalog for lot in lots})
    in_lots = units.find(connection, bulk.among(connection, row.lot_key, keys), files)
    stored = screenings.of_units(connection, in_lots)
    by_scope = defaultdict[Scope, list[Unit]](list)
    for unit in in_lots:
        by_scope[unit.scope].append(unit)
    true = holds.true_in(connection, keys)
    scraps = records.Scraps(connection, keys)

    for scope, found in by_scope.items():
        if not (own := [u for u in found if u.model in models and (u.newest or u.pruned)]):
            continue
        rows = max((stored[unit.id] for unit in own), key=len)
        is_current = screenings.are_current(found, stored, {*models, *screenings.models_of(rows)})
        names = {*models, *(row.product for row in rows if row.product)}
        of_lot = [hold for hold in true[scope.lot] if holds.is_of(hold, names)]
        is_pruned = not any(unit.newest for unit in own)
        unscreened = Shipping(scope, "unscreened", NOT_SCREENED, is_pruned=is_pruned)
        for row in rows or [None]:
            file = row and row.file
            scrap = scraps.on(Extent(*scope), file, names)
            on_it = [hold for hold in of_lot if _is_on(hold, scope, file)]
            yield _standing(unscreened, row, is_current, on_it, scrap)


def _is_on(hold: Any, scope: Scope, file: str | None) -> bool:
    """A person's hold that names no file is of all the wafers that only files tell apart."""
    is_of_file = hold.file == file or (hold.file is None and hold.cause == "manual")
    return bool(hold.by_lot or (hold.wafer_key == scope.wafer_key and is_of_file))


def _standing(
    unscreened: Shipping,
    screening: Any,
    is_current: bool,
    on_it: list[Any],
    scrap: records.Stored | None,
) -> Shipping:
    """What a person decided counts at once, whether the wafer is screened or not."""
    known = (
        unscreened._replace(screening=screening.id, name=screening.name)
        if screening
        else unscreened
    )
    if scrap:
        return known._replace(
            state="scrapped", no_map=scrap.record.said.clause("the wafer was scrapped")
        )
    if held := [hold for hold in on_it if not hold.ended and (screening or hold.cause == "manual")]:
        first = min(held, key=lambda hold: (hold.by_lot, hold.id))
        return known._replace(
            state="held", no_map=f"the wafer is held. {first.message.removesuffix('.')}"
        )
    if not (screening and is_current):
        return known
    return known._replace(
        state="released", no_map=screening.no_map, fault=screening.fault, by_release=bool(on_it)
    )
