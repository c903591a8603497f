"""Each lot's totals, kept up as decisions come and go, so that a list of lots reads no chips."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from chipqa.log.names import key_of
from chipqa.log.query import EXAMPLE_CHIP
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import holds, lots
from chipqa.log.stored import to_datetime
from chipqa.model.decision import ACCEPTS

COUNTED = "model", "lot_key", "superseded", "reason", "first_accepted", "overruled"
MOST_LISTED = 1_000

_TOTALS = "chips", "accepted", "first_accepted", "screened"
_ADD = """
    INSERT INTO chipqa_lots AS old
        (model, lot_key, lot, newest, time, chips, accepted, first_accepted, screened)
    VALUES (:model, :lot_key, :lot, :newest, :time, :chips, :accepted, :first_accepted, :screened)
    ON CONFLICT (lot_key, model) DO UPDATE SET
        newest = coalesce(nullif(excluded.newest, 0), old.newest),
        time = coalesce(nullif(excluded.time, 0), old.time),
        chips = old.chips + excluded.chips,
        accepted = old.accepted + excluded.accepted,
        first_accepted = old.first_accepted + excluded.first_accepted,
        screened = old.screened + excluded.screened
    """


def recount(
    connection: sql.Connection,
    new: Rows | None = None,
    gone: Sequence[Rows] = (),
    back: Sequence[Rows] = (),
) -> None:
    """An earlier row that changes is `gone` as it was, and `back` as it is."""
    changes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for sign, parts in (1, [new] if new else []), (-1, gone), (1, back):
        for rows in parts:
            for row, count in Counter(bulk.tuples(rows, COUNTED)).items():
                model, lot, superseded, reason, first_accepted, overruled = row
                accepted = ACCEPTS.item(reason)
                flags = (1, 0, 0, 1) if accepted and overruled else (1, accepted, first_accepted, 0)
                for name, flag in zip(_TOTALS, flags, strict=True):
                    changes[model, lot][name] += 0 if superseded else sign * count * flag
    last = dict(zip(new["lot_key"], range(bulk.count_of(new)), strict=True)) if new else {}
    values = []
    for (model, lot), totals in changes.items():
        newest = {"lot": lot, "newest": 0, "time": 0}
        if new and (at := last.get(lot)) is not None:
            newest = {"lot": new["lot"][at], "newest": new["id"][at], "time": new["time"][at]}
        if lot:
            row_values = {"model": model, "lot_key": lot, **newest, **totals}
            values.append({name: bulk.storable(value) for name, value in row_values.items()})
    if values:
        bulk.execute(connection, _ADD, *values)


def newest_lots(connection: sql.Connection, model: str) -> list[dict[str, Any]]:
    same = holds.c.lot_key == lots.c.lot_key, bulk.hidden(holds.c.model) == model
    open_holds = sql.select(sql.func.count()).where(*same, holds.c.ended.is_(None))
    select = sql.select(
        *lots.c["lot", "time", *_TOTALS], open_holds.scalar_subquery().label("holds")
    )
    select = select.where(lots.c.model == model)
    select = select.where(lots.c.chips > 0, lots.c.lot_key != EXAMPLE_CHIP["lot"])
    rows = bulk.fetch(connection, select.order_by(lots.c.newest.desc()).limit(MOST_LISTED))
    return [
        {"lot": lot, "end": to_datetime(time), "chips": chips, "accepted": accepted}
        | {"yield": accepted / chips, "first_pass_yield": first_accepted / chips}
        | {"screened": screened, "holds": held}
        for lot, time, chips, accepted, first_accepted, screened, held in bulk.tuples(rows, rows)
    ]


def model_of(connection: sql.Connection, lot: str) -> str | None:
    """The one that last decided the lot."""
    select = sql.select(lots.c.model).where(lots.c.lot_key == bulk.storable(key_of(lot)))
    newest = select.where(lots.c.chips > 0).order_by(lots.c.newest.desc()).limit(1)
    model: str | None = connection.scalar(newest)
    return model
