"""Tables of later verdicts to chips that have a label and no tests."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from chipqa.core.chips import Chips, Reading
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Coded, Identity
from chipqa.core.same_chip import has_place, is_running_number
from chipqa.core.specs import TestSpec
from chipqa.core.text import counted, listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.columns import (
    Label,
    Roles,
    check_ones,
    coded,
    find_label,
    id_column,
    identity_of,
    label_of_list,
    match_columns,
    stated_ranges,
)
from chipqa.files.names import chip_id_rank, identity_field, key, words
from chipqa.files.table import Column, Table, is_unnamed, layout_error, unnamed


def outcome_set(
    tables: Sequence[Table], label: str | None, accept: str | None, returns: bool
) -> Chips:
    """The rows that give a verdict. Each has a `chip_id`, or `x` and `y`."""
    notes = [note for table in tables for note in table.notes]
    tables = [_with_id(_without_false_header(table)) for table in filter(len, tables)]
    try:
        found = [_label(table, label, accept, returns) for table in tables]
        verdicts = _read(tables, found, accept, returns, notes)
    except InputError as error:
        if returns and str(error).endswith(parameter("accept", "VALUE")):
            raise InputError(
                f"{error}, or remove that column if every listed chip is bad"
            ) from None
        raise

    taken = {each.column for each in found if each}
    taken |= {column for table in tables for column in _product_numbers(table)}
    are_datalogs = [_has_tests(table, taken) for table in tables]
    datalogs = [
        replace(table.datalog, has_own_numbers=is_datalog and _counts_from_one(table, taken))
        for table, is_datalog in zip(tables, are_datalogs, strict=True)
    ]
    stages = Coded.joined([coded(table, _stage(table)) for table in tables])
    identity = identity_of(tables, taken, datalogs).with_fields(stage=stages)
    _check_identity(tables, identity, verdicts)
    if blank := int(np.count_nonzero(~verdicts.given)):
        if returns:
            raise InputError(
                f"{tables[0].origin} lists {counted(blank, 'chip')} with no {verdicts.column}, "
                f"which {parameter('unlisted')} would make good; give each a verdict, or remove "
                "its row"
            )
        notes.append(f"Skipped {counted(blank, 'row')} of {tables[0].origin} with no verdict.")
    named_by = id_column(tables[0], taken)
    reading = Reading(notes=notes, id_column=named_by.name if named_by else None)
    scores = np.empty((len(identity), 0))
    rows = Chips.of([], scores, identity=identity, label=verdicts, reading=reading)
    # In a mere list, a pass after a failure may be another stage's, or a mistake.
    is_retestable = all(are_datalogs) and "stage" not in identity
    rows = rows.last_results() if is_retestable else rows
    return rows.take(rows.label.given)


def _has_tests(table: Table, taken: Collection[Column]) -> bool:
    """Whether it is a tester's datalog, and not only a list of chips and verdicts."""
    columns = match_columns([table], taken)
    roles = Roles([table], columns, Verdicts.unknown(len(table)))
    measured = (c for c in columns if c.is_readable and (stated_ranges(c) or c.starts_fractional))
    return table.is_stdf or any(not roles.why_not(c, False) for c in measured)


def _counts_from_one(table: Table, taken: Collection[Column]) -> bool:
    ids = coded(table, id_column(table, taken)).canonical.values
    return bool({"0", "1"}.intersection(ids)) and all(map(is_running_number, ids))


def _without_false_header(table: Table) -> Table:
    """Where every cell is text, the first row passes for a header, though it is `SN0007,fail`."""
    names = [column.name for column in table.columns]
    identified = any(chip_id_rank(name) is not None or identity_field(name) for name in names)
    identified = identified or any(column.role for column in table.columns)
    if identified or not (table.headed and re.search(r"\d", names[0])) or is_unnamed(names[0]):
        return table
    columns = []
    for n, column in enumerate(table.columns):
        first = pa.array([None if is_unnamed(column.name) else column.name], pa.string())
        cells = pa.chunked_array([first, *column.cells.cast(pa.string()).chunks])
        columns.append(Column(TestSpec(unnamed(n)), cells))
    lines = np.append(table.lines[0] - 1, table.lines)
    short_rows = {chip + 1: cells for chip, cells in table.short_rows.items()}
    return replace(table, columns=columns, lines=lines, headed=False, short_rows=short_rows)


def _product_numbers(table: Table) -> Iterator[Column]:
    """Beside serial numbers, a `Part Number` that repeats is the product's."""
    ids = {c: len(c.cells.unique()) for c in table.columns if chip_id_rank(c.name) is not None}
    serials = [count for c, count in ids.items() if {"serial", "sn"} & set(words(c.name))]
    for column, count in ids.items():
        if words(column.name)[0] == "part" and count < max(serials, default=0):
            yield column


def _with_id(table: Table) -> Table:
    """Without a header, the chip's id comes first."""
    if table.headed or any(column.role for column in table.columns):
        return table
    first, *others = table.columns
    return replace(
        table, columns=[replace(first, spec=replace(first.spec, name="chip_id")), *others]
    )


def _label(table: Table, label: str | None, accept: str | None, returns: bool) -> Label | None:
    if returns and (label, accept) == (None, None):
        return label_of_list(table)
    if found := find_label(table, label, accept, ["stage"]):
        return found
    raise InputError(
        f"no column of {table.origin} says which chips were good; name it with "
        f"{parameter('label', 'COLUMN')} or, if the file lists only bad chips, add "
        f"{parameter('unlisted', 'good')}. Its columns are "
        f"{listed(column.name for column in table.columns)}"
    )


def _read(
    tables: Sequence[Table],
    found: Sequence[Label | None],
    accept: str | None,
    returns: bool,
    notes: list[str],
) -> Verdicts:
    parts = []
    for table, label in zip(tables, found, strict=True):
        if label:
            parts.append(label.read(accept))
        else:
            parts.append(Verdicts(np.zeros(len(table), bool), np.ones(len(table), bool)))
            notes.append(f"Every chip that {table.origin} lists counts as bad.")
        table.check_short_rows(parts[-1])
    labels, columns = Verdicts.joined(parts), [label for label in found if label]
    if accept is None:
        check_ones(columns, labels)
    elif not (labels.good.any() or returns) and len(columns[0].values) > 1:
        raise InputError(
            f"no chip of {tables[0].origin} is good: {labels.column!r} holds "
            f"{listed(map(repr, columns[0].values))}, and {labels.accept!r} means good; "
            f"check {parameter('label')} and {parameter('accept')}"
        )
    return labels


def _check_identity(tables: Sequence[Table], identity: Identity, verdicts: Verdicts) -> None:
    if "chip_id" not in identity and "x" not in identity:
        raise layout_error(
            f"{tables[0].origin} does not say which chip each row is; it needs a header with "
            f"chip_id, or x and y. Its columns are {listed(c.name for c in tables[0].columns)}"
        )
    placed = has_place(identity, verdicts.bad)
    for code, datalog in enumerate(identity["datalog"].values):
        if datalog.has_own_numbers and not placed[identity.codes("datalog") == code].any():
            raise InputError(
                f"{datalog.name} is a datalog with tests of its own, and its tester numbered the "
                "parts from 1, so those numbers are not the chips' earlier ones; give a file with "
                "their serial numbers, or their lot, wafer, x and y. If the numbers are the same, "
                "give a list of only the ids and verdicts"
            )
    is_named = identity["chip_id"].given | (identity["x"].given & identity["y"].given)
    nameless = verdicts.given & ~is_named
    for table in tables:
        if nameless[: len(table)].any():
            raise InputError(
                f"{table.origin}, {table.line_word} {table.lines[nameless.argmax()]} has a verdict "
                "but no chip_id, nor x and y; mend or remove that row"
            )
        nameless = nameless[len(table) :]


def _stage(table: Table) -> Column | None:
    return next((c for c in table.columns if key(c.name) in ("stage", "test stage")), None)
