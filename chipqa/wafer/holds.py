"""Holds, after AEC-Q002: wafers and lots that a person should look at before they ship."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from chipqa.core.identity import Datalog
from chipqa.core.specs import OPEN
from chipqa.core.text import listed, percent, printable
from chipqa.model.datalogs import moved_limits
from chipqa.model.decision import Model
from chipqa.wafer.chip_step import Tally
from chipqa.wafer.groups import Group

Cause = Literal["yield", "bin", "test", "screen_loss", "program", "unjudged"]

_THREE_SIGMA = 0.00135  # the chance that an ordinary wafer is held for its yield
_RARER = 0.0002  # the same for each bin and test, of which there are many, and for the screens


class _Stored(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


class Rate(_Stored):
    """A share of the dies, and how much it varies between wafers or lots beyond chance."""

    mean: float = Field(gt=0, lt=1)
    sigma: float = Field(gt=0)

    def most(self, dies: int, chance: float = _RARER) -> int:
        """The count that so many dies exceed only by this chance: a beta-binomial quantile.

        On many dies it is AEC-Q002's mean plus three sigma, or more where shares are skewed.
        """
        weight = max(self.mean * (1 - self.mean) / self.sigma**2 - 1, 1.0)
        a, b, counts = self.mean * weight, (1 - self.mean) * weight, np.arange(dies)
        ratios = (dies - counts) * (counts + a) / ((counts + 1) * (dies - counts - 1 + b))
        logs = np.append(0, np.cumsum(np.log(ratios)))
        below = np.cumsum(np.exp(logs - logs.max()))
        return int(np.searchsorted(below, (1 - chance) * below[-1]))


RARE = Rate(mean=0.001, sigma=0.001)  # of a bin or test that training saw seldom or never


class Rates(_Stored):
    rejects: Rate
    bins: dict[str, Rate] | None  # None where training saw no bins
    tests: dict[str, Rate]
    screened: Rate | None

    def most_rejects(self, dies: int) -> int:
        return self.rejects.most(dies, _THREE_SIGMA)


class Program(_Stored):
    """What the training datalogs showed of the test program."""

    names: list[str]  # none where they were not stated, or changed from lot to lot
    revisions: list[str]
    usual_tests: list[str]
    variations: list[str]  # ways in which they differed from the model themselves

    def changes(self, model: Model, datalog: Datalog) -> Iterator[str]:
        for kind, stated, known in (
            ("name", datalog.program, self.names),
            ("revision", datalog.revision, self.revisions),
        ):
            if stated and known and stated not in known:
                yield f"its {kind} is {stated}, not {' or '.join(known)}"
        yield from (each for each in changes_in(model, datalog) if each not in self.variations)
        if datalog.tests:
            yield from (f"test {t} is gone" for t in self.usual_tests if t not in datalog.tests)


class HoldLimits(_Stored):
    wafers: Rates
    lots: Rates
    program: Program


@dataclass(frozen=True)
class Hold:
    lot: str | None
    wafer: str | None  # None for a whole lot, or for parts on no named wafer
    cause: Cause
    message: str  # a sentence that names the wafer or lot
    subject: str | None = None  # the bin or the test
    file: str | None = None  # where the lot and the wafer do not say which chips are held
    by_lot: bool = False  # for the counts of the lot's wafers together

    def covers(self, group: Group) -> bool:
        is_same = (self.wafer, self.file) == (group.wafer, group.file)
        return self.lot == group.lot and (self.by_lot or is_same)


Finding = tuple[Cause, str, str | None]  # with a clause, and the bin or test


class InLot(NamedTuple):
    """What a wafer adds to its lot's counts."""

    lot: str
    step: str | None
    tally: Tally


def own_holds(
    group: Group, tally: Tally, findings: Iterable[Finding], limits: HoldLimits | None
) -> list[Hold]:
    """For its `findings`, and for what its counts show."""
    found = [*findings, *_unjudged(tally), *(_excesses(tally, limits.wafers) if limits else ())]
    return [hold_on(group, each) for each in found]


def lot_holds(wafers: Iterable[InLot], limits: HoldLimits | None) -> list[Hold]:
    lots: dict[tuple[str, str | None], list[Tally]] = {}
    for lot, step, tally in wafers:
        lots.setdefault((lot, step), []).append(tally)
    return [
        replace(_hold(lot, None, None, f"lot {lot}", each), by_lot=True)
        for (lot, _), tallies in lots.items()
        if limits and len(tallies) > 1
        for each in _excesses(Tally.total(tallies), limits.lots)
    ]


def hold_on(group: Group, found: Finding) -> Hold:
    return _hold(group.lot, group.wafer, group.file, str(group), found)


def _hold(lot: str | None, wafer: str | None, file: str | None, name: str, found: Finding) -> Hold:
    cause, clause, subject = found
    message = printable(f"{name[0].upper()}{name[1:]}: {clause}.")
    return Hold(lot, wafer, cause, message, subject, file)


def _unjudged(tally: Tally) -> Iterator[Finding]:
    dies = tally.dies + tally.unjudged
    if tally.unjudged and tally.unjudged > min(RARE.most(dies), dies / 2):
        clause = (
            f"the tester passed {tally.unjudged:,} of its {dies:,} dies without the scores that "
            "this model needs, so they are rejected unjudged"
        )
        yield "unjudged", clause, None


def _excesses(tally: Tally, rates: Rates) -> Iterator[Finding]:
    dies = tally.dies
    if tally.rejects > (most := rates.most_rejects(dies)):
        found, least = (percent(1 - count / dies) for count in (tally.rejects, most))
        usual = percent(1 - rates.rejects.mean)
        found += " before the screens" * bool(tally.screened)
        yield "yield", f"its yield is {found}, below the limit of {least} (usually {usual})", None
    for name, count in sorted(tally.bins.items()):
        if rates.bins is not None and (text := _excess(count, dies, rates.bins.get(name))):
            yield "bin", f"bin {name} has {text}", name
    for name, count in sorted(tally.tests.items()):
        if text := _excess(count, max(tally.measured, count), rates.tests.get(name)):
            yield "test", f"test {name} fails {text}", name
    if rates.screened and (text := _excess(tally.screened, tally.judged, rates.screened)):
        yield "screen_loss", f"the screens reject {text}", None


def _excess(count: int, dies: int, rate: Rate | None) -> str | None:
    if count <= max(1, (rate or RARE).mean * dies) or count <= (most := (rate or RARE).most(dies)):
        return None
    usual = f"usually {percent(rate.mean)}" if rate else "usually hardly any"
    found = f"{count:,} of {dies:,} dies ({percent(count / dies)})"
    return f"{found}, above the limit of {most:,} ({usual})"


def program_findings(model: Model, limits: HoldLimits | None, group: Group) -> Iterator[Finding]:
    changes: list[str] = []
    for datalog in group.datalogs:
        if limits:
            changes += limits.program.changes(model, datalog)
        elif set(model.limits.bounds.values()) != {OPEN}:  # format 1 did not keep the limits
            changes += changes_in(model, datalog)
    if found := list(dict.fromkeys(changes)):
        yield "program", f"its test program is not the model's: {listed(found, 5)}", None


def changes_in(model: Model, datalog: Datalog) -> Iterator[str]:
    """Of its tests and limits. A new column that has no limits decides nothing, and is none."""
    for test, bounds in datalog.tests.items():
        if test not in model.positions and bounds != OPEN:
            yield f"test {test} is new"
    for test, side, _, stated in moved_limits(model, datalog):
        yield f"the {side} limit of {test} is " + (
            f"{stated:.7g}" if np.isfinite(stated) else "gone"
        )
