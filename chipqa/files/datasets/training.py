"""Tables to records whose tests are all that a new model is to know."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import beyond
from chipqa.core.text import listed
from chipqa.files.cells import meaning, tidy
from chipqa.files.columns import Proposal, check_ones, no_good_chip, no_label
from chipqa.files.datasets.chosen_tests import choose_tests
from chipqa.files.datasets.given_limits import GivenLimits
from chipqa.files.datasets.records import read_chips
from chipqa.files.names import key
from chipqa.files.options import ReadOptions
from chipqa.model.limits import Limits


def chips_to_train_on(
    proposal: Proposal,
    options: ReadOptions,
    limits: Sequence[GivenLimits] = (),
    refusal: str | None = None,
    *,
    consume: bool = False,
) -> Chips:
    """The proposal's chips. With a `refusal` of training, the label is not checked."""
    labels = [file.label for file in proposal.files if file.label]
    notes = [] if refusal else _checked(proposal, options)
    has_no_label = not (labels or refusal) and options.labels is None
    keeps_constant = bool(refusal) or (has_no_label and sum(map(len, proposal.tables)) == 1)
    tests, reading = choose_tests(proposal, options, limits, keeps_constant=keeps_constant)
    positions = {label.position for label in labels} - {None}
    reading = replace(
        reading,
        notes=[*notes, *reading.notes],
        unlabelled=no_label(proposal.tables[0]) if has_no_label else refusal,
        has_no_label=has_no_label,
        label_position=positions.pop() if len(positions) == 1 else None,
        found_layout=proposal.found(),
        step=options.step and tidy(options.step),
    )
    chips = read_chips(proposal, tests, reading, consume=consume)
    if options.accept is None and not refusal:
        check_ones(labels, chips.label, lambda: _out_of_spec(chips))
    return chips


def _out_of_spec(chips: Chips) -> Flags:
    limits = Limits.of(chips.tests)
    return np.asarray(beyond(chips.scores, limits.low, limits.high).any(axis=1))


def _checked(proposal: Proposal, options: ReadOptions) -> list[str]:
    """Refuses labels that cannot be trained on. Gives notes on those that can."""
    accept, labels = options.accept, proposal.verdicts
    found = [file.label for file in proposal.files if file.label]
    for file in proposal.files:
        if file.doubt:
            raise file.doubt
        if not file.label and (accept or (found and options.labels is None)):
            raise InputError(no_label(file.table))
    names = {key(each.column.name): each.column.name for each in found}
    if accept is not None and len(names) > 1:
        raise InputError(
            f"the files have different labels ({listed(names.values())}), in which "
            f"{parameter('accept')} could mean opposite things; give the label one name in all of "
            "them"
        )
    values = list(dict.fromkeys(value for each in found for value in each.values))
    if found and not labels.good.any():
        raise InputError(no_good_chip(labels, values))
    good = {value for each in found for value in each.meaning_good(labels.accept)}
    bad = [value for value in values if value not in good]
    if accept is not None and len(set(map(meaning, bad))) > 1:
        return [f"Every other {labels.column} counts as bad: {listed(map(repr, bad))}."]
    return []
