"""What stands against a unit at one test step: its counts, its program, and unjudged dies."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.identity import NONE
from chipqa.core.specs import OPEN
from chipqa.core.text import natural_order
from chipqa.wafer.chip_step import Tally
from chipqa.wafer.groups import Group, Unit
from chipqa.wafer.hold_limits import RARE, HoldLimits, Rate, Rates, changes_in
from chipqa.wafer.holds import Check, Hold
from chipqa.wafer.levels import Readings, Shift, shifts
from chipqa.wafer.measures.departures import FEWEST_DIES
from chipqa.wafer.product import Product, Step
from chipqa.wafer.screening import Runs, Screening

_LEAST_DATALOGGED = 0.5  # of the share that was usual in training
_SITE_VARIATION = 0.5  # of their share of rejects, by which healthy sites differ
_MOST_SIGMAS = 1e9  # that a hold states


class Counts(NamedTuple):
    final: Tally
    before_retests: Tally

    @classmethod
    def of_screens(cls, judged: int, screened: int) -> Self:
        """Counts of the screens' rejects only."""
        before = Tally.empty()._replace(judged=judged)
        return cls(before._replace(screened=screened), before)

    @classmethod
    def total(cls, counts: Iterable[Self]) -> Self:
        return cls(*map(Tally.total, zip(*counts, strict=True)))


@dataclass(frozen=True, eq=False)
class Tested:
    """A unit at one test step, as that step's model screened it."""

    screening: Screening
    group: Group

    @property
    def runs(self) -> Runs:
        return self.screening.runs

    @cached_property
    def step(self) -> Step | None:
        """The step as training saw it, or None if its model was not trained on it."""
        return self.runs.wafer_step.trained_on.step_of(self.group.stated_step)

    @property
    def step_name(self) -> str | None:
        return self.runs.wafer_step.trained_on.step_name(self.group.stated_step)

    @cached_property
    def accepted(self) -> Flags:
        """The dies that are accepted after both steps, in the order of its group."""
        return self.screening.decisions.take(self.group.rows).accepted

    @cached_property
    def failed(self) -> Flags:
        """Rejected on their results, and not only by ink."""
        return ~self.accepted & ~np.isin(self.group.rows, list(self.screening.inked))

    @cached_property
    def counts(self) -> Counts:
        runs, group = self.runs, self.group
        screened = int(self.screening.outliers[group.rows].sum())
        final = runs.chip_step.tally(group, screened)
        first = (
            runs.before_retests.tally(group) if len(group.retests) else final._replace(screened=0)
        )
        return Counts(final, first)

    def counts_unless_retested(self) -> Counts | None:
        """What it added to its lot before its retests, if it was not held then."""
        limits = self.runs.wafer_step.holds
        if not (limits and len(self.group.retests)):
            return None
        first, rates = self.runs.first_results.tally(self.group), limits.wafers_before_retests
        was_held = any(_beyond(self.group.unit, None, first, rates or limits.wafers))
        return None if was_held else Counts(Tally.empty(), first)

    def hold(self, check: Check, **figures: Any) -> Hold:
        return Hold(self.group.unit, self.step_name, check, **figures)

    def holds(self) -> Iterator[Hold]:
        yield from self._other_program()
        yield from self._unjudged()
        yield from self._unknown_bins()
        if limits := self.runs.wafer_step.holds:
            rates = limits.wafers, limits.wafers_before_retests
            yield from _excesses(self.group.unit, self.step_name, self.counts, *rates)
            yield from self._other_grades(limits)
            yield from self._shifts(limits)
            yield from self._failing_sites(limits.wafers.rejects)

    def _other_grades(self, limits: HoldLimits) -> Iterator[Hold]:
        if limits.grades is None:
            return
        grades = self.runs.chip_step.grades(self.group)
        for name, count in sorted(grades.items()):
            if count > (most := limits.most_in_grade(name, of := grades.total())):
                usual = limits.grades[name].mean if name in limits.grades else None
                figures = {"count": count, "of": of, "limit": most, "usual": usual}
                yield self.hold(Check.full_grade, subject=name, **figures)

    def _shifts(self, limits: HoldLimits) -> Iterator[Hold]:
        """One hold for all the tests that have moved alike, with the figures of the farthest."""
        runs, stated = self.runs, self.step.stated if self.step else self.group.stated_step
        if not (levels := limits.levels.get(stated or "") or limits.levels.get("")):
            return
        tests = np.array([level.test for level in levels])
        readings = Readings.of(self.group, runs.chips.scores, tests, runs.chip_step.judged)
        alike = defaultdict[tuple[Check, int | None], list[Shift]](list)
        for shift in sorted(shifts(levels, readings), key=lambda each: -each.excess):
            alike[shift.check, shift.site].append(shift)
        for (check, site), (worst, *others) in alike.items():
            level = worst.level
            reach = {Check.moved: level.reach, Check.site_moved: level.site_reach}.get(check, 0)
            yield self.hold(
                check,
                subject=runs.model.tests[level.test],
                site=None if site is None else self._site_name(site),
                count=round(min(abs(worst.median - worst.expected) / level.sigma, _MOST_SIGMAS)),
                limit=int(min(reach / level.sigma, _MOST_SIGMAS)),
                medians=(worst.median, worst.expected),
                names=tuple(runs.model.tests[each.level.test] for each in others),
            )

    def _failing_sites(self, usual: Rate) -> Iterator[Hold]:
        """Each against the wafer's other sites, so that a bad wafer is not blamed on them all.

        It goes by each die's first result, as failed dies may all be retested on one site.
        """
        is_retested, rows = len(self.group.retests) > 0, self.group.rows
        results = self.runs.first_results if is_retested else self.runs.chip_step
        counted = rows[~results.unjudged[rows] & (results.sites.codes[rows] != NONE)]
        dies = Counter(results.sites.take(counted).tolist())
        rejects = Counter(results.sites.take(counted[results.failed[counted]]).tolist())
        for site, count in sorted(rejects.items()) if len(dies) > 1 else ():
            others = (rejects.total() - count) / (dies.total() - (of := dies[site]))
            mean = min(max(others, usual.mean), 1 - RARE.mean)
            rate = Rate(mean=mean, sigma=_SITE_VARIATION * min(mean, 1 - mean))
            if count > mean * of and count > (most := rate.most(of)):
                figures = {"count": count, "of": of, "limit": most, "usual": others}
                before = "retests" if is_retested else None
                yield self.hold(Check.site_yield, site=site, before=before, **figures)

    def _site_name(self, site: int) -> str | None:
        first = self.group.rows[np.argmax(self.group.sites == site)]
        name: str | None = self.runs.chips.identity["site"].canonical[first]
        return name

    def _other_program(self) -> Iterator[Hold]:
        model, limits = self.runs.model, self.runs.wafer_step.holds
        changes: list[str] = []
        for datalog in self.group.datalogs:
            if limits:
                changes += limits.program.changes(model, datalog)
            elif set(model.limits.bounds.values()) != {OPEN}:  # format 1 did not keep the limits
                changes += changes_in(model, datalog)
        if changes:
            yield self.hold(Check.other_program, names=tuple(dict.fromkeys(changes)))

    def _unjudged(self) -> Iterator[Hold]:
        """A hold for dies that could not be judged: only the gravest, as each implies the next."""
        screening, group, tally = self.screening, self.group, self.counts.final
        scored, passing = (
            int(self.runs.has_scores[group.rows].sum()),
            len(group) - tally.rejects,
        )
        usual = self.step.datalogged if self.step else 0
        least = int(_LEAST_DATALOGGED * usual * passing)
        if tally.unjudged and tally.unjudged > min(RARE.most(len(group)), len(group) / 2):
            yield self.hold(Check.no_scores, count=tally.unjudged, of=len(group))
        elif scored < FEWEST_DIES and screening.unscreened[group.rows].any():
            yield self.hold(Check.too_few, count=scored, limit=FEWEST_DIES)
        elif scored < least:
            yield self.hold(
                Check.few_datalogged, count=scored, of=passing, limit=least, usual=usual
            )
        elif (
            self.runs.wafer_step.needs_places
            and scored
            and group.unit.wafer
            and not len(group.places)
        ):
            yield self.hold(Check.no_places)

    def _unknown_bins(self) -> Iterator[Hold]:
        """A hold for bins other than 1 that are not known to be good, and have no verdict."""
        runs, limits = self.runs, self.runs.wafer_step.holds
        if runs.model.tester.bins:
            return
        rows = self.group.rows[self.accepted]
        bins = set(runs.chip_step.bins.take(rows[~runs.chips.tester.good[rows]]).distinct())
        if bins.difference(["1"], (limits and limits.grades) or ()):
            yield self.hold(Check.unknown_bins, names=tuple(sorted(bins, key=natural_order)))

    def off_the_map(self) -> Iterator[Hold]:
        """A hold for rejects with no place, as each may be a retest of a good die on the map."""
        if len(lost := self.group.rows[~self.group.placed & ~self.accepted]):
            ids = filter(None, self.runs.chips.identity["chip_id"].take(lost).tolist())
            yield self.hold(Check.off_the_map, count=len(lost), names=tuple(ids))


def lot_holds(
    product: Product,
    lot: str,
    step: str | None,
    wafers: Sequence[Counts],
    limits: HoldLimits | None,
) -> list[Hold]:
    """The holds for the counts of a lot's wafers together."""
    if limits is None or len(wafers) < 2:
        return []
    found = _excesses(
        Unit(lot), step, Counts.total(wafers), limits.lots, limits.lots_before_retests
    )
    return [replace(hold, by_lot=True, titles=product.titles) for hold in found]


def _excesses(
    unit: Unit, step: str | None, counts: Counts, rates: Rates, before_retests: Rates | None
) -> list[Hold]:
    """Holds for excesses in the final results, or before any retest, which so clears no hold."""
    holds = {(h.check, h.subject): h for h in _beyond(unit, step, counts.final, rates)}
    if counts.before_retests != counts.final._replace(screened=0):
        for hold in _beyond(unit, step, counts.before_retests, before_retests or rates):
            holds.setdefault((hold.check, hold.subject), replace(hold, before="retests"))
    return list(holds.values())


def _beyond(unit: Unit, step: str | None, tally: Tally, rates: Rates) -> Iterator[Hold]:
    def excess(
        check: Check, name: str | None, count: int, of: int, rate: Rate | None
    ) -> list[Hold]:
        if count <= max(1, (rate or RARE).mean * of) or count <= (most := (rate or RARE).most(of)):
            return []
        usual = rate.mean if rate else None
        return [Hold(unit, step, check, subject=name, count=count, of=of, limit=most, usual=usual)]

    if tally.rejects > (most := rates.most_rejects(tally.dies)):
        yield Hold(
            unit,
            step,
            Check.low_yield,
            count=tally.rejects,
            of=tally.dies,
            limit=most,
            usual=rates.rejects.mean,
            before="the screens" if tally.screened else None,
        )
    if rates.bins is not None:
        for name, count in sorted(tally.bins.items()):
            yield from excess(Check.full_bin, name, count, tally.dies, rates.bins.get(name))
    for name, count in sorted(tally.tests.items()):
        of = max(tally.measured, count)
        yield from excess(Check.failing_test, name, count, of, rates.tests.get(name))
    if rates.screened:
        yield from excess(Check.screen_loss, None, tally.screened, tally.judged, rates.screened)
