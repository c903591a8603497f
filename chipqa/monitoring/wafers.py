"""A lot's wafers, and a wafer's dies, from the log."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress
from typing import Any

import numpy as np
import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.core.text import natural_order
from chipqa.log import names
from chipqa.log.query import DecisionQuery
from chipqa.log.search import Chosen, cursor_of, with_scores
from chipqa.log.sql import bulk
from chipqa.log.sql.schema import decisions, is_overruled
from chipqa.log.wafers import Scope, holds, results
from chipqa.log.wafers.shipping import NOT_SCREENED, Standing, State, standings
from chipqa.model.decision import ACCEPTS, REASONS
from chipqa.wafer.groups import in_dies
from chipqa.wafer.maps import WaferMap

MAX_DIES = 250_000
_RECENT_DECISIONS = 250_000  # where a wafer is looked for, if neither it nor its lot is named

_OF_REJECTS = "lot", "wafer", "chip_id", "x", "y", "reason", "rule", "failed_test", "distance"
_OF_DIES = "x", "y", "chip_id", "reason", "failed_test", "measured", "bin", "datalog", "rule"


def wafers_of_lot(connection: sql.Connection, model: str, lot: str) -> list[dict[str, Any]]:
    """With one entry for its chips that name no wafer."""
    chosen = Chosen.chips(connection, DecisionQuery(model=model, lot=lot))
    counts = chosen.counts(connection, *names.SCOPE, "reason", "chip_reason")
    known = defaultdict(list)
    for each in standings(connection, model, Scope.of(names.key_of(lot), "", None)):
        known[each.scope.wafer_key].append(each)
    wafers: dict[str, dict[str, Any]] = {}
    for key, *spelt, reason, own, chips in bulk.tuples(
        counts, ("wafer_key", "lot", "wafer", "reason", "chip_reason", "chips")
    ):
        if key not in wafers:
            state, no_map = _state(known[key])
            wafers[key] = {"lot": spelt[0], "wafer": spelt[1] if key else None}
            wafers[key] |= {"chips": 0, "accepted": 0, "screened": 0}
            wafers[key]["unscreened"] = sum(each.unscreened for each in known[key])
            wafers[key] |= {"state": state, "no_map": no_map and _sentence(no_map)}
        wafers[key]["chips"] += chips
        wafers[key]["accepted"] += chips * ACCEPTS.item(reason)
        wafers[key]["screened"] += chips * (reason != own)
    return sorted(wafers.values(), key=lambda wafer: natural_order(wafer["wafer"]))


def _state(found: Sequence[Standing]) -> tuple[State, str | None]:
    if not found:
        return "unscreened", NOT_SCREENED
    worst = min(found, key=lambda each: each.state == "released")
    if worst.state == "released" and len(found) > 1:
        return worst.state, "the files name no wafer, so only `chipqa ingest` can write their maps"
    return worst.state, worst.no_map


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


class NoMapError(InputError):
    pass


def shipping_map(connection: sql.Connection, model: str, lot: str, wafer: str) -> WaferMap | None:
    """None if the log has no such wafer."""
    scope = Scope.of(names.key_of(lot), names.key_of(wafer), None)
    found = [each for each in standings(connection, model, scope) if each.scope == scope]
    if not (found or scope.newest(connection, model)):
        return None
    if no_map := _state(found)[1]:
        raise NoMapError(_sentence(no_map))
    return results.map_of(connection, found[0].id)


def screened(connection: sql.Connection, model: str, scopes: Sequence[Scope]) -> dict[str, Any]:
    """What stands of these wafers after both steps."""
    totals = Counter(dict.fromkeys(("chips", "accepted", "screened", "unscreened"), 0))
    rejects = []
    for scope in scopes:
        chips = scope.decisions(connection, model).where(decisions.c.superseded.is_(None))
        chips = replace(chips, are_chips=True)
        for reason, count in bulk.tuples(chips.counts(connection, "reason"), ("reason", "chips")):
            totals.update(chips=count, accepted=count * ACCEPTS.item(reason))
        select = chips.where(is_overruled).select(*_OF_REJECTS).order_by(chips.order)
        rows = bulk.fetch(connection, select)
        rows["reason"] = [REASONS[reason] for reason in rows["reason"]]
        rejects += bulk.dicts(rows)
        totals["unscreened"] += results.unscreened(connection, model, scope)
    totals["screened"] = len(rejects)
    return {**totals, "rejects": rejects, "holds": holds.on(connection, model, scopes)}


def wafer_map(
    connection: sql.Connection, query: DecisionQuery, test: str | None, usual: Geometry
) -> dict[str, Any]:
    """The newest wafer that matches: each die by its last decision, with its score on `test`.

    The `usual` geometry is of dies that came in no datalog.
    """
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
    rows = placed.where(*keys).some(connection, (*_OF_DIES, "overruled"), MAX_DIES + 1)
    if bulk.count_of(rows) > MAX_DIES:
        raise InputError(f"that wafer has more than the limit of {MAX_DIES:,} dies")

    rows = bulk.only(rows, _shown(rows))
    scores = [part[:, 0] for _, part in with_scores(connection, rows, [test])] if test else []
    rows |= _of_wafer_step(connection, rows)
    blamed = bulk.tuples(rows, ("failed_test", "measured"))
    dies = {
        **{name: rows[name] for name in ("x", "y", "chip_id")},
        "column": in_dies(np.array(rows["x"], np.float64)).tolist(),
        "row": in_dies(np.array(rows["y"], np.float64)).tolist(),
        "reason": [REASONS[reason] for reason in rows["reason"]],
        "failed_test": [failed_test if measured else None for failed_test, measured in blamed],
        "score": np.concatenate(scores).tolist() if scores else [None] * len(rows["x"]),
        "cursor": list(map(cursor_of, rows["block"], rows["id"])),
        "bin": rows["bin"],
        "rule": rows["rule"],
    }
    files = names.datalogs_of(connection, [file for file in rows["datalog"] if file][:1])
    geometry = next((datalog.geometry for datalog in files.values()), usual)
    return {"lot": lot, "wafer": wafer, "dies": dies, "geometry": asdict(geometry)}


def _of_wafer_step(connection: sql.Connection, rows: bulk.Rows) -> bulk.Rows:
    """The columns in which a die that it rejected shows that decision, and not the chip step's."""
    columns = "id", "block", "bin"
    those = bulk.among(
        connection.dialect, decisions.c.id, compress(rows["overruled"], rows["rule"])
    )
    rejects = bulk.fetch(connection, sql.select(*decisions.c[columns]).where(those))
    by_id = dict(zip(rejects["id"], bulk.tuples(rejects, columns), strict=True))
    return bulk.from_tuples(
        columns, list(map(by_id.get, rows["overruled"], bulk.tuples(rows, columns)))
    )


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
