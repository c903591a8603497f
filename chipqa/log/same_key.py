"""Finding the decisions that have a chip's key: by the index of places, or by that of ids.

An index of the keys themselves would cost a sixth more time for each chip.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from chipqa.log import keys
from chipqa.log.keys import Names
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import decisions

_ROW = decisions.c
_SAME = (
    "own.lot_key = sent.lot_key AND own.wafer_key = sent.wafer_key AND own.chip_key = sent.chip_key"
)
_BY_PLACE = f"own.placed AND own.x = sent.x AND own.y = sent.y AND {_SAME}"
_BY_ID = f"own.id_lot = sent.id_lot AND own.id_key = sent.id_key AND {_SAME}"


def look_up(
    connection: sql.Connection,
    names: Names,
    chip_keys: Sequence[str],
    columns: Sequence[str],
    joins: str,
    model: str = "",
    marks: Sequence[str] = (keys.PLACE, keys.ID),
) -> list[list[Any]]:
    """Does as `bulk.look_up`, once for each key.

    `{same}` in the `joins` finds its decisions as `own`. A chip that has no name is not looked for.
    """
    found: list[list[Any]] = [[] for _ in columns]
    positions = dict(zip(chip_keys, range(len(chip_keys)), strict=True))
    for mark in marks:
        if not (wanted := [key for key in positions if mark in key]):
            continue
        own = names if len(wanted) == len(chip_keys) else names.take([positions[k] for k in wanted])
        sent: dict[Any, Any] = {_ROW.chip_key: wanted, _ROW.lot_key: own.lots}
        sent[_ROW.wafer_key] = own.wafers
        if mark == keys.PLACE:
            same, sent = _BY_PLACE, sent | {_ROW.x: own.x, _ROW.y: own.y}
        else:
            id_lots = keys.id_lots(own.lots, own.ids)
            same, sent = _BY_ID, sent | {_ROW.id_key: own.ids, _ROW.id_lot: id_lots}
        rows = bulk.look_up(
            connection, sent | {_ROW.model: model}, columns, joins.format(same=same)
        )
        for column, more in zip(found, rows, strict=True):
            column += more
    return found


def of_decisions(connection: sql.Connection, *conditions: Any) -> tuple[Names, list[str]]:
    *names, chip_keys = bulk.fetch(
        connection, sql.select(*_ROW[*keys.NAMES, "chip_key"]).where(*conditions)
    )
    return Names(*names), chip_keys


def every(
    connection: sql.Connection, names: Names, chip_keys: Sequence[str], *columns: str
) -> list[list[Any]]:
    """These columns of all the decisions that have the keys."""
    ids = bulk.one_of(connection, f"SELECT own.id FROM {decisions} AS own WHERE {{same}}")
    joins = f"JOIN {decisions} AS found ON found.id {ids}"
    return look_up(connection, names, chip_keys, [f"found.{name}" for name in columns], joins)
