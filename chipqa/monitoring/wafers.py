"""A wafer's dies, from the log."""

from dataclasses import asdict
from typing import Any

import numpy as np
import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.log import names
from chipqa.log.query import DecisionQuery
from chipqa.log.search import Chosen, cursor_of, with_scores
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import decisions
from chipqa.model.decision import ACCEPTS, REASONS

MAX_DIES = 250_000
_RECENT_DECISIONS = 250_000  # where a wafer is looked for, if neither it nor its lot is named

_OF_DIES = "x", "y", "chip_id", "reason", "failed_test", "measured", "bin", "datalog"


def wafer_map(connection: sql.Connection, query: DecisionQuery, test: str | None) -> dict[str, Any]:
    """The newest wafer that matches: each die by its last decision, with its score on `test`."""
    last = _RECENT_DECISIONS if query.lot is None else None
    placed = Chosen.chips(connection, query, last).where(decisions.c.placed)
    newest = placed.some(connection, ["lot", "wafer", "datalog", *names.SCOPE], 1)
    lot, wafer = (
        (newest["lot"][0], newest["wafer"][0]) if newest["id"] else (query.lot, query.wafer)
    )
    keys = (
        bulk.hidden(decisions.c[key]).in_(map(bulk.storable, newest[key])) for key in names.SCOPE
    )
    if lot is not None:
        named = DecisionQuery(model=query.model, lot=lot, wafer=wafer)
        placed = Chosen.chips(connection, named).where(decisions.c.placed)
    if any(newest["datalog"]) and not (lot and wafer):  # another datalog may be of another wafer
        placed = placed.where(decisions.c.datalog == newest["datalog"][0])
    rows = placed.where(*keys).some(connection, _OF_DIES, MAX_DIES + 1)
    if bulk.count_of(rows) > MAX_DIES:
        raise InputError(f"that wafer has more than the limit of {MAX_DIES:,} dies")

    rows = bulk.only(rows, _shown(rows))
    scores = [part[:, 0] for _, part in with_scores(connection, rows, [test])] if test else []
    blamed = bulk.tuples(rows, ("failed_test", "measured"))
    dies = {
        **{name: rows[name] for name in ("x", "y", "chip_id")},
        "reason": [REASONS[reason] for reason in rows["reason"]],
        "failed_test": [failed_test if measured else None for failed_test, measured in blamed],
        "score": np.concatenate(scores).tolist() if scores else [None] * len(rows["x"]),
        "cursor": list(map(cursor_of, rows["block"], rows["id"])),
        "bin": rows["bin"],
    }
    files = names.datalogs_of(connection, [file for file in rows["datalog"] if file][:1])
    geometry = next((datalog.geometry for datalog in files.values()), Geometry())
    return {"lot": lot, "wafer": wafer, "dies": dies, "geometry": asdict(geometry)}


def _shown(rows: bulk.Rows) -> list[bool]:
    """One die for each place. Of one tested at several steps, such as hot and cold, a reject."""
    shown: dict[Any, int] = {}
    accepted, files = ACCEPTS[rows["reason"]].tolist(), rows["datalog"]
    for at, place in enumerate(bulk.tuples(rows, "xy")):
        newer = shown.setdefault(place, at)
        if files[at] != files[newer] and accepted[newer] and not accepted[at]:
            shown[place] = at
    positions = set(shown.values())
    return [at in positions for at in range(len(rows["x"]))]
