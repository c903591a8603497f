"""Chips labelled by their later verdicts. A join that leaves any doubt is refused."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import NONE, Identity, numbered
from chipqa.core.join import Match, match
from chipqa.core.text import counted, listed
from chipqa.core.verdicts import Verdicts

_FEW_FAILED = 2  # so many failed chips may well pass a later test


def joined(chips: Chips, later: Chips, *, unlisted_good: bool) -> Chips:
    """A chip is bad if its own test or any later one failed it."""
    if not len(later):
        raise InputError(
            f"no row of {parameter('labels')} has a verdict; check {parameter('outcome_label')}"
        )
    own = chips.own_verdicts
    found = match(chips.identity, own.bad, later.identity)
    _check_unique(chips.identity, later.identity, found)
    _check_plausible(own, later, found)

    is_listed = np.isin(found.chips, found.rows)
    bad = own.bad | np.isin(found.chips, found.rows[later.bad])
    # A chip that its own label leaves blank was not shipped, so it could not have come back.
    shipped = own.given | (not own.column)
    good = (is_listed | (unlisted_good & shipped)) & ~bad

    is_matched = found.rows != NONE
    matched, unmatched = int(is_matched.sum()), int((~is_matched).sum())
    conflicting = int((is_matched & later.good & ~np.isin(found.rows, found.chips[good])).sum())
    origin, label = later.identity["datalog"][0].name, later.label
    verdict = f" ({label.column}, where {label.accept} means good)" if label.column else ""
    note = (
        f"Joined {origin}{verdict} by {' or '.join(map(', '.join, found.keys))}: "
        f"{counted(matched, 'row')} matched, {unmatched:,} unmatched, {conflicting:,} conflicting"
        + (" (called good, but failed elsewhere, so bad)." if conflicting else ".")
    )
    if unlisted_good:
        note += (
            f" {counted(int((good & ~is_listed).sum()), 'chip')} not listed there counted as good."
        )
    counts = {"matched": matched, "unmatched": unmatched, "conflicting": conflicting}
    return replace(
        chips,
        later=Verdicts(good, bad, label.column or origin, label.accept or "unlisted"),
        reading=replace(chips.reading, joined=counts),
    ).noting(*later.reading.notes, note)


def _check_unique(chips: Identity, rows: Identity, found: Match) -> None:
    mend = "give both sides a lot and a wafer, or ids that are unique"
    doubtful = found.ambiguous | _spelt_in_two_ways(rows, found)
    if doubtful.any():
        row = int(doubtful.argmax())
        fitting = _fitting(chips, rows, row, found.examples[row])
        if len(fitting) > 1:
            raise InputError(
                f"the later verdict {_examples(rows, [row])} is ambiguous: it matches "
                f"{len(fitting):,} chips, such as {_examples(chips, fitting)}; {mend}"
            )
        rivals = np.flatnonzero(doubtful & (found.examples == found.examples[row]))
        raise InputError(
            f"the later verdicts {_examples(rows, rivals)} are ambiguous: all match the one chip "
            f"{_examples(chips, fitting)}; {mend}"
        )
    if (found.rows == NONE).all():
        afresh = any(datalog.has_own_numbers for datalog in rows["datalog"].values)
        raise InputError(
            f"no later verdict matches any chip. The first verdicts are for "
            f"{_examples(rows, range(len(rows)))}; the first chips are "
            f"{_examples(chips, range(len(chips)))}. They must agree in "
            + ("" if afresh else "chip_id or in ")
            + "x and y, and in any lot and wafer"
        )


def _spelt_in_two_ways(rows: Identity, found: Match) -> Flags:
    """A file that has both `007` and `7` may mean two chips by them."""
    same_id = numbered(found.rows, rows.codes("chip_id"))
    first = np.unique(numbered(same_id, rows["chip_id"].codes), return_index=True)[1]
    twice: Flags = (np.bincount(same_id[first])[same_id] > 1) & (found.rows != NONE)
    return twice


def _fitting(chips: Identity, rows: Identity, row: int, example: int) -> list[int]:
    """The chips that are like this example of the row's in all that the row could tell apart."""
    alike = np.ones(len(chips), np.bool_)
    for name in ("lot", "wafer", "chip_id", "x", "y"):
        pair = Identity.joined([chips.take(np.array([example])), rows.take(np.array([row]))])
        if pair.codes(name)[0] == pair.codes(name)[1] != NONE:
            alike &= chips.codes(name) == chips.codes(name)[example]
    fitting: list[int] = np.flatnonzero(alike).tolist()
    return fitting


def _check_plausible(own: Verdicts, later: Chips, found: Match) -> None:
    """Chips that failed their tester are scrapped, so rows that pass them are of other chips."""
    failed = np.setdiff1d(found.chips[own.bad], found.chips[~own.bad])
    matched = np.intersect1d(failed, found.rows)
    called_good = np.setdiff1d(matched, found.rows[later.bad])
    if len(called_good) > max(_FEW_FAILED, len(matched) / 2):
        raise InputError(
            f"{later.identity['datalog'][0].name} calls {len(called_good):,} of the "
            f"{len(matched):,} matched chips good that their own tester had failed, so its rows "
            "seem to be of other chips; join by the dies' lot, wafer, x and y, or by serial numbers"
        )


def _examples(identity: Identity, records: Iterable[int]) -> str:
    some = list(islice(records, 3))
    examples = listed(f"({identity.describe(at)})" for at in some)
    return f"{examples} in {identity['datalog'][some[0]].name}"
