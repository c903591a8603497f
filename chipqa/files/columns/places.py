"""Which two columns are a die's place on its wafer, as against in a reticle."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from chipqa.core.arrays import Flags, Indices
from chipqa.core.errors import InputError
from chipqa.core.identity import Coded, numbered
from chipqa.core.text import listed
from chipqa.files.columns.patterns import is_whole
from chipqa.files.ids import coded, encoded
from chipqa.files.names import Role, identity_field, key, role_of, words
from chipqa.files.numbers import numbers
from chipqa.files.table import Column, Table, layout_error

Pair = tuple[Column, Column]

_LARGEST_COORDINATE = 2**31 - 1
_FEWEST_DIES = 20  # fewer rows may look like a grid, or all differ, by chance
_MANY, _MOST_PASSES = 0.15, 3  # a share of the places; times that a whole wafer may be probed
_NEARLY_ALL = 0.8  # of the rows or the places; the others are retests


def with_places(
    table: Table,
    taken: Collection[Column] = (),
    known: Collection[str] = (),
    passed: Flags | None = None,
) -> Table:
    """The table, with the roles `x` and `y` on the pair that tells the dies apart, if any does.

    `known` has the keys of the pairs that did so in other files. Unless the table is only a list,
    `passed` has the records that did not fail.
    """
    columns = [column for column in table.columns if column not in taken]
    if {"x", "y"} <= {column.role for column in columns} or not (pairs := list(_pairs(columns))):
        return table
    sure = [pair for pair in pairs if all(key(column.name) in known for column in pair)]
    wafer, is_named = _wafers(table, columns)
    places, dies = _places(table, pairs, sure, wafer)
    if not places:
        return table

    count = max(place.max() + 1 for place in places.values())
    fullest = [pair for pair, place in places.items() if place.max() + 1 == count]
    best = min(fullest, key=lambda pair: (pair not in sure, not _is_plain(pair)))
    names = listed(column.name for pair in fullest for column in pair)
    if best not in sure and len(fullest) > 1 and count < _FEWEST_DIES:
        raise layout_error(
            f"{table.origin} has too few dies to show which of {names} are the wafer's `x` and "
            "`y`, and not a reticle's; state them, or keep only those"
        )
    is_a_reticles = count < _NEARLY_ALL * dies
    if best not in sure and (
        is_a_reticles or (is_named and _repeats(table, best, places[best], passed))
    ):
        note = (
            f"{names} do not tell the dies of {table.origin} apart, as in a reticle, so the dies "
            "have no places. A layout can state `x` and `y`."
        )
        return replace(table, notes=[*table.notes, note])
    return table.with_columns({c: replace(c, role=a) for c, a in zip(best, "xy", strict=True)})


def _places(
    table: Table, pairs: Sequence[Pair], sure: Collection[Pair], wafer: Indices
) -> tuple[dict[Pair, Indices], int]:
    """By each pair that may be the wafer's, a number for each row's place; and how many dies all
    the pairs of coordinates tell apart together.
    """
    dies, places = wafer, dict[Pair, Indices]()
    for pair in pairs:
        with suppress(InputError):
            x, y = (coordinates(table, column) for column in pair)
            place = numbered(wafer, x.codes, y.codes)
            # Under other names only a grid will do: two tests that filled one would often repeat.
            room = (wafer.max() + 1) * len(x.values) * len(y.values)
            is_grid = place.max() + 1 >= max(_NEARLY_ALL * len(table), _FEWEST_DIES, room / 2)
            if room and (pair in sure or is_grid or _is_plain(pair)):
                places[pair] = place
            if pair in places or all(role_of(column.name) is Role.coordinate for column in pair):
                dies = numbered(dies, place)
    return places, dies.max() + 1


def coordinates(table: Table, column: Column) -> Coded:
    with suppress(InputError):
        values = numbers(table, column)
        if is_whole(values) and not (np.abs(values) > _LARGEST_COORDINATE).any():
            return encoded(pa.chunked_array([pa.array(values, from_pandas=True).cast(pa.int64())]))
    raise layout_error(
        f"{table.origin}: the layout does not fit: column {column.name!r}, its `{column.role}`, "
        "does not hold whole numbers"
    )


def _pairs(columns: Sequence[Column]) -> Iterator[Pair]:
    """The first x and y that are stated or plainly so named, and names that differ in the axis."""
    columns = [c for c in columns if c.role in (None, "x", "y") and not c.is_stdf_test]
    first, twins = dict[str | None, Column](), defaultdict[str, list[Column]](list)
    for column in sorted(columns, key=lambda column: column.role is None):
        first.setdefault(column.role or identity_field(column.name), column)
        if identity_field(column.name) or not column.spec.unit:
            name = "".join(words(column.name))
            twins[re.sub("[xy]", "?", re.sub("column|col|row", "#", name))].append(column)
    pairs = [sorted(two, key=lambda c: words(c.name)) for two in twins.values() if len(two) == 2]
    found = [(x, y) for x, y in pairs if words(x.name) != words(y.name)]
    if "x" in first and "y" in first:
        is_half_stated = first["x"].role or first["y"].role
        if is_half_stated or not any(map(_is_plain, found)):
            yield first["x"], first["y"]
        found = [] if is_half_stated else found
    yield from found


def _is_plain(pair: Pair) -> bool:
    return all(column.role or identity_field(column.name) for column in pair)


def _wafers(table: Table, columns: Sequence[Column]) -> tuple[Indices, bool]:
    """A number for each row's wafer and temperature, and whether the wafers have names."""
    fields = [(column.role or identity_field(column.name), column) for column in columns]
    codes = [coded(column.cells).codes for field, column in fields if field in ("lot", "wafer")]
    codes += [] if table.temperatures is None else [table.temperatures.codes]
    is_named = bool(table.wafer) or any(field == "wafer" for field, _ in fields)
    return numbered(np.zeros(len(table), np.intp), *codes), is_named


def _repeats(table: Table, pair: Pair, places: Indices, passed: Flags | None) -> bool:
    """Whether many places pass three times, or twice where they fill a rectangle as a reticle's do.

    A wafer that is probed so often has all its places equally often.
    """
    if passed is None or len(table) < _FEWEST_DIES:
        return False
    passes, records = np.bincount(places, passed), np.bincount(places)
    if np.mean(passes > 1) < _MANY:
        return False
    columns, rows = (coordinates(table, column) for column in pair)
    count = numbered(columns.codes, rows.codes).max() + 1
    is_rectangle = count == len(columns.values) * len(rows.values) > 1
    is_uneven = np.mean(records == np.median(records)) < _NEARLY_ALL
    is_often = is_rectangle or np.mean(passes > 2) >= _MANY
    return bool(is_often and (is_uneven or np.median(records) > _MOST_PASSES))
