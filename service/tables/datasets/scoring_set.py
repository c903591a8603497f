"""Tables to chips for a model to decide."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.errors import InputError
from service.tables.cells import PADDING
from service.tables.chips import Labels, ScoringChips
from service.tables.columns.label_search import labelled
from service.tables.columns.labels import Label, joined_labels
from service.tables.columns.roles import with_names
from service.tables.names import chip_id_rank
from service.tables.numbers import joined_numbers
from service.tables.table import Table
from service.tables.units import same_unit
from service.text import listed


def scoring_set(
    tables: Sequence[Table],
    tests: Sequence[str],
    units: Sequence[str | None],
    label: str | None,
    accept: str | None,
    trained_on: tuple[str, str] | None,
) -> ScoringChips:
    notes = [note for table in tables for note in table.notes]
    named, labels = [], []
    for table in filter(len, tables):
        if table.empty_rows and len(table.columns) == len(tests):
            table = _with_empty_rows(table)
        table, its_labels = _labels(table, tests, label, accept, trained_on, notes)
        _check_tests(table, tests, units)
        if not table.headed and table.find(f"test{len(tests) + 1}"):
            notes.append(
                f"{table.origin} has no header, and more columns of scores than the model has "
                "tests; they were read as test1, test2, ... from the left."
            )
        named.append(table)
        labels.append(its_labels)

    scores = np.empty((sum(map(len, named)), len(tests)))
    for position, test in enumerate(tests):
        scores[:, position] = joined_numbers(named, test)
    ids: list[str] = []
    for table in named:
        ids += _ids(table, tests, len(ids) + 1)
    joined = joined_labels(labels)
    return ScoringChips(ids, scores, joined if (joined.good | joined.bad).any() else None, notes)


def _with_empty_rows(table: Table) -> Table:
    """Where rows hold only scores, an empty one is an unmeasured chip, and counts in the order."""
    lines = np.concatenate([table.lines, table.empty_rows])
    order = np.argsort(lines)
    chips = pa.array(order, mask=order >= len(table))
    columns = [replace(column, cells=column.cells.take(chips)) for column in table.columns]
    return replace(table, columns=columns, lines=lines[order], empty_rows=())


def _labels(
    table: Table,
    tests: Sequence[str],
    label: str | None,
    accept: str | None,
    trained_on: tuple[str, str] | None,
    notes: list[str],
) -> tuple[Table, Labels]:
    """An unclear label costs only the comparison with it, unless the user asked for one."""
    none = Labels("", "", np.zeros(len(table), np.bool_), np.zeros(len(table), np.bool_))
    asked = label is not None or accept is not None
    # Among a few chips, scores of 0 and 1 are no sign of a label.
    if not (table.headed or asked) and len(table) < 10 and len(table.columns) == len(tests):
        return with_names(table, None, len(tests)), none
    found = None
    try:
        if not asked and trained_on and table.headed and (column := table.find(trained_on[0])):
            found = Label(table, column)
        else:
            table, found = labelled(table, label, accept, tests)
        if found is None:
            if asked:
                raise InputError(f"{table.origin} has no label; name it with --label COLUMN")
            return table, none
        if accept is None and trained_on and table.find(trained_on[0]) is found.column:
            accept = trained_on[1] if found.has(trained_on[1]) else None
        return table, found.read(accept)
    except InputError as error:
        if accept is not None or (label is not None and found is None):
            raise
        notes.append(f"No escapes or overkill are counted, because {error}.")
        return table if table.headed or found else with_names(table, None, len(tests)), none


def _check_tests(table: Table, tests: Sequence[str], units: Sequence[str | None]) -> None:
    absent = [test for test in tests if not table.find(test)]
    if absent:
        names = listed(column.name for column in table.columns)
        raise InputError(
            f"{table.origin} has no column for {listed(absent)}, which the model needs; "
            + (f"its columns are {names}" if table.headed else "add a header line that names them")
        )
    for test, unit in zip(tests, units, strict=True):
        stated = table.column(test).spec.unit
        if unit and stated and not same_unit(unit, stated):
            raise InputError(
                f"{table.origin} gives {test} in {stated}, but the model learnt it in {unit}; "
                f"convert the column to {unit}"
            )


def _ids(table: Table, tests: Sequence[str], first: int) -> list[str]:
    """The chips' own ids, or else their positions."""
    measured = set(map(table.column, tests))
    ranks = {
        column: rank
        for column in table.columns
        if (rank := chip_id_rank(column.name)) is not None and column not in measured
    }
    for column in sorted(ranks, key=ranks.__getitem__):
        ids = pc.utf8_trim(column.cells.cast(pa.string()).fill_null(""), PADDING)
        # A `part_no` that is the same for all names the product.
        varies = ranks[column] == 0 or len(ids[:1_000].unique()) >= min(2, len(ids))
        if varies and pc.any(pc.not_equal(ids, "")).as_py():
            return list(ids.to_pylist())
    return list(map(str, range(first, first + len(table))))
