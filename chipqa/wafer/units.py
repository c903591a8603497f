"""A wafer's way: from a product's runs to each unit's bins, holds and map.

`judge` reads no clock, database or folder, and the order of the runs does not matter to it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from chipqa.core.arrays import Indices
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import AXES, NONE, Geometry, numbered
from chipqa.core.text import natural_order
from chipqa.wafer.checks import Counts, Tested, lot_holds
from chipqa.wafer.dispositions import Ink
from chipqa.wafer.groups import Unit, union_of
from chipqa.wafer.holds import Check, Hold
from chipqa.wafer.maps import UNTESTED, Bin, WaferMap, in_frame, map_name
from chipqa.wafer.passes import cut_files, second_pass
from chipqa.wafer.product import Product, Step
from chipqa.wafer.screening import Runs, Screening, screen

_OF_COUNTS = "yield", "bin", "test", "shift"

# By lot and wafer, the files that may be of the product and are not among its runs, with why not.
LeftOut = Mapping[tuple[str | None, str | None], Mapping[str, Check]]


class Dies(NamedTuple):
    """A wafer's, after all its steps."""

    places: Indices
    bins: list[Bin]
    codes: Indices  # for each place, a position in `bins`, or UNTESTED


@dataclass(frozen=True, eq=False)
class JudgedUnit:
    product: Product
    unit: Unit
    tested: Sequence[Tested]  # at each step
    left_out: Mapping[str, Check]
    retested_in: Mapping[str, int]  # by file that may be its retest, the good dies that fail there

    @cached_property
    def holds(self) -> list[Hold]:
        """The unit's own holds, without its lot's."""
        holds, places = [], len(self.product.places)
        for tested in self.tested:
            holds += [*tested.holds(), *second_pass(tested, places)]
            if not (places and tested.group.placed.any()):
                holds += cut_files(tested)
            if len(self._probed):
                holds += tested.off_the_map()
        if len(self._probed):
            holds += [*self._incomplete(), *self._other_axes()]
        if self._strays:
            holds.append(
                Hold(self.unit, None, Check.other_places, count=self._strays, of=len(self._probed))
            )
        for file, count in self.retested_in.items():
            holds.append(Hold(self.unit, None, Check.unnamed_retest, count=count, names=(file,)))
        for check in Check.left_out, Check.unreadable:
            if files := sorted(name for name, why in self.left_out.items() if why == check):
                holds.append(Hold(self.unit, None, check, names=tuple(files)))
        return [replace(hold, titles=self.product.titles) for hold in holds]

    def lot_counts(self) -> list[tuple[Tested, Counts]]:
        """One bad wafer is no reason to hold its whole lot, so a held one adds nothing.

        But a retest that gets it held must not clear its lot's hold by that. And where most wafers
        are held for their outliers the rest are in doubt, so each adds as many as its limit.
        """
        if self.unit.lot is None:
            return []
        if lost := {hold.step: hold for hold in self.holds if hold.check == Check.screen_loss}:
            own = ((t, lost[t.step_name]) for t in self.tested if t.step_name in lost)
            return [(t, Counts.of_screens(hold.of, hold.limit)) for t, hold in own]
        if any(hold.cause not in _OF_COUNTS for hold in self.holds):
            return []
        found = ((t, t.counts_unless_retested() if self.holds else t.counts) for t in self.tested)
        return [(tested, counts) for tested, counts in found if counts]

    @property
    def map_name(self) -> str:
        return map_name(self.unit.lot, self.unit.wafer, self.unit.file)

    @cached_property
    def dies(self) -> Dies:
        """A die is good only if every step accepts it."""
        bins, codes = _bins_at(self.tested, self._places)
        for untested in self._untested:
            codes[np.isin(self._places, untested, assume_unique=True)] = UNTESTED
        codes[codes == NONE] = UNTESTED
        return Dies(self._places, bins, codes)

    def map(self) -> WaferMap:
        """Held or not."""
        if not len(self._probed):
            raise InputError(f"there is no map of {self.unit.name()}, as its dies have no x and y")
        places, bins, dies = self.dies
        geometry = self._geometry()
        grid, reference = in_frame(places, dies, geometry, self.product.places, self.unit)
        return WaferMap(
            name=self.map_name,
            device=self.product.name,
            lot=self._spelt("lot"),
            wafer=self._spelt("wafer") or self.unit.file or "",
            geometry=geometry,
            bins=bins,
            good_bins=sorted(self.product.good_bins),
            grid=grid,
            reference=reference,
        )

    @cached_property
    def _probed(self) -> Indices:
        return union_of(each.group.places for each in self.tested)

    @cached_property
    def _places(self) -> Indices:
        """The frame of its map."""
        return self._probed if self._strays else union_of([self._probed, self.product.places])

    @cached_property
    def _strays(self) -> int:
        """How many of its dies are off the product's places, if the two have little in common."""
        usual, probed = self.product.places, self._probed
        shared = int(np.isin(probed, usual, assume_unique=True).sum())
        return len(probed) - shared if 2 * shared < min(len(probed), len(usual)) else 0

    @cached_property
    def _untested(self) -> list[Indices]:
        """For each step that it needs, the places that lack it. One may skip another's rejects."""
        rejected = _rejected(self.tested)
        return [
            np.setdiff1d(self._places, union_of([rejected, *self._at(step)]), assume_unique=True)
            for _, step in self.product.steps
        ]

    def _at(self, step: Step) -> list[Indices]:
        return [t.group.places for t in self.tested if t.step and step.is_met_by(t.step)]

    def _incomplete(self) -> list[Hold]:
        """Holds for missing dies. It may lack as many as usual, but only at every step."""
        holds, product = [], self.product
        for (model, step), untested in zip(product.steps, self._untested, strict=True):
            if (
                len(untested) > product.most_untested
                or np.isin(untested, self._probed, assume_unique=True).any()
            ):
                hold = Hold(
                    self.unit,
                    step.called,
                    Check.untested,
                    count=len(untested),
                    of=len(self._places),
                    limit=product.most_untested,
                    names=tuple(self._hints(model, step)),
                )
                holds.append(hold)
        return list(dict.fromkeys(holds))  # two models may be of one step

    def _hints(self, model: str, step: Step) -> Iterator[str]:
        if not step.called and len(self.product.models) > 1:
            yield f"for model {model}"
        for each in self.tested:
            if each.step is None:
                yield f"step {each.group.stated_step or 'none'} is not one of training's"

    def _other_axes(self) -> Iterator[Hold]:
        for axis in AXES:
            ways = self._stated(axis)
            for each in self.tested:
                if own := {datalog.own_axes.get(axis) for datalog in each.group.datalogs} - {None}:
                    ways |= own | {getattr(each.runs.wafer_step.geometry, axis)} - {None}
            if len(ways) > 1:
                yield Hold(
                    self.unit, None, Check.other_axes, subject=axis, names=tuple(sorted(ways))
                )

    def _stated(self, field: str) -> set[Any]:
        """A geometry's field, as its datalogs and layouts state it; with none, as training did."""
        stated = [datalog.geometry for each in self.tested for datalog in each.group.datalogs]
        stated = stated or [each.runs.wafer_step.geometry for each in self.tested]
        return {getattr(geometry, field) for geometry in stated} - {None}

    def _geometry(self) -> Geometry:
        stated, name = {field: self._stated(field) for field in vars(Geometry())}, self.unit.name()
        mend = f"under [wafer] in a {parameter('layout', 'FILE')}"
        for field in (*AXES, "reference", "fnloc_zero"):
            if len(stated[field]) > 1:
                raise InputError(f"the datalogs of {name} disagree on `{field}`; state it {mend}")
        if not all(stated[axis] for axis in AXES):
            raise InputError(
                f"nothing says which way x and y grow on {name}, or where its flat is, and a "
                f"mirrored map would pick the wrong dies; state `x_grows`, `y_grows` and `flat` "
                + mend
            )
        return Geometry(**{field: min(values, default=None) for field, values in stated.items()})

    def _spelt(self, field: str) -> str:
        """The lot or the wafer, spelt as the tester did. Of `8` and `08`, the fuller."""
        if getattr(self.unit, field) is None:
            return ""
        cells = (each.runs.chips.identity[field].take(each.group.rows) for each in self.tested)
        spellings: list[str] = [text for each in cells for text in each.distinct()]
        return max(spellings, key=lambda text: (len(text), text))


def _rejected(steps: Sequence[Tested]) -> Indices:
    """The places of the dies that failed at any of these."""
    return union_of(each.group.places[each.failed[each.group.placed]] for each in steps)


def _unnamed_retests(steps: Mapping[Unit, Sequence[Tested]]) -> dict[Unit, dict[str, int]]:
    """Each unit's `retested_in`.

    A file that names no wafer is taken for one. But with far fewer dies than another wafer of its
    lot, it may be that one's retest. It is harmless if all its dies had failed on one of those.
    """
    found = defaultdict[Unit, dict[str, int]](dict)
    parts = [unit for unit in steps if unit.lot and unit.file]
    lots = {part.lot for part in parts}
    steps = {unit: own for unit, own in steps.items() if unit.lot in lots}
    places = {unit: union_of(each.group.places for each in own) for unit, own in steps.items()}
    good = {unit: np.setdiff1d(own, _rejected(steps[unit])) for unit, own in places.items()}
    for part in parts:
        again, failed = places[part], _rejected(steps[part])
        wholes = [u for u, own in places.items() if u.lot == part.lot and len(own) > 2 * len(again)]
        if all(np.isin(again, good[whole]).any() for whole in wholes):
            for whole in wholes:
                if lost := int(np.isin(failed, good[whole]).sum()):
                    found[whole][part.file or ""] = lost
    return found


def _bins_at(steps: Sequence[Tested], places: Indices) -> tuple[list[Bin], Indices]:
    """For each place, the worst of its bins: a failing one before a good one, and the highest."""
    found = []
    for each in steps:
        screening, placed = each.screening, each.group.placed
        rows, accepted = each.group.rows[placed], each.accepted[placed]
        kinds = numbered(
            screening.bins.codes[rows], accepted.astype(np.intp), screening.rules.codes[rows]
        )
        _, first, of_die = np.unique(kinds, return_index=True, return_inverse=True)
        own = [
            Bin(screening.bins[rows[n]], bool(accepted[n]), screening.rules[rows[n]]) for n in first
        ]
        found.append((own, of_die, np.searchsorted(places, each.group.places)))
    bins = sorted(
        {each for own, _, _ in found for each in own},
        key=lambda each: (not each.is_good, len(each.name), each.name, each.rule or ""),
    )
    dies = np.full(len(places), NONE)
    for own, of_die, at in found:
        np.maximum.at(dies, at, np.array(list(map(bins.index, own)), np.intp)[of_die])
    return bins, dies


@dataclass(frozen=True, eq=False)
class Judgement:
    """The judgement of one product's units."""

    product: Product
    screenings: Sequence[Screening]  # one for each of the runs that were given
    units: Sequence[JudgedUnit]
    lot_holds: Sequence[Hold]

    @property
    def holds(self) -> list[Hold]:
        return [*(hold for each in self.units for hold in each.holds), *self.lot_holds]

    def is_held(self, judged: JudgedUnit) -> bool:
        return bool(judged.holds) or any(hold.lot == judged.unit.lot for hold in self.lot_holds)


def judge(
    product: Product,
    runs: Sequence[Runs],
    left_out: LeftOut | None = None,
    inks: Sequence[Ink] = (),
) -> Judgement:
    """`runs` are all that there are of their units, with one entry for each model."""
    screenings, steps = [screen(each, inks) for each in runs], dict[Unit, list[Tested]]()
    for screening in screenings:
        for group in screening.runs.groups:
            steps.setdefault(group.unit, []).append(Tested(screening, group))
    retests = _unnamed_retests(steps)
    units = [
        JudgedUnit(
            product,
            unit,
            sorted(steps[unit], key=lambda each: natural_order(each.step_name)),
            (left_out or {}).get((unit.lot, unit.wafer), {}),
            retests.get(unit, {}),
        )
        for unit in sorted(steps, key=lambda u: [*map(natural_order, (u.lot, u.wafer, u.file))])
    ]
    lots: dict[tuple[str, str | None, Screening], list[Counts]] = {}
    for each in units:
        for tested, counts in each.lot_counts():
            key = each.unit.lot or "", tested.step_name, tested.screening
            lots.setdefault(key, []).append(counts)
    held = [
        hold
        for (lot, step, screening), wafers in lots.items()
        for hold in lot_holds(product, lot, step, wafers, screening.runs.wafer_step.holds)
    ]
    return Judgement(product, screenings, units, held)
