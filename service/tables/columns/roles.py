"""Which columns are tests."""

from dataclasses import replace

import numpy as np

from service.errors import InputError
from service.model.arrays import Floats
from service.tables.chips import Labels
from service.tables.names import Role, key, role_of, words
from service.tables.numbers import holds_numbers, numbers
from service.tables.table import Column, Table, is_unnamed
from service.tables.units import is_current

TEXT, EMPTY = "text", "empty"

_SAMPLE_CHIPS = 2_000
_LONG_FORM = {"test", "test name", "testname", "parameter", "param", "test txt", "measurement"}
_EPOCH_2001 = 1e9


def sort_columns(table: Table, label: Column, labels: Labels) -> dict[Column, str | None]:
    """For each column but the label, what it is if not a test."""
    _refuse_long_form(table)
    found = {c: _why_not_a_test(table, c, labels) for c in table.columns if c is not label}
    if all(found.values()):
        # With nothing else to learn from, a fractional x and y are scores, not places on a wafer.
        for column in found:
            bare = key(column.name) in ("x", "y") and holds_numbers(column)
            if bare and not _whole(_sample(table, column)):
                found[column] = None
    return found


def with_names(table: Table, label: Column | None, test_count: int) -> Table:
    """A table that had no header, with its columns named `test1`, `test2`, ... and `label`."""
    others = [column for column in table.columns if column is not label]
    numeric = [column for column in others if holds_numbers(column)]
    # With one column more than the model has tests, even a few chips' 1, 2, 3 is their numbering.
    spare = numeric[0] if 0 < test_count == len(numeric) - 1 else None
    tests = [c for c in numeric if not _counts_chips(_sample(table, c), 1 if c is spare else 5)]
    names = {column: f"test{n}" for n, column in enumerate(tests, 1)}
    if others and others[0] not in names and _all_differ(others[0]):
        names[others[0]] = "chip_id"
    if label:
        names[label] = "label"
    columns = [
        replace(column, spec=replace(column.spec, name=names.get(column, column.name)))
        for column in table.columns
    ]
    return replace(table, columns=columns)


def _why_not_a_test(table: Table, column: Column, labels: Labels) -> str | None:
    role = role_of(column.name)
    if role in (Role.label, Role.identifier) and _is_measured(table, column, role):
        role = None
    if role:
        return str(role)
    if not holds_numbers(column):
        return TEXT
    if is_unnamed(column.name):
        return "unnamed" if len(_sample(table, column)) else EMPTY
    sample, spec = _sample(table, column), column.spec
    if spec.title or {spec.low_limit, spec.high_limit} != {None}:
        return None
    if _counts_chips(sample, 5):
        return "a count of chips or sites"
    if _is_a_clock(column.name, sample):
        return str(Role.time)
    if not spec.unit and _whole(sample) and _gives_away(numbers(table, column), labels):
        return "a restatement of the label"
    return None


def _is_measured(table: Table, column: Column, role: Role) -> bool:
    """`Id` is also a drain current, and `result` a reading."""
    if role is Role.identifier and words(column.name)[-1] not in ("id", "ic", "sn", "n", "index"):
        return False
    if not holds_numbers(replace(column, cells=column.cells[:_SAMPLE_CHIPS])):
        return False
    try:
        return is_current(column.spec.unit or "") or not _whole(_sample(table, column))
    except InputError:
        return False


def _sample(table: Table, column: Column) -> Floats:
    try:
        values = numbers(table, replace(column, cells=column.cells[:_SAMPLE_CHIPS]))
    except InputError:
        if role_of(column.name):
            raise
        values = numbers(table, column)  # later chips may settle what the decimal mark is
    return values[np.isfinite(values)]


def _whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())


def _all_differ(column: Column) -> bool:
    first = column.cells[:_SAMPLE_CHIPS]
    return len(first.unique()) > 0.9 * len(first)


def _counts_chips(values: Floats, fewest: int) -> bool:
    """Serial numbers in any order, or sites in turn. No measurement behaves like either."""
    if len(values) < fewest or not _whole(values):
        return False
    steps = np.diff(values)
    if (steps == 1).all() and (len(steps) or values[0] > 0):
        return True
    if len(values) < 20:
        return False
    distinct = len(np.unique(values))
    return bool(
        max(np.mean(steps == 1), np.mean(steps == -1)) > 0.6
        or (distinct == len(values) and np.ptp(values) < 1.5 * len(values))
        or (steps[0] != 0 and (steps == steps[0]).all())
    )


def _is_a_clock(name: str, values: Floats) -> bool:
    if len(values) < 20 or (np.diff(values) < 0).any() or values[0] == values[-1]:
        return False
    return "time" in key(name) or bool(values[0] > _EPOCH_2001 and _whole(values))


def _gives_away(values: Floats, labels: Labels) -> bool:
    """As a bin does: all good chips have one value, and no bad chip has it."""
    good, bad = values[labels.good], values[labels.bad]
    if not (len(good) > 2 and np.isfinite(bad).any()):
        return False
    return bool((good == good[0]).all() and (bad != good[0]).all())


def _refuse_long_form(table: Table) -> None:
    named = {key(column.name): column for column in table.columns}
    if not named.keys() & {"value", "measured value", "reading", "measured"}:
        return
    for name in sorted(named.keys() & _LONG_FORM):
        tests = named[name].cells[:_SAMPLE_CHIPS]
        if not holds_numbers(named[name]) and 1 < len(tests.unique()) <= len(tests) / 2:
            raise InputError(
                f"{table.origin} seems to have a row for each test, named in column "
                f"{named[name].name!r}; export a row for each chip, with a column for each test, "
                "or name the tests with --tests"
            )
