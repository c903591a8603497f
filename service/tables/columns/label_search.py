"""Which column is the label."""

from collections.abc import Collection, Sequence
from enum import IntEnum, auto

import numpy as np
import pyarrow as pa

from service.errors import InputError
from service.tables.cells import is_number, label_value
from service.tables.columns.labels import Label
from service.tables.columns.roles import with_names
from service.tables.names import Role, key, role_of, speaks_of_failure, words
from service.tables.table import Column, Table
from service.text import listed


class _Sign(IntEnum):
    """What makes a column look like the label, surest first."""

    its_name = auto()
    pass_and_fail = auto()
    one_verdict_for_all = auto()
    bins = auto()
    part_of_its_name = auto()
    last_column = auto()
    ones_and_zeros = auto()


def labelled(
    table: Table, label: str | None, accept: str | None, tests: Sequence[str]
) -> tuple[Table, Label | None]:
    """The table, with names for its columns if it had none, and its label."""
    if table.headed:
        if label is not None:
            return table, Label(table, table.column(label))
        named = {table.find(test) for test in tests if role_of(test) is not Role.label}
        return table, _likeliest(table, accept, named)
    if label is not None and key(label) != "label":
        column = table.column(f"column {label}" if label.isdigit() else label)
    else:
        found = _likeliest(table, accept, ())
        if found is None:
            return with_names(table, None, len(tests)), None
        column = found.column
    table = with_names(table, column, len(tests))
    return table, Label(table, table.column("label"))


def _likeliest(table: Table, accept: str | None, tests: Collection[Column | None]) -> Label | None:
    labels = [Label(table, column) for column in table.columns if column not in tests]
    ranks = {
        label: (sign > _Sign.bins, accept is not None and not label.has(accept), sign)
        for label in labels
        if (sign := _sign(label, accept))
    }
    if not ranks:
        return None
    best = min(ranks.values())
    first, *rivals = (label for label, rank in ranks.items() if rank == best)
    if rivals and not _agree([first, *rivals], accept):
        names = listed(label.column.name for label in (first, *rivals))
        bins = " and its good bin with --accept VALUE" if first.is_bin and not accept else ""
        raise InputError(
            f"{table.origin} has several columns that could be the label ({names}); "
            f"name one with --label COLUMN{bins}"
        )
    return first


def _sign(label: Label, accept: str | None) -> _Sign | None:
    table, column = label.table, label.column
    role = role_of(column.name)
    if key(column.name) == "y" and not table.find("x"):
        role = None  # a statistician's label, not a die's coordinate
    measured = role is None and (column.spec.unit or column.name[0].isdigit())
    if role not in (Role.label, Role.bin, None) or measured:
        return None
    most = 200 if role or column is table.columns[-1] else 12
    if not _has_few_values(column, most) or label.has_too_many_values or not label.values:
        return None
    if role is Role.label or label.meanings <= {"pass", "fail"}:
        if len(label.meanings) == 1:
            return _Sign.one_verdict_for_all
        return _Sign.its_name if role is Role.label else _Sign.pass_and_fail
    if role is Role.bin:
        return _Sign.bins
    if label.meanings > {"pass", "fail"}:
        return _Sign.pass_and_fail
    two_valued = len(label.meanings) == 2
    if two_valued and _hints_at_a_label(column.name):
        return _Sign.part_of_its_name
    if column is table.columns[-1]:
        flags = label.meanings <= {"true", "false"}
        if two_valued or flags or (accept is not None and label.has(accept)):
            return _Sign.last_column
    return _Sign.ones_and_zeros if label.meanings == {"true", "false"} else None


def _hints_at_a_label(name: str) -> bool:
    return speaks_of_failure(name) or any(role_of(word) is Role.label for word in words(name))


def _has_few_values(column: Column, most: int) -> bool:
    """Whether its first chips have only a few different words or whole numbers."""
    first = column.cells[:5_000]
    if pa.types.is_dictionary(first.type):
        first = first.cast(pa.string())
    first = first.unique().drop_null()
    if len(first) > most:
        return False
    values = map(label_value, first.cast(pa.string()).to_pylist())
    return not any(is_number(value) and not value.lstrip("-").isdigit() for value in values)


def _agree(labels: Sequence[Label], accept: str | None) -> bool:
    try:
        first, *others = (label.read(accept) for label in labels)
    except InputError:
        return False
    return all(np.array_equal(first.good, other.good) for other in others)
