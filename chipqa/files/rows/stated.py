"""What a layout states of any table, whatever its format: roles, words, lot, wafer and step."""

import re
from dataclasses import replace

import pyarrow as pa

from chipqa.core.specs import OPEN
from chipqa.core.steps import DEGREES, common_names, has_temperature, step_name
from chipqa.files.cells import is_number
from chipqa.files.ids import coded
from chipqa.files.layout import Layout
from chipqa.files.names import identity_field, key, role_of
from chipqa.files.numbers import with_words
from chipqa.files.table import Column, Table, layout_error


def as_stated(table: Table, layout: Layout) -> Table:
    roles, columns = _stated_roles(table, layout), []
    for column in table.columns:
        role = roles.get(column)
        if role == "test" or not (role or role_of(column.name)):
            column = with_words(table, column, layout.words.missing, layout.words.over_range)
        columns.append(replace(column, role=role) if role else column)
    table = replace(table, columns=columns, datalog=layout.wafer.over(table.datalog))
    table = at_its_temperature(table, layout)
    return with_short_lots(table, layout.lot.pattern) if layout.lot.pattern else table


def at_its_temperature(table: Table, layout: Layout) -> Table:
    """A column of temperatures such as `25C` names the step. Plain numbers may be a test's."""
    roles = {key(name): role for name, role in (layout.found.columns | layout.columns).items()}
    named = (
        column
        for column in table.columns
        if roles.get(key(column.name), column.spec.bounds == OPEN and identity_field(column.name))
        == "temperature"
    )
    if (column := next(named, None)) is None:
        return table
    written = coded(column.cells)
    steps = written.map(lambda degrees: step_name(None, degrees))
    steps = steps.map(common_names(steps.values).get)
    table = replace(table, temperatures=steps) if len(steps.values) > 1 else table
    has_degrees = any(DEGREES.fullmatch(cell) and not is_number(cell) for cell in written.values)
    if not (has_degrees or key(column.name) in roles):
        return table
    if len(steps.values) == 1 and not has_temperature(step := table.datalog.step):
        table = table.at_step(f"{step or ''} {steps.values[0]}".strip())
    return table.with_columns({column: replace(column, role="temperature")})


def _stated_roles(table: Table, layout: Layout) -> dict[Column, str]:
    """A file may lack a test or its label, but not what says which chip a row is."""
    roles: dict[Column, str] = {}
    for name, role in layout.columns.items():
        if column := table.find(name):
            roles[column] = role
        elif table.is_text and role not in ("test", "label", "temperature", "ignore"):
            raise layout_error(
                f"{table.origin}: the layout does not fit: there is no column {name!r} for its "
                f"`{role}`"
            )
    return roles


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
