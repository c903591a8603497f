"""Backups of a log that servers are writing to. Each is a SQLite log, whatever its source."""

import sqlite3
from collections import deque
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.log.database import Database
from chipqa.log.errors import LogDamagedError, LogUnavailableError
from chipqa.log.logged import blocks_of
from chipqa.log.sql import schema
from chipqa.log.sql.schema import FORMAT, KEY, formats
from chipqa.log.sql.sqlite import Sqlite
from chipqa.log.upkeep import file_checksum
from chipqa.log.upkeep.from_format_2 import records_of
from chipqa.log.upkeep.migration import format_of
from chipqa.store.atomic import partial_file

_ROWS_AT_ONCE, _BLOBS_AT_ONCE = 10_000, 256
_STEPS_BETWEEN_SIGNALS = 1_000  # of SQLite's virtual machine


def back_up(database: Database, file: Path) -> int:
    """Returns the number of decisions. The log is not migrated, so this may precede an upgrade."""
    with partial_file(file) as partial:
        with closing(Database(partial, create=False)) as backup:
            with database.reading(migrated=False) as source:
                _tables(source)  # which refuses what is no log
                if isinstance(database.backend, Sqlite):
                    _vacuum_into(source, partial)
                else:
                    with backup.reading(migrated=False) as target:
                        copy_all(source, target)
            with backup.reading(migrated=False) as connection:
                count = _verify(connection)
        file_checksum.write(partial)
    return count


def restore(file: Path, database: Database) -> int:
    """Fill an empty log from a backup, wholly or not at all. Returns the number of decisions."""
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    with closing(Database(file, create=False)) as backup:
        try:
            file_checksum.check(file)
            with backup.reading(migrated=False) as source:
                count = _verify(source)
        except (LogUnavailableError, InputError) as error:
            cause = getattr(error.__cause__, "orig", error)
            raise InputError(f"cannot restore {file}: {cause}") from error
        with backup.reading(migrated=False) as source, database.writing() as target:
            own = (table for table in schema.tables.sorted_tables if table is not formats)
            if any(target.execute(table.select().limit(1)).first() for table in own):
                raise InputError(
                    "the decision log is not empty; set CHIPQA_DECISION_LOG to a new one, "
                    "or stop the server and move the old one's files away"
                )
            for view in schema.VIEWS:
                target.exec_driver_sql(f"DROP VIEW {view}")
            schema.tables.drop_all(target)
            copy_all(source, target)
    database.migrate()
    return count


def copy_all(source: sql.Connection, target: sql.Connection) -> None:
    """Into a database that holds no log, in whatever format the source has."""
    if format_of(source) == FORMAT:
        schema.create(target)
    for table in _tables(source):
        table.create(target, checkfirst=True)
        has_blobs = any(isinstance(column.type, sql.LargeBinary) for column in table.c)
        size = _BLOBS_AT_ONCE if has_blobs else _ROWS_AT_ONCE
        rows = source.execute(table.select().execution_options(yield_per=size)).mappings()
        for some in rows.partitions():
            target.execute(table.insert(), list(map(dict, some)))


def _tables(connection: sql.Connection) -> list[sql.Table]:
    """An earlier format's are as the database describes them, less their indexes."""
    if not (found := format_of(connection)):
        raise InputError("that database holds no decision log")
    inspector, old = sql.inspect(connection), sql.MetaData()
    own = schema.tables.tables if found == FORMAT else {}
    for name in inspector.get_table_names():
        if name.startswith("chipqa_") and name not in own:
            key, table = (
                inspector.get_pk_constraint(name)["constrained_columns"],
                sql.Table(name, old),
            )
            for column in inspector.get_columns(name):
                kind = (
                    KEY if isinstance(column["type"], sql.Integer) else column["type"].as_generic()
                )
                table.append_column(sql.Column(column["name"], kind, autoincrement=False))
            table.append_constraint(sql.PrimaryKeyConstraint(*key))
    return [*own.values(), *old.tables.values()]


def _verify(backup: sql.Connection) -> int:
    """Checks a backup's structure, and every block of scores. Returns the number of decisions."""
    count, tables = 0, _tables(backup)
    if (fault := backup.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
        raise LogDamagedError(str(fault).rpartition("\n")[2])
    for table in tables:
        if table.name.endswith("_decisions"):
            needed = backup.scalars(sql.select(table.c.block).distinct()).all()
            deque(blocks_of(backup, needed), maxlen=0)
            count += backup.scalar(sql.select(sql.func.count()).select_from(table)) or 0
        elif table.name.endswith("_records"):
            rows = backup.execute(table.select())
            count += sum(record.chips for row in rows for record in records_of(row))
    return count


def _vacuum_into(source: sql.Connection, file: Path) -> None:
    """Reads one snapshot, where SQLite's backup interface starts again at every write."""
    driver: Any = source.connection.driver_connection
    driver.set_progress_handler(lambda: False, _STEPS_BETWEEN_SIGNALS)  # lets Python see Ctrl-C
    try:
        driver.commit()
        driver.execute("VACUUM INTO ?", (str(file),))
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        raise InputError(f"the backup failed: {error}") from error
