"""Many rows in one statement, each way, as JSON.

A driver takes and gives rows one by one, and lets go of the GIL for each: in a busy server that
costs far more than the row. Floats do not pass exactly, and are kept in blocks.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress
from typing import Any, TypeAlias

import orjson
import sqlalchemy as sql

Rows = dict[str, list[Any]]  # by column
Select: TypeAlias = "sql.Select[*tuple[Any, ...]]"

# Neither database takes a NUL in text, so a code point that is no character stands in for it.
_NUL, _NUL_IN_JSON = "\uffff", "\\u0000"
_ESCAPE = re.compile(r"\\(?:u0000|.)")


def storable(value: Any) -> Any:
    return value.replace("\0", _NUL) if type(value) is str else value


def as_json(rows: Iterable[Any]) -> str:
    text = orjson.dumps(list(rows)).decode()
    if _NUL_IN_JSON not in text:
        return text
    return _ESCAPE.sub(lambda escape: _NUL if escape[0] == _NUL_IN_JSON else escape[0], text)


def sent(dialect: str, table: sql.Table, names: Iterable[str]) -> str:
    """The rows of the parameter `sent`, which `as_json` made, as a table with these columns."""
    if dialect == "sqlite":
        cell, source = "json_extract(value, '$[{}]')", "json_each(:sent)"
    else:
        cell, source = "CAST(value ->> {} AS {})", "jsonb_array_elements(CAST(:sent AS jsonb))"
    cells = (f"{cell.format(at, table.c[name].type)} AS {name}" for at, name in enumerate(names))
    return f"(SELECT {', '.join(cells)} FROM {source}) AS sent"


def among(dialect: sql.Dialect, column: sql.ColumnElement[Any], values: Iterable[Any]) -> Any:
    """`IN`, for any number of values."""
    if dialect.name != "sqlite":
        listed = sql.literal(list(map(storable, values)), sql.ARRAY(column.type))
        return column == sql.any_(listed)
    each = sql.func.json_each(as_json(values)).table_valued("value")
    return column.in_(sql.select(each))


def hidden(column: sql.ColumnElement[Any]) -> sql.ColumnElement[Any]:
    """The column, hidden from its index. Without statistics of it, planners choose a wrong one."""
    if isinstance(column.type, sql.Text):
        return column.concat(sql.literal_column("''", sql.Text))
    return column + sql.literal_column("0")


def fetch(connection: sql.Connection, select: Select) -> Rows:
    rows = select.subquery("found")
    lists = sql.text(as_lists(connection.dialect.name, rows.c.keys()))
    return from_lists(rows.c.keys(), connection.execute(sql.select(lists).select_from(rows)))


def as_lists(dialect: str, names: Iterable[str]) -> str:
    """What to select from a table called `found`, for `from_lists`."""
    cell = "json_group_array({})" if dialect == "sqlite" else "CAST(json_agg({}) AS text)"
    return ", ".join(cell.format(f'found."{name}"') for name in names)


def from_lists(names: Iterable[str], result: sql.Result[Any]) -> Rows:
    lists = (orjson.loads((text or "[]").replace(_NUL, _NUL_IN_JSON)) for text in result.one())
    return dict(zip(names, lists, strict=True))


def insert(connection: sql.Connection, table: sql.Table, rows: Rows) -> None:
    """A column that holds one value throughout is sent once."""
    if not count_of(rows):
        return
    shared = {
        name: storable(cells[0])
        for name, cells in rows.items()
        if cells[0] == cells[-1] and cells.count(cells[0]) == len(cells)
    }
    varying = tuple(name for name in rows if name not in shared) or tuple(rows)[:1]
    statement = _insert(connection.dialect.name, table, varying, tuple(rows))
    connection.execute(statement, shared | {"sent": as_json(tuples(rows, varying))})


@lru_cache(maxsize=256)
def _insert(
    dialect: str, table: sql.Table, varying: tuple[str, ...], names: tuple[str, ...]
) -> sql.TextClause:
    values = ", ".join(name if name in varying else f":{name}" for name in names)
    rows = sent(dialect, table, varying)
    return sql.text(f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {rows}")


def update(connection: sql.Connection, table: sql.Table, rows: Rows) -> None:
    """The rows of these ids."""
    if count_of(rows):
        statement = _update(connection.dialect.name, table, tuple(rows))
        connection.execute(statement, {"sent": as_json(tuples(rows, rows))})


@lru_cache(maxsize=16)
def _update(dialect: str, table: sql.Table, names: tuple[str, ...]) -> sql.TextClause:
    changes = ", ".join(f"{name} = sent.{name}" for name in names if name != "id")
    rows = sent(dialect, table, names)
    return sql.text(f"UPDATE {table} SET {changes} FROM {rows} WHERE {table}.id = sent.id")


def next_id(connection: sql.Connection, table: sql.Table) -> int:
    """For whoever holds the write lock."""
    return 1 + (connection.exec_driver_sql(f"SELECT max(id) FROM {table.name}").scalar() or 0)


def count_of(rows: Rows) -> int:
    return len(next(iter(rows.values()), ()))


def tuples(rows: Rows, names: Iterable[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*map(rows.__getitem__, names), strict=True)


def from_tuples(names: Sequence[str], rows: Collection[Sequence[Any]]) -> Rows:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return dict(zip(names, map(list, columns), strict=True))


def only(rows: Rows, wanted: Sequence[Any]) -> Rows:
    return {name: list(compress(cells, wanted)) for name, cells in rows.items()}


def part_of(rows: Rows, part: slice) -> Rows:
    return {name: cells[part] for name, cells in rows.items()}


def joined(parts: Sequence[Rows]) -> Rows:
    """With None where a part lacks a column."""
    names = dict.fromkeys(chain.from_iterable(parts))
    rows: Rows = {name: [] for name in names}
    for part in parts:
        blank = [None] * count_of(part)
        for name, cells in rows.items():
            cells += part.get(name, blank)
    return rows
