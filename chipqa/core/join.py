"""Which chip each later verdict is of. A row's answer does not depend on the rows sent with it,
except that rows of two lots or wafers cannot both be of one chip.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.identity import NONE, Identity, numbered
from chipqa.core.same_chip import (
    chip_names,
    greatest,
    has_coordinates,
    has_place,
    is_crowded,
    is_die,
    is_running_number,
    sharing,
    steps_of,
)

_ID, _PLACE = ("chip_id",), ("x", "y")


class Match(NamedTuple):
    chips: Indices  # a number for each chip, shared by its records at other steps
    rows: Indices  # for each row, the number of its chip; NONE if it fits none or is ambiguous
    ambiguous: Flags
    fits: Indices  # for each row, how many chips it fits equally well
    examples: Indices  # for each row, the position of a chip that it fits, or NONE
    keys: list[tuple[str, ...]]  # the fields that the rows were matched by


class _Has(NamedTuple):
    """What a chip or a row can be found by."""

    lot: bool
    wafer: bool
    place: bool
    id: bool
    serial: bool
    own_number: bool  # which says nothing of the chip's number at an earlier tester


def match(chips: Identity, failed: Flags, rows: Identity) -> Match:
    """A row fits a chip that has its id or place, and its lot and wafer wherever both have them.

    The chip that shares the most of lot and wafer wins, and then the one by the surest key.
    `chips` are last results, with no placeholder; `failed` are those that their own tester failed.
    """
    both, count = Identity.joined([chips, rows]), len(chips)
    numbers, twins = _chip_numbers(chips, failed)
    kinds = _kinds(both, np.append(has_coordinates(chips), has_real_place(rows)))
    numbered_by = cache(both.numbered_by)

    best, fits, example, key_of = np.full((4, len(rows)), NONE)
    keys: dict[tuple[str, ...], int] = {}
    for (chip, these), (row, those) in product(_split(kinds[:count]), _split(kinds[count:])):
        scope = tuple(f for f in ("lot", "wafer") if getattr(chip, f) and getattr(row, f))
        for sureness, key in _keys(chip, row):
            name, rank = numbered_by(*scope, *key), 4 * len(scope) + sureness
            distinct = these[np.unique(numbered(name[these], numbers[these]), return_index=True)[1]]
            chip_at = np.full(len(both), NONE)
            chip_at[name[distinct]] = distinct
            wanted = name[count + those]
            found, many = chip_at[wanted], np.bincount(name[distinct], minlength=len(both))[wanted]

            is_another = (numbers[found] != numbers[example[those]]) | (many > 1)
            ties = (found != NONE) & (rank == best[those]) & is_another
            fits[those[ties]] += many[ties]
            wins = (found != NONE) & (rank > best[those])
            key_of[those[wins]] = keys.setdefault((*scope, *key), len(keys))
            best[those[wins]], fits[those[wins]], example[those[wins]] = (
                rank,
                many[wins],
                found[wins],
            )

    found = np.append(numbers, NONE)[example]
    fits = np.maximum(fits, np.append(twins, 0)[example])
    ambiguous = (fits > 1) | _of_several_wafers(rows, np.where(fits > 1, NONE, found))
    used = [key for key, number in keys.items() if number in key_of]
    return Match(numbers, np.where(ambiguous, NONE, found), ambiguous, fits, example, used)


def _keys(chip: _Has, row: _Has) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The ways in which such a row may name such a chip, each with how sure it is."""
    by_id, by_place = chip.id and row.id, chip.place and row.place
    serials = chip.serial and row.serial
    if by_id and by_place:
        yield 3, _ID + _PLACE
    if serials:
        yield 2, _ID
    if by_place and (not serials or (chip.wafer and row.wafer)):
        yield 1, _PLACE
    if by_id and not (serials or by_place or row.own_number):
        yield 0, _ID


def _chip_numbers(chips: Identity, failed: Flags) -> tuple[Indices, Indices]:
    """A number for each chip, and how many chips each number may stand for.

    Off a wafer, two parts of one name that both passed may be two chips; where only one passed,
    no other went on to a later test. A chip is met again by another model of its lot, and a serial
    number at another step. With no lot, another model's chip may be another product's.
    """
    die = is_die(chips, failed)
    spelt = (np.where(die, NONE, chips[name].codes) for name in (*_ID, *_PLACE))
    product = np.where(chips.codes("lot") == NONE, chips.codes("model"), NONE)
    numbers = numbered(chip_names(chips, failed), product, *spelt)

    is_running = chips["chip_id"].canonical.where(is_running_number)
    steps = steps_of(chips).only(chips["datalog"].given & ~is_running)
    together = numbered(numbers, chips.codes("model"), steps.codes)
    return numbers, greatest(numbers, sharing(together, ~(failed | die)))


def has_real_place(rows: Identity) -> Flags:
    """A chip may have a row for each stage, which does not make its place a placeholder."""
    names = rows.numbered_by("datalog", "lot", "wafer", *_ID, *_PLACE)
    first = np.unique(names, return_index=True)[1]
    own = rows.take(first)
    if "datalog" not in own:  # requests may be split in any way
        return (has_coordinates(own) & ~is_crowded(own))[names]
    return has_place(own, np.zeros(len(first), np.bool_))[names]


def _kinds(both: Identity, placed: Flags) -> Indices:
    """Each record's `_Has`, as bits."""
    ids = both["chip_id"].canonical
    serial = ids.given & ~ids.where(is_running_number)
    own = both["datalog"].where(lambda datalog: datalog.has_own_numbers)
    has = both.codes("lot") != NONE, both.codes("wafer") != NONE, placed, ids.given, serial, own
    kinds: Indices = 2 ** np.arange(len(has)) @ np.array(has)
    return kinds


def _split(kinds: Indices) -> list[tuple[_Has, Indices]]:
    bits = range(len(_Has._fields))
    return [
        (_Has(*(bool(kind >> bit & 1) for bit in bits)), np.flatnonzero(kinds == kind))
        for kind in np.unique(kinds).tolist()
    ]


def _of_several_wafers(rows: Identity, found: Indices) -> Flags:
    """The rows of each chip that rows of different lots or wafers fit."""
    doubtful = np.zeros(len(rows), np.bool_)
    for field in ("lot", "wafer"):
        stated = np.flatnonzero((found != NONE) & (rows.codes(field) != NONE))
        pairs = numbered(found[stated], rows.codes(field)[stated])
        chips = found[stated[np.unique(pairs, return_index=True)[1]]]
        doubtful[stated] |= np.bincount(chips)[found[stated]] > 1
    return doubtful
