"""Backups of a log that servers are writing to. Each is a SQLite log, whatever its source."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.log.database import Database
from chipqa.log.errors import LogDamagedError, LogUnavailableError
from chipqa.log.search import blocks_of
from chipqa.log.sql import schema
from chipqa.log.sql.schema import FORMAT, KEY, blocks, decisions, formats
from chipqa.log.sql.sqlite import Sqlite
from chipqa.log.upkeep import file_checksum
from chipqa.log.upkeep.migration import OLD_INDEX, RENAMED, format_of, from_old
from chipqa.store.atomic import partial_file

_ROWS_AT_ONCE, _BLOBS_AT_ONCE = 10_000, 256
_STEPS_BETWEEN_SIGNALS = 1_000  # of SQLite's virtual machine


def back_up(database: Database, file: Path) -> int:
    """Returns the number of decisions. The log is not migrated, so this may precede an upgrade."""
    with partial_file(file) as partial:
        with closing(Database(partial, create=False)) as backup:
            with database.reading(migrated=False) as source:
                tables = _tables(source)
                if isinstance(database.backend, Sqlite):
                    _vacuum_into(source, partial)
                else:
                    with backup.reading(migrated=False) as target:
                        if format_of(source) == FORMAT:
                            schema.create(target)
                        for table in tables:
                            _copy(source, table, target, table)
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
            for table in _tables(source):
                if table.name not in (formats.name, OLD_INDEX):
                    _copy(source, table, target, _in_new_log(table))
    database.migrate()
    return count


def _tables(connection: sql.Connection) -> list[sql.Table]:
    """An earlier format's are as the database describes them."""
    if not (found := format_of(connection)):
        raise InputError("that database holds no decision log")
    old = sql.MetaData()

    @sql.event.listens_for(old, "column_reflect")
    def portable(_inspector: object, _table: object, column: dict[str, Any]) -> None:
        kind = KEY if isinstance(column["type"], sql.Integer) else column["type"].as_generic()
        column.update(type=kind, default=None, autoincrement=False)

    names = RENAMED.values() if found == FORMAT else (*RENAMED, OLD_INDEX, formats.name)
    for name in filter(sql.inspect(connection).has_table, names):
        sql.Table(name, old, autoload_with=connection)
    return (schema.tables.sorted_tables if found == FORMAT else []) + old.sorted_tables


def _in_new_log(table: sql.Table) -> sql.Table:
    """An earlier format's table goes where the migration looks for it."""
    if table.metadata is schema.tables:
        return table
    copy = table.to_metadata(sql.MetaData(), name=RENAMED.get(table.name))
    copy.primary_key.name = None  # today's table may have taken it
    return copy


def _verify(backup: sql.Connection) -> int:
    """Its structure, and every block of scores. Returns the number of decisions."""
    count, tables = 0, _tables(backup)
    if (fault := backup.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
        raise LogDamagedError(str(fault).rpartition("\n")[2])
    for table in tables:
        if table is blocks:
            found = blocks_of(backup, backup.scalars(sql.select(blocks.c.id)).all())
            count += sum(len(block.scores) for _, block in found)
            if count != backup.scalar(sql.select(sql.func.count()).select_from(decisions)):
                raise LogDamagedError("it has scores for some of its decisions only")
        elif table.name.endswith("_records"):
            rows = backup.execute(table.select())
            count += sum(record.chips for row in rows for record in from_old(row))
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


def _copy(
    source: sql.Connection, table: sql.Table, target: sql.Connection, copy: sql.Table
) -> None:
    copy.create(target, checkfirst=True)
    has_blobs = any(isinstance(column.type, sql.LargeBinary) for column in table.c)
    size = _BLOBS_AT_ONCE if has_blobs else _ROWS_AT_ONCE
    for some in (
        source.execute(table.select().execution_options(yield_per=size)).mappings().partitions()
    ):
        target.execute(copy.insert(), list(map(dict, some)))
