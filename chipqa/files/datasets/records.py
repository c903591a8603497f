"""Tables whose labels and tests are known, to chips: a row for each of their records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from chipqa.core.arrays import Indices
from chipqa.core.chips import Chips, Reading
from chipqa.core.identity import Coded, Datalog
from chipqa.core.specs import NO_TEST, OPEN, TestSpec
from chipqa.core.verdicts import Verdicts, names_a_bin
from chipqa.files.columns import Label, MatchedColumn, Roles, coded, identity_of, side_by_side
from chipqa.files.names import key, words
from chipqa.files.table import Column, Table


class Labelled(NamedTuple):
    table: Table  # with names for its columns, if it had none
    label: Label | None
    verdicts: Verdicts


def records_of(
    read: Sequence[Labelled],
    tests: Mapping[MatchedColumn, TestSpec],
    roles: Roles,
    reading: Reading,
) -> Chips:
    """The `reading` names the columns to prefer for the id and the bin."""
    tables = [each.table for each in read]
    taken = {each.label.column for each in read if each.label}
    taken.update(part for column in tests for part in column.parts.values())
    datalogs = [_datalog(table, tests, roles) for table in tables]
    bins = [_bin_column(each, reading.bin_column) for each in read]
    soft_bins = [next(filter(_is_soft, _bin_columns(table)), None) for table in tables]
    return Chips(
        tests=list(tests.values()),
        scores=side_by_side(list(tests)),
        identity=identity_of(tables, taken, datalogs, reading.id_column),
        tester=Verdicts.joined([_tester_verdicts(each) for each in read]),
        flagged=np.concatenate([_flagged(table, list(tests)) for table in tables]),
        bins=Coded.joined(list(map(coded, tables, bins))),
        soft_bins=Coded.joined(list(map(coded, tables, soft_bins))),
        label=Verdicts.joined([each.verdicts for each in read]),
        reading=replace(reading, bin_column=next((c.name for c in bins if c), None)),
    )


def _datalog(table: Table, tests: Mapping[MatchedColumn, TestSpec], roles: Roles) -> Datalog:
    limits = {}
    for column, spec in tests.items():
        if part := column.parts.get(table):
            is_real = part.spec.bounds in roles.limits(column)
            limits[spec.name] = part.spec.bounds if is_real else OPEN
    return replace(table.datalog, tests=limits)


def _tester_verdicts(read: Labelled) -> Verdicts:
    """A plain label may be anyone's verdict, as it is in a file for judging a model."""
    flags = read.table.part_flags or Verdicts.unknown(len(read.table))
    return flags | read.verdicts if names_a_bin(read.verdicts.column) else flags


def _flagged(table: Table, columns: Sequence[MatchedColumn]) -> Indices:
    first = np.full(len(table), NO_TEST)
    for test, column in reversed(list(enumerate(columns))):
        if (part := column.parts.get(table)) and part.failures is not None:
            first[part.failures] = test
    return first


def _bin_column(read: Labelled, preferred: str | None) -> Column | None:
    if read.label and names_a_bin(read.verdicts.column):
        return read.label.column
    columns = _bin_columns(read.table)
    return min(
        columns, key=lambda c: (key(c.name) != key(preferred or ""), _is_soft(c)), default=None
    )


def _bin_columns(table: Table) -> list[Column]:
    return [c for c in table.columns if _is_bin(c)]


def _is_bin(column: Column) -> bool:
    if column.role not in (None, "label"):
        return column.role == "bin"
    return not column.is_stdf_test and names_a_bin(column.name)


def _is_soft(column: Column) -> bool:
    return words(column.name)[0].startswith(("soft", "sw", "sb")) or words(column.name)[0] == "s"
