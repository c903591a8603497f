"""Backups of a log that servers are writing to. Each is a SQLite log, whatever its source."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from chipqa.core.errors import InputError
from chipqa.log.database import Database
from chipqa.log.errors import LogUnavailableError
from chipqa.log.schema import MIGRATIONS, formats, records
from chipqa.log.sqlite import Sqlite
from chipqa.store.atomic import partial_file

_ROWS_AT_ONCE = 256
_STEPS_BETWEEN_SIGNALS = 1_000  # of SQLite's virtual machine


def back_up(database: Database, file: Path) -> int:
    """Returns the number of decisions. The log is not migrated, so this may precede an upgrade."""
    with partial_file(file) as partial, closing(Database(partial, create=False)) as backup:
        if isinstance(database.backend, Sqlite):
            with database.transaction(migrated=False) as source:
                _check_format(source)
                _vacuum_into(source, partial)
        else:
            with backup.transaction() as target, database.transaction(migrated=False) as source:
                _check_format(source)
                _copy(source, target)
        with backup.transaction(migrated=False) as connection:
            return _count(connection)


def restore(file: Path, database: Database) -> int:
    """Fill an empty log from a backup, wholly or not at all. Returns the number of decisions."""
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    with closing(Database(file, create=False)) as backup:
        try:
            with backup.transaction(migrated=False) as source:
                _check_format(source)
        except (LogUnavailableError, InputError) as error:
            cause = getattr(error.__cause__, "orig", error)
            raise InputError(f"cannot restore {file}: {cause}") from error
        with backup.transaction(migrated=False) as source, database.transaction() as target:
            if any(target.execute(table.select().limit(1)).first() for table in _tables(target)):
                raise InputError(
                    "the decision log is not empty; set CHIPQA_DECISION_LOG to a new one, "
                    "or stop the server and move the old one's files away"
                )
            _copy(source, target)
            return _count(target)


def _check_format(connection: sql.Connection) -> None:
    if not sql.inspect(connection).has_table(formats.name):
        raise InputError("that database holds no decision log")
    if (connection.scalar(sql.func.max(formats.c.format)) or 0) > len(MIGRATIONS):
        raise InputError("that decision log has a newer format; upgrade chipqa")


def _vacuum_into(source: sql.Connection, file: Path) -> None:
    """Reads one snapshot, where SQLite's backup interface starts again at every write."""
    driver: Any = source.connection.driver_connection
    driver.set_progress_handler(lambda: False, _STEPS_BETWEEN_SIGNALS)  # lets Python see Ctrl-C
    try:
        driver.execute("VACUUM INTO ?", (str(file),))
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        raise InputError(f"the backup failed: {error}") from error


def _tables(connection: sql.Connection) -> list[sql.Table]:
    """The records come first, so that an index copied after them finds every one."""
    found = sql.MetaData()
    found.reflect(connection, only=lambda name, _: name.startswith("chipqa_"))
    tables = [table for table in found.sorted_tables if table.name != formats.name]
    return sorted(tables, key=lambda table: table.name != records.name)


def _copy(source: sql.Connection, target: sql.Connection) -> None:
    """Into the newest format, which has every table and column of the earlier ones."""
    copies = {table.name: table for table in _tables(target)}
    for table in _tables(source):
        if (copy := copies.get(table.name)) is None:
            continue  # the site's own
        rows = source.execute(table.select().execution_options(yield_per=_ROWS_AT_ONCE))
        for some in rows.mappings().partitions():
            target.execute(copy.insert(), list(map(dict, some)))
        if target.dialect.name == "postgresql" and (key := copy.autoincrement_column) is not None:
            sequence = sql.func.pg_get_serial_sequence(copy.name, key.name)
            target.execute(sql.select(sql.func.setval(sequence, sql.func.max(key))))


def _count(connection: sql.Connection) -> int:
    return int(connection.scalar(sql.func.sum(sql.func.length(records.c.reasons))) or 0)
