"""The log's tables, the same on SQLite and PostgreSQL. docs/decision-log.md explains them."""

from enum import IntEnum
from typing import Any

import numpy as np
import sqlalchemy as sql
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, SmallInteger, Table

from chipqa.log.results import Verdict
from chipqa.model.decision import ACCEPTS, DECISIONS, REASONS, Reason

FORMAT = 4
NUL = "\uffff"  # neither database takes a NUL in text, so this stands in for it
VIEWS = "chipqa_chips", "chipqa_lots"

ACCEPTED = tuple(np.flatnonzero(ACCEPTS).tolist())
IS_REJECT = f"chipqa_decisions.reason NOT IN {ACCEPTED}"

tables = sql.MetaData()
# SQLite stores rows in key order only when the key's type is spelt INTEGER.
KEY = BigInteger().with_variant(Integer, "sqlite")


class Text(sql.TypeDecorator[str]):
    impl, cache_ok = sql.Text, True

    def process_bind_param(self, value: str | None, _: sql.Dialect) -> str | None:
        return value and value.replace("\0", NUL)

    def process_result_value(self, value: str | None, _: sql.Dialect) -> str | None:
        return value and value.replace(NUL, "\0")


class RunState(IntEnum):
    logged = 0
    pending = 1  # its file is still being written, or its writer was killed
    replaced = 2  # its file came again with a corrected heading; it stays as history
    withdrawn = 3  # by a person


def _id() -> Column[int]:
    """Whoever holds the write lock gives the next ones, so they follow the order of arrival."""
    return Column("id", KEY, primary_key=True, autoincrement=False)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _names() -> list[Column[Any]]:
    """The columns of a chip's names, as they were spelt, and as `keys.Names` has them."""
    return [
        *_optional(Text, "lot", "wafer", "chip_id", "id_key"),
        *_required(Text, "lot_key", "wafer_key"),
        *_optional(Integer, "x", "y"),
        *_required(Boolean, "placed"),
    ]


def _scope() -> list[Column[Any]]:
    """The columns of a scope, as `units.Scope` has it."""
    return [*_required(Text, "lot_key", "wafer_key"), *_required(BigInteger, "datalog")]


def _index(table: Table, name: str, *columns: str, where: str | None = None) -> None:
    only = None if where is None else sql.text(where)
    name = f"{table.name}_by_{name}"
    table.append_constraint(Index(name, *columns, sqlite_where=only, postgresql_where=only))


formats = Table("chipqa_formats", tables, *_required(Integer, "format"))

# What happened.

files = Table(
    "chipqa_files",
    tables,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "model", "version", "path"),
    *_optional(BigInteger, "size", "modified"),
    *_optional(Text, "sha256"),
    *_optional(Integer, "chips", "accepted"),
    *_optional(Text, "notes"),
    *_optional(Text, "datalogs"),  # that it holds, as JSON; none until it is logged
    *_optional(Text, "cause"),  # why it could not be read
)
_index(files, "sha256", "sha256")
_index(files, "size", "size")
_index(files, "path", "path")
_index(files, "cause", "model", "id", where="cause IS NOT NULL")

datalogs = Table(
    "chipqa_datalogs",
    tables,
    _id(),
    *_required(BigInteger, "file"),  # the last that brought any of it
    *_required(Text, "model"),
    *_optional(Text, "opening"),  # see `core.copies`; none until it is logged
    *_optional(Text, "name", "step", "sublot", "program", "revision", "part_type", "mode"),
    *_optional(Text, "geometry", "own_axes", "tests"),  # as JSON
    *_optional(Text, "model_axes"),  # those of the model's layout, which are in its geometry
    *_required(BigInteger, "started"),
    *_required(Integer, "earlier_runs"),
    *_required(Boolean, "is_cut"),
    *_optional(Text, "cut_within"),
)
_index(datalogs, "opening", "opening")

# One model's part of a wafer, or of a lot's packaged parts.
units = Table(
    "chipqa_units",
    tables,
    _id(),
    *_required(Text, "model"),
    *_scope(),
    *_optional(Text, "lot", "wafer"),
    *_required(BigInteger, "revision"),  # rises past all others' with each change to its runs
    *_required(BigInteger, "settled"),  # how often its `states` were worked out anew
    *_required(BigInteger, "newest", "time"),  # of its last decision
    *_required(Boolean, "pruned"),  # some of its decisions are gone
    *_required(BigInteger, "chips", "accepted", "first_accepted", "screened"),
    *_required(BigInteger, "inked"),  # of those `screened`, when it was last inked or screened
)
_index(units, "lot", "lot_key", "wafer_key", "datalog", "model")
_index(units, "revision", "revision")

# All that stations sent for a unit, or what one file had of it. A grown file adds another.
runs = Table(
    "chipqa_runs",
    tables,
    _id(),
    *_required(BigInteger, "unit"),
    *_optional(BigInteger, "datalog", "file"),
    *_required(SmallInteger, "state"),
)
_index(runs, "unit", "unit", "datalog")
_index(runs, "datalog", "datalog", where="datalog IS NOT NULL")
_index(runs, "state", "state", where="state > 0")

decisions = Table(
    "chipqa_decisions",
    tables,
    _id(),
    *_required(BigInteger, "block", "run", "time"),
    *_required(SmallInteger, "reason"),
    *_required(Boolean, "measured", "is_trial"),
    *_required(Text, "model", "version", "chip_key"),
    *_optional(Text, "failed_test", "bin", "why"),  # only the wafer step's have a `why`
    *_names(),
    *_required(Text, "id_lot"),  # see `keys.id_lots`
    *_optional(Text, "site", "station", "soft_bin", "retest"),  # the last is the tester's mark
    *_optional(Boolean, "passed"),
    *_optional(BigInteger, "datalog"),
    *_optional(Text, "rule"),
    *_optional(sql.Double, "distance"),
)
# Each index costs time for each chip, so most leave out the rows that lack their field.
_index(decisions, "run", "run", "id")
_index(decisions, "model", "model", "id")
_index(
    decisions, "id", "id_lot", "id_key", "lot_key", "wafer_key", "id", where="id_key IS NOT NULL"
)
_index(decisions, "place", "lot_key", "x", "y", "wafer_key", "id", where="placed")
_index(decisions, "site", "site", "id", where="site IS NOT NULL")
_index(decisions, "station", "station", "id", where="station IS NOT NULL")
_index(decisions, "reason", "reason", "id", where="reason > 0")
_index(decisions, "reject", "id", where=f"reason NOT IN {ACCEPTED}")
Index("chipqa_decisions_by_time", decisions.c.time, postgresql_using="brin").ddl_if("postgresql")

# See `blocks.Block`. Its id is its first decision's.
blocks = Table(
    "chipqa_blocks",
    tables,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "model"),
    *_required(Integer, "count"),
    *_required(sql.Double, "threshold"),
    *_required(BigInteger, "checksum"),
    *_required(sql.LargeBinary, "numbers", "details"),
)
_index(blocks, "time", "time", "id")

# The wafers that have results in a file which could not be read, or which no model took.
left_out = Table(
    "chipqa_left_out",
    tables,
    *_required(Text, "model", "lot_key"),
    *_optional(Text, "wafer_key"),  # none for all of the lot
    *_required(BigInteger, "datalog"),
    *_required(Text, "path", "name", "sha256"),  # the last is without any NULs at its end
    *_required(Text, "whole_sha256"),
    *_required(Text, "marks"),  # as lines; see `salvage.Remains`
    *_required(BigInteger, "size"),
    *_required(Boolean, "is_unreadable"),
)
_index(left_out, "lot", "lot_key")
_index(left_out, "path", "path")

outcomes = Table(
    "chipqa_outcomes",
    tables,
    _id(),
    *_required(BigInteger, "time"),
    *_names(),
    *_required(Text, "stage", "content"),  # the second is the same for its repeats
    *_required(SmallInteger, "verdict"),
    *_optional(BigInteger, "corrected"),  # since when it no longer counts
    *_required(Integer, "fits"),  # so many chips, equally well
    *_required(Boolean, "is_open"),  # a chip that is logged later may change that
)
_index(outcomes, "content", "content")
_index(outcomes, "id", "id_key", where="is_open")
_index(outcomes, "place", "x", "y", where="is_open")
_index(outcomes, "unmatched", "time", where="fits <> 1")

# Each time that a map was downloaded, handed to a folder, or taken back from one.
handouts = Table(
    "chipqa_handouts",
    tables,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "name", "map_format", "models"),
    *_optional(Text, "folder", "account"),  # the second is of a download
    *_scope(),
    *_optional(BigInteger, "screening"),  # the last one to give this map
    *_optional(Text, "sha256"),  # none where it was taken back
    *_optional(BigInteger, "recalled"),  # when it was found to be wrong
)
_index(handouts, "lot", "lot_key", "datalog")

# What people decided. No row is ever changed or deleted.
dispositions = Table(
    "chipqa_dispositions",
    tables,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "action", "message", "reason"),
    *_optional(Text, "by", "account"),
    *_required(Text, "models"),  # with their product's name, between commas
    *_required(Text, "scopes"),  # that it concerns, as JSON; a whole lot's has no wafer's key
    *_optional(Text, "lot_key", "lot", "wafer", "file"),
    *_required(Text, "dies", "holds", "sha256s", "datalogs"),  # as JSON lists
    *_optional(BigInteger, "undoes"),
)
_index(dispositions, "lot", "lot_key", "action")
_index(dispositions, "undoes", "undoes")

# Each screening of a unit that had another version, or other dynamic limits, than the one before.
limits = Table(
    "chipqa_limits",
    tables,
    _id(),
    *_required(BigInteger, "time", "unit"),
    *_required(Text, "version"),
    *_optional(Text, "file"),
    *_optional(sql.LargeBinary, "limits"),  # as compressed JSON; release 0.3.0 kept none
)
_index(limits, "unit", "unit")

# What the webhook is to be told, by whichever process has one.
notices = Table(
    "chipqa_notices",
    tables,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "event", "body"),
    *_optional(Text, "key"),  # of an event that may be seen again
    *_required(Integer, "tries"),
    *_required(BigInteger, "claimed"),  # until then, a process is sending it
    *_optional(BigInteger, "sent"),
)
_index(notices, "key", "key", where="key IS NOT NULL")
_index(notices, "unsent", "time", where="sent IS NULL")

# What follows from it.

# The files and datalogs of the withdrawals that stand.
withdrawn = Table(
    "chipqa_withdrawn",
    tables,
    *_required(BigInteger, "disposition"),
    *_optional(Text, "sha256"),
    *_optional(BigInteger, "datalog"),
)

# A decision with no row here stands, is not overruled, and agrees with its chip's first test.
states = Table(
    "chipqa_states",
    tables,
    Column("decision", KEY, primary_key=True, autoincrement=False),
    *_optional(BigInteger, "superseded"),  # since when another stands in its place
    *_required(Boolean, "first_accepted"),  # whether the chip passed its first test
    *_optional(BigInteger, "overruled"),  # by this reject of the wafer step
)

matches = Table(
    "chipqa_matches",
    tables,
    Column("chip_key", Text, primary_key=True),
    Column("outcome", BigInteger, primary_key=True),
    *_required(SmallInteger, "verdict"),
    sqlite_with_rowid=False,
)
_index(matches, "outcome", "outcome")

# A unit as it was last screened. Files that name no wafer may give it several.
screenings = Table(
    "chipqa_screenings",
    tables,
    _id(),
    *_required(BigInteger, "time", "unit", "revision"),
    *_required(Text, "version", "models"),  # the second are its product's, between commas
    *_required(Integer, "unscreened"),
    *_required(Text, "tallies"),  # what it adds to its lot's counts
    *_optional(Text, "file", "name", "no_map"),  # the name is its map's
    *_optional(Text, "product"),  # see `LiveModels.product_key`
    *_optional(Text, "fault"),  # why its map could not be written to a folder
    *_optional(Integer, "dies", "good"),  # after all its steps
    *_optional(sql.LargeBinary, "map", "bins"),  # the second has each place's, even with no map
)
_index(screenings, "unit", "unit")
_index(screenings, "name", "name")

holds = Table(
    "chipqa_holds",
    tables,
    _id(),
    *_required(BigInteger, "time"),
    *_required(Text, "model", "version", "models", "cause", "message"),
    *_scope(),
    *_required(Boolean, "by_lot"),  # for the counts of the lot's wafers together
    *_optional(Text, "lot", "wafer", "file", "subject"),
    *_optional(Text, "finding", "figures"),  # as JSON; none for one from format 3
    *_optional(BigInteger, "lapsed"),  # since when it is not true
    *_optional(BigInteger, "release"),  # a disposition
    *_optional(BigInteger, "ended"),  # by the first of those
)
_index(holds, "lot", "lot_key", "datalog")
_index(holds, "open", "id", where="ended IS NULL")


def _not_of_runs(condition: str) -> Any:
    """There are seldom any, so this is far quicker than a join."""
    others = f"SELECT id FROM chipqa_runs WHERE {condition}"
    return sql.text(f"chipqa_decisions.run + 0 NOT IN ({others})")


# SQLite uses a partial index only if the query repeats its condition.
IS_NOT_PENDING = _not_of_runs(f"state > 0 AND state = {RunState.pending:d}")
IS_IN_FORCE = _not_of_runs("state > 0")
# The same, for a single decision that is called `own`.
OWN_IS_IN_FORCE = "(own.datalog IS NULL OR (SELECT state FROM chipqa_runs WHERE id = own.run) = 0)"
# A retest that fails an inked die leaves `inked` too high until the wafer is screened.
INKED = sql.case((units.c.inked < units.c.screened, units.c.inked), else_=units.c.screened)
BY_SCREENS = units.c.screened - INKED
WITH_STATES = decisions.outerjoin(states, states.c.decision == decisions.c.id)

_is_accept = decisions.c.reason.in_([sql.literal_column(str(reason)) for reason in ACCEPTED])
is_overruled = states.c.overruled.is_not(None) & _is_accept
verdict_of_chip = (
    sql.select(sql.func.max(matches.c.verdict))
    .where(matches.c.chip_key == decisions.c.chip_key)
    .scalar_subquery()
)


def _by_wafer_step(name: str, if_pruned: Any = None) -> sql.ColumnElement[Any]:
    reject = decisions.alias("reject")
    found = sql.select(reject.c[name]).where(reject.c.id == states.c.overruled)
    value = sql.func.coalesce(found.correlate(states).scalar_subquery(), if_pruned)
    return sql.case((is_overruled, value), else_=decisions.c[name])


# A chip after both steps, from its decision of the chip step.
FINAL = {
    "reason": _by_wafer_step("reason", sql.literal_column(f"{Reason.outlier:d}")),
    "first_accepted": sql.func.coalesce(states.c.first_accepted, _is_accept) & ~is_overruled,
    **{name: _by_wafer_step(name) for name in ("failed_test", "rule", "distance")},
    **{name: _by_wafer_step(name, decisions.c[name]) for name in ("id", "block", "bin")},
}


def create(connection: sql.Connection) -> None:
    """Creates the tables, and the views for a site's own SQL."""
    tables.create_all(connection)
    if connection.dialect.name == "postgresql":  # compressing scores takes long, and saves little
        connection.exec_driver_sql(f"ALTER TABLE {blocks} ALTER numbers SET STORAGE EXTERNAL")
    for name, view in zip(VIEWS, (_chips(connection.dialect.name), _lots()), strict=True):
        text = view.compile(connection, compile_kwargs={"literal_binds": True})
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {text}")


def _chips(dialect: str) -> sql.Select[Any]:
    row, seconds = decisions.c, decisions.c.time.op("/")(1e9)
    is_sqlite = dialect == "sqlite"
    outcome = {Verdict.good: "good", Verdict.returned: "bad", Verdict.bad: "bad"}
    of_units = WITH_STATES.join(runs, runs.c.id == row.run).join(units, units.c.id == runs.c.unit)
    return sql.select(
        (sql.func.datetime(seconds, "unixepoch") if is_sqlite else sql.func.to_timestamp(seconds))
        .label("arrived"),
        *row["time", "model", "version", "lot", "wafer", "chip_id", "x", "y", "site", "station"],
        *units.c["lot_key", "wafer_key"],
        row.id_key,
        sql.case(dict(enumerate(DECISIONS)), value=FINAL["reason"]).label("decision"),
        sql.case(dict(enumerate(REASONS)), value=FINAL["reason"]).label("reason"),
        *(FINAL[name].label(name) for name in ("failed_test", "rule", "first_accepted")),
        *row["passed", "bin", "soft_bin", "datalog"],
        sql.case({int(v): word for v, word in outcome.items()}, value=verdict_of_chip)
        .label("outcome"),
    ).select_from(of_units).where(
        states.c.superseded.is_(None), row.why.is_(None), runs.c.state == int(RunState.logged)
    )  # fmt: skip


def _lots() -> sql.Select[Any]:
    totals = {name: units.c[name] for name in ("chips", "accepted", "first_accepted")}
    select = sql.select(
        *units.c["lot_key", "model"],
        sql.func.min(units.c.lot).label("lot"),
        *(sql.func.max(column).label(column.name) for column in units.c["newest", "time"]),
        *(
            sql.cast(sql.func.sum(column), BigInteger).label(name)
            for name, column in (*totals.items(), ("screened", BY_SCREENS))
        ),
    )
    return select.where(units.c.lot_key != "").group_by(*units.c["lot_key", "model"])
