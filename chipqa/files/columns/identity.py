"""Which columns say which chip a row is."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chipqa.core.errors import InputError
from chipqa.core.identity import NONE, Coded, Datalog, Identity
from chipqa.files.cells import PADDING, label_value, meaning
from chipqa.files.columns.patterns import SAMPLE_CHIPS, is_whole
from chipqa.files.names import chip_id_rank, identity_field, key, words
from chipqa.files.numbers import numbers
from chipqa.files.table import Column, Table, layout_error

_FIELDS = ("lot", "wafer", "x", "y", "site", "retest")
_FEW_ROWS = 10
_LARGEST_COORDINATE = 2**31 - 1


def identity_of(
    tables: Sequence[Table],
    taken: Collection[Column],
    datalogs: Sequence[Datalog],
    id_name: str | None = None,
) -> Identity:
    """From the columns not `taken` as tests or labels. One called `id_name` is the chip's id."""
    parts = []
    for table, datalog in zip(tables, datalogs, strict=True):
        fields = _fields(table, taken, id_name) | {"datalog": Coded.repeated(datalog, len(table))}
        parts.append(Identity(len(table), fields))
    return Identity.joined(parts)


def coded(table: Table, column: Column | None) -> Coded:
    """Its cells as ids."""
    return Coded.repeated(None, len(table)) if column is None else _coded(as_ids(column.cells))


def _coded(cells: pa.ChunkedArray) -> Coded:
    encoded = cells.combine_chunks().dictionary_encode()
    values = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
    return Coded(values, np.asarray(encoded.indices.fill_null(NONE), np.intp))


def id_column(table: Table, taken: Collection[Column], name: str | None = None) -> Column | None:
    """The column that most surely names each chip, or else the one of this name."""
    if stated := next((column for column in table.columns if column.role == "chip_id"), None):
        return stated
    ranks = {
        column: -1 if name and key(column.name) == key(name) else rank
        for column in table.columns
        if (rank := chip_id_rank(column.name)) is not None and not (column in taken or column.role)
    }
    for column in sorted(ranks, key=ranks.__getitem__):
        first = as_ids(column.cells[:SAMPLE_CHIPS])
        # The same for all, an id names the product, unless a few rows are all about one chip.
        plain = len(first) < _FEW_ROWS and words(column.name)[-1] in ("id", "serial", "sn")
        varies = ranks[column] <= 0 or plain or len(first.unique()) >= min(2, len(first))
        if varies and (first.null_count < len(first) or _has_any(as_ids(column.cells))):
            return column
    return None


def as_ids(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without its padding, and null for none."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.int64())  # or a long one would be written with an exponent
    text = pc.utf8_trim(cells.cast(pa.string()), PADDING)
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text


def identity_columns(
    table: Table, taken: Collection[Column], id_name: str | None = None
) -> dict[str, tuple[Column, pa.ChunkedArray]]:
    """By field, its column and that column's values."""
    found = {}
    if column := id_column(table, taken, id_name):
        found["chip_id"] = column, as_ids(column.cells)
    for column in sorted(table.columns, key=lambda column: column.role is None):
        name = column.role or identity_field(column.name)
        if name in _FIELDS and name not in found and column not in taken:
            values = _coordinates(table, column) if name in ("x", "y") else as_ids(column.cells)
            if values is not None and _has_any(values):
                found[name] = column, values
    if ("x" in found) != ("y" in found):
        found.pop("x" if "x" in found else "y")
    return found


def _fields(table: Table, taken: Collection[Column], id_name: str | None) -> dict[str, Coded]:
    fields = {n: _coded(cells) for n, (_, cells) in identity_columns(table, taken, id_name).items()}
    for name, stated in (("lot", table.lot), ("wafer", table.wafer)):
        if stated and name not in fields:
            fields[name] = Coded.repeated(stated, len(table))
    if "retest" in fields:
        marks = fields.pop("retest").map(_retest_mark)
        if not marks.given.all():  # else it counts the first test too
            fields["retest"] = marks
    return fields


def _retest_mark(cell: str) -> str | None:
    """As `Identity` has it. The STDF reader writes `id` and `place` itself."""
    value = label_value(cell)
    is_marked = meaning(value) == "true" or value in ("id", "r", "rt", "retest")
    return value if value == "place" else "id" if is_marked or value.strip("0").isdigit() else None


def _coordinates(table: Table, column: Column) -> pa.ChunkedArray | None:
    """None unless they are whole numbers."""
    try:
        values = numbers(table, column)
    except InputError:
        values = None
    if values is None or not is_whole(values) or (np.abs(values) > _LARGEST_COORDINATE).any():
        if column.role:
            raise layout_error(
                f"{table.origin}: the layout does not fit: column {column.name!r}, its "
                f"`{column.role}`, does not hold whole numbers"
            )
        return None
    return pa.chunked_array([pa.array(values, from_pandas=True).cast(pa.int64())])


def _has_any(values: pa.ChunkedArray) -> bool:
    return bool(values.null_count < len(values))
