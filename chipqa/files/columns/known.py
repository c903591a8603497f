"""What a model knows of a table's columns: its own tests, and the roles of training's others."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from chipqa.core.errors import InputError
from chipqa.core.specs import OPEN, TestSpec
from chipqa.files.columns.patterns import SAMPLE_CHIPS
from chipqa.files.layout import Found
from chipqa.files.names import Role, chip_id_rank, key, role_of
from chipqa.files.table import Column, Table
from chipqa.files.units import check_unit


def with_known_roles(table: Table, found: Found, overruled: Collection[str]) -> Table:
    """A stated role comes first, and so does the user's choice of the `overruled` ones."""
    stated = {column.role for column in table.columns} - {"test", "bin", "ignore"}
    taken = {*stated, *overruled, "x", "y"}  # a known pair only settles a tie between pairs
    roles = {key(name): role for name, role in found.columns.items() if role not in taken}
    placeholders = {key(name): limits for name, limits in found.placeholders.items()}
    known = {}
    for column in (column for column in table.columns if key(column.name) in roles):
        spec, role = column.spec, roles[key(column.name)]
        is_placeholder = [spec.low_limit, spec.high_limit] == placeholders.get(key(spec.name))
        if role == "ignore" and (
            _may_stand_in(column) or not (is_placeholder or spec.bounds == OPEN)
        ):
            continue  # a new revision may judge it
        spec = spec.with_bounds(*OPEN) if role == "test" and is_placeholder else spec
        known[column] = replace(column, spec=spec, role=column.role or role)
    return table.with_columns(known)


def _may_stand_in(column: Column) -> bool:
    """A spare label or id may be all that this file has. One id for all names the product."""
    is_an_id = (
        chip_id_rank(column.name) is not None and len(column.cells[:SAMPLE_CHIPS].unique()) > 1
    )
    return is_an_id or role_of(column.name) is Role.label


def tests_in(table: Table, tests: Sequence[TestSpec]) -> dict[str, Column]:
    """Finds the model's tests. Programs get renumbered, so a unique text outranks a name."""
    titles = Counter(key(test.title) for test in tests if test.title)
    named = {test.name: table.find(test.name, test.title) for test in tests}
    moved = {}
    for test in tests:
        own = named[test.name]
        in_place = own is not None and own.spec.title in (None, "", test.title)
        if test.title and titles[key(test.title)] == 1 and not in_place:
            with suppress(InputError):  # several columns have that text
                moved[test.name] = table.find(test.title)
    claimed = set(moved.values())
    found = {}
    for test in tests:
        own = named[test.name]
        if column := moved.get(test.name) or (None if own in claimed else own):
            check_unit(table.origin, test, column.spec.unit)
            found[test.name] = column
    return found
