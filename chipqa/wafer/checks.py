"""What stands against a unit at one test step: its counts, its program, and unjudged dies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

from chipqa.core.arrays import Indices
from chipqa.core.specs import OPEN
from chipqa.wafer.chip_step import Tally
from chipqa.wafer.departures import FEWEST_DIES
from chipqa.wafer.groups import Group, Unit
from chipqa.wafer.hold_limits import RARE, HoldLimits, Rate, Rates, changes_in
from chipqa.wafer.holds import Check, Hold
from chipqa.wafer.product import Step
from chipqa.wafer.screening import Screening

_LEAST_DATALOGGED = 0.5  # of the share that was usual in training


class Counts(NamedTuple):
    final: Tally
    before_retests: Tally

    @classmethod
    def total(cls, counts: Iterable[Self]) -> Self:
        return cls(*map(Tally.total, zip(*counts, strict=True)))


@dataclass(frozen=True, eq=False)
class Tested:
    """A unit at one test step, as that step's model screened it."""

    screening: Screening
    group: Group

    @cached_property
    def step(self) -> Step | None:
        """None if its model was not trained on it."""
        return self.screening.runs.step.trained_on.step_of(self.group.step)

    @property
    def step_name(self) -> str | None:
        return self.screening.runs.step.trained_on.step_name(self.group.step)

    @property
    def placed_rows(self) -> Indices:
        rows: Indices = self.group.rows[self.group.placed]
        return rows

    @cached_property
    def counts(self) -> Counts:
        runs, group = self.screening.runs, self.group
        screened = int(self.screening.rules.take(group.rows).given.sum())
        final = runs.chip_step.tally(group, screened)
        return Counts(final, runs.before_retests.tally(group) if len(group.retests) else final)

    def hold(self, check: Check) -> partial[Hold]:
        return partial(Hold, self.group.unit, self.step_name, check)

    def holds(self) -> Iterator[Hold]:
        yield from self._other_program()
        yield from self._unjudged()
        if limits := self.screening.runs.step.holds:
            rates = limits.wafers, limits.wafers_before_retests
            yield from _excesses(self.group.unit, self.step_name, self.counts, *rates)

    def _other_program(self) -> Iterator[Hold]:
        model, limits = self.screening.runs.model, self.screening.runs.step.holds
        changes: list[str] = []
        for datalog in self.group.datalogs:
            if limits:
                changes += limits.program.changes(model, datalog)
            elif set(model.limits.bounds.values()) != {OPEN}:  # format 1 did not keep the limits
                changes += changes_in(model, datalog)
        if changes:
            yield self.hold(Check.other_program)(names=tuple(dict.fromkeys(changes)))

    def _unjudged(self) -> Iterator[Hold]:
        """Only the gravest, as each implies the next."""
        screening, group, tally = self.screening, self.group, self.counts.final
        scored, passing = (
            int(screening.runs.has_scores[group.rows].sum()),
            len(group) - tally.rejects,
        )
        usual = self.step.datalogged if self.step else 0
        least = int(_LEAST_DATALOGGED * usual * passing)
        if tally.unjudged and tally.unjudged > min(RARE.most(len(group)), len(group) / 2):
            yield self.hold(Check.no_scores)(count=tally.unjudged, of=len(group))
        elif scored < FEWEST_DIES and screening.unscreened[group.rows].any():
            yield self.hold(Check.too_few)(count=scored, limit=FEWEST_DIES)
        elif scored < least:
            hold = self.hold(Check.few_datalogged)
            yield hold(count=scored, of=passing, limit=least, usual=usual)
        elif (
            screening.runs.step.needs_places
            and scored
            and group.unit.wafer
            and not len(group.places)
        ):
            yield self.hold(Check.no_places)()

    def off_the_map(self) -> Iterator[Hold]:
        """Such a reject may be a retest of a die that the map shows as good."""
        loose = self.group.rows[~self.group.placed]
        if len(lost := loose[~self.screening.decisions.take(loose).accepted]):
            ids = filter(None, self.screening.runs.chips.identity["chip_id"].take(lost).tolist())
            yield self.hold(Check.off_the_map)(count=len(lost), names=tuple(ids))


def lot_holds(
    lot: str, step: str | None, wafers: Sequence[Counts], limits: HoldLimits | None
) -> list[Hold]:
    """For the counts of a lot's wafers together."""
    if limits is None or len(wafers) < 2:
        return []
    found = _excesses(
        Unit(lot), step, Counts.total(wafers), limits.lots, limits.lots_before_retests
    )
    return [replace(hold, by_lot=True) for hold in found]


def _excesses(
    unit: Unit, step: str | None, counts: Counts, rates: Rates, before_retests: Rates | None
) -> list[Hold]:
    """In the final results or else before any retest, so that no retest clears a hold."""
    holds = {(h.check, h.subject): h for h in _beyond(unit, step, counts.final, rates)}
    first = counts.before_retests._replace(screened=counts.final.screened)
    if first != counts.final:
        for hold in _beyond(unit, step, first._replace(screened=0), before_retests or rates):
            holds.setdefault((hold.check, hold.subject), replace(hold, before="retests"))
    return list(holds.values())


def _beyond(unit: Unit, step: str | None, tally: Tally, rates: Rates) -> Iterator[Hold]:
    def excess(
        check: Check, subject: str | None, count: int, of: int, rate: Rate | None
    ) -> list[Hold]:
        usual = rate or RARE
        if count <= max(1, usual.mean * of) or count <= (most := usual.most(of)):
            return []
        return [Hold(unit, step, check, subject, count, of, most, rate.mean if rate else None)]

    if tally.rejects > (most := rates.most_rejects(tally.dies)):
        hold = Hold(unit, step, Check.low_yield, None, tally.rejects, tally.dies, most)
        yield replace(
            hold, usual=rates.rejects.mean, before="the screens" if tally.screened else None
        )
    if rates.bins is not None:
        for name, count in sorted(tally.bins.items()):
            yield from excess(Check.full_bin, name, count, tally.dies, rates.bins.get(name))
    for name, count in sorted(tally.tests.items()):
        of = max(tally.measured, count)
        yield from excess(Check.failing_test, name, count, of, rates.tests.get(name))
    if rates.screened:
        yield from excess(Check.screen_loss, None, tally.screened, tally.judged, rates.screened)
