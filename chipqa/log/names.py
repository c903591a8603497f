"""Finding the rows that share a name, for the rules in `chipqa.core` to judge."""

from collections.abc import Collection, Iterable
from dataclasses import fields
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import orjson
import sqlalchemy as sql

from chipqa.core.arrays import Flags
from chipqa.core.identity import (
    NO_COORDINATE,
    Coded,
    Datalog,
    Geometry,
    Identity,
    canonical_id,
    is_canonical,
)
from chipqa.core.same_chip import MOST_TESTS_OF_A_CHIP
from chipqa.core.specs import Bounds
from chipqa.log.sql import bulk
from chipqa.log.sql.bulk import Rows
from chipqa.log.sql.schema import HAS_LONG_ID, HAS_SHORT_ID, SHORT_ID, datalogs

BY_ID, BY_PLACE, SCOPE = ("id_key",), ("x", "y"), ("lot_key", "wafer_key")
KEYS = (*SCOPE, *BY_ID, *BY_PLACE)
# So many rows show that a name is no one chip's, and more would say no more.
_MOST_NAMESAKES = 2 * MOST_TESTS_OF_A_CHIP
_EVERY_LOT = """
WITH RECURSIVE each_lot (lot) AS (
    SELECT min(lot_key) FROM {table}
    UNION ALL
    SELECT (SELECT min(lot_key) FROM {table} WHERE lot_key > each_lot.lot)
    FROM each_lot WHERE each_lot.lot IS NOT NULL
) SELECT lot FROM each_lot
"""
_OF_DATALOG = [field.name for field in fields(Datalog) if field.name in datalogs.c]
_WITH_GEOMETRY = "mode", "is_cut", "own_axes"  # which have no columns in format 3


def with_keys(rows: Rows) -> Rows:
    """Adds the `KEYS` and `placed` to chips as they were named. Numbers in names become text."""
    count = bulk.count_of(rows)
    rows = {name: [None] * count for name in ("lot", "wafer", "chip_id", *BY_PLACE)} | rows
    for name in rows.keys() & {"lot", "wafer", "chip_id", "site", "station", "bin", "soft_bin"}:
        if not set(map(type, rows[name])) <= {str, type(None)}:
            rows[name] = [None if value is None else str(value) for value in rows[name]]
    nowhere = None, NO_COORDINATE
    places = zip(rows["x"], rows["y"], strict=True)
    return rows | {
        "lot_key": _keys(rows["lot"], ""),
        "wafer_key": _keys(rows["wafer"], ""),
        "id_key": _keys(rows["chip_id"], None),
        "placed": [x not in nowhere and y not in nowhere for x, y in places],
    }


def key_of(name: str) -> str:
    """Empty for a name that says nothing, such as N/A."""
    return canonical_id(name) or ""


def _keys(names: list[Any], of_none: str | None) -> list[Any]:
    if names and names[0] == names[-1] and names.count(names[0]) == len(names):
        return [of_none if names[0] is None else key_of(names[0])] * len(names)
    if None not in names and is_canonical(names):
        return names
    keys = {name: key_of(name) for name in set(names) - {None}}
    return [keys.get(name, of_none) for name in names]


def describe(rows: Rows, at: int) -> str:
    named = {name: rows[name][at : at + 1] for name in ("lot", "wafer", "chip_id", *BY_PLACE)}
    return Identity.of(1, **named).describe(0)


def identity_of(connection: sql.Connection, rows: Rows, *, by_keys: bool = False) -> Identity:
    """With every field that the rows have."""
    count = bulk.count_of(rows)
    columns: Rows = {name: rows[name] for name in rows.keys() & {*"xy", "site", "retest", "model"}}
    for name, key in ("lot", "lot_key"), ("wafer", "wafer_key"), ("chip_id", "id_key"):
        columns[name] = rows[key if by_keys else name]
    identity = Identity.of(count, **columns)
    if (files := Coded.of(rows.get("datalog", ()))).values:
        found = datalogs_of(connection, files.values)
        identity = identity.with_fields(datalog=files.map(found.get))
    return identity


def without_placeholders(identity: Identity, rows: Rows) -> Identity:
    placed = np.array(rows["placed"], np.bool_)
    return identity.with_fields(x=identity["x"].only(placed), y=identity["y"].only(placed))


def failed_by_tester(rows: Rows) -> Flags:
    failed: Flags = np.array(rows["passed"], np.float64) == 0
    return failed


def as_row(datalog: Datalog) -> dict[str, Any]:
    """JSON has no infinity, so a limit is text."""
    tests = {test: list(map(str, bounds)) for test, bounds in datalog.tests.items()}
    header = {name: getattr(datalog, name) for name in _WITH_GEOMETRY}
    as_json = {"geometry": vars(datalog.geometry) | header, "tests": tests}
    row = {name: getattr(datalog, name) for name in _OF_DATALOG}
    return row | {name: orjson.dumps(value).decode() for name, value in as_json.items()}


@lru_cache(maxsize=16)  # a program's datalogs all have the same
def _tests_of(text: str) -> dict[str, Bounds]:
    return {test: (float(low), float(high)) for test, (low, high) in orjson.loads(text).items()}


def datalogs_of(connection: sql.Connection, ids: Iterable[int]) -> dict[int, Datalog]:
    select = sql.select(*datalogs.c["id", *_OF_DATALOG])
    rows = bulk.fetch(connection, select.where(bulk.among(connection.dialect, datalogs.c.id, ids)))
    found = {}
    for row in bulk.dicts(rows):
        number, geometry = row.pop("id"), orjson.loads(row["geometry"])
        row |= {name: geometry.pop(name) for name in _WITH_GEOMETRY if name in geometry}
        row |= {"geometry": Geometry.of(geometry), "tests": _tests_of(row["tests"])}
        found[number] = Datalog(**row)
    return found


class Search(NamedTuple):
    """For the rows that have a name. A name is a tuple of its `keys`, and then its `scope`."""

    table: sql.Table
    columns: tuple[str, ...]
    keys: tuple[str, ...]
    scope: tuple[str, ...] = SCOPE
    or_none: bool = False  # whether a row with no lot or no wafer is in any scope
    where: str = "1 = 1"  # on the table as `own`

    def run(
        self, connection: sql.Connection, names: Collection[Any], **parameters: Any
    ) -> set[Any]:
        """A tuple of the `columns` for each."""
        kinds = {"": names}
        if "id_key" in self.keys:
            short = [name for name in names if len(name[0]) <= SHORT_ID]
            long = [name for name in names if len(name[0]) > SHORT_ID]
            kinds = {HAS_SHORT_ID: short, HAS_LONG_ID: long}
        found: set[Any] = set()
        for kind, own in kinds.items():
            if own:
                layout, sent = bulk.sent(bulk.from_tuples(self.keys + self.scope, own))
                select = _select(connection.dialect.name, self, kind, layout)
                lists = bulk.execute(connection, select, parameters | sent)
                found.update(bulk.tuples(bulk.from_lists(self.columns, lists), self.columns))
        return found


def in_any_lot(dialect: str, table: sql.Table, lot: str) -> str:
    """Always true. It lets an index that starts with the lot be read lot by lot."""
    lots = _EVERY_LOT.format(table=table)
    return f"{lot} IN ({lots})" if dialect == "sqlite" else f"{lot} = ANY (ARRAY({lots}))"


@lru_cache(maxsize=128)
def _select(dialect: str, search: Search, kind_of_id: str, layout: bulk.Layout) -> str:
    table, columns, keys, scope, or_none, where = search
    as_indexed = {key: f"(own.{key} || '')" if kind_of_id else f"own.{key}" for key in SCOPE}
    is_within = "{} IN (sent.{}, '')" if or_none else "{} = sent.{}"
    conditions = [where, *(f"own.{key} = sent.{key}" for key in keys)]
    conditions += [is_within.format(as_indexed[key], key) for key in scope]
    if kind_of_id:
        conditions.append(kind_of_id.format("own."))
    if "lot_key" not in keys + scope and kind_of_id != HAS_LONG_ID:
        conditions.append(in_any_lot(dialect, table, as_indexed["lot_key"]))

    few = f"FROM {table} AS own WHERE {' AND '.join(conditions)}"
    if or_none and scope:  # those that name it come first
        few += f" ORDER BY {', '.join(f'{as_indexed[key]} DESC' for key in scope)}"
    few += f" LIMIT {_MOST_NAMESAKES}"
    if dialect == "sqlite":
        found = f"{table} AS found ON found.id IN (SELECT own.id {few})"
    else:
        found = f"LATERAL (SELECT {', '.join(columns)} {few}) AS found ON true"
    names = bulk.as_table(dialect, table, layout)
    return f"SELECT {bulk.as_lists(dialect, columns)} FROM {names} JOIN {found}"
