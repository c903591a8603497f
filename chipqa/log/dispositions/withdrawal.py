"""Taking a file out of the log's counts as if it had not come, and putting it back.

Its runs stay, in another state, and its checksum and datalogs are kept from coming in again.
"""

import time
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Indices
from chipqa.core.errors import InputError, parameter
from chipqa.core.text import counted, listed, printable
from chipqa.log import files, matching, outcomes, same_key, units
from chipqa.log.database import Database
from chipqa.log.dispositions import records
from chipqa.log.dispositions.records import Record, Said, the_only
from chipqa.log.dispositions.targets import Named, datalogs_called
from chipqa.log.errors import NotLoggedError, NotReadyError
from chipqa.log.keys import key_of
from chipqa.log.settlement import Settlement
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import RunState, datalogs, decisions, runs, withdrawn
from chipqa.log.units import Extent, Unit
from chipqa.log.wafers import holds, left_out, screenings

_FILE, _ROW = schema.files.c, decisions.c


class _Chosen(NamedTuple):
    """What a name stands for, and is not yet withdrawn."""

    paths: dict[str, str]  # of whole files, by checksum and oldest first; none for parts of one
    datalogs: set[int]
    missing: list[left_out.Missing]  # the wafers that those files hold, as they were not logged


def planned(connection: sql.Connection, named: Named, said: Said) -> Record:
    """A withdrawal's record. A lot or a wafer narrows it to the datalogs that have it."""
    named.check()
    chosen = _called(connection, str(named.file))
    if named.lot or named.wafer:
        chosen = _narrowed(connection, chosen, named)
    _refuse_several(connection, str(named.file), chosen)

    concerned = units.of_runs(connection, bulk.among(connection, runs.c.datalog, chosen.datalogs))
    scopes = [Extent(*unit.scope) for unit in concerned]
    scopes += (Extent(row.lot_key, row.wafer_key, row.datalog) for row in chosen.missing)
    if chosen.paths:
        *_, path = chosen.paths.values()
        message = f"Withdrew {PurePath(path).name}"
    else:
        path = listed(_names(connection, chosen.datalogs), 3)
        message = f"Withdrew {path}"
    wafers = {Named(unit.lot, unit.wafer) for unit in concerned} - {Named()}
    if wafers:
        message += f", with its results of {the_only(wafers) or counted(len(wafers), 'wafer')}"
    return Record(
        "withdraw",
        f"{message}.",
        said,
        list(dict.fromkeys(scopes)),
        {unit.model for unit in concerned} | {row.model for row in chosen.missing},
        lot=the_only(unit.lot for unit in concerned),
        wafer=(the_only(wafers) or Named()).wafer,
        file=path,
        sha256s=list(chosen.paths),
        datalogs=sorted(chosen.datalogs),
    )


def _called(connection: sql.Connection, name: str) -> _Chosen:
    paths = files.called(connection, name)
    # A name that is no file's may be that of datalogs within one.
    contents = {key: datalogs_called(connection, key) for key in paths or [name]}
    every = set[int]().union(*contents.values())
    if not (paths or every):
        raise NotLoggedError(f"the log has no file {printable(name)}; `GET /files` lists them")
    gone = files.Withdrawn.of(connection)
    earlier = {key: gone.by(key, own) for key, own in contents.items()}
    if all(earlier.values()):
        by = listed(map(str, earlier.values()))
        raise NotReadyError(f"{printable(name)} is withdrawn already, by disposition {by}")
    if not paths:
        own = _datalogs(connection, bulk.among(connection, runs.c.datalog, every))
        return _Chosen({}, own.difference(gone.datalogs), [])

    paths = {sha256: path for sha256, path in paths.items() if not earlier[sha256]}
    sources = _sources(connection, every.difference(gone.datalogs))
    brought = {each.datalog for each in sources if paths.get(each.sha256) == each.path}
    missing = left_out.of_files(connection, paths)
    if any(contents[sha256] for sha256 in paths) and not (brought or missing):
        original = sources[-1].path if sources else "a file that is withdrawn"
        raise InputError(
            f"{printable(name)} added no results to those of {original}; name that to withdraw them"
        )
    # Whoever names one content of a datalog that grew or was corrected means to keep the others.
    is_checksum = any(sha256.startswith(name) for sha256 in paths)
    last = {each.datalog: each for each in sources}
    for each in sources if is_checksum else last.values():
        if each.datalog in brought and each.sha256 not in paths:
            raise InputError(
                f"{printable(name)} is one content of a datalog that grew or was corrected, and "
                f"goes only whole; to withdraw all of it, name {last[each.datalog].path}"
            )
    return _Chosen(paths, brought, missing)


def _sources(connection: sql.Connection, ids: Collection[int]) -> Sequence[Any]:
    """The files that brought runs of these datalogs, oldest first."""
    select = sql.select(runs.c.datalog, *_FILE["sha256", "path"])
    select = select.join(schema.files, _FILE.id == runs.c.file)
    theirs = bulk.among(connection, runs.c.datalog, ids), runs.c.state != RunState.pending
    return connection.execute(select.where(*theirs).order_by(runs.c.id)).all()


def _refuse_if_corrected(connection: sql.Connection, withdrawal: Record) -> None:
    """A correction that came meanwhile has not taken its place, so both would count."""
    select = sql.select(datalogs.c.id, _FILE.path, *datalogs.c["name", "started"])
    select = select.join(schema.files, _FILE.id == datalogs.c.file)
    theirs = bulk.among(connection, datalogs.c.id, withdrawal.datalogs)
    for number, path, name, started in connection.execute(select.where(theirs)).all():
        alike = _FILE.path == path, datalogs.c.name == name, datalogs.c.started == started
        later = connection.scalars(select.where(*alike, datalogs.c.id > number))
        counted_now = bulk.among(connection, runs.c.datalog, later), runs.c.state == RunState.logged
        if _datalogs(connection, *counted_now):
            raise NotReadyError(f"a corrected {path} has come since; withdraw that one first")


def _narrowed(connection: sql.Connection, chosen: _Chosen, named: Named) -> _Chosen:
    there = runs.c.unit.in_(sql.select(schema.units.c.id).where(*named.conditions()))
    some = _datalogs(connection, bulk.among(connection, runs.c.datalog, chosen.datalogs), there)
    if not (some or any(_has(named, row) for row in chosen.missing)):
        raise NotLoggedError(f"the log has no results of {named}")
    return chosen if some == chosen.datalogs else _Chosen({}, some, [])


def _datalogs(connection: sql.Connection, *of_runs: sql.ColumnElement[bool]) -> set[int]:
    select = sql.select(runs.c.datalog).where(*of_runs, runs.c.state != RunState.pending)
    return set(connection.scalars(select))


def _names(connection: sql.Connection, ids: Collection[int]) -> list[str]:
    select = sql.select(datalogs.c.name).where(bulk.among(connection, datalogs.c.id, ids))
    return sorted(set(connection.scalars(select)))


def _has(named: Named, row: left_out.Missing) -> bool:
    is_of_lot = named.lot is None or row.lot_key == key_of(named.lot)
    return is_of_lot and (named.wafer is None or row.wafer_key in (None, key_of(named.wafer)))


def _refuse_several(connection: sql.Connection, name: str, chosen: _Chosen) -> None:
    """Testers use a name again. But a file that grew, or was corrected, is one file."""
    contents = {sha256: datalogs_called(connection, sha256) for sha256 in chosen.paths}
    if not contents:
        select = sql.select(_FILE.sha256, datalogs.c.id)
        select = select.join(schema.files, _FILE.id == datalogs.c.file)
        theirs = bulk.among(connection, datalogs.c.id, chosen.datalogs)
        contents = {sha256: {number} for sha256, number in connection.execute(select.where(theirs))}
    *earlier, last = contents.values() or [set()]
    if not all(each and each <= last for each in earlier):
        each = (f"{key[:12]} ({chosen.paths.get(key, 'in an archive')})" for key in contents)
        raise InputError(
            f"several files are called {printable(name)}; give {parameter('file')} the checksum "
            f"of one, which are, oldest first: {listed(each)}"
        )


class _Move(NamedTuple):
    """The runs to withdraw or restore, with what then stands of their units."""

    runs: list[int]
    settlements: list[Settlement]

    def is_current(self, connection: sql.Connection, now: list[int]) -> bool:
        return self.runs == now and all(
            each.is_current(connection, for_every_chip=False) for each in self.settlements
        )


def _runs(connection: sql.Connection, of: Record, state: RunState) -> list[int]:
    theirs = bulk.among(connection, runs.c.datalog, of.datalogs), runs.c.state == state
    return list(connection.scalars(sql.select(runs.c.id).where(*theirs).order_by(runs.c.id)))


def _move(connection: sql.Connection, moved: list[int], *, back: bool) -> _Move:
    """What is left of pruned results must not pass for all of them."""
    those, theirs = (bulk.among(connection, column, moved) for column in (runs.c.id, _ROW.run))
    is_empty = ~sql.exists().where(_ROW.run == runs.c.id)
    found = units.of_runs(connection, those)
    if (back or any(u.pruned for u in found)) and connection.scalar(
        sql.select(runs.c.id).where(those, is_empty).limit(1)
    ):
        raise NotReadyError("results of that file were pruned; hold or scrap its wafers instead")
    change: Any = {"adding": moved} if back else {"dropping": theirs}
    return _Move(moved, [Settlement.of(connection, unit, **change)[0] for unit in found])


def apply(database: Database, withdrawal: Record, record: Record) -> tuple[int, list[Unit]]:
    """Adds the `record`, which is the withdrawal or its undo.

    Returns its id, and the units that should be screened again.
    """
    back = record.undoes is not None
    old, new = (
        (RunState.withdrawn, RunState.logged) if back else (RunState.logged, RunState.withdrawn)
    )
    with database.reading() as connection:
        move = _move(connection, _runs(connection, withdrawal, old), back=back)
    with database.writing() as connection:
        gone = files.Withdrawn.of(connection)
        is_gone = gone.sha256s.keys() & record.sha256s or gone.datalogs.keys() & record.datalogs
        if is_gone:
            raise NotReadyError("that file is withdrawn already")
        if not move.is_current(connection, now := _runs(connection, withdrawal, old)):
            move = _move(connection, now, back=back)
        waiting = left_out.units_of(connection, left_out.of_files(connection, withdrawal.sha256s))
        stored = screenings.of_units(connection, waiting)
        due = [unit for unit in waiting if screenings.is_current(unit, stored[unit.id])]

        number = records.add(connection, record)
        if record.undoes:
            _refuse_if_corrected(connection, withdrawal)
            connection.execute(withdrawn.delete().filter_by(disposition=record.undoes))
            since = records.of_ids(connection, [record.undoes])[record.undoes].time
            holds.revive(connection, [each.unit.scope for each in move.settlements], since)
        else:
            for column, own in (
                (withdrawn.c.sha256, withdrawal.sha256s),
                (withdrawn.c.datalog, withdrawal.datalogs),
            ):
                bulk.insert(connection, {column: list(own), withdrawn.c.disposition: number})
        bulk.update(connection, {runs.c.id: move.runs, runs.c.state: int(new)})
        moved = [_settle(connection, each) for each in move.settlements]
        units.save(connection, moved)
        units.revise(
            connection,
            bulk.among(connection, schema.units.c.id, (u.id for u in (*moved, *waiting))),
        )
        if outcomes.has_any(connection):
            theirs = bulk.among(connection, _ROW.run, move.runs)
            matching.reopen(connection, *bulk.fetch(connection, sql.select(_ROW.id).where(theirs)))
            matching.find_outcomes(connection, same_key.of_decisions(connection, theirs)[0])
        # Only stations or a person know whether what stations sent is whole.
        has_file = runs.c.datalog.is_not(None), runs.c.state == RunState.logged
        of_files = units.of_runs(
            connection, bulk.among(connection, runs.c.unit, (u.id for u in moved)), *has_file
        )
        return number, [*due, *of_files, *(unit for unit in moved if not unit.newest)]


def _settle(connection: sql.Connection, settlement: Settlement) -> Unit:
    return settlement.write(connection, time.time_ns(), _overruled(connection, settlement))


def _overruled(connection: sql.Connection, settlement: Settlement) -> Indices:
    """For each chip, the wafer step's last word among the runs that now count.

    A retest took over its die's reject, which a newer version might not find again.
    """
    own = sql.select(runs.c.id).filter_by(unit=settlement.unit.id, state=int(RunState.logged))
    select = sql.select(*_ROW["chip_key", "id", "rule"]).where(
        _ROW.run.in_(own), _ROW.why.is_not(None)
    )
    last = {
        key: rule and number for key, number, rule in connection.execute(select.order_by(_ROW.id))
    }
    overruled = settlement.overruled
    if last:
        standing = settlement.ids[settlement.stands.records].tolist()
        theirs = sql.select(*_ROW["id", "chip_key"]).where(
            bulk.among(connection, _ROW.id, standing)
        )
        keys = dict(zip(*bulk.fetch(connection, theirs), strict=True))
        overruled = np.where(overruled, overruled, [last.get(keys[n]) or 0 for n in standing])
    return overruled
