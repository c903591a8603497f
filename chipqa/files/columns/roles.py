"""Which columns are tests."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np

from chipqa.core.arrays import Floats, Indices
from chipqa.core.errors import parameter
from chipqa.core.specs import OPEN, Bounds, beyond
from chipqa.core.verdicts import Verdicts
from chipqa.files.columns import patterns, specs
from chipqa.files.columns.matching import MatchedColumn
from chipqa.files.columns.patterns import SAMPLE_CHIPS, own_columns
from chipqa.files.names import (
    VERDICT_ROLES,
    Role,
    identity_field,
    key,
    role_of,
    speaks_of_failure,
    words,
)
from chipqa.files.numbers import as_pass_fail, holds_numbers, logs_verdicts
from chipqa.files.table import Column, Table, is_unnamed, layout_error
from chipqa.files.units import is_current

EMPTY = "empty"

_STATED = dict.fromkeys("xy", str(Role.coordinate)) | {"temperature": "the temperature"}
_NEVER_TESTS = (Role.identifier, Role.site, Role.label, Role.bin)
_ALSO_QUANTITIES = ("id", "ic", "sn", "n", "index")
_OF_WHOLE_NUMBERS = {"row": Role.coordinate, "col": Role.coordinate, "sites": Role.site}
_FEWEST_RISES = 10  # a test of few distinct values may rise a few times and never fall
_LONG_FORM = {"test", "test name", "testname", "parameter", "param", "test txt", "measurement"}
_CLOCK = re.compile("time|clock|elapsed|stamp|date|tick|epoch|zeit|utc|rtc")
_SECONDS = re.compile("[mu]?s(?:ecs?|econds?)?|min|h")


class Roles:
    """What the columns of some tables are, given their chips' labels."""

    def __init__(
        self, tables: Sequence[Table], columns: Sequence[MatchedColumn], labels: Verdicts
    ) -> None:
        if not labels.given.any():  # most chips are good, which is all that placeholders need
            labels = Verdicts(~labels.good, labels.bad)
        self._tables, self._columns, self._labels = tables, columns, labels
        self._limits: dict[MatchedColumn, set[Bounds]] = {}
        self._own = {column for table in tables for column in own_columns(table)}
        self._fillers = {limits for table in tables for limits in _fillers(table)}

    def limits(self, column: MatchedColumn) -> set[Bounds]:
        """The limits that the tables state for a test, placeholders aside."""
        if column not in self._limits:
            self._limits[column] = {
                limits
                for limits in specs.stated_ranges(column)
                if not specs.is_placeholder(limits, column, self._labels, self._fillers)
            }
        return self._limits[column]

    def non_tests(self, given_limits: Collection[MatchedColumn]) -> dict[MatchedColumn, str]:
        """What each column is that is not a test. The user gave limits to some."""
        found = {c: why for c in self._columns if (why := self._why_not(c, c in given_limits))}
        if len(found) == len(self._columns):
            # With nothing else to learn from, a fractional x and y are scores, not places.
            for column in self._columns:
                is_stated = any(part.role for part in column.parts.values())
                if key(column.name) in ("x", "y") and column.starts_fractional and not is_stated:
                    del found[column]
        return found

    def _why_not(self, column: MatchedColumn, given_limits: bool) -> str | None:
        """A test may have words among its numbers. That is an error only once it is read."""
        if stated := next((part.role for part in column.parts.values() if part.role), None):
            return None if stated == "test" else _STATED.get(stated, "as the layout says")
        if not self._own.isdisjoint(column.parts.values()):
            return "chipqa's own output"
        role = None if column.is_stdf_test else role_of(column.name)
        if role and not self._is_test_despite(role, column, given_limits):
            return str(role)
        if not column.holds_numbers:
            return "text"
        limits = self.limits(column)
        if given_limits or not column.is_readable:
            return None
        role = Role.time if _is_a_clock(column, limits) else _role_by_title(column, limits)
        if role and not self._stops_bad_chips(column, limits - self._fillers):
            return str(role)
        if limits - self._fillers or column.fails_parts:
            return None
        if is_unnamed(column.name):
            return "unnamed" if len(column.sample) else EMPTY
        return self._why_not_whole_numbers(column, limits) if column.is_whole else None

    def _stops_bad_chips(self, column: MatchedColumn, limits: set[Bounds]) -> bool:
        bad = self._labels.bad
        return bool(limits and beyond(column.values[bad], *specs.tightest(limits)).any())

    def _is_test_despite(self, role: Role, column: MatchedColumn, given_limits: bool) -> bool:
        """Whether the column's limits, unit or values overrule its name."""
        if _is_reading(column, role):
            return True
        if not (given_limits or specs.stated_ranges(column)):
            return False
        if not (role is Role.time or _counts_errors(column.name) or column.starts_fractional):
            return role is Role.identifier and self._is_read_back(column)
        if given_limits or not column.is_readable:
            return given_limits or column.holds_numbers
        good = column.values[self._labels.good]
        met = {limits for limits in self.limits(column) if specs.mostly_meet(good, limits)}
        return bool(met - self._fillers) or self._stops_bad_chips(column, met)

    def _is_read_back(self, column: MatchedColumn) -> bool:
        """A `Device_ID` that only bad chips get wrong is a test, and identifies no chip."""
        if not column.is_readable or patterns.counts_chips(column.sample):
            return False
        wrong = beyond(column.values, *specs.tightest(specs.stated_ranges(column)))
        return bool(wrong[self._labels.bad].any() and not wrong[self._labels.good].any())

    def _why_not_whole_numbers(self, column: MatchedColumn, limits: set[Bounds]) -> str | None:
        values, unit = column.values, column.spec.unit
        if np.isnan(values).all():
            return EMPTY
        if not unit and patterns.counts_tests(values, self._scores_by_chip, self._labels):
            return str(Role.test_count)
        if self._stops_bad_chips(column, limits):
            return None
        if patterns.counts_chips(column.sample):
            return "a count of chips or sites"
        if not (unit or column.is_stdf_test) and (role := self._role_by_place(column)):
            return str(role)
        if not unit and patterns.restates_label(values, self._labels):
            return "a restatement of the label"
        if not unit and patterns.flags_failures(values, self._labels):
            return "a flag that only bad chips raise"
        if np.isnan(values[self._labels.good]).all():
            return "a code that only bad chips have"
        return None

    def _role_by_place(self, column: MatchedColumn) -> Role | None:
        """The role of a column that follows from the place, as a row in the stepper's field."""
        last = "".join(words(column.name)[-1:])
        if role := _OF_WHOLE_NUMBERS.get(last):
            return role
        for other, groups, role in self._groups:
            if other is not column and patterns.is_settled_by(column.values, groups):
                return role
        return None

    @cached_property
    def _groups(self) -> list[tuple[MatchedColumn, Floats, Role]]:
        """The chips' rows and columns on the wafer, and their touchdowns."""
        fields = ((c, c.first.role or identity_field(c.name)) for c in self._columns)
        return [
            (column, patterns.touchdowns(column.values), Role.site)
            if field == "site"
            else (column, column.values, Role.coordinate)
            for column, field in fields
            if field in ("x", "y", "site") and column.is_readable
        ]

    @cached_property
    def _scores_by_chip(self) -> Indices:
        counts = np.zeros(len(self._labels.good), np.intp)
        for column in self._columns:
            if not role_of(column.name) and column.holds_numbers and column.is_readable:
                counts += column.has_score
        return counts


def _fillers(table: Table) -> Iterator[Bounds]:
    """The limits over ids, sites and bins. A tester writes the same wherever it has none."""
    for column in table.columns:
        role, limits = role_of(column.name), column.spec.bounds
        if role in _NEVER_TESTS and limits != OPEN and not column.is_stdf_test:
            alone = MatchedColumn([table], {table: column})
            if not (
                _counts_errors(column.name) or _is_reading(alone, role) or alone.starts_fractional
            ):
                yield limits


def _is_reading(column: MatchedColumn, role: Role) -> bool:
    """`Id` is also a drain current, and `result` a reading."""
    doubtful = role is Role.identifier and words(column.name)[-1] in _ALSO_QUANTITIES
    if not (doubtful or role is Role.label):
        return False
    return column.starts_fractional or (is_current(column.spec.unit or "") and column.holds_numbers)


def _counts_errors(name: str) -> bool:
    """`error_count` is a failure code, or with limits a test of a memory."""
    return speaks_of_failure(name) and words(name)[-1] in ("count", "cnt")


def _role_by_title(column: MatchedColumn, limits: set[Bounds]) -> Role | None:
    """An STDF file has nowhere but among its tests to log a time, or a die's id and place."""
    role = role_of(column.spec.title or "")
    if role is None or role is Role.time:
        return None if limits else role
    # With limits, these are real tests: to read back a device's id, or count a memory's errors.
    exact = any(low == high != 0 for low, high in limits)
    tested = exact or (limits and role in VERDICT_ROLES)
    return None if tested or column.spec.unit or not column.is_whole else role


def _is_a_clock(column: MatchedColumn, limits: set[Bounds]) -> bool:
    spec, limited = column.spec, bool(limits)
    if spec.unit and not _SECONDS.fullmatch(spec.unit.lower()):
        return False
    named = _CLOCK.search(key(f"{spec.name} {spec.title or ''}")) is not None
    if column.first_values is not None and patterns.could_be_unix_times(column.first_values):
        # A short run's times are all alike as 32-bit floats, which step by two minutes.
        return patterns.keeps_rising(column.sample, 0 if named and not limited else 1)
    # A table may have been sorted by a test that has limits, but an STDF file is in time order.
    suspect = column.is_stdf_test and (named or spec.unit) if limited else named
    return bool(suspect) and patterns.keeps_rising(column.sample, _FEWEST_RISES)


def refuse_long_form(table: Table) -> None:
    named = {key(column.name): column for column in table.columns}
    if not named.keys() & {"value", "measured value", "reading", "measured"}:
        return
    for name in sorted(named.keys() & _LONG_FORM):
        tests = named[name].cells[:SAMPLE_CHIPS]
        if not holds_numbers(named[name]) and 1 < len(tests.unique()) <= len(tests) / 2:
            raise layout_error(
                f"{table.origin} seems to have a row for each test, named in column "
                f"{named[name].name!r}; export a row for each chip, with a column for each test, "
                f"or name the tests with {parameter('tests')}"
            )


def is_pass_fail_test(table: Table, column: Column) -> bool:
    """Whether this is, among tests with limits, a column of `PASS` and `FAIL` that fails only some
    of the bad chips.

    One that fails them all restates the label, and one that fails good chips is of a later stage.
    """
    if table.is_stdf or role_of(column.name) or not logs_verdicts(column):
        return False
    labels = (c for c in table.columns if role_of(c.name) in VERDICT_ROLES)
    label = next((c.cells for c in labels if not c.cells.null_count), None)
    if label is None or all(c.spec.bounds == OPEN for c in table.columns):
        return False
    values = np.asarray(label.combine_chunks().dictionary_encode().indices)
    bad, fails = values != np.bincount(values).argmax(), np.asarray(as_pass_fail(column).cells) == 0
    return not fails.any() or bool(bad[fails].all() and fails.sum() < bad.sum())
