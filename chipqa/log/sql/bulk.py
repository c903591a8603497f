"""Many rows in one statement, each way, as a list for each column.

A driver takes and gives rows one by one, and lets go of the GIL for each: in a busy server that
costs far more than the row.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import orjson
import sqlalchemy as sql
from sqlalchemy.dialects import postgresql

from chipqa.log.sql.schema import NUL, Text

Select: TypeAlias = "sql.Select[*tuple[Any, ...]]"
Cells = Mapping[sql.Column[Any], Any]  # for each column a list, or one value for all rows

_POSTGRES = postgresql.dialect()  # type: ignore[no-untyped-call]
_ROWS_AT_ONCE = 1_024  # SQLite takes 32,766 parameters


def fetch(connection: sql.Connection, select: Select) -> list[list[Any]]:
    """A select's columns, as lists. Floats are inexact, and SQLite's booleans are 0 or 1."""
    rows = select.subquery("found")
    lists = sql.text(_as_lists(connection, (f'found."{name}"' for name in rows.c.keys())))  # noqa: SIM118
    return _from_lists(connection.execute(sql.select(lists).select_from(rows)).one())


def among(connection: sql.Connection, column: sql.ColumnElement[Any], values: Iterable[Any]) -> Any:
    """`IN`, for any number of values."""
    listed = _storable(column, list(values))
    if not _is_sqlite(connection):
        return column == sql.any_(sql.literal(listed, sql.ARRAY(column.type)))
    each = sql.func.json_each(orjson.dumps(listed).decode()).table_valued("value")
    return column.in_(sql.select(each))


def hidden(column: sql.ColumnElement[Any]) -> sql.ColumnElement[Any]:
    """The column, hidden from its index. Without statistics of it, planners choose a wrong one."""
    if isinstance(column.type, Text):
        return sql.type_coerce(column.concat(sql.literal_column("''")), column.type)
    return column + sql.literal_column("0")


def execute(connection: sql.Connection, text: str, *parameters: Sequence[Any]) -> Any:
    """Runs SQL straight on the driver, as SQLAlchemy would take most of a commit's time.

    Runs it for each set of `?` parameters. Returns the first row of any result.
    """
    cursor = connection.connection.cursor()
    try:
        text = text if _is_sqlite(connection) else text.replace("?", "%s")
        if len(parameters) > 1:
            return cursor.executemany(text, parameters)
        cursor.execute(text, *parameters)
        return cursor.fetchone() if cursor.description else None
    finally:
        cursor.close()


def next_id(connection: sql.Connection, table: sql.Table) -> int:
    """A table's highest id plus one, for whoever holds the write lock."""
    return 1 + (int(execute(connection, f"SELECT coalesce(max(id), 0) FROM {table}")[0]))


def insert(connection: sql.Connection, cells: Cells, on_conflict: str = "") -> None:
    """The first column is a list."""
    into = f"{next(iter(cells)).table} ({', '.join(column.name for column in cells)})"
    for sent, parameters in _sent(connection, cells):
        text = f"INSERT INTO {into} SELECT * FROM {sent} WHERE true {on_conflict}"
        execute(connection, text, parameters)


def update(connection: sql.Connection, cells: Cells) -> None:
    """The first column is a list of the rows' keys."""
    key, *others = cells
    changes = ", ".join(f"{column.name} = sent.{column.name}" for column in others)
    for sent, parameters in _sent(connection, cells):
        text = f"UPDATE {key.table} SET {changes} FROM {sent} WHERE {key} = sent.{key.name}"
        execute(connection, text, parameters)


def look_up(
    connection: sql.Connection, cells: Cells, columns: Sequence[str], joins: str
) -> list[list[Any]]:
    """The `columns` of what `joins` finds for the rows of a table `sent`, which has these cells."""
    found: list[list[Any]] = [[] for _ in columns]
    for sent, parameters in _sent(connection, cells):
        text = f"SELECT {_as_lists(connection, columns)} FROM {sent} {joins}"
        for own, more in zip(
            found, _from_lists(execute(connection, text, parameters)), strict=True
        ):
            own += more
    return found


def one_of(connection: sql.Connection, select: str) -> str:
    """`IN`, in the form that lets each database use an index for a subquery of `sent`."""
    return f"IN ({select})" if _is_sqlite(connection) else f"= ANY (ARRAY({select}))"


def _sent(connection: sql.Connection, cells: Cells) -> Iterator[tuple[str, list[Any]]]:
    """SQL for a table called `sent`, and its parameters. A value or a list goes only once."""
    count, is_sqlite = len(next(iter(cells.values()))), _is_sqlite(connection)
    layout: list[tuple[sql.Column[Any], int | None]] = []
    constants, lists = [], dict[int, list[Any]]()
    for column, own in cells.items() if count else ():
        if isinstance(own, list) and lists and own[0] == own[-1] and own.count(own[0]) == count:
            own = own[0]
        if isinstance(own, list):
            if id(own) not in lists:
                lists[id(own)] = _storable(column, own)
            layout.append((column, list(lists).index(id(own))))
        else:
            constants += _storable(column, [own])
            layout.append((column, None))
    size = _ROWS_AT_ONCE if is_sqlite else max(count, 1)
    for start in range(0, count, size):
        parts, rows = (
            [own[start : start + size] for own in lists.values()],
            min(size, count - start),
        )
        if is_sqlite:
            values: list[Any] = [None] * (rows * len(parts))
            for at, part in enumerate(parts):
                values[at :: len(parts)] = part
            yield _as_values(tuple(layout), rows), constants + values
        else:
            yield _as_arrays(tuple(layout)), constants + [orjson.dumps(p).decode() for p in parts]


@lru_cache(maxsize=256)
def _as_values(layout: tuple[tuple[sql.Column[Any], int | None], ...], rows: int) -> str:
    cells = (f"{'?' if at is None else f'column{at + 1}'} AS {c.name}" for c, at in layout)
    row = f"({', '.join('?' * len({at for _, at in layout} - {None}))})"
    return f"(SELECT {', '.join(cells)} FROM (VALUES {', '.join([row] * rows)})) AS sent"


@lru_cache(maxsize=256)
def _as_arrays(layout: tuple[tuple[sql.Column[Any], int | None], ...]) -> str:
    cells = (
        f"CAST({'?' if at is None else f'c{at}'} AS {c.type.compile(_POSTGRES)}) AS {c.name}"
        for c, at in layout
    )
    names = [f"c{at}" for at in sorted({at for _, at in layout if at is not None})]
    arrays = ", ".join(["json_array_elements_text(CAST(? AS json))"] * len(names))
    lists = f"ROWS FROM ({arrays}) AS lists ({', '.join(names)})"
    return f"(SELECT {', '.join(cells)} FROM {lists}) AS sent"


def _storable(column: sql.ColumnElement[Any], values: list[Any]) -> list[Any]:
    if not isinstance(column.type, Text):
        return values
    try:
        if "\0" not in "".join(filter(None, values)) and 0 not in values:
            return values
    except TypeError:  # a name that was sent as a number
        pass
    return [None if value is None else str(value).replace("\0", NUL) for value in values]


def _as_lists(connection: sql.Connection, columns: Iterable[str]) -> str:
    each = "json_group_array({})" if _is_sqlite(connection) else "CAST(json_agg({}) AS text)"
    return ", ".join(map(each.format, columns))


def _from_lists(texts: Iterable[str | None]) -> list[list[Any]]:
    return [orjson.loads((text or "[]").replace(NUL, "\\u0000")) for text in texts]


def _is_sqlite(connection: sql.Connection) -> bool:
    return connection.dialect.name == "sqlite"
