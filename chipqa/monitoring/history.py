"""A wafer's or a lot's history, for an auditor. It needs nothing but the log.

A `message` has no path and no account, so that it can go to a customer.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import sqlalchemy as sql

from chipqa.core.text import counted, listed, printable
from chipqa.log.dispositions import records
from chipqa.log.dispositions.targets import Named, units_called
from chipqa.log.errors import NotLoggedError
from chipqa.log.files import called
from chipqa.log.query import to_datetime
from chipqa.log.results import Handout, History, Run, Screening
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import RunState, datalogs, decisions, files, handouts, runs
from chipqa.log.units import Extent, Scope, Unit
from chipqa.log.wafers import holds, limits, screenings
from chipqa.wafer.maps import SUFFIXES

_NO_LONGER = {
    "logged": "",
    "replaced": " A corrected file has taken its place.",
    "withdrawn": " It is withdrawn.",
}


def history(
    connection: sql.Connection, named: Named, model: str | None, *, with_limits: bool
) -> History:
    """A lot's or a wafer's history. A `model` stands for all that its wafers were judged with."""
    of_file = records.of_file(connection, called(connection, named.file) if named.file else ())
    try:
        found = units_called(connection, named, None)
    except NotLoggedError:
        if not of_file:
            raise
        found, named, model = [], Named(), None  # a withdrawn file that could not be read
    models = None
    if model is not None:
        own = screenings.of_units(connection, units_called(connection, named, [model]))
        models = {model, *screenings.models_of(row for rows in own.values() for row in rows)}
        found = [unit for unit in found if unit.model in models]
    scopes = {unit.scope: unit for unit in found}
    extents = {extent for scope in scopes for extent in Extent.around(scope)}
    in_lots = (records.in_lot(connection, lot) for lot in {scope.lot_key for scope in scopes})
    disposed = {each.id: each for each in of_file} | {
        each.id: each
        for each in chain(*in_lots)
        if extents.intersection(each.record.scopes) and each.record.is_of(models)
    }
    scraps = (each.record for each in disposed.values() if each.record.action == "scrap")
    told = {number for scrap in scraps for number in scrap.holds}
    held = holds.on(connection, models, scopes, ever=True)
    return History(
        lot=found[0].lot if named.lot else None,
        wafer=found[0].wafer if named.wafer else None,
        runs=sorted(_runs(connection, found), key=lambda run: run["time"]),
        screenings=list(_screenings(connection, found, with_limits)),
        holds=[hold for hold in held if hold["id"] not in told],
        dispositions=[disposed[number].listed() for number in sorted(disposed)],
        maps=sorted(_maps(connection, scopes, models), key=lambda each: each["time"]),
    )


def _of(unit: Unit, step: str | None = None) -> str:
    """How an entry's message begins."""
    if unit.wafer_key:
        return f"Wafer {unit.wafer}, step {step}: " if step else f"Wafer {unit.wafer}: "
    return f"Step {step}: " if step else ""


def _runs(connection: sql.Connection, found: Sequence[Unit]) -> Iterator[Run]:
    by_id, row = {unit.id: unit for unit in found}, decisions.c
    select = sql.select(
        *runs.c["id", "unit", "state"],
        *files.c["time", "path", "sha256", "version"],
        *datalogs.c["name", "step", "program", "revision", "started"],
        runs.c.datalog,
        runs.c.file,
        datalogs.c.file.label("last_file"),
    ).select_from(
        runs.outerjoin(files, files.c.id == runs.c.file).outerjoin(
            datalogs, datalogs.c.id == runs.c.datalog
        )
    )
    theirs = bulk.among(connection, runs.c.unit, by_id), runs.c.state != RunState.pending
    rows = connection.execute(select.where(*theirs).order_by(runs.c.id)).all()
    last = {(run.datalog, run.unit): run.id for run in rows}
    brought = {(run.datalog, run.file) for run in rows}
    for run in rows:
        unit = by_id[run.unit]
        first = sql.func.min(row.time).label("first")
        by_version = sql.select(row.version, sql.func.count().label("results"), first)
        by_version = by_version.where(row.run == run.id, row.why.is_(None)).group_by(row.version)
        counts = connection.execute(by_version.order_by(first)).all()
        if not (counts or run.path):
            continue
        versions = [each.version for each in counts] or [run.version]
        count = sum(each.results for each in counts)
        state: Any = RunState(run.state).name
        program = f", by program {run.program}" if run.program else ""
        program += f" revision {run.revision}" if run.program and run.revision else ""
        message = (
            f"{_of(unit, run.step)}{counted(count, 'result') if count else 'Pruned results'} "
            f"from {run.name or 'stations'}{program}, decided by model {unit.model}, "
            f"version {listed(versions)}.{_NO_LONGER[state]}"
        )
        entry = Run(
            time=to_datetime(run.time or counts[0].first),
            wafer=unit.wafer,
            message=printable(message),
            model=unit.model,
            versions=versions,
            decisions=count,
            state=state,
            file=run.name,
            path=run.path,
            sha256=run.sha256,
            step=run.step,
            program=run.program,
            revision=run.revision,
            tested=to_datetime(run.started * 10**9) if run.started else None,
        )
        yield entry
        is_last = run.datalog and last[run.datalog, run.unit] == run.id
        if is_last and (run.datalog, run.last_file) not in brought:
            again = connection.execute(files.select().filter_by(id=run.last_file)).one()
            message = f"{_of(unit, run.step)}{run.name} came again, with the same results."
            yield entry | {
                "time": to_datetime(again.time),
                "message": printable(message),
                "decisions": 0,
                "path": again.path,
                "sha256": again.sha256,
            }


def _screenings(
    connection: sql.Connection, found: Sequence[Unit], with_limits: bool
) -> Iterator[Screening]:
    by_id, row = {unit.id: unit for unit in found}, schema.limits.c
    select = schema.limits.select().where(bulk.among(connection, row.unit, by_id))
    for each in connection.execute(select.order_by(row.id)):
        unit = by_id[each.unit]
        used = None if each.limits is None else limits.read(each.limits)
        tests = counted(len({limit["test"] for limit in used or ()}), "test")
        how = f"with dynamic limits on {tests}" if used else "with no dynamic limits"
        how = "whose limits were not recorded" if used is None else how
        message = f"{_of(unit)}Screened by model {unit.model}, version {each.version}, {how}."
        yield Screening(
            time=to_datetime(each.time),
            wafer=unit.wafer,
            message=printable(message),
            model=unit.model,
            version=each.version,
            limits=used if with_limits else None,
        )


def _maps(
    connection: sql.Connection, scopes: dict[Scope, Unit], models: set[str] | None
) -> Iterator[Handout]:
    for lot in {scope.lot for scope in scopes}:
        select = handouts.select().where(*lot.lot_is_in(handouts)).order_by(handouts.c.id)
        for row in connection.execute(select):
            unit = scopes.get(lot._replace(wafer_key=row.wafer_key))
            if unit and holds.is_of(row, models):
                name = row.name + SUFFIXES[row.map_format]
                done = (
                    "taken back" if not row.sha256 else "handed out" if row.folder else "downloaded"
                )
                wrong = " It was later recalled." if row.recalled else ""
                yield Handout(
                    time=to_datetime(row.time),
                    wafer=unit.wafer,
                    message=printable(f"{_of(unit)}Map {name} was {done}.{wrong}"),
                    name=name,
                    sha256=row.sha256,
                    folder=row.folder,
                    account=row.account,
                    recalled=row.recalled and to_datetime(row.recalled),
                )


def timeline(found: Any) -> list[tuple[datetime, str, dict[str, Any]]]:
    """A `History` as one list, oldest first: each event's time, sentence and entry."""
    events = [
        (e["time"], e["message"], e) for kind in ("runs", "screenings", "maps") for e in found[kind]
    ]
    for hold in found["holds"]:
        events.append((hold["time"], f"Hold {hold['id']}. {hold['message']}", {}))
        if hold["lapsed"] and hold["cause"] != "manual":
            events.append((hold["lapsed"], f"Hold {hold['id']} is no longer true.", {}))
    for each in found["dispositions"]:
        undone = f" Undone by disposition {each['undone']}." if each["undone"] else ""
        events.append((each["time"], f"Disposition {each['id']}. {each['message']}{undone}", each))
    return sorted(events, key=lambda each: each[0])
