"""Which wafer each chip is on, which chips are judged together, and where the dies lie."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import hypot

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices, Rows
from chipqa.core.chips import Chips
from chipqa.core.identity import NONE, Datalog, Identity, numbered
from chipqa.core.same_chip import has_place, steps_of, wafer_numbers
from chipqa.core.text import printable

NEIGHBOURS = 8
_REACH = 3  # in dies: how far neighbours are sought, where the nearest are missing
_AROUND = sorted(product(range(-_REACH, _REACH + 1), repeat=2), key=lambda at: hypot(*at))[1:]
_FEWEST_LINES = 5  # of dies along an axis, to tell a step of 2 from a line that is missing
_LENGTH_STEP = 20  # coordinates this far apart are lengths, which may have been rounded


@dataclass(frozen=True)
class Unit:
    """What is shipped or held as one: a wafer, or the packaged parts of a lot or else of a file."""

    lot: str | None
    wafer: str | None = None
    datalog: Datalog | None = None  # where the lot and the wafer do not say which it is
    is_wafer: bool = False

    @property
    def file(self) -> str | None:
        return self.datalog.name if self.datalog else None

    def name(self, step: str | None = None) -> str:
        names = {"lot": self.lot, "wafer": self.wafer, "file": self.file, "step": step}
        given = (f"{kind} {name}" for kind, name in names.items() if name)
        return printable(", ".join(given)) or "the chips with no lot"


@dataclass(frozen=True, eq=False)
class Group:
    """A unit's chips at one test step."""

    unit: Unit
    stated_step: str | None
    rows: Indices  # positions among the chips, in an order that does not depend on theirs
    placed: Flags
    places: Indices  # of the placed ones: see `places_of`
    x: Indices  # counted in dies from the lowest, and 0 for a chip that has no place
    y: Indices
    sites: Indices  # from 0
    retests: Indices  # positions among the records of the chips' `retests`
    datalogs: list[Datalog]  # with those whose results were all replaced

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        return self.unit.name(self.stated_step)

    def neighbours(self, among: Flags, of: Rows = slice(None)) -> Indices:
        """For each die, the nearest eight `among` the others, and NONE where there are fewer."""
        found, counts = np.full((len(self), NEIGHBOURS), NONE), np.zeros(len(self), np.intp)
        seeking = np.arange(len(self))[of][self.placed[of]]
        for offset in _AROUND:
            if not len(seeking):
                break
            there = self._at(offset, seeking)
            hits = (there != NONE) & among[there]
            found[seeking[hits], counts[seeking[hits]]] = there[hits]
            counts[seeking[hits]] += 1
            seeking = seeking[counts[seeking] < NEIGHBOURS]
        return found[of]

    def count_around(self, flags: Flags, ring: int) -> tuple[Indices, Indices]:
        """For each die: how many are flagged in the square ring so far out, and of how many."""
        flagged, tested = np.zeros((2, len(self)), np.intp)
        dies = np.flatnonzero(self.placed)
        for offset in _AROUND:
            if max(map(abs, offset)) == ring:
                there = self._at(offset, dies)
                tested[dies] += there != NONE
                flagged[dies] += (there != NONE) & flags[there]
        return flagged, tested

    def _at(self, offset: tuple[int, ...], dies: Indices) -> Indices:
        keys, height = self._keys
        wanted = keys[dies] + offset[0] * height + offset[1]
        there = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[there] == wanted, there, NONE)

    @cached_property
    def _keys(self) -> tuple[Indices, int]:
        """A rising number for each place. The chips that have none come first."""
        height = int(self.y.max()) + _REACH + 1
        return np.where(self.placed, self.x * height + self.y, np.iinfo(np.intp).min), height


def groups_of(chips: Chips) -> Iterator[Group]:
    """Each unit's chips at each step, for chips that each stand once."""
    if not len(chips):
        return
    identity, datalogs = chips.identity, chips.identity["datalog"]
    lots, wafers = identity["lot"].canonical, identity["wafer"].canonical
    placed = has_place(identity, chips.own_verdicts.bad)
    x, y = (np.where(placed, identity[axis].numbers(), 0) for axis in "xy")

    # A file that names no wafer is of one, if it has places and comes back to none.
    files = numbered(wafer_numbers(identity), datalogs.codes)
    spots = numbered(files, identity.numbered_by("x", "y"))
    is_shared = placed & (np.bincount(spots, placed)[spots] > 1)
    placed &= np.bincount(files, is_shared)[files] == 0
    by_file = ~lots.given | (~wafers.given & (np.bincount(files, placed)[files] > 0))
    retests = chips.retests_or_empty()
    # A request may stand for every die of a datalog, and is of its step all the same.
    steps = steps_of(
        Identity.joined([identity, retests.records.identity]) if chips.retests else identity
    )
    steps = steps.take(slice(len(chips)))
    numbers = numbered(wafer_numbers(identity), steps.codes, np.where(by_file, files, NONE))

    order = np.lexsort((y, x, placed, numbers))
    sites = identity["site"].canonical
    site_ranks = np.append(np.argsort(np.argsort(np.array(sites.values, str))), NONE)[sites.codes]
    of_retests, retested_in = numbers[retests.chips], retests.records.identity["datalog"]
    count, retest_order = int(numbers.max()) + 1, np.argsort(of_retests, kind="stable")
    for rows, again in zip(
        _split(order, numbers, count), _split(retest_order, of_retests, count), strict=True
    ):
        first, here = rows[0], placed[rows]
        loose = rows[~here]
        rows[~here] = loose[np.lexsort((site_ranks[loose], *chips.scores[loose, :8].T))]
        is_wafer = bool(wafers[first] or here.any())
        runs = {*datalogs.take(rows).distinct(), *retested_in.take(again).distinct()}
        yield Group(
            Unit(lots[first], wafers[first], datalogs[first] if by_file[first] else None, is_wafer),
            steps[first],
            rows,
            here,
            places_of(x[rows[here]], y[rows[here]]),
            np.pad(in_dies(x[rows[here]]), (len(loose), 0)),
            np.pad(in_dies(y[rows[here]]), (len(loose), 0)),
            np.unique(site_ranks[rows], return_inverse=True)[1],
            again,
            sorted(runs, key=lambda datalog: (datalog.started, datalog.name)),
        )


def by_lot(groups: Iterable[Group]) -> list[list[Group]]:
    """The wafers of each lot at each step. One that names no lot is a lot of its own."""
    lots = dict[object, list[Group]]()
    for group in groups:
        lots.setdefault((group.unit.lot or group, group.stated_step), []).append(group)
    return list(lots.values())


def _split(order: Indices, numbers: Indices, count: int) -> list[Indices]:
    """Positions in the order of their numbers, as an array for each number."""
    return np.split(order, np.cumsum(np.bincount(numbers, minlength=count))[:-1])


def places_of(x: Floats, y: Floats) -> Indices:
    """One number for each x and y, so that places can be treated as sets."""
    return x.astype(np.intp) * 2**32 + (y.astype(np.intp) + 2**31)


def union_of(places: Iterable[Indices]) -> Indices:
    """Each once, and rising. On runs that rise already, this is far quicker than `np.unique`."""
    every = np.sort(np.concatenate([np.empty(0, np.intp), *places]), kind="stable")
    repeats = np.flatnonzero(every[1:] == every[:-1])
    return np.delete(every, repeats)


def coordinates_of(places: Indices) -> tuple[Floats, Floats]:
    x, y = np.divmod(places, 2**32)
    return x.astype(np.float64), (y - 2**31).astype(np.float64)


def in_dies(coordinates: Floats) -> Indices:
    """Counts dies from the lowest. Some probers step by 2 or 10, and some in micrometres."""
    lines, line_of = np.unique(coordinates, return_inverse=True)
    gaps = np.diff(lines).astype(np.intp)
    step = np.gcd.reduce(gaps) if len(lines) >= _FEWEST_LINES else 1
    if len(gaps) and gaps.min() >= _LENGTH_STEP:
        step = gaps.min()
    counted: Indices = np.append(0, np.cumsum(np.rint(gaps / step))).astype(np.intp)[line_of]
    return counted
