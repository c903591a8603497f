"""Lots, from their units' totals, so that a list of them reads no chips."""

from collections import Counter, defaultdict
from collections.abc import Collection

import sqlalchemy as sql

from chipqa.log.keys import key_of
from chipqa.log.query import EXAMPLE_CHIP, to_datetime
from chipqa.log.results import LotYield
from chipqa.log.sql.schema import BY_SCREENS, INKED, units
from chipqa.log.units import Scope
from chipqa.log.wafers import holds
from chipqa.log.wafers.shipping import Shipping, standings

MOST_LISTED = 1_000

_ROW = units.c
_RECENT_UNITS = 100 * MOST_LISTED  # among which the lots are sought


def newest_lots(connection: sql.Connection, model: str, product: Collection[str]) -> list[LotYield]:
    """The counts of chips are the model's, and the wafers are its `product`'s models'."""
    is_own = _ROW.model == model, _ROW.chips > 0, _ROW.lot_key.not_in(["", EXAMPLE_CHIP["lot"]])
    recent = sql.select(_ROW.lot_key).where(*is_own).order_by(_ROW.revision.desc()).correlate(None)
    sums = map(sql.func.sum, (*_ROW["chips", "accepted", "first_accepted"], BY_SCREENS, INKED))
    select = sql.select(_ROW.lot_key, sql.func.min(_ROW.lot), sql.func.max(_ROW.time), *sums)
    select = select.where(*is_own, _ROW.lot_key.in_(recent.limit(_RECENT_UNITS)))
    select = select.group_by(_ROW.lot_key).order_by(sql.func.max(_ROW.newest).desc())
    rows = connection.execute(select.limit(MOST_LISTED)).all()
    held = holds.count_open(connection, "lot_key", model)
    wafers = defaultdict[str, list[Shipping]](list)
    for each in standings(connection, product, [Scope.of(row.lot_key, "") for row in rows]):
        if not each.is_pruned:
            wafers[each.scope.lot_key].append(each)
    found: list[LotYield] = []
    for key, lot, time, *counts in rows:
        chips, accepted, first_accepted, screened, inked = map(int, counts)
        shipping = [each for each in wafers[key] if each.state == "released"]
        found.append(
            {
                "lot": lot,
                "end": to_datetime(time),
                "chips": chips,
                "accepted": accepted,
                "yield": accepted / chips,
                "first_pass_yield": first_accepted / chips,
                "screened": screened,
                "holds": held[key],
                "inked": inked,
                "states": dict(Counter(each.state for each in wafers[key])),
                "unmapped": sum(
                    bool(each.name and (each.no_map or each.fault)) for each in shipping
                ),
                "by_release": sum(each.by_release for each in shipping),
            }
        )
    return found


def model_of(connection: sql.Connection, lot: str) -> str | None:
    """The one that last decided the lot."""
    select = sql.select(_ROW.model).where(_ROW.lot_key == key_of(lot), _ROW.lot_key != "")
    model: str | None = connection.scalar(
        select.where(_ROW.chips > 0).order_by(_ROW.newest.desc()).limit(1)
    )
    return model
