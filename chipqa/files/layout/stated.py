"""What a layout states of any table, whatever its format: roles, words, the lot and the wafer."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from chipqa.core.specs import OPEN
from chipqa.files.layout.layout import Layout
from chipqa.files.names import Role, identity_field, role_of
from chipqa.files.numbers import as_pass_fail, logs_verdicts, with_words
from chipqa.files.table import Column, Table, layout_error


def as_stated(table: Table, layout: Layout) -> Table:
    roles = _stated_roles(table, layout)
    columns = []
    for column in table.columns:
        role = roles.get(column)
        role = role or ("test" if _is_pass_fail_test(table, column) else None)
        if role == "test" and logs_verdicts(column):
            column = as_pass_fail(column)
        if role == "test" or not (role or role_of(column.name)):
            column = with_words(table, column, layout.words.missing, layout.words.over_range)
        columns.append(replace(column, role=role) if role else column)
    table = replace(table, columns=columns, datalog=layout.wafer.over(table.datalog))
    return with_short_lots(table, layout.lot.pattern) if layout.lot.pattern else table


def _stated_roles(table: Table, layout: Layout) -> dict[Column, str]:
    """A file may lack a test or its label, but not what says which chip a row is."""
    roles: dict[Column, str] = {}
    for name, role in layout.columns.items():
        if column := table.find(name):
            roles[column] = role
        elif table.is_text and role not in ("test", "label", "ignore"):
            raise layout_error(
                f"{table.origin}: the layout does not fit: there is no column {name!r} for its "
                f"`{role}`"
            )
    return roles


def _is_pass_fail_test(table: Table, column: Column) -> bool:
    """Among tests with limits, a column of `PASS` and `FAIL` that fails only some of the bad chips.

    One that fails them all restates the label, and one that fails good chips is of a later stage.
    """
    if table.is_stdf or role_of(column.name) or not logs_verdicts(column):
        return False
    labels = (c for c in table.columns if role_of(c.name) in (Role.label, Role.bin))
    label = next((c.cells for c in labels if not c.cells.null_count), None)
    if label is None or all(c.spec.bounds == OPEN for c in table.columns):
        return False
    values = np.asarray(label.combine_chunks().dictionary_encode().indices)
    bad, fails = values != np.bincount(values).argmax(), np.asarray(as_pass_fail(column).cells) == 0
    return not fails.any() or bool(bad[fails].all() and fails.sum() < bad.sum())


def short_lot(lot: str, pattern: re.Pattern[str]) -> str | None:
    match = pattern.search(lot)
    return (match[min(1, pattern.groups)] or lot) if match else None


def with_short_lots(table: Table, pattern: re.Pattern[str], *, strict: bool = True) -> Table:
    def short(lot: str) -> str:
        if found := short_lot(lot, pattern):
            return found
        if strict:
            raise layout_error(
                f"{table.origin}: the layout does not fit: its pattern is not in the lot {lot!r}"
            )
        return lot

    columns = list(table.columns)
    for n, column in enumerate(columns):
        if (column.role or identity_field(column.name)) == "lot":
            lots = column.cells.cast(pa.string()).combine_chunks().dictionary_encode()
            names = [lot and short(lot) for lot in lots.dictionary.to_pylist()]
            cells = pa.array(names, pa.string()).take(lots.indices)
            columns[n] = replace(column, cells=pa.chunked_array([cells]))
    return replace(table, columns=columns, lot=table.lot and short(table.lot))
