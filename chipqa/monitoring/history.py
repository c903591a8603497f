"""A wafer's or a lot's history, for an auditor. It needs nothing but the log.

A `message` has no path and no account, so that it can go to a customer.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sql

from chipqa.core.text import counted, listed, printable
from chipqa.log.dispositions import records
from chipqa.log.dispositions.targets import Named, units_called
from chipqa.log.query import to_datetime
from chipqa.log.results import Handout, History, Run, Screening
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import RunState, datalogs, decisions, files, handouts, runs
from chipqa.log.units import Scope, Unit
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
    """With a `model`, it is of all those that its wafers were judged with."""
    found, models = units_called(connection, named, None), None
    if model is not None:
        own = screenings.of_units(connection, units_called(connection, named, [model]))
        models = {model, *(n for rows in own.values() for r in rows for n in r.models.split(","))}
        found = [unit for unit in found if unit.model in models]
    scopes = {unit.scope: unit for unit in found}
    extents = {*scopes, *((lot, None, datalog) for lot, _, datalog in scopes)}
    disposed = {
        each.id: each.listed()
        for lot in {scope.lot_key for scope in scopes}
        for each in records.in_lot(connection, lot)
        if extents.intersection(each.record.scopes)
        and each.record.is_of(models or each.record.models)
    }
    return History(
        lot=found[0].lot if named.lot else None,
        wafer=found[0].wafer if named.wafer else None,
        runs=sorted(_runs(connection, found), key=lambda run: run["time"]),
        screenings=list(_screenings(connection, found, with_limits)),
        holds=holds.on(connection, models, scopes, ever=True),
        dispositions=[disposed[number] for number in sorted(disposed)],
        maps=sorted(_maps(connection, scopes, models), key=lambda each: each["time"]),
    )


def _of(unit: Unit, step: str | None = None) -> str:
    names = [f"Wafer {unit.wafer}" if unit.wafer_key else None, step and f"step {step}"]
    return (
        f"{', '.join(filter(None, names)).replace('step', 'Step', not unit.wafer_key)}: "
        if any(names)
        else ""
    )


def _runs(connection: sql.Connection, found: Sequence[Unit]) -> Iterator[Run]:
    by_id, row = {unit.id: unit for unit in found}, decisions.c
    select = sql.select(
        *runs.c["id", "unit", "state"],
        *files.c["time", "path", "sha256", "version"],
        *datalogs.c["name", "step", "program", "revision", "started"],
    ).select_from(
        runs.outerjoin(files, files.c.id == runs.c.file).outerjoin(
            datalogs, datalogs.c.id == runs.c.datalog
        )
    )
    theirs = bulk.among(connection, runs.c.unit, by_id), runs.c.state != RunState.pending
    for run in connection.execute(select.where(*theirs).order_by(runs.c.id)).all():
        unit, first = by_id[run.unit], sql.func.min(row.time)
        by_version = sql.select(row.version, sql.func.count(), first).where(
            row.run == run.id, row.why.is_(None)
        )
        counts = connection.execute(by_version.group_by(row.version).order_by(first)).all()
        if not (counts or run.path):
            continue
        versions, count = [own[0] for own in counts] or [run.version], sum(own[1] for own in counts)
        state: Any = RunState(run.state).name
        program = (
            run.program
            and f", by program {' revision '.join(filter(None, (run.program, run.revision)))}"
        )
        message = (
            f"{_of(unit, run.step)}{counted(count, 'result') if count else 'Pruned results'} "
            f"from {run.name or 'stations'}{program or ''}, decided by model {unit.model}, "
            f"version {listed(versions)}.{_NO_LONGER[state]}"
        )
        yield Run(
            time=to_datetime(run.time or counts[0][2]),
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


def _screenings(
    connection: sql.Connection, found: Sequence[Unit], with_limits: bool
) -> Iterator[Screening]:
    by_id, row = {unit.id: unit for unit in found}, schema.limits.c
    select = schema.limits.select().where(bulk.among(connection, row.unit, by_id))
    for each in connection.execute(select.order_by(row.id)):
        unit, used = by_id[each.unit], None if each.limits is None else limits.read(each.limits)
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
            if unit and (models is None or holds.is_of(row, models)):
                name = row.name + SUFFIXES[row.map_format]
                done = (
                    "taken back" if not row.sha256 else "handed out" if row.folder else "downloaded"
                )
                wrong = " It is no longer right." if row.recalled else ""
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
