"""Tables to records whose tests are all that a new model is to know."""

from collections.abc import Sequence

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips, Reading
from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import beyond
from chipqa.core.text import listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.cells import meaning, tidy
from chipqa.files.columns import Label, check_ones, find_label, with_names
from chipqa.files.datasets.chosen_tests import choose_tests
from chipqa.files.datasets.given_limits import GivenLimits
from chipqa.files.datasets.records import Labelled, records_of
from chipqa.files.names import key
from chipqa.files.options import ReadOptions
from chipqa.files.table import SEE_INSPECT, Table
from chipqa.model.limits import Limits


def training_set(
    tables: Sequence[Table],
    options: ReadOptions,
    limits: Sequence[GivenLimits],
    later: Chips | None,
    unlabelled: str | None = None,
) -> Chips:
    """`unlabelled` says why they cannot be trained on, and reads them without a label."""
    notes = [note for table in tables for note in table.notes]
    not_labels = [*options.tests, *options.exclude, *(row.test for row in limits)]
    tables = list(filter(len, tables))
    labels = [
        None if unlabelled else find_label(table, options.label, options.accept, not_labels)
        for table in tables
    ]
    has_no_label = not (any(labels) or unlabelled or later is not None or options.accept)
    keeps_constant = bool(unlabelled) or (has_no_label and sum(map(len, tables)) == 1)
    if has_no_label:
        unlabelled = _no_label(tables[0])
    elif not unlabelled and (later is None or options.accept is not None) and None in labels:
        raise InputError(_no_label(tables[labels.index(None)]))
    read = [_labelled(t, label, options.accept) for t, label in zip(tables, labels, strict=True)]
    found = [each.label for each in read if each.label]
    own = Verdicts.joined([each.verdicts for each in read])
    if found:
        _check_classes(found, own, options.accept, notes)

    # Roles go by the tester's own verdict: that is the one which its columns could give away.
    chosen = choose_tests(read, own, options, limits, notes, keeps_constant=keeps_constant)
    positions = {each.position for each in found} - {None}
    reading = Reading(
        notes=notes,
        objections=chosen.objections,
        unlabelled=unlabelled,
        has_no_label=has_no_label,
        label_position=positions.pop() if len(positions) == 1 else None,
        id_column=None if later is None else later.reading.id_column,
        named=chosen.named,
        settled=chosen.settled,
        step=options.step and tidy(options.step),
    )
    chips = records_of(read, chosen.specs, chosen.roles, reading)
    if options.accept is None:
        check_ones(found, own, lambda: _out_of_spec(chips))
    return chips


def _out_of_spec(chips: Chips) -> Flags:
    limits = Limits.of(chips.tests)
    return np.asarray(beyond(chips.scores, limits.low, limits.high).any(axis=1))


def _no_label(table: Table) -> str:
    table = table if table.headed else with_names(table, None)
    return (
        f"no column of {table.origin} says which chips were good; add one, or name it with "
        f"{parameter('label', 'COLUMN')}. Its columns are "
        f"{listed(column.name for column in table.columns)}{SEE_INSPECT}"
    )


def _labelled(table: Table, found: Label | None, accept: str | None) -> Labelled:
    if not table.headed:
        table = with_names(table, found.column if found else None)
        found = Label(table, table.column("label")) if found else None
    verdicts = found.read(accept) if found else Verdicts.unknown(len(table))
    table.check_short_rows(verdicts)
    return Labelled(table, found, verdicts)


def _check_classes(
    found: Sequence[Label], labels: Verdicts, accept: str | None, notes: list[str]
) -> None:
    names = {key(each.column.name): each.column.name for each in found}
    if accept is not None and len(names) > 1:
        raise InputError(
            f"the files have different labels ({listed(names.values())}), in which "
            f"{parameter('accept')} could mean opposite things; give the label one name in all of "
            "them"
        )
    values = list(dict.fromkeys(value for each in found for value in each.values))
    if not labels.good.any():
        raise InputError(
            f"no chip is good: the label {labels.column!r} holds "
            f"{listed(map(repr, values)) or 'nothing'}, and {labels.accept!r} means good; "
            f"check {parameter('label')} and {parameter('accept')}"
        )
    good = {value for each in found for value in each.meaning_good(labels.accept)}
    bad = [value for value in values if value not in good]
    if accept is not None and len(set(map(meaning, bad))) > 1:
        notes.append(f"Every other {labels.column} counts as bad: {listed(map(repr, bad))}.")
