"""A lot's wafers, and a wafer's dies, from the log."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.core.text import listed, natural_order
from chipqa.log import datalogs, units
from chipqa.log.entries import cursor_of
from chipqa.log.errors import NotLoggedError, NotReadyError
from chipqa.log.keys import key_of, taken
from chipqa.log.logged import scores_of
from chipqa.log.query import EXAMPLE_CHIP, DecisionQuery
from chipqa.log.results import Dies, Reject, ScreenResult, State, Wafer, WaferDies
from chipqa.log.search import Chosen
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import IS_IN_FORCE, decisions, is_overruled, runs, states
from chipqa.log.units import Scope, Totals, Unit
from chipqa.log.wafers import holds, screenings
from chipqa.log.wafers.rejects import INKED
from chipqa.log.wafers.shipping import NOT_SCREENED, Shipping, standings
from chipqa.model.decision import ACCEPTS, REASONS
from chipqa.store.products import LiveModels
from chipqa.wafer.groups import in_dies, places_of
from chipqa.wafer.maps import Bin

MAX_DIES = 250_000
_RECENT_DECISIONS = 250_000  # where a wafer is looked for, if neither it nor its lot is named


def units_of(
    connection: sql.Connection, model: str, lot: str | None, wafer: str | None
) -> list[Unit]:
    """A wafer's units, or all of a lot's. With no lot, only the units that have no lot."""
    row = schema.units.c
    named = [row.lot_key == key_of(lot), row.lot_key != EXAMPLE_CHIP["lot"]]
    named += [] if wafer is None else [row.wafer_key == key_of(wafer)]
    return units.find(connection, *named, row.model == model, row.chips > 0)


def wafers_of_lot(
    connection: sql.Connection, models: LiveModels, model: str, lot: str
) -> list[Wafer]:
    """A lot's wafers, with one entry for its chips that name no wafer.

    A wafer that only the product's other models have decided is listed too, with no chips.
    """
    by_scope = dict[Scope, Unit]()
    for name in (model, *models.judged_with(model)) if key_of(lot) else ():
        for unit in units_of(connection, name, lot, None):
            by_scope.setdefault(unit.scope, unit)
    found = list(by_scope.values())
    known, stored = defaultdict[Scope, list[Shipping]](list), screenings.of_units(connection, found)
    for each in standings(connection, models.judged_with(model), [Scope.of(key_of(lot), "")]):
        known[each.scope].append(each)
    wafers = []
    for unit in sorted(found, key=lambda unit: natural_order(unit.wafer_key or None)):
        own = known[unit.scope]
        totals = unit.totals if unit.model == model else Totals()
        inked = min(unit.inked, totals.screened)
        state, no_map = _state(own)
        mapped = [row for row in stored[unit.id] if row.dies and state != "unscreened"]
        wafers.append(
            Wafer(
                lot=str(unit.lot),
                wafer=unit.wafer if unit.wafer_key else None,
                chips=totals.chips,
                accepted=totals.accepted,
                screened=totals.screened - inked,
                unscreened=sum(row.unscreened for row in stored[unit.id]),
                state=state,
                no_map=no_map,
                inked=inked,
                by_release=state == "released" and any(each.by_release for each in own),
                map_fault=next((each.fault for each in own if each.fault), None),
                dies=sum(row.dies for row in mapped) if mapped else None,
                good=sum(row.good for row in mapped) if mapped else None,
            )
        )
    return wafers


def _state(found: Sequence[Shipping]) -> tuple[State, str | None]:
    """A wafer's state, and the sentence that says why it has no map."""
    unknown = Shipping(Scope.of("", ""), "unscreened", NOT_SCREENED)
    worst = min(found, key=lambda each: each.state == "released", default=unknown)
    state, cause = worst.state, worst.no_map
    if state == "released" and len(found) > 1:
        cause = "the files name no wafer, so only `chipqa ingest` can write their maps"
    elif len({each.state for each in found}) > 1:
        tally = Counter(each.state for each in found)
        cause = "of the wafers that the files do not name, " + listed(
            f"{count} {'may ship' if name == 'released' else name}" for name, count in tally.items()
        )
    return state, cause and f"{cause[0].upper()}{cause[1:]}."


def shipping(connection: sql.Connection, models: Collection[str], lot: str, wafer: str) -> Shipping:
    """The state of a wafer that has a map to ship from."""
    if not (found := _standings(connection, models, Scope.of(key_of(lot), key_of(wafer)))):
        raise NotLoggedError("the log has no such wafer; name both its lot and the wafer")
    if no_map := _state(found)[1]:
        raise NotReadyError(no_map)
    return found[0]


def _standings(connection: sql.Connection, models: Collection[str], scope: Scope) -> list[Shipping]:
    found = standings(connection, models, [scope.lot])
    return [each for each in found if each.scope == scope and not each.is_pruned]


def screened(
    connection: sql.Connection, models: LiveModels, model: str, found: Sequence[Unit]
) -> ScreenResult:
    """What stands of these units after both steps."""
    theirs = sql.select(runs.c.id).where(bulk.among(connection, runs.c.unit, (u.id for u in found)))
    stands = decisions.c.run.in_(theirs), IS_IN_FORCE, states.c.superseded.is_(None), is_overruled
    columns = "lot", "wafer", "chip_id", "x", "y"
    finals = (f"final_{name}" for name in ("reason", "rule", "failed_test", "distance"))
    select = Chosen(stands, decisions.c.id).select(*columns, *finals)
    rejects = [
        Reject(
            lot=row.lot,
            wafer=row.wafer,
            chip_id=row.chip_id,
            x=row.x,
            y=row.y,
            reason=REASONS[row.final_reason],
            rule=row.final_rule,
            failed_test=row.final_failed_test,
            distance=row.final_distance,
        )
        for row in connection.execute(select.order_by(bulk.hidden(decisions.c.id)))
    ]
    stored = screenings.of_units(connection, found).values()
    return ScreenResult(
        model=model,
        version=models.versions[model],
        chips=sum(unit.chips for unit in found),
        accepted=sum(unit.accepted for unit in found),
        screened=sum(reject["rule"] != INKED for reject in rejects),
        unscreened=sum(row.unscreened for rows in stored for row in rows),
        rejects=rejects,
        holds=holds.on(connection, models.judged_with(model), [unit.scope for unit in found]),
    )


def wafer_dies(
    connection: sql.Connection, query: DecisionQuery, test: str | None, usual: Geometry
) -> WaferDies:
    """The newest wafer that matches: each die as it stands, with its score on `test`.

    The `usual` geometry is of dies that came in no datalog.
    """
    row, lot, wafer = decisions.c, query.lot, query.wafer
    placed = Chosen.chips(connection, query, _RECENT_DECISIONS if lot is None else None).where(
        row.placed
    )
    select = placed.select("lot", "wafer", "datalog", "lot_key", "wafer_key")
    if newest := connection.execute(select.order_by(placed.order.desc()).limit(1)).first():
        lot, wafer = newest.lot, newest.wafer
        if lot is not None:
            named = DecisionQuery(model=query.model, lot=lot, wafer=wafer)
            placed = Chosen.chips(connection, named).where(row.placed)
        if newest.datalog and not (lot and wafer):  # another datalog may be of another wafer
            placed = placed.where(row.datalog == newest.datalog)
        same = (bulk.hidden(row[key]) == getattr(newest, key) for key in ("lot_key", "wafer_key"))
        placed = placed.where(*same)
    finals = (f"final_{name}" for name in ("reason", "failed_test", "rule", "bin", "id", "block"))
    columns = "x", "y", "datalog", *finals, "chip_id", "measured", "id", "block"
    found = placed.read(connection, *columns, most=MAX_DIES + 1)
    if len(found[0]) > MAX_DIES:
        raise InputError(f"that wafer has more than the limit of {MAX_DIES:,} dies")

    shown = _shown(*(found[columns.index(name)] for name in ("x", "y", "datalog", "final_reason")))
    own = dict(zip(columns, taken(found, shown), strict=True))
    x, y, files = own["x"], own["y"], own["datalog"]
    scores: list[Any] = [None] * len(shown)
    if test:
        scores = scores_of(connection, own["id"], own["block"], [test])[:, 0].tolist()
    failed = zip(own["final_failed_test"], own["measured"], strict=True)
    on_map: list[Any] = [None] * len(shown)
    if newest:
        scope = Scope.of(newest.lot_key, newest.wafer_key, newest.datalog)
        on_map = _on_map(connection, str(query.model), scope, newest.datalog, x, y)
    dies = Dies(
        x=x,
        y=y,
        chip_id=own["chip_id"],
        column=in_dies(np.array(x, np.float64)).tolist(),
        row=in_dies(np.array(y, np.float64)).tolist(),
        reason=[REASONS[reason] for reason in own["final_reason"]],
        failed_test=[name if has_any else None for name, has_any in failed],
        score=[score if score is not None and abs(score) < np.inf else None for score in scores],
        cursor=list(map(cursor_of, own["final_block"], own["final_id"])),
        bin=own["final_bin"],
        rule=own["final_rule"],
        blamed_test=list(
            map(_blamed(connection, own["final_id"], own["final_rule"]).get, own["final_id"])
        ),
        map_bin=[each and each.name for each in on_map],
        map_good=[each and each.is_good for each in on_map],
    )
    stated = datalogs.of_ids(connection, [file for file in files if file][:1]).values()
    geometry = next((datalog.geometry for datalog in stated), usual)
    file = None if lot and wafer else next((datalog.name for datalog in stated), None)
    return WaferDies(lot=lot, wafer=wafer, file=file, dies=dies, geometry=geometry)


def _blamed(connection: sql.Connection, ids: list[int], rules: list[str | None]) -> dict[int, str]:
    select = sql.select(*decisions.c["id", "why"])
    rows = connection.execute(
        select.where(bulk.among(connection, decisions.c.id, compress(ids, rules)))
    )
    whys = {number: orjson.loads(why) for number, why in rows}
    return {number: (why.get("tests") or [why["test"]])[0] for number, why in whys.items()}


def _on_map(
    connection: sql.Connection,
    model: str,
    scope: Scope,
    datalog: int | None,
    x: list[int],
    y: list[int],
) -> list[Bin | None]:
    """Each die's bin after all steps, unless that is out of date."""
    found = units.find(connection, *scope.is_in(schema.units))
    stored = screenings.of_units(connection, found)
    files = {None, *(each.name for each in datalogs.of_ids(connection, [datalog]).values())}
    own = [row for u in found if u.model == model for row in stored[u.id] if row.file in files]
    is_current = own and screenings.are_current(found, stored, screenings.models_of(own))
    if not (is_current and (dies := screenings.dies_of(connection, own[0].id))):
        return [None] * len(x)
    tested = zip(dies.places.tolist(), dies.codes.tolist(), strict=True)
    bins = {place: dies.bins[code] for place, code in tested if code >= 0}
    return list(map(bins.get, places_of(np.array(x), np.array(y)).tolist()))


def _shown(x: list[int], y: list[int], files: list[int | None], reasons: list[int]) -> list[int]:
    """One die for each place. Of one tested at several steps, such as hot and cold, a reject."""
    shown: dict[tuple[int, int], int] = {}
    accepted = ACCEPTS[np.array(reasons, np.intp)].tolist()
    for at, place in enumerate(zip(x, y, strict=True)):
        newer = shown.setdefault(place, at)
        if files[at] != files[newer] and accepted[newer] and not accepted[at]:
            shown[place] = at
    return sorted(shown.values())
