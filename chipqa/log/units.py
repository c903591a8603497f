"""Units and their runs. The log keeps each model's part of a unit apart."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, Self

import sqlalchemy as sql

from chipqa.log.sql import bulk
from chipqa.log.sql.schema import RunState, runs, units

_ROW = units.c


class Scope(NamedTuple):
    """A wafer, or the chips of a lot that name none, by their keys. An empty key names nothing."""

    lot_key: str
    wafer_key: str
    datalog: int  # of chips that have no lot, as another file's may be of another; else 0

    @classmethod
    def of(cls, lot_key: str, wafer_key: str, datalog: int | None = None) -> Self:
        return cls(lot_key, wafer_key, 0 if lot_key else datalog or 0)

    @property
    def lot(self) -> Self:
        return self._replace(wafer_key="")

    def is_in(self, table: sql.Table) -> list[Any]:
        return [*self.lot_is_in(table), table.c.wafer_key == self.wafer_key]

    def lot_is_in(self, table: sql.Table) -> list[Any]:
        return [table.c.lot_key == self.lot_key, table.c.datalog == self.datalog]


class Extent(NamedTuple):
    """What a person can decide about: a scope, or a whole lot with the wafers yet to come."""

    lot_key: str
    wafer_key: str | None  # None for the whole lot
    datalog: int

    @classmethod
    def around(cls, scope: Scope) -> tuple[Self, Self]:
        """The scope's own, and its whole lot's."""
        return cls(*scope), cls(scope.lot_key, None, scope.datalog)

    @property
    def scope(self) -> Scope:
        """A whole lot's is where its own holds are kept."""
        return Scope(self.lot_key, self.wafer_key or "", self.datalog)


class Totals(NamedTuple):
    """The counts of the decisions that stand, after both steps."""

    chips: int = 0
    accepted: int = 0
    first_accepted: int = 0
    screened: int = 0

    @classmethod
    def of_chip(cls, accepted: bool, first_accepted: bool, overruled: bool) -> Self:
        if accepted and overruled:
            return cls(chips=1, screened=1)
        return cls(chips=1, accepted=accepted, first_accepted=first_accepted)

    def plus(self, other: "Totals", times: int = 1) -> Self:
        return type(self)(*(own + times * more for own, more in zip(self, other, strict=True)))


class Unit(NamedTuple):
    """A row of its table."""

    id: int
    model: str
    lot_key: str
    wafer_key: str
    datalog: int
    lot: str | None
    wafer: str | None
    revision: int = 0
    settled: int = 0
    newest: int = 0  # 0 while it has no decision
    time: int = 0
    pruned: bool = False
    chips: int = 0
    accepted: int = 0
    first_accepted: int = 0
    screened: int = 0
    inked: int = 0

    @property
    def scope(self) -> Scope:
        return Scope(self.lot_key, self.wafer_key, self.datalog)

    @property
    def totals(self) -> Totals:
        return Totals(self.chips, self.accepted, self.first_accepted, self.screened)

    def with_totals(self, totals: Totals) -> Self:
        return self._replace(**totals._asdict())


Spelling = tuple[Any, Any]  # of a lot and a wafer, as they were sent

_NAMED = f"""
JOIN {units} AS unit ON unit.lot_key = sent.lot_key AND unit.wafer_key = sent.wafer_key
    AND unit.datalog = sent.datalog AND unit.model = sent.model
LEFT JOIN {runs} AS run ON run.unit = unit.id AND run.datalog IS NULL
"""


def named(
    connection: sql.Connection, model: str, spellings: Mapping[Scope, Spelling]
) -> dict[Scope, tuple[Unit, int | None]]:
    """Finds or adds units, under the write lock. Each comes with its run of requests."""
    sent = _cells(spellings, Scope._fields)
    columns = [*(f"unit.{name}" for name in Unit._fields), "run.id"]
    rows = bulk.look_up(connection, sent | {_ROW.model: model}, columns, _NAMED)
    found = {(unit := Unit(*row)).scope: (unit, run) for *row, run in zip(*rows, strict=True)}
    if missing := [scope for scope in spellings if scope not in found]:
        new = [
            Unit(number, model, *scope, *spellings[scope])
            for number, scope in enumerate(missing, bulk.next_id(connection, units))
        ]
        bulk.insert(connection, _cells(new, Unit._fields))
        found |= {unit.scope: (unit, None) for unit in new}
    return found


def add_runs(
    connection: sql.Connection,
    of: Collection[Unit],
    datalog: int | None = None,
    file: int | None = None,
) -> dict[Scope, int]:
    """One for each unit. A file's are pending until all of it is written."""
    if not of:
        return {}
    ids = list(range(first := bulk.next_id(connection, runs), first + len(of)))
    state = int(RunState.logged if file is None else RunState.pending)
    cells = {runs.c.id: ids, runs.c.unit: [unit.id for unit in of], runs.c.state: state}
    bulk.insert(connection, cells | {runs.c.datalog: datalog, runs.c.file: file})
    return {unit.scope: run for unit, run in zip(of, ids, strict=True)}


def find(connection: sql.Connection, *conditions: Any) -> list[Unit]:
    select = sql.select(*_ROW[Unit._fields]).where(*conditions).order_by(_ROW.id)
    return [Unit(*row) for row in connection.execute(select)]


def get(connection: sql.Connection, number: int) -> Unit:
    (unit,) = find(connection, _ROW.id == number)
    return unit


def of_runs(connection: sql.Connection, *conditions: Any) -> list[Unit]:
    return find(connection, _ROW.id.in_(sql.select(runs.c.unit).where(*conditions)))


def next_revision(connection: sql.Connection) -> int:
    return 1 + int(bulk.execute(connection, f"SELECT coalesce(max(revision), 0) FROM {units}")[0])


def revise(connection: sql.Connection, *conditions: Any) -> None:
    """Puts their screenings out of date."""
    connection.execute(units.update().where(*conditions).values(revision=next_revision(connection)))


def save(connection: sql.Connection, changed: Collection[Unit]) -> None:
    """Writes back the counts of units that were read under the same write lock."""
    fields = "id", "revision", "settled", "newest", "time", "pruned", "inked", *Totals._fields
    bulk.update(connection, _cells(changed, fields))


def _cells(rows: Collection[Unit | Scope], fields: Iterable[str]) -> dict[Any, Any]:
    return {_ROW[name]: [getattr(row, name) for row in rows] for name in fields}
