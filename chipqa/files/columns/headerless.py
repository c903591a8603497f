"""Names for the columns of a table that has no header: `test1`, `test2`, ... and `label`."""

from dataclasses import replace

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError, parameter
from chipqa.core.verdicts import good_values
from chipqa.files.cells import is_number, label_value
from chipqa.files.columns.patterns import SAMPLE_CHIPS, counts_chips, is_whole
from chipqa.files.numbers import holds_numbers, numbers
from chipqa.files.table import Column, Table
from chipqa.store.artifact import Training

_FEW_CHIPS = 10  # among fewer, scores of 0 and 1 are no sign of a label


def with_names(table: Table, label: Column | None, test_count: int = 0) -> Table:
    tests = _tests(table, label, test_count)
    names = {column: f"test{n}" for n, column in enumerate(tests, 1)}
    first = next((column for column in table.columns if column is not label), None)
    if first and first not in names and not first.role and _all_differ(first):
        names[first] = "chip_id"
    if label:
        names[label] = "label"
    columns = [
        replace(column, spec=replace(column.spec, name=names.get(column, column.name)))
        for column in table.columns
    ]
    return replace(table, columns=columns)


def named_as_trained(
    table: Table, likeliest: Column | None, test_count: int, training: Training | None
) -> Table:
    """For a model of so many tests. To take a label for a score would shift all the others."""
    if len(_tests(table, None, test_count, likeliest)) <= test_count:
        scores = likeliest is not None and holds_numbers(likeliest) and len(table) < _FEW_CHIPS
        return with_names(table, None if scores else likeliest, test_count)
    accept = set(filter(is_number, good_values(training.accept if training else ""))) or {"1"}
    position = training.label_position if training else None
    if position is not None and position < len(table.columns):
        column = table.columns[position]
        if holds_numbers(column) and _could_be_label(_scores(table, column), accept):
            return with_names(table, column, test_count)

    tests = _tests(table, likeliest, test_count)
    in_doubt = likeliest is not None and holds_numbers(likeliest)
    for column in tests[:test_count]:
        values, at = _scores(table, column), table.columns.index(column)
        distinct = _spellings(values)
        rival = in_doubt and accept & distinct and len(distinct) <= 2
        if is_whole(values) and distinct and (rival or len(tests) > test_count):
            raise InputError(
                f"{table.origin} has no header, and its column {at + 1} could be the label or a "
                f"score; give the label's position, as in {parameter('label', '1')}, or add a "
                "header line"
            )
    return with_names(table, likeliest, test_count)


def _tests(
    table: Table, label: Column | None, test_count: int, uncounted: Column | None = None
) -> list[Column]:
    numeric = [c for c in table.columns if c is not label and c.role in (None, "test")]
    numeric = list(filter(holds_numbers, numeric))
    # With one column more than the model has tests, even a few chips' 1, 2, 3 is their numbering.
    others = [column for column in numeric if column is not uncounted]
    spare = others[0] if 0 < test_count == len(others) - 1 else None
    return [
        c for c in numeric if c.role or not counts_chips(_scores(table, c), 1 if c is spare else 5)
    ]


def _scores(table: Table, column: Column) -> Floats:
    try:
        values = numbers(table, replace(column, cells=column.cells[:SAMPLE_CHIPS]))
    except InputError:
        values = numbers(table, column)  # later chips may settle what the decimal mark is
    return values[np.isfinite(values)]


def _could_be_label(values: Floats, accept: set[str]) -> bool:
    """Where no chip is good, by the usual codes: -1, 0, 1 and 2."""
    return is_whole(values) and bool(accept & _spellings(values) or (abs(values) <= 2).all())


def _spellings(values: Floats) -> set[str]:
    return {label_value(str(value)) for value in np.unique(values)}


def _all_differ(column: Column) -> bool:
    first = column.cells[:SAMPLE_CHIPS]
    return len(first.unique()) > 0.9 * len(first)
