"""Tables to one set of training chips."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from service.errors import InputError
from service.model.arrays import Flags, Floats
from service.tables.cells import meaning
from service.tables.chips import Labels, LeftOut, Outcomes, TrainingChips, has_any_score
from service.tables.columns import (
    Label,
    check_ones,
    find_label,
    identity_of,
    joined_labels,
    no_labels,
    out_of_spec,
    with_names,
)
from service.tables.datasets.chosen_tests import choose_tests
from service.tables.datasets.given_limits import GivenLimits
from service.tables.datasets.join import join
from service.tables.datasets.short_rows import check_short_rows
from service.tables.names import key
from service.tables.numbers import side_by_side
from service.tables.table import Table
from service.text import counted, listed


def training_set(
    tables: list[Table],
    *,
    label: str | None,
    accept: str | None,
    tests: Sequence[str],
    exclude: Sequence[str],
    limits: Sequence[GivenLimits],
    outcomes: Outcomes | None,
) -> TrainingChips:
    """It empties `tables`, so that their memory is free before the scores are put side by side."""
    chips, columns, labelled, no_outcome = _by_column(
        tables, label, accept, tests, exclude, limits, outcomes
    )
    tables.clear()
    scores = side_by_side(columns)
    columns.clear()
    measured = has_any_score(scores)
    kept = labelled & measured
    if not (kept & chips.good).any():
        raise InputError("no good chip has any score; check --label and --accept")
    if count := int(np.count_nonzero(no_outcome & measured)):
        chips.left_out.append(LeftOut("no outcome", count, 0))
    if count := int(np.count_nonzero(measured & ~(labelled | no_outcome))):
        chips.notes.append(
            f"Left out {counted(count, 'chip')} with no {chips.label}, so neither good nor bad."
        )
    if kept.all():
        return replace(chips, scores=scores)
    return replace(
        chips,
        scores=scores[kept],
        good=chips.good[kept],
        identity={name: values.filter(kept) for name, values in chips.identity.items()},
        unmeasured=int(np.count_nonzero(~measured)),
    )


def _by_column(
    tables: list[Table],
    label: str | None,
    accept: str | None,
    tests: Sequence[str],
    exclude: Sequence[str],
    limits: Sequence[GivenLimits],
    outcomes: Outcomes | None,
) -> tuple[TrainingChips, list[Floats], Flags, Flags]:
    """Every chip, its scores apart; and which chips have a label, and which lack an outcome."""
    notes = [note for table in tables for note in table.notes]
    not_labels = [*tests, *exclude, *(row.test for row in limits)]
    read = [
        _labelled(table, label, accept, not_labels, needed=outcomes is None)
        for table in filter(len, tables)
    ]
    tables, found = [table for table, _, _ in read], [each for _, each, _ in read if each]
    labels = own = joined_labels([labels for _, _, labels in read])
    if found:
        _check_classes(found, own, accept, notes)
        if accept is None:
            check_ones(found, own)

    taken = {each.column for each in found}
    joined, no_outcome = None, np.zeros(len(own.good), np.bool_)
    if outcomes:
        joined = join(tables, taken, own, outcomes)
        labels, no_outcome = joined.labels, joined.no_outcome
        notes += joined.notes
    # What gives the tester's verdict away says nothing of a later one.
    chosen = choose_tests(tables, taken, own if found else labels, tests, exclude, limits, notes)
    specs, columns = list(chosen.specs.values()), [column.values for column in chosen.specs]
    if accept is None:
        check_ones(found, own, lambda: out_of_spec(specs, columns))

    taken.update(part for column in chosen.specs for part in column.parts.values())
    settled = {test for test, _ in chosen.given_limits}
    objections = [
        part.objection
        for column, spec in chosen.specs.items()
        for part in column.parts.values()
        if part.objection and spec.name not in settled
    ]
    positions = {each.position for each in found} - {None}
    chips = TrainingChips(
        tests=specs,
        scores=np.empty((0, len(specs))),
        good=labels.good,
        label=own.column or labels.column,
        accept=own.accept or labels.accept,
        notes=notes,
        identity=identity_of(tables, taken),
        named=chosen.named,
        given_limits=chosen.given_limits,
        label_position=positions.pop() if len(positions) == 1 else None,
        objections=objections,
        joined=joined.counts if joined else None,
    )
    return chips, columns, labels.good | labels.bad, no_outcome


def _labelled(
    table: Table, label: str | None, accept: str | None, tests: Sequence[str], *, needed: bool
) -> tuple[Table, Label | None, Labels]:
    found = find_label(table, label, accept, tests)
    if not table.headed:
        table = with_names(table, found.column if found else None)
        found = Label(table, table.column("label")) if found else None
    if found is None and (needed or accept is not None):
        raise InputError(
            f"no column of {table.origin} says which chips were good; add one, or name it with "
            f"--label COLUMN. Its columns are {listed(column.name for column in table.columns)}"
        )
    labels = found.read(accept) if found else no_labels(table)
    check_short_rows(table, labels)
    return table, found, labels


def _check_classes(
    found: Sequence[Label], labels: Labels, accept: str | None, notes: list[str]
) -> None:
    names = {key(each.column.name): each.column.name for each in found}
    if accept is not None and len(names) > 1:
        raise InputError(
            f"the files have different labels ({listed(names.values())}), in which --accept could "
            "mean opposite things; give the label one name in all of them"
        )
    values = list(dict.fromkeys(value for each in found for value in each.values))
    if not labels.good.any():
        raise InputError(
            f"no chip is good: the label {labels.column!r} holds "
            f"{listed(map(repr, values)) or 'nothing'}, and {labels.accept!r} means good; "
            "check --label and --accept"
        )
    bad = [value for value in values if meaning(value) != meaning(labels.accept)]
    if accept is not None and len(set(map(meaning, bad))) > 1:
        notes.append(f"Every other {labels.column} counts as bad: {listed(map(repr, bad))}.")
