"""What a datalog adds to the log: all of it, nothing, or what it has gained since it was logged."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sql

from chipqa.core.chips import Chips
from chipqa.core.copies import (
    adds_nothing,
    datalog_of,
    has_same_scores,
    is_beginning,
    opening,
    shared_records,
)
from chipqa.core.specs import TestSpec
from chipqa.log import datalogs, files
from chipqa.log.ingest.reading import Decided, File, Part, starts_with
from chipqa.log.logged import Logged
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import RunState, decisions, runs

_ROW = schema.datalogs.c
_WHOLE = int(RunState.logged), int(RunState.withdrawn)

Seen = list[tuple[int, int]]  # logged datalogs, each with the last file that brought any of it


class Plan(NamedTuple):
    part: Part
    seen: Seen  # those of its opening. Another plan is needed if they change
    datalog: int | None = None  # the logged one that it is, or whose place it takes
    is_copy: bool = False
    kept: int = 0  # how many of its records are logged already
    dropped: Sequence[int] = ()  # the logged decisions after those, as of a line cut short
    is_correction: bool = False  # then those stay as history
    renames: int | None = None  # the logged one whose lot, wafer or places it corrects
    is_withdrawn: bool = False  # then what it has gained is kept too, in case that is undone


def seen(connection: sql.Connection, model: str, part: Part) -> Seen:
    select = sql.select(*_ROW["id", "file"]).where(_ROW.opening == opening(part.records))
    rows = connection.execute(select.where(_ROW.model == model).order_by(_ROW.id))
    return [(number, file) for number, file in rows]


def plan(connection: sql.Connection, file: File, decided: Decided, part: Part) -> Plan:
    alike = seen(connection, decided.decider.model, part)
    here = _under_its_name(connection, file, decided)
    successions, withdrawn = [], files.Withdrawn.of(connection).datalogs
    afresh = Plan(part, alike)
    for number in dict.fromkeys([*(number for number, _ in alike), *here.grown, *here.last]):
        logged, known = _logged(connection, number)
        opens_alike = len(known) > 0 and opening(known) == opening(part.records)
        if number not in here.grown and opens_alike and adds_nothing(part.records, known):
            return Plan(part, alike, number, is_copy=True)
        is_sent_again = opens_alike and number in here.ever and is_beginning(known, part.records)
        has_grown = number in here.grown or (opens_alike and adds_nothing(known, part.records))
        goes_on = is_sent_again or has_grown
        # Its lot, wafer or places were corrected.
        is_renamed = not goes_on and number in here.last and has_same_scores(known, part.records)
        if not (goes_on or is_renamed):
            continue  # it is another datalog, or its first records are pruned
        is_alike = not len(known) or (
            datalog_of(known).tests.items() <= datalog_of(part.records).tests.items()
        )
        is_correction = is_renamed or not is_alike
        renames = number if is_renamed else None
        if number in withdrawn and (
            is_correction or (len(part.records) == len(known) and not has_grown)
        ):
            afresh = afresh._replace(renames=renames or afresh.renames)
            continue  # a corrected one is welcome
        kept = 0 if is_correction else _kept(decided, part, logged, known, connection)
        succession = Plan(part, alike, number, kept=kept, dropped=logged.id[kept:])
        successions.append(
            succession._replace(
                is_correction=is_correction, renames=renames, is_withdrawn=number in withdrawn
            )
        )
    if (
        not successions
        and withdrawn
        and (number := _withdrawn(connection, decided, part, withdrawn))
    ):
        return Plan(part, alike, number, is_copy=True)
    return max(successions, key=lambda each: each.kept, default=afresh)


def _withdrawn(
    connection: sql.Connection, decided: Decided, part: Part, among: Collection[int]
) -> int:
    """One that opens alike, and cannot be compared as it is pruned or another model's; or 0."""
    is_whole = sql.exists().where(runs.c.datalog == _ROW.id, decisions.c.run == runs.c.id)
    is_comparable = (_ROW.model == decided.decider.model) & is_whole
    select = sql.select(_ROW.id).where(_ROW.opening == opening(part.records), ~is_comparable)
    found = datalogs.of_ids(connection, set(connection.scalars(select)).intersection(among))
    limits = datalog_of(part.records).tests.items()
    return next((number for number, each in found.items() if each.tests.items() <= limits), 0)


class _AtPath(NamedTuple):
    """The logged datalogs that came from a file's path."""

    ever: set[int]
    last: set[int]  # the last one, if it was its file's only one, as this is
    grown: set[int]  # whose very bytes it starts with, though they may have no whole record


def _under_its_name(connection: sql.Connection, file: File, decided: Decided) -> _AtPath:
    row, path = schema.files.c, file.source.path
    select = sql.select(row.datalogs).where(files.IS_LOGGED)
    select = select.where(row.path == path, row.model == decided.decider.model)
    found = connection.scalars(select.order_by(row.id)).all()
    if not found:
        return _AtPath(set(), set(), set())
    select = sql.select(_ROW.id, *row["path", "size", "sha256"]).where(row.id == _ROW.file)
    those = bulk.among(connection, _ROW.id, files.datalogs_in(found))
    originals = connection.execute(select.where(those)).all()
    own = [each for each in originals if each.path == path]
    # A copy speaks for its datalog only if the original is gone, as when it was moved.
    ever = {each.id for each in originals if each.path == path or not os.path.lexists(each.path)}
    if len(decided.parts) > 1:
        return _AtPath(ever, set(), set())
    last, size = files.datalogs_in(found[-1:]), file.source.size or 0
    grown = {e.id for e in own if e.size < size and starts_with(file.path, e.size, e.sha256)}
    return _AtPath(ever, last & ever if len(last) == 1 else set(), grown)


def _logged(connection: sql.Connection, datalog: int) -> tuple[Logged, Chips]:
    own = sql.select(runs.c.id).where(runs.c.datalog == datalog, runs.c.state.in_(_WHOLE))
    logged = Logged.where(connection, decisions.c.run.in_(own), decisions.c.why.is_(None))
    tests = list(map(TestSpec, datalogs.of_ids(connection, [datalog])[datalog].tests))
    return logged, logged.chips(connection, tests, logged.identity(connection))


def _kept(
    decided: Decided, part: Part, logged: Logged, known: Chips, connection: sql.Connection
) -> int:
    """The logged records stay as they were decided, as far as the longer file reads them alike."""
    count = shared_records(
        known, part.records, {t.name for t in (*known.tests, *part.records.tests)}
    )
    select = sql.select(decisions.c.version).where(
        bulk.among(connection, decisions.c.id, logged.id[:count])
    )
    (versions,) = bulk.fetch(connection, select.order_by(decisions.c.id))
    is_alike = np.equal(logged.reason[:count], part.decided.reasons[:count])
    is_alike |= np.array([each != decided.decider.version for each in versions], np.bool_)
    is_alike &= np.equal(logged.placed[:count], part.names.placed[:count])
    return int(np.append(is_alike, False).argmin())
