"""Tables to one set of training chips."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from service.errors import InputError
from service.model.arrays import Flags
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
    side_by_side,
    with_names,
)
from service.tables.datasets.chosen_tests import choose_tests
from service.tables.datasets.given_limits import GivenLimits
from service.tables.datasets.join import join
from service.tables.datasets.short_rows import check_short_rows
from service.tables.names import key
from service.tables.table import Table
from service.text import counted, listed

_BLOCK_CHIPS = 1_024


def training_set(
    tables: Sequence[Table],
    *,
    label: str | None,
    accept: str | None,
    tests: Sequence[str],
    exclude: Sequence[str],
    limits: Sequence[GivenLimits],
    outcomes: Outcomes | None,
) -> TrainingChips:
    notes = [note for table in tables for note in table.notes]
    not_labels = [*tests, *exclude, *(row.test for row in limits)]
    read = [
        _labelled(table, label, accept, not_labels, needed=outcomes is None)
        for table in filter(len, tables)
    ]
    tables, found = [table for table, _, _ in read], [each for _, each, _ in read if each]
    own = joined_labels([labels for _, _, labels in read])
    if found:
        _check_classes(found, own, accept, notes)

    taken = {each.column for each in found}
    joined = join(tables, taken, own, outcomes) if outcomes else None
    labels = joined.labels if joined else own
    # Roles go by the tester's own verdict: that is the one which its columns could give away.
    chosen = choose_tests(tables, taken, own if found else labels, tests, exclude, limits, notes)
    specs, scores = list(chosen.specs.values()), side_by_side(list(chosen.specs))
    if accept is None:
        check_ones(found, own, lambda: out_of_spec(specs, scores))

    taken.update(part for column in chosen.specs for part in column.parts.values())
    positions = {each.position for each in found} - {None}
    chips = TrainingChips(
        tests=specs,
        scores=scores,
        good=labels.good,
        label=own.column or labels.column,
        accept=own.accept or labels.accept,
        notes=notes + (joined.notes if joined else []),
        identity=identity_of(tables, taken),
        named=chosen.named,
        given_limits=chosen.given_limits,
        label_position=positions.pop() if len(positions) == 1 else None,
        objections=chosen.objections,
        joined=joined.counts if joined else None,
    )
    return _usable(chips, labels, joined.no_outcome if joined else np.zeros_like(labels.good))


def _usable(chips: TrainingChips, labels: Labels, no_outcome: Flags) -> TrainingChips:
    """Those that have a label and any score, with the others counted."""
    measured = has_any_score(chips.scores)
    kept = measured & (labels.good | labels.bad)
    if not (kept & chips.good).any():
        raise InputError("no chip that has a score is good; check which verdicts mean good")
    if count := int(np.count_nonzero(measured & no_outcome)):
        chips.left_out.append(LeftOut("no outcome", count, 0))
    if count := int(np.count_nonzero(measured & ~(kept | no_outcome))):
        chips.notes.append(
            f"Left out {counted(count, 'chip')} with no {chips.label}, so neither good nor bad."
        )
    if kept.all():
        return chips
    # The rows move up in place, as a copy would double the memory.
    scores, rows = chips.scores, np.flatnonzero(kept)
    for start in range(0, len(rows), _BLOCK_CHIPS):
        block = rows[start : start + _BLOCK_CHIPS]
        scores[start : start + len(block)] = scores[block]
    return replace(
        chips,
        scores=scores[: len(rows)],
        good=chips.good[kept],
        identity={name: values.filter(kept) for name, values in chips.identity.items()},
        unmeasured=int(np.count_nonzero(~measured)),
    )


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
