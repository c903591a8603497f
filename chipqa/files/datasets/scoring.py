"""Tables to chips for a model to decide."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa

from chipqa.core.chips import Chips, Reading
from chipqa.core.errors import InputError
from chipqa.core.specs import ABSENT, TestSpec, is_absent
from chipqa.core.text import listed
from chipqa.files.columns import Clues, MatchedColumn, Proposal, no_label, propose, stated_ranges
from chipqa.files.datasets.records import read_chips
from chipqa.files.options import Expected
from chipqa.files.table import Table, layout_error
from chipqa.model.limits import Limits, Violation


def chips_to_decide(tables: Sequence[Table], clues: Clues) -> Chips:
    """The model's tests first, and then the files' others."""
    expected, options = clues.expected, clues.options
    proposal = propose([_with_empty_rows(table, expected.tests) for table in tables], clues)
    notes = []
    for file in proposal.files:
        if not (file.label or file.doubt) and (options.label or options.accept):
            raise InputError(no_label(file.table))
        # An unclear label costs only the comparison with it, unless more depends on it.
        is_needed = options.accept or options.labels is not None
        if file.doubt and (is_needed or (options.label and not file.label)):
            raise file.doubt
        if file.doubt:
            notes.append(f"No escapes or overkill are counted, because {file.doubt}.")
    tests = proposal.expected | dict(_other_tests(proposal, expected))
    reading = Reading(notes=list(dict.fromkeys(notes)))
    chips, start = read_chips(proposal, tests, reading), 0
    for table in proposal.tables:
        own, start = slice(start, start + len(table)), start + len(table)
        if absent := [n for n, column in enumerate(proposal.expected) if table not in column.parts]:
            chips.scores[own, absent] = ABSENT
            _check_absent(table, chips.take(own), expected, absent)
    return chips


def _other_tests(
    proposal: Proposal, expected: Expected
) -> Iterator[tuple[MatchedColumn, TestSpec]]:
    """The tests that the model does not know. One that training excluded keeps its name of then."""
    known, excluded = {test.name for test in expected.tests}, {}
    for table, name in product(proposal.tables, expected.excluded):
        with suppress(InputError):  # several columns have that name
            excluded[table.find(name)] = name
    for column in (column for column in proposal.columns if column not in proposal.non_tests):
        old_name = next(filter(None, map(excluded.get, column.parts.values())), None)
        is_of_a_part = not column.is_stdf_test and all(table.is_stdf for table in column.parts)
        # Words among its readings are an error only where its limits are to be applied.
        if not is_of_a_part and (column.is_readable or (stated_ranges(column) and not old_name)):
            name = old_name or column.name
            name = f"{name}:{column.spec.title}" if name in known else name
            yield column, replace(column.spec, name=name)


def _with_empty_rows(table: Table, tests: Sequence[TestSpec]) -> Table:
    """Puts the empty rows back. Where rows hold only scores, each is an unmeasured chip."""
    if not table.empty_rows or table.short_rows or len(table.columns) != len(tests):
        return table
    lines = np.concatenate([table.lines, table.empty_rows])
    order = np.argsort(lines)
    chips = pa.array(order, mask=order >= len(table))
    columns = [replace(column, cells=column.cells.take(chips)) for column in table.columns]
    return replace(table, columns=columns, lines=lines[order], empty_rows=())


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
