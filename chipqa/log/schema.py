"""The log's tables, the same on SQLite and PostgreSQL, and the steps that bring them up to date."""

from collections.abc import Callable

import sqlalchemy as sql

from chipqa.log.errors import LogUnavailableError

_tables = sql.MetaData()
# SQLite stores rows in key order only when the key's type is spelt INTEGER.
_KEY = sql.BigInteger().with_variant(sql.Integer, "sqlite")

formats = sql.Table("chipqa_formats", _tables, sql.Column("format", sql.Integer, nullable=False))

records = sql.Table(
    "chipqa_records",
    _tables,
    sql.Column("time", _KEY, primary_key=True, autoincrement=False),
    sql.Column("model", sql.Text, nullable=False),
    sql.Column("version", sql.Text, nullable=False),
    sql.Column("threshold", sql.Double, nullable=False),
    sql.Column("reasons", sql.LargeBinary, nullable=False),
    sql.Column("numbers", sql.LargeBinary, nullable=False),
    sql.Column("details", sql.LargeBinary, nullable=False),
    sql.Index("chipqa_records_by_model", "model", "time"),
)

buckets = sql.Table(
    "chipqa_buckets",
    _tables,
    sql.Column("id", _KEY, primary_key=True),
    sql.Column("bucket", sql.BigInteger, nullable=False, index=True),
    sql.Column("newest", sql.BigInteger, nullable=False),
    sql.Column("entries", sql.LargeBinary, nullable=False),
)

# A chip's outcome at one stage. The hashes are of its canonical identity, and only narrow a search.
outcomes = sql.Table(
    "chipqa_outcomes",
    _tables,
    sql.Column("wafer_hash", sql.BigInteger, primary_key=True),
    sql.Column("chip_hash", sql.BigInteger, primary_key=True),
    sql.Column("chip", sql.Text, primary_key=True),  # JSON: [lot, wafer, chip_id, x, y]
    sql.Column("stage", sql.Text, primary_key=True),
    sql.Column("matched", sql.Boolean, nullable=False),  # if so, `chip` is spelt as it was logged
    sql.Column("good", sql.Boolean, nullable=False),
    sql.Column("time", sql.BigInteger, nullable=False, index=True),
    sqlite_with_rowid=False,
)


def _create_format_1(connection: sql.Connection) -> None:
    records.create(connection)
    buckets.create(connection)


def _add_outcomes(connection: sql.Connection) -> None:
    """Format 1's tables are not touched, so a server that is writing to them loses nothing."""
    outcomes.create(connection)


# Step n turns format n - 1 into format n. Released steps never change: before a table's definition
# above is altered, copy it into the step that creates it.
MIGRATIONS: list[Callable[[sql.Connection], None]] = [_create_format_1, _add_outcomes]


def migrate(connection: sql.Connection) -> None:
    """Run the missing steps in one transaction, while other workers and replicas wait."""
    if _format(connection) == len(MIGRATIONS):
        return
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(0x636869707161)))  # "chipqa"
    formats.create(connection, checkfirst=True)
    found = _format(connection)
    if found > len(MIGRATIONS):
        raise LogUnavailableError(
            f"the decision log has the newer format {found}, and this chipqa reads up to "
            f"{len(MIGRATIONS)}; upgrade chipqa"
        )
    for number, step in enumerate(MIGRATIONS[found:], start=found + 1):
        step(connection)
        connection.execute(formats.insert().values(format=number))


def _format(connection: sql.Connection) -> int:
    if not sql.inspect(connection).has_table(formats.name):
        return 0
    return connection.scalar(sql.select(sql.func.max(formats.c.format))) or 0
