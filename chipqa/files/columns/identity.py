"""Which columns say which chip a row is, and its bins."""

import re
from collections.abc import Collection, Mapping

from chipqa.core.errors import InputError
from chipqa.core.identity import Coded, Identity
from chipqa.core.verdicts import names_a_bin
from chipqa.files.cells import label_value, meaning
from chipqa.files.columns.patterns import SAMPLE_CHIPS
from chipqa.files.columns.places import coordinates, with_places
from chipqa.files.ids import as_ids, coded
from chipqa.files.names import chip_id_rank, identity_field, key, words
from chipqa.files.table import Column, Table

Fields = Mapping[str, Column]  # by the fields of an `Identity`

_FEW_ROWS = 10


def identity_columns(
    table: Table, taken: Collection[Column] = (), id_name: str | None = None
) -> dict[str, Column]:
    """The identity's columns, among those not `taken`. One called `id_name` is the chip's id.

    The places must have their roles already.
    """
    free = [column for column in table.columns if column not in taken]
    found = {"chip_id": column} if (column := _id_column(free, id_name)) else {}
    for column in sorted(free, key=lambda column: column.role is None):
        field = column.role or identity_field(column.name)
        if field in ("lot", "wafer", "site", "retest") and field not in found and _has_ids(column):
            found[field] = column
    places = {column.role: column for column in free if column.role in ("x", "y")}
    return found | places if len(places) == 2 else found


def identity_of(table: Table, columns: Fields) -> Identity:
    fields = {
        field: coordinates(table, column) if field in ("x", "y") else coded(column.cells)
        for field, column in columns.items()
    }
    for field, stated in (("lot", table.lot), ("wafer", table.wafer), ("datalog", table.datalog)):
        if stated and field not in fields:
            fields[field] = Coded.repeated(stated, len(table))
    if "retest" in fields:
        marks = fields.pop("retest").map(_retest_mark)
        if not marks.given.all():  # else it counts the first test too
            fields["retest"] = marks
    return Identity(len(table), fields)


def identity_in(table: Table, *, needs_places: bool = True) -> Identity:
    """The identity of a table whose other columns are of no interest."""
    try:
        table = with_places(table)
    except InputError:  # it has several pairs
        if needs_places:
            raise
    return identity_of(table, identity_columns(table))


def bin_columns(table: Table, label: Column | None, usual: str | None) -> dict[str, Column]:
    """The `soft` bin's column, and as `bin` the label, or else the `usual` or the hard bin's."""
    bins = list(filter(is_bin, table.columns))
    soft = [c for c in bins if re.match("soft|sw|sb|s$", words(c.name)[0])]
    bins.sort(key=lambda column: (key(column.name) != key(usual or ""), column in soft))
    if label and names_a_bin(label.name):
        bins.insert(0, label)
    return {kind: found[0] for kind, found in (("bin", bins), ("soft", soft)) if found}


def is_bin(column: Column) -> bool:
    if column.role not in (None, "label"):
        return column.role == "bin"
    return not column.is_stdf_test and names_a_bin(column.name)


def _id_column(columns: Collection[Column], name: str | None) -> Column | None:
    """The column that most surely names each chip, or else the one of this name."""
    if stated := next((column for column in columns if column.role == "chip_id"), None):
        return stated
    ranks = {
        column: -1 if name and key(column.name) == key(name) else rank
        for column in columns
        if (rank := chip_id_rank(column.name)) is not None and not column.role
    }
    firsts = {column: as_ids(column.cells[:SAMPLE_CHIPS]) for column in ranks}
    counts = {column: len(first.unique()) for column, first in firsts.items()}
    serials = max((counts[c] for c in ranks if {"serial", "sn"} & set(words(c.name))), default=0)
    for column in sorted(ranks, key=ranks.__getitem__):
        # The same for all, an id names the product, unless a few rows are all about one chip.
        # So does a `Part Number` that repeats beside serial numbers.
        rows, parts = len(firsts[column]), words(column.name)
        is_plain = rows < _FEW_ROWS and parts[-1] in ("id", "serial", "sn")
        varies = ranks[column] <= 0 or is_plain or counts[column] >= min(2, rows)
        if varies and not (parts[0] == "part" and counts[column] < serials) and _has_ids(column):
            return column
    return None


def _has_ids(column: Column) -> bool:
    parts = column.cells[:SAMPLE_CHIPS], column.cells
    return any(as_ids(cells).null_count < len(cells) for cells in parts)


def _retest_mark(cell: str) -> str | None:
    """A cell's mark of a retest: `id`, `place` or None. The STDF reader writes the first two."""
    value = label_value(cell)
    is_marked = meaning(value) == "true" or value in ("id", "r", "rt", "retest")
    return value if value == "place" else "id" if is_marked or value.strip("0").isdigit() else None
