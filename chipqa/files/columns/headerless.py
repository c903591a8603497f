"""Names for the columns of a table that has no header: `test1`, `test2`, ... and `label`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError, parameter
from chipqa.core.verdicts import good_values
from chipqa.files.cells import is_number, label_value
from chipqa.files.columns.label_search import find_label
from chipqa.files.columns.patterns import SAMPLE_CHIPS, counts_chips, is_whole
from chipqa.files.numbers import holds_numbers, numbers
from chipqa.files.options import Expected, ReadOptions
from chipqa.files.table import Column, Table
from chipqa.store.artifact import Training

_TEST = re.compile(r"test\d+")
_FEW_CHIPS = 10  # among fewer, scores of 0 and 1 are no sign of a label


def with_names(
    table: Table, options: ReadOptions, expected: Expected, known: Sequence[str]
) -> Table:
    """The `known` names are those of training's columns, which had no header either."""
    # The model may not know all of its file's tests: one may have been constant, or excluded.
    tests = [test.name for test in expected.tests]
    first_row = [label_value(str(column.cells[0].as_py())) for column in table.columns]
    if len(table) > 1 and len(set(first_row) & set(tests)) == len(first_row):  # as in `1000,1010`
        table = _renamed(table, dict(zip(table.columns, first_row, strict=True)))
        return replace(table, headed=True).take(np.arange(1, len(table)))
    count = max((int(name[4:]) for name in tests if _TEST.fullmatch(name)), default=len(tests))
    is_named = options.label is not None or any(c.role == "label" for c in table.columns)
    if options.label is None and _is_as_known(table, known, expected.training):
        return _renamed(table, dict(zip(table.columns, known, strict=True)))
    label = None
    try:
        found = find_label(table, options.label, options.accept)
        label = found.column if found else None
    except InputError:  # of several likely labels, a model may know which it is
        if is_named or not count:
            raise
    if count and not is_named:
        label = _label_beside_tests(table, label, count, expected.training)
    names = {column: f"test{n}" for n, column in enumerate(_tests(table, label, count), 1)}
    first = next((column for column in table.columns if column is not label), None)
    is_an_id = first and (first.role == "chip_id" if first.role else _all_differ(first))
    if first and is_an_id and first not in names:
        names[first] = "chip_id"
    return _renamed(table, names | ({label: "label"} if label else {}))


def _renamed(table: Table, names: Mapping[Column, str]) -> Table:
    return table.with_columns({c: replace(c, spec=replace(c.spec, name=names[c])) for c in names})


def _is_as_known(table: Table, known: Sequence[str], training: Training | None) -> bool:
    """Whether the columns fit training's, and an id has not taken the label's place."""
    if len(known) != len(table.columns):
        return False
    tests = [c for name, c in zip(known, table.columns, strict=True) if _TEST.fullmatch(name)]
    codes = (_scores(table, c) for c in table.columns if c not in tests and holds_numbers(c))
    if not (tests and all(map(holds_numbers, tests)) and all(map(is_whole, codes))):
        return False
    if "label" not in known or not holds_numbers(label := table.columns[known.index("label")]):
        return True
    return _could_be_label(_scores(table, label), training) or not is_whole(
        _scores(table, tests[0])
    )


def _label_beside_tests(
    table: Table, likeliest: Column | None, test_count: int, training: Training | None
) -> Column | None:
    """Finds the label beside so many tests. Taken for a score, it would shift the others."""
    if len(_tests(table, None, test_count, likeliest)) <= test_count:
        scores = likeliest is not None and holds_numbers(likeliest) and len(table) < _FEW_CHIPS
        return None if scores else likeliest
    position = training.label_position if training else None
    if position is not None and position < len(table.columns):
        column = table.columns[position]
        if holds_numbers(column) and _could_be_label(_scores(table, column), training):
            return column

    tests = _tests(table, likeliest, test_count)
    in_doubt = likeliest is not None and holds_numbers(likeliest)
    for column in tests[:test_count]:
        values, at = _scores(table, column), table.columns.index(column)
        distinct = _spellings(values)
        rival = in_doubt and _good_codes(training) & distinct and len(distinct) <= 2
        if is_whole(values) and distinct and (rival or len(tests) > test_count):
            raise InputError(
                f"{table.origin} has no header, and its column {at + 1} could be the label or a "
                f"score; give the label's position, as in {parameter('label', '1')}, or add a "
                "header line"
            )
    return likeliest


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


def _could_be_label(values: Floats, training: Training | None) -> bool:
    """Whether the values could be a label. With no good chip, they must be -1, 0, 1 or 2."""
    has_good = bool(_good_codes(training) & _spellings(values))
    return is_whole(values) and (has_good or bool((abs(values) <= 2).all()))


def _good_codes(training: Training | None) -> set[str]:
    return set(filter(is_number, good_values(training.accept if training else ""))) or {"1"}


def _spellings(values: Floats) -> set[str]:
    return {label_value(str(value)) for value in np.unique(values)}


def _all_differ(column: Column) -> bool:
    first = column.cells[:SAMPLE_CHIPS]
    return len(first.unique()) > 0.9 * len(first)
