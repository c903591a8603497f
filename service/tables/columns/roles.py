"""Which columns are tests."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from service.errors import InputError
from service.model.arrays import Floats, Indices
from service.tables.chips import Labels
from service.tables.columns import patterns, specs
from service.tables.columns.matching import MatchedColumn
from service.tables.columns.own_output import own_columns
from service.tables.columns.patterns import SAMPLE_CHIPS, is_whole
from service.tables.names import Role, key, role_of, words
from service.tables.numbers import holds_numbers
from service.tables.table import Table, is_unnamed
from service.tables.units import is_current

EMPTY = "empty"

_NEVER_TESTS = (Role.identifier, Role.site, Role.label, Role.bin)
_LONG_FORM = {"test", "test name", "testname", "parameter", "param", "test txt", "measurement"}
_CLOCK = re.compile("time|clock|elapsed|stamp|date|tick|epoch|zeit|utc|rtc")
_SECONDS = re.compile("[mu]?s(?:ecs?|econds?)?|min|h")


class Roles:
    """What the columns of some tables are, given their chips' labels."""

    def __init__(self, tables: Sequence[Table], columns: list[MatchedColumn], labels: Labels):
        self._tables, self._columns, self._labels = tables, columns, labels
        self._own = {column for table in tables for column in own_columns(table)}
        # Testers that fill a whole row of limits write the same over every column that has none.
        self._fillers = {
            specs.range_of(column.spec)
            for table in tables
            for column in table.columns
            if column.spec.title is None
            and role_of(column.name) in _NEVER_TESTS
            and not _may_be_measured(column.name)
        }

    def limits(self, column: MatchedColumn) -> set[specs.Range]:
        """Those that the tables state for a test, placeholders aside."""
        return specs.real_ranges(column, self._labels, self._fillers)

    def non_tests(self, given_limits: Collection[MatchedColumn]) -> dict[MatchedColumn, str]:
        """What each column is that is not a test."""
        for table in self._tables:
            _refuse_long_form(table)
        found = {c: why for c in self._columns if (why := self._why_not(c, c in given_limits))}
        if len(found) == len(self._columns):
            # With nothing else to learn from, a fractional x and y are scores, not places.
            for column in self._columns:
                if key(column.name) in ("x", "y") and _is_fractional(column):
                    del found[column]
        return found

    def limited_tests(self, given_limits: Collection[MatchedColumn]) -> list[MatchedColumn]:
        """The tests that have limits. No other column's cells are looked at."""
        return [
            column
            for column in self._columns
            if (column in given_limits or specs.stated_ranges(column))
            and not self._why_not(column, column in given_limits)
            and (column in given_limits or self.limits(column))
        ]

    def _why_not(self, column: MatchedColumn, given_limits: bool) -> str | None:
        if not self._own.isdisjoint(column.parts.values()):
            return "chipqa's own output"
        role = role_of(column.name)
        if role and not self._is_test_despite(role, column, given_limits):
            return str(role)
        if not _holds_numbers(column):
            return "text"
        if given_limits:
            return None
        limits = self.limits(column)
        if is_unnamed(column.name) and not limits:
            return "unnamed" if len(column.sample) else EMPTY
        if self._is_a_clock(column, limits):
            return str(Role.time)
        if limits - self._fillers:
            return None
        if self._counts_tests(column):
            return "a count of tests run"
        return None if limits else self._why_not_without_limits(column)

    def _is_test_despite(self, role: Role, column: MatchedColumn, given_limits: bool) -> bool:
        """Whether the column's limits, unit or values overrule its name."""
        stated = specs.stated_ranges(column) - self._fillers
        doubtful = _may_be_measured(column.name)
        if not (stated or given_limits or doubtful) or not _holds_numbers(column):
            return False
        if doubtful and role is not Role.bin:
            units = (part.spec.unit or "" for part in column.parts.values())
            return any(map(is_current, units)) or _is_fractional(column)
        if not (role is Role.time or doubtful or _is_fractional(column)):
            return False
        if given_limits:
            return True
        good = column.values[self._labels.good] if stated and _is_readable(column) else np.empty(0)
        return any(specs.mostly_meet(good, limits) for limits in stated)

    def _why_not_without_limits(self, column: MatchedColumn) -> str | None:
        spec, values = next(iter(column.parts.values())).spec, column.values
        if spec.title and role_of(spec.title) is Role.time:
            return str(Role.time)
        if not is_whole(values):
            return None if column.is_everywhere else "not in every file"
        if np.isnan(values).all():
            return EMPTY
        if spec.title and (role := role_of(spec.title)) and not spec.unit:
            return str(role)
        if patterns.counts_chips(column.sample):
            return "a count of chips or sites"
        if not spec.unit and patterns.restates_label(values, self._labels):
            return "a restatement of the label"
        if not spec.unit and patterns.flags_failures(values, self._labels):
            return "a flag that only bad chips raise"
        if np.isnan(values[self._labels.good]).all():
            return "a code that only bad chips have"
        return None if column.is_everywhere else "not in every file"

    def _is_a_clock(self, column: MatchedColumn, limits: set[specs.Range]) -> bool:
        spec = next(iter(column.parts.values())).spec
        if spec.unit and not _SECONDS.fullmatch(spec.unit.lower()):
            return False
        named = _CLOCK.search(key(f"{spec.name} {spec.title or ''}")) is not None
        # A table may have been sorted by a test with limits, but an STDF file is in time order.
        suspect = (named or spec.unit) and spec.title if limits else named
        if not (suspect or patterns.could_be_unix_times(_first_scores(column))):
            return False
        if specs.beyond(column.values, specs.tightest(limits))[self._labels.bad].any():
            return False
        return patterns.keeps_rising(column.sample)

    def _counts_tests(self, column: MatchedColumn) -> bool:
        if any(part.spec.unit for part in column.parts.values()) or not is_whole(column.values):
            return False
        # It has a value wherever any test has, and a test that a chip did not reach has none.
        everywhere = np.isfinite(column.values[self._scores_by_chip > 0]).all()
        return bool(everywhere) and patterns.counts_tests(column.values, self._scores_by_chip)

    @cached_property
    def _scores_by_chip(self) -> Indices:
        counts = np.zeros(len(self._labels.good), np.intp)
        for column in self._columns:
            if not role_of(column.name) and _holds_numbers(column) and _is_readable(column):
                counts += np.isfinite(column.values)
        return counts


def _may_be_measured(name: str) -> bool:
    """`Id` is also a drain current, `result` a reading, and `error_count` a memory test."""
    role, last = role_of(name), words(name)[-1:]
    return (
        role is Role.label
        or (role is Role.identifier and last[0] in ("id", "ic", "sn", "n", "index"))
        or (role is Role.bin and last[0] in ("count", "cnt") and "test" not in key(name))
    )


def _holds_numbers(column: MatchedColumn) -> bool:
    """Text in one table and numbers in another is a test with words in it."""
    by_kind = [(holds_numbers(part), part) for part in column.parts.values()]
    if all(numeric for numeric, _ in by_kind):
        return True
    return any(numeric and len(part.cells.unique()) > 1 for numeric, part in by_kind)


def _is_readable(column: MatchedColumn) -> bool:
    try:
        return column.values is not None
    except InputError:
        return False


def _is_fractional(column: MatchedColumn) -> bool:
    """By its first chips: a serial number need not be read to its end."""
    table, part = next(iter(column.parts.items()))
    first = MatchedColumn([table], {table: replace(part, cells=part.cells[:SAMPLE_CHIPS])})
    return _is_readable(first) and not is_whole(first.values)


def _first_scores(column: MatchedColumn) -> Floats:
    values = column.values[:100]
    return values[np.isfinite(values)]


def _refuse_long_form(table: Table) -> None:
    named = {key(column.name): column for column in table.columns}
    if not named.keys() & {"value", "measured value", "reading", "measured"}:
        return
    for name in sorted(named.keys() & _LONG_FORM):
        tests = named[name].cells[:SAMPLE_CHIPS]
        if not holds_numbers(named[name]) and 1 < len(tests.unique()) <= len(tests) / 2:
            raise InputError(
                f"{table.origin} seems to have a row for each test, named in column "
                f"{named[name].name!r}; export a row for each chip, with a column for each test, "
                "or name the tests with --tests"
            )
