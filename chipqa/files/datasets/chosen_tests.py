"""The tests that a model is to know, by the columns' roles and the user's options."""

from collections.abc import Sequence
from dataclasses import dataclass

from chipqa.core.errors import InputError, parameter
from chipqa.core.revisions import of_newest_revisions
from chipqa.core.specs import OPEN, SIDES, TestSpec
from chipqa.core.text import listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.columns import (
    EMPTY,
    MatchedColumn,
    Roles,
    joined_spec,
    match_columns,
    stated_ranges,
)
from chipqa.files.datasets.given_limits import GivenLimits
from chipqa.files.datasets.records import Labelled
from chipqa.files.options import ReadOptions
from chipqa.files.table import Table, layout_error


@dataclass(frozen=True)
class ChosenTests:
    specs: dict[MatchedColumn, TestSpec]
    named: tuple[str, ...]
    settled: frozenset[tuple[str, str]]
    roles: Roles

    @property
    def objections(self) -> list[str]:
        """What the readers hold against the limits of these tests, unless the user gave others."""
        settled = {test for test, _ in self.settled}
        parts = (p for c in self.specs if c.name not in settled for p in c.parts.values())
        return [part.objection for part in parts if part.objection]


def choose_tests(
    read: Sequence[Labelled],
    labels: Verdicts,
    options: ReadOptions,
    limits: Sequence[GivenLimits],
    notes: list[str],
    *,
    keeps_constant: bool,
) -> ChosenTests:
    tables, tests, exclude = [each.table for each in read], options.tests, options.exclude
    columns = match_columns(tables, {each.label.column for each in read if each.label})
    finder = _Finder(tables, columns)
    named = dict.fromkeys(finder.find(name, parameter("tests")) for name in tests)
    if len(named) < len(tests):
        raise InputError(
            f"{parameter('tests')} names a test twice in {listed(tests)}; name each once"
        )
    excluded = {finder.find(name, parameter("exclude")) for name in exclude}
    if both := [column.name for column in named if column in excluded]:
        raise InputError(
            f"{parameter('tests')} and {parameter('exclude')} both name {listed(both)}; choose one"
        )
    given = _given(finder, limits)
    for column in named:
        for table in tables:
            if table not in column.parts:
                table.column(column.name)  # which says what that file has

    columns = [column for column in columns if column not in excluded]
    roles = Roles(tables, columns, labels)
    if named:
        # Of the other columns, only those with limits are looked at.
        columns = [c for c in columns if c in named or c in given or stated_ranges(c)]
        unnamed = (column for column in columns if column not in named)
        others = {c: why for c in unnamed if (why := roles.why_not(c, c in given))}
    else:
        others = roles.non_tests(given)
    for column in given.keys() & others.keys():
        raise InputError(
            f"{given[column].place} gives limits to {column.name}, which seems to be "
            f"{others[column]}; remove that row, or name the column with {parameter('tests')}"
        )

    specs, constant = {}, []
    current = set(of_newest_revisions(table.datalog for table in tables))
    sides = {column: row.sides(column.unit) for column, row in given.items()}
    for column in (column for column in columns if column not in others):
        newest = [part.spec.bounds for t, part in column.parts.items() if t.datalog in current]
        ranges = roles.limits(column).intersection(newest) if newest else roles.limits(column)
        if ranges != roles.limits(column):
            notes.append(f"Revisions give {column.name} different limits; the newest one's stand.")
        spec = joined_spec(column, ranges, sides.get(column, {}), notes)
        if spec.bounds != OPEN or column in named:
            specs[column] = spec
        elif named or (column.is_constant and not keeps_constant):
            constant.append(column.name)
        else:
            specs[column] = spec
    for column in specs:
        next(iter(column.parts)).column(column.name)  # which refuses a name that two columns have
    if not named:
        _explain(tables, others, constant, bool(specs), notes)
    elif all(spec.bounds == OPEN for spec in specs.values()):
        specs = {column: specs[column] for column in named}  # no limit is there to be broken first
    settled = {(column.name, side) for column in specs for side in sides.get(column, ())}
    settled |= {(column.name, side) for column in excluded for side in SIDES}
    return ChosenTests(specs, tuple(column.name for column in named), frozenset(settled), roles)


class _Finder:
    """Finds the column that the user means by a name."""

    def __init__(self, tables: Sequence[Table], columns: Sequence[MatchedColumn]) -> None:
        self._tables = tables
        self._by_part = {part: column for column in columns for part in column.parts.values()}

    def find(self, name: str, where: str) -> MatchedColumn:
        table = next((table for table in self._tables if table.find(name)), self._tables[0])
        try:
            part = table.column(name)
        except InputError as error:
            raise InputError(f"{where} names {name!r}, but {error}") from None
        if part not in self._by_part:
            raise InputError(f"{part.name!r} is the label; leave it out of {where}")
        return self._by_part[part]


def _given(finder: _Finder, limits: Sequence[GivenLimits]) -> dict[MatchedColumn, GivenLimits]:
    given: dict[MatchedColumn, GivenLimits] = {}
    for row in limits:
        column = finder.find(row.test, row.place)
        if given.setdefault(column, row).sides(column.unit) != row.sides(column.unit):
            raise InputError(f"{row.place} gives {column.name} limits a second time; keep one row")
    return {column: row for column, row in given.items() if row.stated}


def _explain(
    tables: Sequence[Table],
    others: dict[MatchedColumn, str],
    constant: list[str],
    any_test: bool,
    notes: list[str],
) -> None:
    # An STDF file's ids, places and bins were never among its tests.
    told = (
        f"{column.name} ({why})"
        for column, why in others.items()
        if why != EMPTY
        and (column.is_stdf_test or not all(table.is_stdf for table in column.parts))
    )
    passed_over = listed(told, 20)
    if not any_test and constant:
        raise InputError(f"no test tells the chips apart: all have the same {listed(constant)}")
    if not any_test:
        raise layout_error(
            f"found no test in {listed(table.origin for table in tables)}"
            + (f", only {passed_over}" if passed_over else "")
            + f"; name the tests with {parameter('tests', 'A,B')}"
        )
    if passed_over:
        notes.append(f"Not used as tests: {passed_over}.")
    if constant:
        notes.append(f"Left out {listed(constant)}: constant, and without limits.")
