"""Bringing a log to today's format, in steps that each leave it whole.

The first step renames the old tables, so that a server of their time fails at its next write.
Each later step moves some rows of one of them, or drops it once it is empty.
"""

from collections.abc import Callable

import sqlalchemy as sql

from chipqa.log.errors import LogUnavailableError
from chipqa.log.sql import bulk, schema
from chipqa.log.sql.schema import FORMAT, formats
from chipqa.log.upkeep import from_format_2, from_format_3

# By old table, in the order of moving: what moves some of its rows, and says if there were any.
MOVERS: dict[str, Callable[[sql.Connection], bool]] = from_format_3.MOVERS | from_format_2.MOVERS


def format_of(connection: sql.Connection) -> int:
    """0 for a database that holds no log."""
    if not sql.inspect(connection).has_table(formats.name):
        return 0
    found = connection.scalar(sql.select(sql.func.max(formats.c.format))) or 0
    if found > FORMAT:
        raise LogUnavailableError(
            f"the decision log has the newer format {found}, and this chipqa reads up to "
            f"{FORMAT}; upgrade chipqa"
        )
    return found


def _left(connection: sql.Connection) -> list[str]:
    names = sql.inspect(connection).get_table_names()
    return [name for name in MOVERS if name in names]


def is_complete(connection: sql.Connection) -> bool:
    return format_of(connection) == FORMAT and not _left(connection)


def describe(done: float) -> str:
    return f"the decision log is being migrated to format {FORMAT}: {int(100 * done)}% done"


def work_done(connection: sql.Connection) -> int:
    """About how many decisions and outcomes any process has moved."""
    tables = schema.decisions, schema.outcomes
    first = (connection.scalar(sql.select(sql.func.min(table.c.id))) or 1 for table in tables)
    return sum(bulk.next_id(connection, table) for table in tables) - sum(first)


def work_left(connection: sql.Connection) -> int:
    """What is left to move, in decisions and outcomes, once the first step is done."""
    counts = from_format_3.COUNTS | from_format_2.COUNTS
    return sum(
        connection.exec_driver_sql(f"SELECT {counts[name]} FROM {name}").scalar() or 0
        for name in _left(connection)
        if name in counts
    )


def step(connection: sql.Connection) -> None:
    """Does the next step, under the write lock."""
    if (found := format_of(connection)) < FORMAT:
        (from_format_3 if found == 3 else from_format_2).set_aside(connection)
        schema.create(connection)
        connection.execute(formats.insert().values(format=FORMAT))
    elif (left := _left(connection)) and not MOVERS[left[0]](connection):
        connection.exec_driver_sql(f"DROP TABLE {left[0]}")
