"""Joining chips to their later verdicts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from service.errors import InputError
from service.model.arrays import Flags
from service.tables.chips import Identity, Labels, Outcomes
from service.tables.columns import identity_of
from service.tables.datasets.join_keys import BY_ID, BY_PLACE, Key, Match, Sides
from service.tables.table import Column, Table
from service.text import counted


@dataclass(frozen=True)
class Joined:
    labels: Labels  # a chip is bad if its own test or any later one failed it
    no_outcome: Flags  # neither good nor bad, for want of a later verdict
    counts: dict[str, int]  # of rows: matched, unmatched, and those matched that are conflicting
    notes: list[str]


def join(
    tables: Sequence[Table], taken: Collection[Column], own: Labels, outcomes: Outcomes
) -> Joined:
    """`own` are the tester's verdicts, and `taken` the columns that are labels or tests."""
    chips, rows = _placed(identity_of(tables, taken, outcomes.id_name)), _placed(outcomes.identity)
    if not len(outcomes.good):
        raise InputError("no row of --labels has a verdict; check --outcome-label")
    sides = Sides(chips, rows)
    matches = _matches(sides, _key_orders(chips, rows), own)

    listed, bad = np.zeros(len(own.bad), np.bool_), own.bad.copy()
    for match in matches.values():
        listed |= np.isin(match.chips, match.rows)
        bad |= np.isin(match.chips, match.rows[~outcomes.good])
    # A chip that its own label leaves blank was not shipped, so it could not have come back.
    blank = ~(own.good | own.bad) & bool(own.column)
    good = (listed | (outcomes.unlisted_good & ~blank)) & ~bad

    matched = conflicting = 0
    for match in matches.values():
        found = match.rows >= 0
        matched += int(found.sum())
        conflicting += int((found & outcomes.good & ~np.isin(match.rows, match.chips[good])).sum())
    unmatched = len(outcomes.good) - matched
    origin = rows["file"][0].as_py()
    keys = " or ".join(", ".join(sides.shared(key)) for key in matches)
    verdict = f" ({outcomes.label}, where {outcomes.accept} means good)" if outcomes.label else ""
    note = (
        f"Joined {origin}{verdict} by {keys}: {counted(matched, 'row')} matched, "
        f"{unmatched:,} unmatched, {conflicting:,} conflicting"
        + (" (called good, but failed elsewhere, so bad)." if conflicting else ".")
    )
    if outcomes.unlisted_good:
        note += f" {counted(int((good & ~listed).sum()), 'chip')} not listed there counted as good."
    return Joined(
        Labels(outcomes.label or origin, outcomes.accept or "unlisted", good, bad),
        ~(good | bad | blank),
        {"matched": matched, "unmatched": unmatched, "conflicting": conflicting},
        [*outcomes.notes, note],
    )


def _placed(identity: Identity) -> Identity:
    """Without the one pair of coordinates that a handler gives to every packaged part."""
    if "x" in identity and len(identity["x"]) > 1 and "chip_id" in identity:
        constant = all(len(identity[axis].unique().drop_null()) == 1 for axis in BY_PLACE)
        if constant and "wafer" not in identity:
            return {name: values for name, values in identity.items() if name not in BY_PLACE}
    return identity


def _key_orders(chips: Identity, rows: Identity) -> list[list[Key]]:
    """The ways to join, best first. In each, a row goes by the first key that it has."""
    keys = [key for key in (BY_ID, BY_PLACE) if key[0] in chips and key[0] in rows]
    if len(keys) < 2:
        return [keys]
    # Each tester numbers its parts afresh, so plain numbers count only where the place agrees.
    if pc.all(pc.match_substring_regex(rows["chip_id"], r"^[0-9]{1,7}([.,]0+)?$")).as_py():
        return [[BY_PLACE, BY_ID], [BY_ID + BY_PLACE]]
    return [[BY_ID, BY_PLACE], [BY_PLACE, BY_ID]]


def _matches(sides: Sides, orders: list[list[Key]], own: Labels) -> dict[Key, Match]:
    errors = []
    for keys in orders:
        matches, left = {}, np.ones_like(sides.rows_with(BY_ID))
        try:
            for key in keys:
                if (keyed := left & sides.rows_with(key)).any():
                    matches[key], left = sides.match(key, keyed, ~own.bad), left & ~keyed
        except InputError as error:
            errors.append(error)
            continue
        if any((match.rows >= 0).any() for match in matches.values()):
            return matches
    if errors:
        raise errors[0]
    chips, rows = sides.examples(0, range(len(own.bad))), sides.examples(1, range(len(left)))
    raise InputError(
        f"no later verdict matches any chip. The first verdicts are for {rows}; the first chips "
        f"are {chips}. They must agree in chip_id or in x and y, and in any lot and wafer"
    )
