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
from chipqa.core.identity import numbered
from chipqa.core.text import listed
from chipqa.files.columns.patterns import is_whole
from chipqa.files.ids import coded, encoded
from chipqa.files.names import Role, identity_field, role_of, words
from chipqa.files.numbers import numbers
from chipqa.files.table import Column, Table, layout_error

Pair = tuple[Column, Column]

_AXES = {"x": "x", "col": "x", "column": "x", "y": "y", "row": "y"}
_LARGEST_COORDINATE = 2**31 - 1
_FEWEST_DIES = 20  # fewer scores may look like a grid by chance
_FEWEST_PLACES, _MOST_PASSES = 3, 2  # no wafer has most of its dies passed more often
_TELLS_APART = 0.8  # of the rows or the dies; the others are retests


def with_places(table: Table, taken: Collection[Column] = (), passed: Flags | None = None) -> Table:
    """With the roles `x` and `y` on the one pair that tells the dies apart, if any does."""
    columns = [column for column in table.columns if column not in taken]
    stated = [column for column in columns if column.role in ("x", "y")]
    pairs = list(zip(*([c for c in stated if c.role == axis] for axis in "xy"), strict=False))
    if not (pairs := pairs or list(_pairs(columns))):
        return table
    wafer, is_named = _wafers(table, columns)
    dies, places = wafer, dict[Pair, Indices]()
    for pair in pairs:
        try:
            x, y = (encoded(coordinates(table, column)) for column in pair)
        except InputError:
            if stated:
                raise
            continue
        place = numbered(wafer, x.codes, y.codes)
        # Under other names only a grid will do: two tests that filled one would often repeat.
        room = (wafer.max() + 1) * len(x.values) * len(y.values)
        is_grid = place.max() + 1 >= max(_TELLS_APART * len(table), _FEWEST_DIES, room / 2)
        if room and (stated or is_grid or _is_plain(pair)):
            places[pair] = place
        if pair in places or all(role_of(column.name) is Role.coordinate for column in pair):
            dies = numbered(dies, place)
    if not places:
        return table

    x_and_y = max(places, key=lambda pair: (places[pair].max(), _is_plain(pair)))
    place, roles = places[x_and_y], dict.fromkeys(stated, "ignore")
    passes = np.bincount(place, passed) if is_named and passed is not None else np.zeros(1)
    is_a_reticles = place.max() + 1 < _TELLS_APART * (dies.max() + 1) or (
        len(passes) > _FEWEST_PLACES and np.median(passes) > _MOST_PASSES
    )
    if is_a_reticles and not stated:
        note = (
            f"{listed(column.name for column in x_and_y)} do not tell the dies of {table.origin} "
            "apart, as in a reticle, so the dies have no places. A layout can state `x` and `y`."
        )
        table = replace(table, notes=[*table.notes, note])
    else:
        roles |= zip(x_and_y, "xy", strict=True)
    return table.with_columns({c: replace(c, role=role) for c, role in roles.items()})


def _wafers(table: Table, columns: Sequence[Column]) -> tuple[Indices, bool]:
    """A number for each row's wafer and temperature, and whether the wafers have names."""
    fields = [(column.role or identity_field(column.name), column) for column in columns]
    codes = [coded(column.cells).codes for field, column in fields if field in ("lot", "wafer")]
    codes += [] if table.temperatures is None else [table.temperatures.codes]
    is_named = bool(table.wafer) or any(field == "wafer" for field, _ in fields)
    return numbered(np.zeros(len(table), np.intp), *codes), is_named


def coordinates(table: Table, column: Column) -> pa.ChunkedArray:
    with suppress(InputError):
        values = numbers(table, column)
        if is_whole(values) and not (np.abs(values) > _LARGEST_COORDINATE).any():
            return pa.chunked_array([pa.array(values, from_pandas=True).cast(pa.int64())])
    raise layout_error(
        f"{table.origin}: the layout does not fit: column {column.name!r}, its `{column.role}`, "
        "does not hold whole numbers"
    )


def _pairs(columns: Sequence[Column]) -> Iterator[Pair]:
    """Those whose names differ only in the axis, and the first two that plainly are x and y."""
    twins, plain = defaultdict[str, dict[str, Column]](dict), dict[str, Column]()
    for column in sorted(columns, key=lambda column: column.role is None):
        parts, field = words(column.name), column.role or identity_field(column.name)
        if field in ("x", "y"):
            plain.setdefault(field, column)
        elif column.role or column.spec.unit or column.is_stdf_test:
            continue
        if axis := field if field in ("x", "y") else next(filter(None, map(_AXES.get, parts)), ""):
            twins[re.sub("column|col|row|x|y", "", "".join(parts))].setdefault(axis, column)
    is_half_stated = any(column.role for column in plain.values())
    found = [] if is_half_stated else [each for each in twins.values() if len(each) == 2]
    if len(plain) == 2 and not any(_is_plain((each["x"], each["y"])) for each in found):
        found.insert(0, plain)
    yield from ((each["x"], each["y"]) for each in found)


def _is_plain(pair: Pair) -> bool:
    return all(identity_field(column.name) for column in pair)
