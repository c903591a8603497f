"""The wafer step on any chips: its decisions, why it made them, and the holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import NamedTuple

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.core.identity import NONE, Coded
from chipqa.core.specs import NO_TEST
from chipqa.core.text import counted, percent
from chipqa.model.datalogs import decide_chips
from chipqa.model.decision import Decisions, Model, Reason
from chipqa.wafer.bins import bins_of
from chipqa.wafer.departures import FEWEST_DIES, Departures, quartiles, readings_of, unexplained
from chipqa.wafer.groups import Group, groups_of
from chipqa.wafer.holds import ChipStep, Finding, Hold, holds_of, program_findings
from chipqa.wafer.step import (
    RULES,
    Findings,
    Rule,
    Screens,
    WaferStep,
    by_cuts,
    by_plain_dpat,
    by_regression,
    departures_of,
    plain_limits,
)

_REASON_OF_RULE = {Rule.gdbn: Reason.bad_neighbourhood, Rule.regression: Reason.below_threshold}


class Why(NamedTuple):
    """Why the wafer step rejected a die. Scores and medians are in the test's own unit."""

    rule: str
    distance: float  # in sigmas, negative for a low score; for the regression, its probability
    cut: float  # likewise; its threshold
    message: str
    test: str | None = None
    score: float | None = None
    wafer_median: float | None = None
    neighbours_median: float | None = None


class UsedLimits(NamedTuple):
    """The dynamic PAT limits of one test on one wafer, and never beyond its spec limits."""

    lot: str | None
    wafer: str | None
    file: str | None
    step: str | None
    site: str | None  # None where they hold for every site
    test: str
    source: str  # the option that asked for them: `screen` or `dpat`
    dies: int  # that they were taken from
    median: float
    sigma: float  # AEC-Q001's; NaN for `screen`, whose cuts differ by test and side
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Screening:
    """Its arrays have a place for each chip."""

    model: Model
    step: WaferStep
    chips: Chips
    chip_step: ChipStep
    groups: list[Group]
    decisions: Decisions  # after both steps
    rules: Coded  # none where the wafer step changed nothing
    distances: Floats  # as in `Why`, and NaN where no rule applies
    unscreened: Flags  # accepted, though the screens could not judge them

    @cached_property
    def holds(self) -> list[Hold]:
        tallies = [
            self.chip_step.tally(g, int(self.rules.take(g.rows).given.sum())) for g in self.groups
        ]
        findings = [
            [*program_findings(self.model, self.step.holds, group), *self._too_few(group)]
            for group in self.groups
        ]
        return holds_of(self.groups, tallies, findings, self.step.holds)

    @cached_property
    def bins(self) -> Coded:
        return bins_of(self.groups, self.chip_step, self.decisions.accepted, self.rules)

    def why(self, chip: int) -> Why | None:
        """None unless the wafer step rejected it."""
        if self.rules[chip] is None:
            return None
        group = next(group for group in self.groups if chip in group.rows)
        die = int(np.flatnonzero(group.rows == chip)[0])
        found = next(
            each
            for each in _findings(self.model, self.step, self.chips, self.chip_step, group)
            if die in each.dies
        )
        at = np.flatnonzero(found.dies == die)[0]
        distance, cut, test = float(found.distances[at]), float(found.cuts[at]), found.tests[at]
        why = Why(found.rule.name, distance, cut, self._sentence(group, die, found, at))
        if test == NO_TEST:
            return why
        judged = self.chip_step.judged[group.rows]
        readings = readings_of(self.chips.scores[group.rows], np.array([test]), judged)[0]
        near = group.neighbours(judged)[die]
        medians = (float(quartiles(each)[1]) for each in (readings, np.append(readings, nan)[near]))
        wafer, neighbours = (None if np.isnan(median) else median for median in medians)
        return Why(*why[:4], self.model.tests[test], float(readings[die]), wafer, neighbours)

    def _sentence(self, group: Group, die: int, found: Findings, at: int) -> str:
        distance, cut = found.distances[at], found.cuts[at]
        if found.rule == Rule.regression:
            return (
                f"Beside its wafer and neighbours, its chance of being good is {distance:.3%}, "
                f"below the threshold of {cut:.3%}."
            )
        how_far, the_cut = f"{abs(distance):.2f} sigma", f"and the cut is {abs(cut):.2f}"
        if found.rule == Rule.gdbn:
            failed = self.chip_step.failed[group.rows]
            around, tested = (counts[die] for counts in group.count_around(failed, 1))
            return (
                f"{around} of the {tested} dies around it failed, against {percent(failed.mean())} "
                f"of its wafer: that is {how_far} beyond chance, {the_cut}."
            )
        if found.measure == "distance":
            return f"Its scores together are {how_far} farther out than is usual, {the_cut}."
        expected = {
            "neighbours": "its neighbours' median",
            "others": "what its other tests foretell",
        }
        whole = "its wafer's median" if group.wafer or group.placed.any() else "its lot's median"
        side, test = "above" if distance > 0 else "below", self.chips.tests[found.tests[at]]
        return f"{test} is {how_far} {side} {expected.get(found.measure or '', whole)}, {the_cut}."

    def limits(self) -> Iterator[UsedLimits]:
        for group in self.groups:
            if self.chip_step.judged[group.rows].sum() < FEWEST_DIES:
                continue
            for site, test, source, dies, median, sigma, low, high in self._limits(group):
                low, high = np.clip([low, high], *self.model.limits.bounds[self.model.tests[test]])
                where = group.lot, group.wafer, group.file, group.step, site
                figures = map(float, (median, sigma, low, high))
                yield UsedLimits(*where, self.model.tests[test], source, int(dies), *figures)

    def _limits(
        self, group: Group
    ) -> Iterator[tuple[str | None, int, str, int, float, float, float, float]]:
        step, screens = self.step, self.step.screens
        if step.dpat is not None:
            judged = self.chip_step.judged[group.rows]
            readings = readings_of(self.chips.scores[group.rows], step.dpat_tests, judged)
            figures = np.hstack(plain_limits(step.dpat, readings))
            for test, own, row in zip(step.dpat_tests, readings, figures, strict=True):
                yield (
                    None,
                    test,
                    "dpat",
                    int(np.isfinite(own).sum()),
                    row[0],
                    row[1],
                    row[2],
                    row[3],
                )
        if screens is None or "wafer" not in screens.cuts:
            return
        dies = _departures(screens, self.chips, self.chip_step, group)
        spreads = np.maximum(dies.wafer.spreads, screens.floors["wafer"][:, None])
        reaches, medians = screens.cuts["wafer"] * spreads, dies.readings - dies.wafer.offsets
        sites = self.chips.identity["site"].canonical.take(group.rows)
        for site, first in enumerate(np.unique(group.sites, return_index=True)[1]):
            own, name = medians[:, group.sites == site], sites[first] if group.sites.any() else None
            for row, median in enumerate(np.fmax.reduce(own, axis=1)):
                levels = median + np.array([0, -reaches[row, 0], reaches[row, 1]])
                median, low, high = screens.scales.scores(levels, row)
                count = int(np.isfinite(own[row]).sum())
                yield name, screens.scales.tests[row], "screen", count, median, nan, low, high

    def _too_few(self, group: Group) -> Iterator[Finding]:
        judged = self.chip_step.judged[group.rows]
        waiting = self.unscreened[group.rows].any()
        if waiting and (count := int(judged.sum())) < FEWEST_DIES:
            clause = f"it has {counted(count, 'passing die')} with scores, and a screen needs"
            yield "unjudged", f"{clause} {FEWEST_DIES}", None
        elif self.step.needs_places and group.wafer and judged.any() and not group.placed.any():
            yield "unjudged", "its dies have no x and y, so none has neighbours", None


def as_tested(chips: Chips) -> Chips:
    """Where chips are about to ship, any verdict in their file is the tester's."""
    return replace(chips, tester=chips.own_verdicts)


def screen_chips(model: Model, step: WaferStep, chips: Chips) -> Screening:
    """Both steps, on the chips of datalogs."""
    chips = as_tested(chips)
    return screen(model, step, chips, decide_chips(model, chips))


def screen(model: Model, step: WaferStep, chips: Chips, decided: Decisions) -> Screening:
    """For whole wafers or lots: each chip once, with the model's tests first.

    `decided` are the chip step's own decisions, and never those of an earlier screening.
    """
    chip_step, groups = ChipStep.of(model, chips, decided), list(groups_of(chips))
    decisions = decided.take(np.arange(len(chips)))
    rules, distances = np.full(len(chips), NONE), np.full(len(chips), nan)
    unscreened = decided.accepted & step.reads_scores
    for group in groups:
        if (judged := chip_step.judged[group.rows]).sum() >= FEWEST_DIES:
            unscreened[group.rows[judged]] = False
        for found in _findings(model, step, chips, chip_step, group):
            rows = group.rows[found.dies]
            new = decisions.take(rows).accepted
            _reject(decisions, rows[new], found, new)
            rules[rows[new]], distances[rows[new]] = found.rule, found.distances[new]
    unscreened &= decisions.accepted
    return Screening(
        model, step, chips, chip_step, groups, decisions, Coded(RULES, rules), distances, unscreened
    )


def _reject(decisions: Decisions, rows: Indices, found: Findings, new: Flags) -> None:
    decisions.reasons[rows] = _REASON_OF_RULE.get(found.rule, Reason.outlier)
    decisions.probabilities[rows] = found.distances[new] if found.rule == Rule.regression else nan
    decisions.failed_tests[rows] = found.tests[new] if found.rule <= Rule.nnr else NO_TEST


def _findings(
    model: Model, step: WaferStep, chips: Chips, chip_step: ChipStep, group: Group
) -> Iterator[Findings]:
    """In the order of the rules. Only failed neighbours can tell against a die with no scores."""
    judged, screens = chip_step.judged[group.rows], step.screens
    if judged.sum() < FEWEST_DIES:
        return
    if step.dpat is not None:
        yield by_plain_dpat(step.dpat, step.dpat_tests, chips.scores[group.rows], judged)
    if screens is not None:
        dies = _departures(screens, chips, chip_step, group)
        sigmas = screens.sigmas(departures_of(dies, unexplained(dies.joint_offsets, screens.basis)))
        yield from by_cuts(screens, sigmas)
        if screens.regression:
            yield by_regression(
                screens.regression, model.threshold, screens.features(sigmas), judged
            )


def _departures(screens: Screens, chips: Chips, chip_step: ChipStep, group: Group) -> Departures:
    rows = group.rows
    return Departures(
        group, screens.scales, chips.scores[rows], chip_step.judged[rows], chip_step.failed[rows]
    )
