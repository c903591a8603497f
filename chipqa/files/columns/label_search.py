"""Which column is the label."""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum, auto

import numpy as np
import pyarrow as pa

from chipqa.core.errors import InputError, parameter
from chipqa.core.text import listed
from chipqa.files.cells import is_number, label_value
from chipqa.files.columns.labels import Label
from chipqa.files.columns.patterns import own_columns
from chipqa.files.names import (
    VERDICT_ROLES,
    Role,
    key,
    role_of,
    speaks_of_failure,
    speaks_of_success,
    words,
)
from chipqa.files.table import SEE_INSPECT, Column, Table, layout_error


class _Sign(IntEnum):
    """What makes a column look like the label, surest first."""

    its_name = auto()
    pass_and_fail = auto()
    one_verdict_for_all = auto()
    bins = auto()
    part_of_its_name = auto()
    last_column = auto()
    ones_and_zeros = auto()


def find_label(
    table: Table, name: str | None, accept: str | None, tests: Iterable[str] = ()
) -> Label | None:
    """The column of this name or position, or else the likeliest that is none of the tests."""
    if name is not None and (table.headed or key(name) != "label"):
        by_position = not table.headed and name.isdigit()
        return Label(table, table.column(f"column {name}" if by_position else name))
    if stated := next((column for column in table.columns if column.role == "label"), None):
        return Label(table, stated)
    named = {table.find(test) for test in tests if role_of(test) is not Role.label}
    return _likeliest(table, accept, named | own_columns(table))


def no_label(table: Table) -> str:
    return (
        f"no column of {table.origin} says which chips were good; add one, or name it with "
        f"{parameter('label', 'COLUMN')}. Its columns are "
        f"{listed(column.name for column in table.columns)}{SEE_INSPECT}"
    )


def label_of_list(table: Table) -> Label | None:
    """The label of what may be only a list of returns, if it could call any chip good."""
    label = find_label(table, None, None) if len(table.columns) > 1 else None
    if label is None or "pass" in label.meanings:
        return label
    name = label.column.name
    if len(label.meanings) == 1:
        # With gaps, it may list every chip and mark the bad ones.
        marks = _hints_at_a_label(name) and label.has_gaps
        return label if marks or speaks_of_success(name) else None
    if role_of(name) in VERDICT_ROLES and not speaks_of_failure(name):
        return label
    if "false" not in label.meanings:
        return None
    if _hints_at_a_label(name):
        return label
    raise InputError(
        f"column {name!r} of {table.origin} could be a verdict; name it with "
        f"{parameter('label', 'COLUMN')}, or remove it if every listed chip is bad"
    )


def _likeliest(
    table: Table, accept: str | None, skipped: Collection[Column | None]
) -> Label | None:
    labels = [Label(table, column) for column in table.columns if column not in skipped]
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
        bins = (
            f" and its good bin with {parameter('accept', 'VALUE')}"
            if first.is_bin and not accept
            else ""
        )
        raise layout_error(
            f"{table.origin} has several columns that could be the label ({names}); "
            f"name one with {parameter('label', 'COLUMN')}{bins}"
        )
    return first


def _sign(label: Label, accept: str | None) -> _Sign | None:
    table, column = label.table, label.column
    if column.role not in (None, "bin"):
        return None
    role = Role.bin if column.role else role_of(column.name)
    if key(column.name) == "y" and not table.find("x"):
        role = None  # a statistician's label, not a die's coordinate
    measured = role is None and (
        column.spec.unit or column.is_stdf_test or column.name[0].isdigit()
    )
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
    if column.spec.low_limit is not None and column.spec.low_limit == column.spec.high_limit != 0:
        return None  # a pass/fail test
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
    if pa.types.is_floating(first.type) and (first[0].as_py() or 0) % 1 > 0:
        return False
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
