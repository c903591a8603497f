"""Tables of later verdicts to outcomes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from service.errors import InputError
from service.model.arrays import Flags
from service.tables.chips import Identity, Labels, OutcomeFile, Outcomes, TestSpec
from service.tables.columns import (
    Label,
    as_ids,
    check_ones,
    find_label,
    id_column,
    identity_of,
    joined_labels,
    label_of_list,
)
from service.tables.datasets.short_rows import check_short_rows
from service.tables.names import chip_id_rank, identity_field, key, words
from service.tables.table import Column, Table, is_unnamed, unnamed
from service.text import counted, listed


def outcome_set(tables: Sequence[Table], file: OutcomeFile) -> Outcomes:
    notes = [note for table in tables for note in table.notes]
    tables = [_with_id(_without_false_header(table)) for table in filter(len, tables)]
    try:
        found = [_label(table, file) for table in tables]
        labels = _read(tables, found, file, notes)
    except InputError as error:
        # The rules are those of any label, but this file has options of its own.
        message = re.sub("--(label|accept)", r"--outcome-\1", str(error))
        if file.unlisted_good and message.endswith("--outcome-accept VALUE"):
            message += ", or remove that column if every listed chip is bad"
        raise InputError(message) from None

    taken = {each.column for each in found if each}
    taken |= {column for table in tables for column in _product_numbers(table)}
    identity = identity_of(tables, taken)
    kept = labels.good | labels.bad
    _check_identity(tables, identity, kept)
    if blank := int(np.count_nonzero(~kept)):
        if file.unlisted_good:
            raise InputError(
                f"{tables[0].origin} lists {counted(blank, 'chip')} with no {labels.column}, which "
                "--unlisted would make good; give each a verdict, or remove its row"
            )
        notes.append(f"Skipped {counted(blank, 'row')} of {tables[0].origin} with no verdict.")
    named_by, stage = id_column(tables[0], taken), _stage(tables)
    return Outcomes(
        identity={name: values.filter(kept) for name, values in identity.items()},
        good=labels.good[kept],
        stage=None if stage is None else stage.filter(kept),
        label=labels.column,
        accept=labels.accept,
        id_name=named_by.name if named_by else None,
        unlisted_good=file.unlisted_good,
        notes=notes,
    )


def _without_false_header(table: Table) -> Table:
    """Where every cell is text, the first row passes for a header, though it is `SN0007,fail`."""
    names = [column.name for column in table.columns]
    identified = any(chip_id_rank(name) is not None or identity_field(name) for name in names)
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
    if table.headed:
        return table
    first, *others = table.columns
    return replace(
        table, columns=[replace(first, spec=replace(first.spec, name="chip_id")), *others]
    )


def _label(table: Table, file: OutcomeFile) -> Label | None:
    if file.unlisted_good and (file.label, file.accept) == (None, None):
        return label_of_list(table)
    if found := find_label(table, file.label, file.accept, ["stage"]):
        return found
    raise InputError(
        f"no column of {table.origin} says which chips were good; name it with --label COLUMN or, "
        "if the file lists only bad chips, add --unlisted good. Its columns are "
        f"{listed(column.name for column in table.columns)}"
    )


def _read(
    tables: Sequence[Table], found: Sequence[Label | None], file: OutcomeFile, notes: list[str]
) -> Labels:
    parts = []
    for table, label in zip(tables, found, strict=True):
        if label:
            parts.append(label.read(file.accept))
        else:
            parts.append(Labels("", "", np.zeros(len(table), bool), np.ones(len(table), bool)))
            notes.append(f"Every chip that {table.origin} lists counts as bad.")
        check_short_rows(table, parts[-1])
    labels, columns = joined_labels(parts), [label for label in found if label]
    if file.accept is None:
        check_ones(columns, labels)
    elif not (labels.good.any() or file.unlisted_good) and len(columns[0].values) > 1:
        raise InputError(
            f"no chip of {tables[0].origin} is good: {labels.column!r} holds "
            f"{listed(map(repr, columns[0].values))}, and {labels.accept!r} means good; "
            "check --label and --accept"
        )
    return labels


def _check_identity(tables: Sequence[Table], identity: Identity, kept: Flags) -> None:
    if not identity.keys() & {"chip_id", "x"}:
        raise InputError(
            f"{tables[0].origin} does not say which chip each row is; it needs a header with "
            f"chip_id, or x and y. Its columns are {listed(c.name for c in tables[0].columns)}"
        )
    has = {name: np.asarray(values.is_valid()) for name, values in identity.items()}
    nameless = kept & ~(has.get("chip_id", np.False_) | (has.get("x", False) & has.get("y", False)))
    for table in tables:
        if nameless[: len(table)].any():
            raise InputError(
                f"{table.origin}, {table.line_word} {table.lines[nameless.argmax()]} has a verdict "
                "but no chip_id, nor x and y; mend or remove that row"
            )
        nameless = nameless[len(table) :]


def _stage(tables: Sequence[Table]) -> pa.ChunkedArray | None:
    chunks: list[pa.Array] = []
    for table in tables:
        column = next((c for c in table.columns if key(c.name) in ("stage", "test stage")), None)
        chunks += as_ids(column.cells).chunks if column else [pa.nulls(len(table), pa.string())]
    stage = pa.chunked_array(chunks, pa.string())
    return stage if stage.null_count < len(stage) else None
