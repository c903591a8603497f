"""The label of a table to be scored. An unclear one costs only the comparison with it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from chipqa.core.errors import InputError, parameter
from chipqa.core.verdicts import Verdicts, good_values
from chipqa.files.cells import is_number, label_value
from chipqa.files.columns import (
    Label,
    check_ones,
    find_label,
    named_as_trained,
    with_names,
)
from chipqa.files.datasets.records import Labelled
from chipqa.files.options import ReadOptions
from chipqa.files.table import Table
from chipqa.store.artifact import Training


def labelled(
    table: Table,
    tests: Sequence[str],
    options: ReadOptions,
    training: Training | None,
    notes: list[str],
) -> Labelled:
    label, accept = options.label, options.accept
    if not table.headed:
        table = _numbered(table, tests) or _named(table, tests, label, accept, training, notes)
    found, labels = None, Verdicts.unknown(len(table))
    try:
        found = _label(table, tests, label, accept, training)
        labels = _read(found, accept, training) if found else labels
    except InputError as error:
        # Later verdicts and short rows both depend on which chips failed their own test.
        if (
            accept is not None
            or (label and not found)
            or options.labels is not None
            or table.short_rows
        ):
            raise
        notes.append(f"No escapes or overkill are counted, because {error}.")
    table.check_short_rows(labels)
    return Labelled(table, found, labels)


def _numbered(table: Table, tests: Sequence[str]) -> Table | None:
    """A header of nothing but test numbers, such as `1000,1010`, looks like a chip."""
    names = [label_value(str(column.cells[0].as_py())) for column in table.columns]
    if not (len(table) > 1 and len(set(names) & set(tests)) == len(names)):
        return None
    columns = [
        replace(column, spec=replace(column.spec, name=name))
        for column, name in zip(table.columns, names, strict=True)
    ]
    return replace(table, columns=columns, headed=True).take(np.arange(1, len(table)))


def _named(
    table: Table,
    tests: Sequence[str],
    label: str | None,
    accept: str | None,
    training: Training | None,
    notes: list[str],
) -> Table:
    # The model may not know them all: one may have been constant, or left out by the user.
    numbers = [int(test[4:]) for test in tests if test[:4] == "test" and test[4:].isdecimal()]
    count = max(numbers, default=len(tests))
    is_named = label is not None or any(column.role == "label" for column in table.columns)
    if is_named and (found := find_label(table, label, accept)):
        table = with_names(table, found.column, count)
    else:
        found = None
        with suppress(InputError):  # of several likely labels, the model may know which it is
            found = find_label(table, None, accept)
        table = named_as_trained(table, found.column if found else None, count, training)
    if table.find(f"test{count + 1}"):
        notes.append(
            f"{table.origin} has no header, and more columns of scores than the model has "
            "tests; they were read as test1, test2, ... from the left."
        )
    return table


def _label(
    table: Table,
    tests: Sequence[str],
    label: str | None,
    accept: str | None,
    training: Training | None,
) -> Label | None:
    is_stated = any(column.role == "label" for column in table.columns)
    if not table.headed:
        column = table.find("label")
        found = Label(table, column) if column else None
    elif label is None and training and not is_stated and (column := table.find(training.label)):
        found = Label(table, column)
    else:
        found = find_label(table, label, accept, tests)
    if found is None and (label, accept) != (None, None):
        raise InputError(
            f"{table.origin} has no label; name it with {parameter('label', 'COLUMN')}"
        )
    return found


def _read(found: Label, accept: str | None, training: Training | None) -> Verdicts:
    if accept is None and training and found.table.find(training.label) is found.column:
        # A file of bad chips only lacks the good value, but holds others of its kind.
        codes = all(map(is_number, [*good_values(training.accept), *found.values]))
        accept = training.accept if codes or found.has(training.accept) else None
    labels = found.read(accept)
    if accept is None:
        check_ones([found], labels)
    return labels
