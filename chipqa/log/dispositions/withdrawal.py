"""Taking a file out of the log's counts as if it had not come, and putting it back.

Its runs stay, in another state, and its checksum and datalogs are kept from coming in again.
"""

import time
from collections.abc import Collection
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql

from chipqa.core.arrays import Indices
from chipqa.core.errors import InputError, parameter
from chipqa.core.text import counted, listed, printable
from chipqa.log import files, matching, outcomes, same_key, units
from chipqa.log.database import Database
from chipqa.log.dispositions import records
from chipqa.log.dispositions.records import Extent, Record, Said
from chipqa.log.dispositions.targets import Named, datalogs_called
from chipqa.log.errors import NotLoggedError, NotReadyError
from chipqa.log.keys import key_of
from chipqa.log.settlement import Settlement
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import RunState, datalogs, decisions, runs, withdrawn
from chipqa.log.units import Unit
from chipqa.log.wafers import left_out, screenings

_FILE, _ROW = schema.files.c, decisions.c


def planned(connection: sql.Connection, named: Named, said: Said) -> Record:
    """With a lot or a wafer, it is of only those datalogs of the file that have it."""
    named.check()
    name, gone = str(named.file), files.withdrawn_ones(connection)
    paths = files.called(connection, name)
    held = {sha256: datalogs_called(connection, sha256) for sha256 in paths}
    if (
        not (every := set[int]().union(*held.values()) or datalogs_called(connection, name))
        and not paths
    ):
        raise NotLoggedError(f"the log has no file {printable(name)}; `GET /files` lists them")
    held = {s: own for s, own in held.items() if s not in gone and not (own and own <= gone)}
    if not held and (paths or every <= gone):
        raise NotReadyError(f"{printable(name)} is withdrawn already")

    brought = sql.select(_FILE.id).where(bulk.among(connection, _FILE.sha256, held))
    theirs = runs.c.file.in_(brought) if held else bulk.among(connection, runs.c.datalog, every)
    own = _datalogs(connection, theirs) - gone
    missing = left_out.of_files(connection, held)
    if any(held.values()) and not (own or missing):
        first = sql.select(_FILE.path).join(runs, runs.c.file == _FILE.id)
        original = connection.scalar(
            first.where(bulk.among(connection, runs.c.datalog, every)).limit(1)
        )
        raise InputError(
            f"{printable(name)} added nothing, as it is a copy of {original or 'pruned results'}"
        )
    if named.lot or named.wafer:
        there = runs.c.unit.in_(sql.select(schema.units.c.id).where(*named.conditions()))
        some = own & _datalogs(connection, theirs, there)
        if not (some or any(_has(named, row) for row in missing)):
            raise NotLoggedError(f"the log has no results of {named}")
        if some != own:
            own, held, missing = some, {}, []
    _refuse_several(connection, name, paths, held, own)

    concerned = units.of_runs(connection, bulk.among(connection, runs.c.datalog, own))
    scopes: list[Extent] = [unit.scope for unit in concerned]
    scopes += ((row.lot_key, row.wafer_key, row.datalog) for row in missing)
    path = paths[[*held][-1]] if held else listed(_names(connection, own), 3)
    message = f"Withdrew {PurePath(path).name if held else path}"
    if wafers := list(
        dict.fromkeys(
            str(Named(unit.lot, unit.wafer)) for unit in concerned if unit.lot or unit.wafer
        )
    ):
        which = wafers[0] if len(wafers) == 1 else counted(len(wafers), "wafer")
        message += f", with its results of {which}"
    lots = {unit.lot for unit in concerned}
    return Record(
        "withdraw",
        f"{message}.",
        said,
        list(dict.fromkeys(scopes)),
        {each.model for each in concerned} | {row.model for row in missing},
        lot=lots.pop() if len(lots) == 1 else None,
        wafer=concerned[0].wafer if len(wafers) == 1 else None,
        file=path,
        sha256s=list(held),
        datalogs=sorted(own),
    )


def _datalogs(connection: sql.Connection, *of_runs: sql.ColumnElement[bool]) -> set[int]:
    select = sql.select(runs.c.datalog).where(*of_runs, runs.c.state != RunState.pending)
    return set(connection.scalars(select))


def _names(connection: sql.Connection, ids: Collection[int]) -> list[str]:
    select = sql.select(datalogs.c.name).where(bulk.among(connection, datalogs.c.id, ids))
    return sorted(set(connection.scalars(select)))


def _has(named: Named, row: left_out.Missing) -> bool:
    is_of_lot = named.lot is None or row.lot_key == key_of(named.lot)
    return is_of_lot and (named.wafer is None or row.wafer_key in (None, key_of(named.wafer)))


def _refuse_several(
    connection: sql.Connection,
    name: str,
    paths: dict[str, str],
    held: dict[str, set[int]],
    own: set[int],
) -> None:
    """Testers use a name again. But a file that grew, or was corrected, is one file."""
    if not held:  # datalogs within files
        held = {sha256: {number} for number, sha256 in connection.execute(
            sql.select(datalogs.c.id, _FILE.sha256).join(schema.files, _FILE.id == datalogs.c.file)
            .where(bulk.among(connection, datalogs.c.id, own))
        )}  # fmt: skip
    *earlier, last = held.values() or [set()]
    if not all(each and each <= last for each in earlier):
        each = (f"{sha256[:12]} ({paths.get(sha256, 'in an archive')})" for sha256 in held)
        raise InputError(
            f"several files are called {printable(name)}; give {parameter('file')} the checksum "
            f"of one, which are, oldest first: {listed(each)}"
        )


class _Move(NamedTuple):
    """Of runs out of force, or back into it."""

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
    change = (moved, sql.false()) if back else ((), theirs)
    return _Move(moved, [Settlement.of(connection, unit, *change)[0] for unit in found])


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
        if not back and files.withdrawn_ones(connection) & {
            *withdrawal.sha256s,
            *withdrawal.datalogs,
        }:
            raise NotReadyError("that file is withdrawn already")
        if not move.is_current(connection, now := _runs(connection, withdrawal, old)):
            move = _move(connection, now, back=back)
        held = left_out.units_of(connection, left_out.of_files(connection, withdrawal.sha256s))
        stored = screenings.of_units(connection, held)
        due = [unit for unit in held if screenings.is_current(unit, stored[unit.id])]

        number = records.add(connection, record)
        if back:
            connection.execute(withdrawn.delete().filter_by(disposition=record.undoes))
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
            connection, bulk.among(connection, schema.units.c.id, (u.id for u in (*moved, *held)))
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
