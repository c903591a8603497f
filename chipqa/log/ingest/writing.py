"""One model's part of a file into the log, whole or not at all.

Its decisions are written in short transactions, so that stations never wait long. They belong to
pending runs, which no reader sees, until one last transaction puts them all in force.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sql

from chipqa.core.copies import datalog_of, opening
from chipqa.core.identity import Coded
from chipqa.files.layout import WaferLayout
from chipqa.files.routing import Router
from chipqa.log import datalogs, decisions, files, keys, matching, units
from chipqa.log.database import Database
from chipqa.log.dispositions.renaming import hold_renamed
from chipqa.log.errors import LogUnavailableError
from chipqa.log.ingest import plans
from chipqa.log.ingest.plans import Plan
from chipqa.log.ingest.reading import Decided, File
from chipqa.log.record import IDENTITY, Decider, Record, pack_columns
from chipqa.log.settlement import Settlement
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import RunState, runs
from chipqa.log.units import Scope, Unit

_TRIES = 3
_PACKED_SCORES, _PACKED_CHIPS = 2**22, 10_000  # at a time, and so about in one transaction
# Retests in a lot of so many parts are linked when it is screened, and not anew with each file.
_LARGE_LOT = 10_000


class _OvertakenError(Exception):
    """Another process has logged the same datalog meanwhile, or pruned or withdrawn this one."""


class _Pending(NamedTuple):
    """A plan with its place in the log."""

    plan: Plan
    datalog: int
    runs: dict[Scope, int]


def write(database: Database, file: File, decided: Decided) -> tuple[bool, list[Scope]]:
    """Returns whether any of it was new, and the units that it has chips of."""
    for _ in range(_TRIES):
        with suppress(_OvertakenError):
            return _Writing(database, file, decided).run()
    raise LogUnavailableError(f"another process keeps writing {file.source.path} to the log")


class _Writing:
    def __init__(self, database: Database, file: File, decided: Decided) -> None:
        self._database, self._file, self._decided = database, file, decided
        self._model, self._time = decided.decider.model, time.time_ns()
        self._id = 0  # of its row among the files
        self._pending: list[_Pending] = []
        with database.reading() as connection:
            self._plans = [plans.plan(connection, file, decided, part) for part in decided.parts]

    def run(self) -> tuple[bool, list[Scope]]:
        try:
            self._write_pending()
            with self._database.reading() as connection:
                settlements = [self._settlement(connection, u) for u in self._changed(connection)]
            with self._database.writing() as connection:
                return bool(self._pending), self._put_in_force(connection, settlements)
        except BaseException:
            with (
                suppress(LogUnavailableError, _OvertakenError),
                self._database.writing() as connection,
            ):
                self._check_own(connection)
                files.forget(connection, schema.files.c.id == self._id)
            raise

    def _write_pending(self) -> None:
        new = [plan for plan in self._plans if not plan.is_copy]
        batches = _batches(self._decided.decider, new)
        for number, batch in enumerate(batches):
            size = sum(record.size for *_, record in batch)
            with self._database.writing(size, after_others=number > 0) as connection:
                if number == 0:
                    self._begin(connection, new)
                self._check_own(connection)
                for at, start, record in batch:
                    self._insert(connection, self._pending[at], start, record)

    def _begin(self, connection: sql.Connection, new: list[Plan]) -> None:
        made = {"model": self._model, "version": self._decided.decider.version, "time": self._time}
        self._id = files.add(connection, **self._file.source._asdict(), **made)
        for plan in new:
            (records, _, names), datalog = plan.part, plan.datalog
            if not datalog:
                datalog = bulk.next_id(connection, schema.datalogs)
                row = {"id": datalog, "file": self._id, "model": self._model}
                connection.execute(
                    schema.datalogs.insert(), row | datalogs.as_row(datalog_of(records))
                )
            places = list(zip(names.lots, names.wafers, strict=True))
            last = dict(zip(places[plan.kept :], range(plan.kept, len(places)), strict=True))
            lots, wafers = records.identity["lot"], records.identity["wafer"]
            spellings = {Scope.of(*p, datalog): (lots[at], wafers[at]) for p, at in last.items()}
            found = [unit for unit, _ in units.named(connection, self._model, spellings).values()]
            self._pending.append(
                _Pending(plan, datalog, units.add_runs(connection, found, datalog, self._id))
            )

    def _check_own(self, connection: sql.Connection) -> None:
        row = schema.files.c
        if not connection.scalar(
            sql.select(row.id).where(row.id == self._id, row.time == self._time)
        ):
            raise _OvertakenError

    def _insert(
        self, connection: sql.Connection, pending: _Pending, start: int, record: Record
    ) -> None:
        numbers, datalog = range(start, start + record.chips), pending.datalog
        names = pending.plan.part.names.take(numbers)
        places = list(zip(names.lots, names.wafers, strict=True))
        run_of = {place: pending.runs[Scope.of(*place, datalog)] for place in set(places)}
        decisions.insert(
            connection,
            record._replace(sent={**record.sent, "datalog": [datalog] * record.chips}),
            decisions.next_id(connection),
            [self._time] * record.chips,
            names,
            keys.of_datalog(self._model, names, datalog, numbers),
            list(map(run_of.__getitem__, places)),
        )

    def _changed(self, connection: sql.Connection) -> list[Unit]:
        """The units that gain or lose decisions."""
        row = schema.decisions.c
        dropped = (n for p, *_ in self._pending if not p.is_withdrawn for n in p.dropped)
        theirs = connection.scalars(
            sql.select(row.run).where(bulk.among(connection, row.id, dropped)).distinct()
        )
        return units.of_runs(connection, bulk.among(connection, runs.c.id, [*self._runs, *theirs]))

    @property
    def _runs(self) -> list[int]:
        """The runs that will count."""
        return [n for plan, _, own in self._pending if not plan.is_withdrawn for n in own.values()]

    def _settlement(self, connection: sql.Connection, unit: Unit) -> Settlement:
        is_new = not any(each.plan.datalog for each in self._pending)
        if is_new and unit.lot_key and not unit.wafer_key and unit.chips > _LARGE_LOT:
            return Settlement.of(connection, unit, self._runs, alone=True)[0]
        row = schema.decisions.c
        dropping = (
            (sql.func.coalesce(row.datalog, 0) == datalog)
            & bulk.hidden(row.id).between(plan.dropped[0], plan.dropped[-1])
            for plan, datalog, _ in self._pending
            if plan.dropped
        )
        return Settlement.of(connection, unit, self._runs, sql.or_(sql.false(), *dropping))[0]

    def _put_in_force(
        self, connection: sql.Connection, settlements: list[Settlement]
    ) -> list[Scope]:
        self._check_own(connection)
        if any(plans.seen(connection, self._model, plan.part) != plan.seen for plan in self._plans):
            raise _OvertakenError
        withdrawn = files.Withdrawn.of(connection).datalogs
        if any(plan.is_withdrawn != (datalog in withdrawn) for plan, datalog, _ in self._pending):
            raise _OvertakenError
        for at, settlement in enumerate(settlements):
            if not settlement.is_current(connection, for_every_chip=False):
                unit = units.get(connection, settlement.unit.id)
                settlements[at] = self._settlement(connection, unit)
        revision = units.next_revision(connection)
        changed = [each.write(connection, self._time) for each in settlements]
        units.save(
            connection,
            [u._replace(revision=revision, time=max(u.time, self._time)) for u in changed],
        )
        earlier = datalogs.of_ids(connection, (p.renames or p.datalog for p, *_ in self._pending))
        for plan, datalog, _ in self._pending:
            if plan.is_correction:
                old = runs.c.datalog == datalog, runs.c.state == RunState.logged
                connection.execute(runs.update().where(*old).values(state=int(RunState.replaced)))
            elif plan.dropped:
                matching.reopen(connection, plan.dropped)
                decisions.delete(connection, plan.dropped)
            row = datalogs.as_row(datalog_of(plan.part.records))
            more = {"file": self._id, "opening": opening(plan.part.records)}
            more["model_axes"] = self._decided.model_axes.model_dump_json()
            _restate(connection, datalog, row, **more)
        for plan, _, own in self._pending:
            state = RunState.withdrawn if plan.is_withdrawn else RunState.logged
            bulk.update(connection, {runs.c.id: list(own.values()), runs.c.state: int(state)})
        for plan, datalog, _ in self._pending:
            matching.find_outcomes(
                connection, plan.part.names.take(range(plan.kept, len(plan.part.records)))
            )
            if number := plan.renames or plan.datalog:
                name, is_corrected = earlier[number].name, plan.renames is not None
                if is_corrected or name != datalog_of(plan.part.records).name:
                    hold_renamed(connection, number, datalog, name, is_corrected=is_corrected)

        ids = [each.datalog for each in self._pending]
        ids += (plan.datalog for plan in self._plans if plan.is_copy and plan.datalog)
        result, text = self._decided.result, orjson.dumps(ids).decode()
        done = {"chips": result.chips, "accepted": result.accepted, "datalogs": text}
        done["notes"] = "\n".join(result.notes)
        connection.execute(schema.files.update().filter_by(id=self._id), done)
        return files.scopes_in(connection, [text])


def _batches(decider: Decider, new: list[Plan]) -> Iterator[list[tuple[int, int, Record]]]:
    """Yields one batch or more. Each record has its plan's position, and its first chip's."""
    size = max(1, min(_PACKED_CHIPS, _PACKED_SCORES // len(decider.tests)))
    batch, room = list[tuple[int, int, Record]](), size
    for at, plan in enumerate(new):
        for start in range(plan.kept, len(plan.part.records), size):
            if room <= 0:
                yield batch
                batch, room = [], size
            own = slice(start, start + size)
            chips = plan.part.records.take(own)
            sent = {
                name: chips.identity[name].tolist()
                for name in (*IDENTITY, "retest")
                if name in chips.identity
            }
            sent["passed"] = Coded.of(chips.tester.good.tolist()).only(chips.tester.given).tolist()
            sent |= {"bin": chips.bins.tolist(), "soft_bin": chips.soft_bins.tolist()}
            records = pack_columns(decider, chips.scores, plan.part.decided.take(own), sent, None)
            batch.append((at, start, Record.joined(records)))
            room -= len(chips)
    yield batch


def _restate(connection: sql.Connection, datalog: int, row: dict[str, Any], **more: Any) -> None:
    """Updates what a logged datalog states. If that changed, its units are screened again."""
    table = schema.datalogs
    stated = connection.execute(sql.select(*table.c[*row]).filter_by(id=datalog)).one()._asdict()
    if stated != row:
        theirs = sql.select(runs.c.unit).where(runs.c.datalog == datalog)
        units.revise(connection, schema.units.c.id.in_(theirs))
    connection.execute(table.update().filter_by(id=datalog), row | more)


def restate_axes(database: Database, digests: Iterable[str | None], router: Router) -> None:
    """Updates the axes of the logged files with these hashes: by the given layout, and by what a
    newer version's layout has changed. A wafer with no axes, or wrong ones, needs its map.
    """
    row, table = schema.files.c, schema.datalogs.c
    with database.reading() as connection:
        theirs = bulk.among(connection, row.sha256, digests), files.IS_LOGGED
        ids = files.datalogs_in(connection.scalars(sql.select(row.datalogs).where(*theirs)))
        wanted = bulk.among(connection, table.id, ids), table.model.in_(router.models.wanted)
        stored = connection.execute(sql.select(*table["id", "model", "model_axes"]).where(*wanted))
        then = {number: (model, axes) for number, model, axes in stored}
        now = {model: axes.model_dump_json() for model, axes in router.model_axes.items()}
        is_live = not router.models.is_pinned
        outdated = {n for n, (m, axes) in then.items() if is_live and axes and axes != now[m]}
        is_given = router.given_axes != WaferLayout()
        found = datalogs.of_ids(connection, then if is_given else outdated)
    changes = []
    for number, datalog in found.items():
        restated, more = datalog, {}
        if number in outdated:
            model, axes = then[number]
            earlier = WaferLayout.model_validate_json(axes)
            restated = router.model_axes[model].in_place_of(earlier, datalog)
            more["model_axes"] = now[model]
        cells = datalogs.as_row(router.given_axes.overruling(restated))
        if more or cells != datalogs.as_row(datalog):
            changes.append((number, {name: cells[name] for name in ("geometry", "own_axes")}, more))
    if changes:
        with database.writing() as connection:
            for number, own, more in changes:
                _restate(connection, number, own, **more)
