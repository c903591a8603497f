"""The tests that a model is to know, by the columns' roles and --tests, --exclude and --limits."""

from collections.abc import Sequence
from dataclasses import dataclass

from service.errors import InputError
from service.tables.chips import Labels, TestSpec
from service.tables.columns import (
    EMPTY,
    MatchedColumn,
    Roles,
    joined_spec,
    match_columns,
    stated_ranges,
)
from service.tables.datasets.given_limits import GivenLimits
from service.tables.table import Column, Table
from service.text import listed


@dataclass(frozen=True)
class ChosenTests:
    specs: dict[MatchedColumn, TestSpec]
    named: tuple[str, ...]
    given_limits: frozenset[tuple[str, str]]

    @property
    def objections(self) -> list[str]:
        """What the readers hold against the limits of these tests, unless --limits settles it."""
        settled = {test for test, _ in self.given_limits}
        parts = (p for c in self.specs if c.name not in settled for p in c.parts.values())
        return [part.objection for part in parts if part.objection]


def choose_tests(
    tables: Sequence[Table],
    label_columns: set[Column],
    labels: Labels,
    tests: Sequence[str],
    exclude: Sequence[str],
    limits: Sequence[GivenLimits],
    notes: list[str],
) -> ChosenTests:
    columns = match_columns(tables, label_columns)
    finder = _Finder(tables, columns)
    named = dict.fromkeys(finder.find(name, "--tests") for name in tests)
    if len(named) < len(tests):
        raise InputError(f"--tests names a test twice in {listed(tests)}; name each once")
    excluded = {finder.find(name, "--exclude") for name in exclude}
    if both := [column.name for column in named if column in excluded]:
        raise InputError(f"--tests and --exclude both name {listed(both)}; choose one")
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
            f"{others[column]}; remove that row, or name the column with --tests"
        )

    specs, constant = {}, []
    sides = {column: row.sides(column.unit) for column, row in given.items()}
    for column in (column for column in columns if column not in others):
        spec = joined_spec(column, roles.limits(column), sides.get(column, {}), notes)
        if _has_limits(spec) or column in named:
            specs[column] = spec
        elif named or column.is_constant:
            constant.append(column.name)
        else:
            specs[column] = spec
    for column in specs:
        next(iter(column.parts)).column(column.name)  # which refuses a name that two columns have
    if not named:
        _explain(tables, others, constant, bool(specs), notes)
    elif not any(map(_has_limits, specs.values())):
        specs = {column: specs[column] for column in named}  # no limit is there to be broken first
    given_sides = ((c.name, side) for c in specs for side in sides.get(c, ()))
    return ChosenTests(specs, tuple(column.name for column in named), frozenset(given_sides))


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
        and (column.spec.title is not None or any(t.line_word != "part" for t in column.parts))
    )
    passed_over = listed(told, 20)
    if not any_test and constant:
        raise InputError(f"no test tells the chips apart: all have the same {listed(constant)}")
    if not any_test:
        raise InputError(
            f"found no test in {listed(table.origin for table in tables)}"
            + (f", only {passed_over}" if passed_over else "")
            + "; name the tests with --tests A,B"
        )
    if passed_over:
        notes.append(f"Not used as tests: {passed_over}.")
    if constant:
        notes.append(f"Left out {listed(constant)}: constant, and without limits.")


def _has_limits(spec: TestSpec) -> bool:
    return (spec.low_limit, spec.high_limit) != (None, None)
