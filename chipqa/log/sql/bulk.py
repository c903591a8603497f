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
from sqlalchemy.dialects import postgresql

Rows = dict[str, list[Any]]  # by column
Layout = tuple[
    tuple[str, int | None], ...
]  # each column's place in the JSON, if it is not constant
Select: TypeAlias = "sql.Select[*tuple[Any, ...]]"

# Neither database takes a NUL in text, so a code point that is no character stands in for it.
_NUL, _NUL_IN_JSON = "\uffff", "\\u0000"
_POSTGRES = postgresql.dialect()  # type: ignore[no-untyped-call]
_PARAMETER = re.compile(r":(\w+)")
_ESCAPE = re.compile(r"\\(?:u0000|.)")


def storable(value: Any) -> Any:
    return value.replace("\0", _NUL) if type(value) is str else value


def as_json(rows: Iterable[Any]) -> str:
    text = orjson.dumps(list(rows)).decode()
    if _NUL_IN_JSON not in text:
        return text
    return _ESCAPE.sub(lambda escape: _NUL if escape[0] == _NUL_IN_JSON else escape[0], text)


def sent(rows: Rows) -> tuple[Layout, dict[str, Any]]:
    """The parameters that carry these rows. Each value and each column goes only once."""
    layout: list[tuple[str, int | None]] = []
    parameters, lists = {}, dict[int, list[Any]]()
    for name, cells in rows.items():
        if lists and cells[0] == cells[-1] and cells.count(cells[0]) == len(cells):
            layout.append((name, None))
            parameters[name] = storable(cells[0])
        else:
            lists[id(cells)] = cells
            layout.append((name, list(lists).index(id(cells))))
    first, *others = lists.values()
    parameters["sent"] = as_json(zip(first, *others, strict=True) if others else first)
    return tuple(layout), parameters


def as_table(dialect: str, table: sql.Table, layout: Layout) -> str:
    """The SQL that makes a table called `sent` of those parameters."""
    if dialect == "sqlite":  # where a cast would keep a value from an index of expressions
        each, whole, part = "json_each(:sent)", "value", "json_extract(value, '$[{}]')"
        column = "{cell} AS {name}"
    else:
        each = "jsonb_array_elements(CAST(:sent AS jsonb))"
        whole, part = "value #>> '{}'", "value ->> {}"
        column = "CAST({cell} AS {type}) AS {name}"
    is_flat, columns = not any(at for _, at in layout), []
    for name, at in layout:
        cell = f":{name}" if at is None else whole if is_flat else part.format(at)
        kind = table.c[name].type.compile(_POSTGRES)
        columns.append(column.format(cell=cell, name=name, type=kind))
    return f"(SELECT {', '.join(columns)} FROM {each}) AS sent"


def execute(connection: sql.Connection, text: str, *parameters: dict[str, Any]) -> Any:
    """For what every commit runs, straight on the driver: SQLAlchemy would take most of its time.

    Runs it for each set of `:name` parameters. Returns the first row of any result.
    """
    cursor = connection.connection.cursor()
    try:
        if connection.dialect.name != "sqlite":
            text = _PARAMETER.sub(r"%(\1)s", text)
        if len(parameters) > 1:
            return cursor.executemany(text, parameters)
        cursor.execute(text, *parameters)
        return cursor.fetchone() if cursor.description else None
    finally:
        cursor.close()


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
    return from_lists(rows.c.keys(), connection.execute(sql.select(lists).select_from(rows)).one())


def as_lists(dialect: str, names: Iterable[str]) -> str:
    """What to select from a table called `found`, for `from_lists`."""
    cell = "json_group_array({})" if dialect == "sqlite" else "CAST(json_agg({}) AS text)"
    return ", ".join(cell.format(f'found."{name}"') for name in names)


def from_lists(names: Iterable[str], texts: Iterable[str | None]) -> Rows:
    lists = (orjson.loads((text or "[]").replace(_NUL, _NUL_IN_JSON)) for text in texts)
    return dict(zip(names, lists, strict=True))


def insert(connection: sql.Connection, table: sql.Table, rows: Rows) -> None:
    if count_of(rows):
        layout, parameters = sent(rows)
        execute(connection, _insert(connection.dialect.name, table, layout), parameters)


@lru_cache(maxsize=256)
def _insert(dialect: str, table: sql.Table, layout: Layout) -> str:
    names = ", ".join(name for name, _ in layout)
    return f"INSERT INTO {table} ({names}) SELECT * FROM {as_table(dialect, table, layout)}"


def update(connection: sql.Connection, table: sql.Table, rows: Rows) -> None:
    """The rows of these ids."""
    if count_of(rows):
        layout, parameters = sent(rows)
        changes = ", ".join(f"{name} = sent.{name}" for name in rows if name != "id")
        new = as_table(connection.dialect.name, table, layout)
        text = f"UPDATE {table} SET {changes} FROM {new} WHERE {table}.id = sent.id"
        execute(connection, text, parameters)


def next_id(connection: sql.Connection, table: sql.Table) -> int:
    """For whoever holds the write lock."""
    return 1 + (int(execute(connection, f"SELECT coalesce(max(id), 0) FROM {table}")[0]))


def count_of(rows: Rows) -> int:
    return len(next(iter(rows.values()), ()))


def tuples(rows: Rows, names: Iterable[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*map(rows.__getitem__, names), strict=True)


def dicts(rows: Rows) -> list[dict[str, Any]]:
    return [dict(zip(rows, values, strict=True)) for values in tuples(rows, rows)]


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
