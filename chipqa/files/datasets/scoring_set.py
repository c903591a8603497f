"""Tables to chips for a model to decide."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise, product

import numpy as np
import pyarrow as pa

from chipqa.core.chips import Chips, Reading
from chipqa.core.errors import InputError
from chipqa.core.specs import ABSENT, TestSpec, is_absent
from chipqa.core.text import listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.columns import MatchedColumn, Roles, match_columns, stated_ranges
from chipqa.files.datasets.records import records_of
from chipqa.files.datasets.scoring_labels import labelled
from chipqa.files.names import key
from chipqa.files.numbers import as_pass_fail, logs_verdicts
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.table import Column, Table, layout_error
from chipqa.files.units import check_unit
from chipqa.model.limits import Limits, Violation


def scoring_set(
    tables: Sequence[Table], expected: Expected, options: ReadOptions, later: Chips | None = None
) -> Chips:
    notes = [note for table in tables for note in table.notes]
    names = [test.name for test in expected.tests]
    tables = [_with_pass_fail(table, expected.tests) for table in tables]
    read = [
        labelled(_with_empty_rows(table, names), names, options, expected.training, notes)
        for table in filter(len, tables)
    ]
    tables = [each.table for each in read]
    found = {table: _tests_in(table, expected.tests) for table in tables}
    tests = {
        MatchedColumn(
            tables, {t: own[test.name] for t, own in found.items() if test.name in own}
        ): test
        for test in expected.tests
    }
    taken = {each.label.column for each in read if each.label}
    others = match_columns(tables, taken.union(*(own.values() for own in found.values())))
    labels = Verdicts.joined([each.verdicts for each in read])
    roles = Roles(tables, [*(column for column in tests if column.parts), *others], labels)
    tests |= _other_tests(others, roles, expected)

    id_column = None if later is None else later.reading.id_column
    reading = Reading(notes=notes, id_column=id_column, bin_column=expected.bin_column)
    chips = records_of(read, tests, roles, reading)
    for table, (start, end) in zip(
        tables, pairwise(accumulate(map(len, tables), initial=0)), strict=True
    ):
        if absent := [at for at, name in enumerate(names) if name not in found[table]]:
            chips.scores[start:end, absent] = ABSENT
            _check_absent(table, chips.take(slice(start, end)), expected, absent)
    return chips


def _other_tests(
    columns: Sequence[MatchedColumn], roles: Roles, expected: Expected
) -> Iterator[tuple[MatchedColumn, TestSpec]]:
    """The tests that the model does not know. One that training excluded keeps its name of then."""
    known, excluded = {test.name for test in expected.tests}, {}
    for table, name in product(columns[0].tables if columns else (), expected.excluded):
        with suppress(InputError):  # several columns have that name
            excluded[table.find(name)] = name
    for column in columns:
        if not column.is_stdf_test and all(table.is_stdf for table in column.parts):
            continue
        old_name = next(
            (excluded[part] for part in column.parts.values() if part in excluded), None
        )
        # Words among its readings are an error only where its limits are to be applied.
        is_wanted = column.is_readable or (stated_ranges(column) and not old_name)
        if is_wanted and not roles.why_not(column, given_limits=False):
            name = old_name or column.name
            yield (
                column,
                replace(column.spec, name=f"{name}:{column.spec.title}" if name in known else name),
            )


def _with_pass_fail(table: Table, tests: Sequence[TestSpec]) -> Table:
    """A test that passes at 1 may be written `PASS` and `FAIL`."""
    names = {key(test.name) for test in tests if test.bounds == (1, 1)}
    columns = [
        as_pass_fail(column)
        if names and key(column.name) in names and logs_verdicts(column)
        else column
        for column in table.columns
    ]
    return replace(table, columns=columns)


def _with_empty_rows(table: Table, tests: Sequence[str]) -> Table:
    """Where rows hold only scores, an empty one is an unmeasured chip, and counts in the order."""
    if not table.empty_rows or table.short_rows or len(table.columns) != len(tests):
        return table
    lines = np.concatenate([table.lines, table.empty_rows])
    order = np.argsort(lines)
    chips = pa.array(order, mask=order >= len(table))
    columns = [replace(column, cells=column.cells.take(chips)) for column in table.columns]
    return replace(table, columns=columns, lines=lines[order], empty_rows=())


def _tests_in(table: Table, tests: Sequence[TestSpec]) -> dict[str, Column]:
    """By name. But a test program may be renumbered, so a text that is unique goes first."""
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


def _check_absent(table: Table, chips: Chips, expected: Expected, absent: Sequence[int]) -> None:
    """A required test may be absent only if no chip's decision could turn on it."""
    lacking = [expected.tests[at].name for at in absent]
    needed = [name for name in lacking if name in expected.required]
    if not needed and len(absent) < len(expected.tests):
        return
    scores = chips.scores[:, : len(expected.tests)]
    limits = Limits.of(expected.tests)
    limits = replace(limits, required=np.isin(limits.tests, list(expected.required)))
    faults = np.full(len(chips), Violation.none, np.uint8)
    faulty, gravest, _ = limits.first_faults(scores, is_absent(scores))
    faults[faulty] = gravest
    by_tester = chips.tester.bad | (chips.tester.good & ~chips.measured)
    stopped_short = (faults == Violation.beyond_limit).any() and (
        by_tester | (faults < Violation.absent)
    ).all()
    if (needed and stopped_short) or (table.is_stdf and by_tester.all()):
        return
    names = listed(column.name for column in table.columns)
    raise layout_error(
        f"{table.origin} has no column for {listed(needed or lacking)}, which the model needs; "
        + (f"its columns are {names}" if table.headed else "add a header line that names them")
    )
