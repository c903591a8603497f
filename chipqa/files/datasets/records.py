"""Chips by a proposal, for whatever purpose: a row for each of the tables' records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from chipqa.core.arrays import Indices
from chipqa.core.chips import Chips, Reading
from chipqa.core.identity import Coded, Identity
from chipqa.core.same_chip import last_records
from chipqa.core.specs import NO_TEST, OPEN, TestSpec
from chipqa.core.text import listed
from chipqa.core.verdicts import Verdicts, names_a_bin
from chipqa.files.columns import (
    MatchedColumn,
    Proposal,
    Proposed,
    identity_of,
    side_by_side,
)
from chipqa.files.ids import coded
from chipqa.files.table import Table, layout_error

Tests = Mapping[MatchedColumn, TestSpec]


def read_chips(
    proposal: Proposal, tests: Tests, reading: Reading, *, consume: bool = False
) -> Chips:
    """The proposal's chips, with these of its tests. `consume` is as in `side_by_side`."""
    files, tables = proposal.files, proposal.tables
    for file in files:
        if file.doubt and file.table.short_rows:  # which are whole only where a chip failed
            raise file.doubt
        file.table.check_short_rows(file.verdicts)
    label = proposal.verdicts
    chips = Chips(
        tests=list(tests.values()),
        scores=np.empty((len(label.good), 0)),
        identity=Identity.joined([_identity(file, proposal, tests) for file in files]),
        tester=Verdicts.joined(list(map(_tester_verdicts, files))),
        flagged=np.concatenate([_flagged(table, list(tests)) for table in tables]),
        bins=_bins(files, "bin"),
        soft_bins=_bins(files, "soft"),
        label=label,
        reading=replace(
            reading,
            notes=[*proposal.notes, *reading.notes],
            bin_column=next((file.bins["bin"].name for file in files if file.bins), None),
        ),
    )
    # The scores come last, as nothing can be read from columns that are consumed.
    return replace(chips, scores=side_by_side(list(tests), consume=consume)) if tests else chips


def _identity(file: Proposed, proposal: Proposal, tests: Tests) -> Identity:
    table, limits = file.table, {}
    for column, spec in tests.items():
        if part := column.parts.get(table):
            is_real = part.spec.bounds in proposal.limits[column]
            limits[spec.name] = part.spec.bounds if is_real else OPEN
    datalog = replace(table.datalog, tests=limits)
    identity = identity_of(replace(table, datalog=datalog), file.identity)
    if tests and (steps := table.temperatures) is not None:
        last = last_records(identity, file.verdicts.bad)
        if (differs := steps.given & steps.given[last] & (steps.codes != steps.codes[last])).any():
            both = int(differs.argmax()), int(last[differs.argmax()])
            raise layout_error(
                f"{table.origin} tests one chip {listed(steps[n] for n in both)} degrees, in "
                f"{table.line_word}s {listed(str(table.lines[n]) for n in both)}. Those are two "
                "steps, and no retest; save each step in a file of its own"
            )
    return identity


def _tester_verdicts(file: Proposed) -> Verdicts:
    """A plain label may be anyone's verdict, as it is in a file for judging a model."""
    flags = file.table.part_flags or Verdicts.unknown(len(file.table))
    return flags | file.verdicts if names_a_bin(file.verdicts.column) else flags


def _flagged(table: Table, columns: Sequence[MatchedColumn]) -> Indices:
    first = np.full(len(table), NO_TEST)
    for test, column in reversed(list(enumerate(columns))):
        if (part := column.parts.get(table)) and part.failures is not None:
            first[part.failures] = test
    return first


def _bins(files: Sequence[Proposed], kind: str) -> Coded:
    return Coded.joined(
        [
            coded(file.bins[kind].cells)
            if kind in file.bins
            else Coded.repeated(None, len(file.table))
            for file in files
        ]
    )
