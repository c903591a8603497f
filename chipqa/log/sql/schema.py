"""The log's tables, the same on SQLite and PostgreSQL. docs/decision-log.md explains them."""

from typing import Any

import numpy as np
import sqlalchemy as sql
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, SmallInteger, Table, Text

from chipqa.log.receipt import Verdict
from chipqa.model.decision import ACCEPTS, DECISIONS, REASONS, Reason

FORMAT = 3
_ACCEPTS = tuple(np.flatnonzero(ACCEPTS).tolist())
IS_REJECT = f"reason NOT IN {_ACCEPTS}"
# Short ids, such as running numbers, come again in every lot, so they are indexed lot by lot: else
# a wafer would write to as many pages as it has dies.
SHORT_ID = 7  # characters at most
HAS_SHORT_ID, HAS_LONG_ID = (f"length({{}}id_key) {sign} {SHORT_ID}" for sign in ("<=", ">"))

tables = sql.MetaData()
# SQLite stores rows in key order only when the key's type is spelt INTEGER.
KEY = BigInteger().with_variant(Integer, "sqlite")


def _id() -> Column[int]:
    """Whoever holds the write lock gives the next ones, so they follow the order of arrival."""
    return Column("id", KEY, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _names() -> list[Column[Any]]:
    """As they were spelt, and as keys in one spelling. An empty key names nothing."""
    return [
        *(Column(name, Text) for name in ("lot", "wafer", "chip_id", "id_key")),
        *(_required(name, Text) for name in ("lot_key", "wafer_key")),
        *(Column(name, Integer) for name in "xy"),
        _required("placed", Boolean),  # x and y are given, and are no placeholder
    ]


def _scope() -> list[Column[Any]]:
    """Chips that are screened together. `datalog` is 0 unless they have no lot."""
    keys = (_required(name, Text) for name in ("lot_key", "wafer_key"))
    return [*keys, _required("datalog", BigInteger)]


def _index(table: Table, name: str, *columns: str, where: str | None = None) -> None:
    only = None if where is None else sql.text(where)
    on = (column if column in table.c else sql.text(f"({column})") for column in columns)
    name = f"{table.name}_by_{name}"
    table.append_constraint(Index(name, *on, sqlite_where=only, postgresql_where=only))


def _index_names(table: Table, *more: str) -> None:
    # As expressions, so that a search for ids fits no other index. PostgreSQL takes a lot that is
    # newer than its statistics for an empty one, and would read the whole lot for each id.
    lot, wafer = "lot_key || ''", "wafer_key || ''"
    _index(table, "short_id", lot, "id_key", wafer, *more, where=HAS_SHORT_ID.format(""))
    _index(table, "long_id", "id_key", lot, wafer, *more, where=HAS_LONG_ID.format(""))
    _index(table, "lot", "lot_key", "x", "y", "wafer_key")


formats = Table("chipqa_formats", tables, _required("format", Integer))

decisions = Table(
    "chipqa_decisions",
    tables,
    _id(),
    _required("block", BigInteger),
    _required("time", BigInteger),
    _required("model", Text),
    _required("version", Text),
    _required("chip", BigInteger),  # shared by a model's decisions on one chip
    Column("superseded", BigInteger),  # since when another of them stands in place of this one
    _required("first_accepted", Boolean),  # whether the chip passed its first test
    *_names(),
    Column("site", Text),
    Column("station", Text),
    _required("reason", SmallInteger),
    Column("failed_test", Text),
    _required("measured", Boolean),
    Column("passed", Boolean),
    Column("bin", Text),
    Column("soft_bin", Text),
    Column("datalog", BigInteger),
    Column("retest", Text),  # the tester's mark
    # A decision of the wafer step has a `why`, and is superseded from the start: a chip is counted
    # by its last decision of the chip step, which names any reject that overrules it.
    Column("overruled", BigInteger),
    Column("rule", Text),
    Column("distance", sql.Double),
    Column("why", Text),
)
# Each index costs a microsecond a chip, so most leave out the rows that lack their field.
_index_names(decisions, "superseded")
_index(decisions, "wafer", "wafer_key", "lot_key", "id", where="wafer IS NOT NULL")
_index(decisions, "model", "model", "id")
_index(decisions, "site", "site", "id", where="site IS NOT NULL")
_index(decisions, "station", "station", "id", where="station IS NOT NULL")
_index(decisions, "reason", "reason", "id", where="reason > 0")
_index(decisions, "reject", "id", where=IS_REJECT)
Index("chipqa_decisions_by_time", decisions.c.time, postgresql_using="brin").ddl_if("postgresql")

# The scores of decisions that follow one another. Its id is the first one's.
blocks = Table(
    "chipqa_blocks",
    tables,
    _id(),
    _required("time", BigInteger),
    _required("model", Text),
    _required("count", Integer),
    _required("threshold", sql.Double),
    _required("checksum", BigInteger),
    _required("numbers", sql.LargeBinary),
    _required("details", sql.LargeBinary),
)
_index(blocks, "time", "time", "id")

lots = Table(
    "chipqa_lots",
    tables,
    Column("lot_key", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    _required("lot", Text),
    *(_required(name, BigInteger) for name in ("newest", "time")),  # of its last decision
    *(_required(name, BigInteger) for name in ("chips", "accepted", "first_accepted", "screened")),
)

# Each wafer, and each lot's packaged parts, as they were last screened.
wafers = Table(
    "chipqa_wafers",
    tables,
    _id(),
    _required("time", BigInteger),
    *(_required(name, Text) for name in ("model", "version")),
    *_scope(),
    _required("newest", BigInteger),  # its last decision then: any later one puts this out of date
    _required("pruned", Boolean),  # some of its decisions are gone
    _required("unscreened", Integer),
    _required("tallies", Text),  # what it adds to its lot's counts
    Column("file", Text),
    Column("name", Text),  # of its map's file
    Column("map", sql.LargeBinary),
    Column("no_map", Text),  # why it has none
)
_index(wafers, "lot", "lot_key", "datalog", "wafer_key")
_index(wafers, "name", "name")

holds = Table(
    "chipqa_holds",
    tables,
    _id(),
    _required("time", BigInteger),
    *(_required(name, Text) for name in ("model", "version", "cause", "message")),
    *_scope(),
    _required("by_lot", Boolean),  # for the counts of the lot's wafers together
    *(Column(name, Text) for name in ("lot", "wafer", "file", "subject")),
    Column("ended", BigInteger),
    Column("reason", Text),  # for its release; none for one that lapsed
)
_index(holds, "lot", "lot_key", "datalog")
_index(holds, "open", "model", "id", where="ended IS NULL")

outcomes = Table(
    "chipqa_outcomes",
    tables,
    _id(),
    _required("time", BigInteger),
    *_names(),
    _required("stage", Text),
    _required("verdict", SmallInteger),
    _required("fits", Integer),  # so many chips, equally well
    _required("early", Boolean),  # it came before any of them
)
_index_names(outcomes)
_index(outcomes, "waiting", "time", where="fits = 0")

# An ambiguous outcome is listed, with no verdict, under one of its chips, to be pruned with it.
matches = Table(
    "chipqa_matches",
    tables,
    Column("chip", BigInteger, primary_key=True),
    Column("outcome", BigInteger, primary_key=True),
    _required("verdict", SmallInteger),
    sqlite_with_rowid=False,
)
_index(matches, "outcome", "outcome")

files = Table(
    "chipqa_files",
    tables,
    _id(),
    _required("time", BigInteger),
    _required("model", Text),
    _required("version", Text),
    _required("path", Text),
    Column("size", BigInteger),
    Column("modified", BigInteger),
    Column("sha256", Text),
    Column("chips", Integer),
    Column("accepted", Integer),
    Column("notes", Text),
    Column("wafers", Text),  # that it has chips of
    Column("cause", Text),  # why it could not be read
)
_index(files, "sha256", "sha256")
_index(files, "path", "path")
_index(files, "cause", "model", "id", where="cause IS NOT NULL")

datalogs = Table(
    "chipqa_datalogs",
    tables,
    _id(),
    _required("file", BigInteger),
    _required("model", Text),
    _required("digest", Text),  # of what was read, however it was packed
    _required("first_decision", BigInteger),
    _required("last_decision", BigInteger),
    Column("lot_of_parts", Text),  # the key of its lot, if it holds chips that are not dies
    *(Column(name, Text) for name in ("name", "step", "sublot", "program", "revision")),
    Column("geometry", Text),
    Column("tests", Text),  # with their limits
    _required("started", BigInteger),
    _required("earlier_runs", Integer),
)
_index(datalogs, "digest", "digest")
_index(datalogs, "lot", "lot_of_parts")

verdict_of_chip = (
    sql.select(sql.func.max(matches.c.verdict))
    .where(matches.c.chip == decisions.c.chip)
    .scalar_subquery()
)

is_overruled = decisions.c.overruled.is_not(None) & decisions.c.reason.in_(
    [sql.literal_column(str(reason)) for reason in _ACCEPTS]
)


def _by_wafer_step(name: str, if_pruned: Any = None) -> sql.ColumnElement[Any]:
    reject = decisions.alias("reject")
    found = sql.select(reject.c[name]).where(reject.c.id == decisions.c.overruled)
    value = sql.func.coalesce(found.correlate(decisions).scalar_subquery(), if_pruned)
    return sql.case((is_overruled, value), else_=decisions.c[name]).label(name)


# A chip after both steps, from its last decision of the chip step.
FINAL = {
    "reason": _by_wafer_step("reason", sql.literal_column(f"{Reason.outlier:d}")),
    "failed_test": _by_wafer_step("failed_test"),
    "rule": _by_wafer_step("rule"),
    "distance": _by_wafer_step("distance"),
    "first_accepted": sql.and_(decisions.c.first_accepted, ~is_overruled).label("first_accepted"),
}


def create(connection: sql.Connection) -> None:
    """With the view `chipqa_chips`, for a site's own SQL."""
    tables.create_all(connection)
    row, is_sqlite = decisions.c, connection.dialect.name == "sqlite"
    seconds = row.time.op("/")(1e9)
    outcome = {Verdict.good: "good", Verdict.returned: "bad", Verdict.bad: "bad"}
    view = sql.select(
        (sql.func.datetime(seconds, "unixepoch") if is_sqlite else sql.func.to_timestamp(seconds))
        .label("arrived"),
        *row["time", "model", "version", "lot", "wafer", "chip_id", "x", "y", "site", "station"],
        *row["lot_key", "wafer_key", "id_key"],
        sql.case(dict(enumerate(DECISIONS)), value=FINAL["reason"].element).label("decision"),
        sql.case(dict(enumerate(REASONS)), value=FINAL["reason"].element).label("reason"),
        *(FINAL[name] for name in ("failed_test", "rule", "first_accepted")),
        *row["passed", "bin", "soft_bin", "datalog"],
        sql.case({int(v): word for v, word in outcome.items()}, value=verdict_of_chip)
        .label("outcome"),
    ).where(row.superseded.is_(None))  # fmt: skip
    text = view.compile(connection, compile_kwargs={"literal_binds": True})
    connection.exec_driver_sql(f"CREATE VIEW chipqa_chips AS {text}")
