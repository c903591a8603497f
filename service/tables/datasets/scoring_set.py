"""Tables to chips for a model to decide."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from service.errors import InputError
from service.model.arrays import Floats
from service.model.limits import Fault, Limits
from service.store.artifact import Profile, Training
from service.tables.chips import Outcomes, ScoringChips
from service.tables.columns import MatchedColumn, identity_of, joined_labels, side_by_side
from service.tables.datasets.join import join
from service.tables.datasets.scoring_labels import labelled
from service.tables.names import key
from service.tables.table import Column, Table
from service.tables.units import same_unit
from service.text import listed


def scoring_set(
    tables: Sequence[Table],
    profiles: Sequence[Profile],
    required: Collection[str],
    *,
    label: str | None,
    accept: str | None,
    trained_on: Training | None,
    outcomes: Outcomes | None,
) -> ScoringChips:
    notes = [note for table in tables for note in table.notes]
    tests = [profile.name for profile in profiles]
    read = [
        labelled(_with_empty_rows(table, tests), tests, label, accept, trained_on, outcomes, notes)
        for table in filter(len, tables)
    ]
    tables = [table for table, _, _ in read]
    found = {table: _tests_in(table, profiles) for table in tables}
    columns = [
        MatchedColumn(tables, {table: own[test] for table, own in found.items() if test in own})
        for test in tests
    ]
    scores = side_by_side(columns)
    starts = np.cumsum([0, *map(len, tables)])
    for table, start in zip(tables, starts, strict=False):
        absent = [test for test, c in zip(tests, columns, strict=True) if table not in c.parts]
        if absent:
            _check_absent(table, scores[start : start + len(table)], absent, profiles, required)
            notes.append(f"{table.origin} has no column for {listed(absent)}.")

    taken = {column for _, column, _ in read if column}
    taken.update(part for column in columns for part in column.parts.values())
    labels = joined_labels([labels for _, _, labels in read])
    if outcomes:
        joined = join(tables, taken, labels, outcomes)
        labels = joined.labels
        notes += joined.notes
    identity = identity_of(tables, taken)
    ids = _ids(identity.get("chip_id"), starts.tolist())
    return ScoringChips(
        ids, scores, labels if (labels.good | labels.bad).any() else None, notes, identity
    )


def _with_empty_rows(table: Table, tests: Sequence[str]) -> Table:
    """Where rows hold only scores, an empty one is an unmeasured chip, and counts in the order."""
    if not table.empty_rows or table.short_rows or len(table.columns) != len(tests):
        return table
    lines = np.concatenate([table.lines, table.empty_rows])
    order = np.argsort(lines)
    chips = pa.array(order, mask=order >= len(table))
    columns = [replace(column, cells=column.cells.take(chips)) for column in table.columns]
    return replace(table, columns=columns, lines=lines[order], empty_rows=())


def _tests_in(table: Table, profiles: Sequence[Profile]) -> dict[str, Column]:
    """By name. But a test program may be renumbered, so a text that is unique goes first."""
    titles = Counter(key(test.title) for test in profiles if test.title)
    named = {test.name: table.find(test.name, test.title) for test in profiles}
    moved = {}
    for test in profiles:
        own = named[test.name]
        in_place = own is not None and own.spec.title in (None, "", test.title)
        if test.title and titles[key(test.title)] == 1 and not in_place:
            with suppress(InputError):  # several columns have that text
                moved[test.name] = table.find(test.title)
    claimed = set(moved.values())
    found = {}
    for test in profiles:
        own = named[test.name]
        if column := moved.get(test.name) or (None if own in claimed else own):
            if test.unit and column.spec.unit and not same_unit(test.unit, column.spec.unit):
                raise InputError(
                    f"{table.origin} gives {test.name} in {column.spec.unit}, but the model learnt "
                    f"it in {test.unit}; convert the column to {test.unit}"
                )
            found[test.name] = column
    return found


def _check_absent(
    table: Table,
    scores: Floats,
    absent: Sequence[str],
    profiles: Sequence[Profile],
    required: Collection[str],
) -> None:
    """A required test may be absent only if every chip is rejected for a score that it has."""
    needed = [test for test in absent if test in required]
    if not needed and len(absent) < len(profiles):
        return
    tests = np.array([profile.name for profile in profiles])
    limits = replace(
        Limits.unlimited(tests.tolist()),
        required=np.isin(tests, list(required)),
        low=np.array([-np.inf if p.low_limit is None else p.low_limit for p in profiles]),
        high=np.array([np.inf if p.high_limit is None else p.high_limit for p in profiles]),
    )
    _, faults, _ = limits.first_faults(
        scores, np.broadcast_to(np.isin(tests, absent), scores.shape)
    )
    if (faults == Fault.beyond_limit).any() and (faults < Fault.absent).all() and needed:
        return
    names = listed(column.name for column in table.columns)
    raise InputError(
        f"{table.origin} has no column for {listed(needed or absent)}, which the model needs; "
        + (f"its columns are {names}" if table.headed else "add a header line that names them")
    )


def _ids(own: pa.ChunkedArray | None, starts: list[int]) -> list[str]:
    """The chips' own ids or, in a table that has none, their positions."""
    ids: list[str] = []
    for start, stop in pairwise(starts):
        if own is None or own[start:stop].null_count == stop - start:
            ids += map(str, range(start + 1, stop + 1))
        else:
            ids += own[start:stop].fill_null("").to_pylist()
    return ids
