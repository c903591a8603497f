"""The tests that a model is to know, by the columns' roles and the user's options."""

from collections.abc import Sequence
from functools import partial
from itertools import product

from chipqa.core.chips import Reading
from chipqa.core.errors import InputError, parameter
from chipqa.core.revisions import of_newest_revisions
from chipqa.core.specs import OPEN, SIDES, TestSpec
from chipqa.core.text import listed
from chipqa.files.columns import (
    EMPTY,
    MatchedColumn,
    Proposal,
    joined_spec,
    refuse_long_form,
)
from chipqa.files.datasets.given_limits import GivenLimits
from chipqa.files.options import ReadOptions
from chipqa.files.table import Table, layout_error


def choose_tests(
    proposal: Proposal, options: ReadOptions, limits: Sequence[GivenLimits], *, keeps_constant: bool
) -> tuple[dict[MatchedColumn, TestSpec], Reading]:
    tables, find = proposal.tables, partial(_find, proposal)
    named = dict.fromkeys(find(name, parameter("tests")) for name in options.tests)
    if len(named) < len(options.tests):
        raise InputError(
            f"{parameter('tests')} names a test twice in {listed(options.tests)}; name each once"
        )
    excluded = {find(name, parameter("exclude")) for name in options.exclude}
    if both := [column.name for column in named if column in excluded]:
        raise InputError(
            f"{parameter('tests')} and {parameter('exclude')} both name {listed(both)}; choose one"
        )
    for column, table in product(named, tables):
        if table not in column.parts:
            table.column(column.name)  # which says what that file has
    for table in () if named else tables:
        refuse_long_form(table)

    given = _given(proposal, limits)
    columns = [column for column in proposal.columns if column not in excluded]
    others = {c: why for c in columns if (why := _why_not(c, proposal, c in given))}
    for column in given.keys() & others.keys():
        raise InputError(
            f"{given[column].place} gives limits to {column.name}, which seems to be "
            f"{others[column]}; remove that row, or name the column with {parameter('tests')}"
        )

    specs, constant, notes = {}, [], list[str]()
    current = set(of_newest_revisions(table.datalog for table in tables))
    sides = {column: row.sides(column.unit) for column, row in given.items()}
    for column in (column for column in columns if column not in others):
        if named and not (column in named or column in given or proposal.limits[column]):
            continue
        newest = [part.spec.bounds for t, part in column.parts.items() if t.datalog in current]
        ranges = proposal.limits[column].intersection(newest or proposal.limits[column])
        if ranges != proposal.limits[column]:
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
    unsettled = (part for c in specs if not sides.get(c) for part in c.parts.values())
    return specs, Reading(
        notes=notes,
        objections=[part.objection for part in unsettled if part.objection],
        named=tuple(column.name for column in named),
        settled=frozenset(settled),
    )


def _why_not(column: MatchedColumn, proposal: Proposal, is_given_limits: bool) -> str | None:
    if column in proposal.non_tests:
        return proposal.non_tests[column]
    is_judged = is_given_limits or proposal.limits[column] or column.fails_parts
    return None if is_judged or column.is_everywhere or column.first.role else "not in every file"


def _find(proposal: Proposal, name: str, where: str) -> MatchedColumn:
    """The column that the user means by a name."""
    table = next((table for table in proposal.tables if table.find(name)), proposal.tables[0])
    try:
        part = table.column(name)
    except InputError as error:
        raise InputError(f"{where} names {name!r}, but {error}") from None
    if part not in proposal.matched:
        raise InputError(f"{part.name!r} is the label; leave it out of {where}")
    return proposal.matched[part]


def _given(proposal: Proposal, limits: Sequence[GivenLimits]) -> dict[MatchedColumn, GivenLimits]:
    given: dict[MatchedColumn, GivenLimits] = {}
    for row in limits:
        column = _find(proposal, row.test, row.place)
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
