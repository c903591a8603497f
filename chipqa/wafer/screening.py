"""The wafer step on any chips: its decisions, the final bins and the holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.chips import Chips
from chipqa.core.identity import NONE, Coded
from chipqa.core.specs import NO_TEST
from chipqa.core.text import counted, listed
from chipqa.model.datalogs import decide_chips
from chipqa.model.decision import ACCEPTS, Decisions, Model, Reason
from chipqa.wafer.bins import bins_of
from chipqa.wafer.chip_step import ChipStep, Tally
from chipqa.wafer.departures import FEWEST_DIES, unexplained
from chipqa.wafer.groups import Group, groups_of
from chipqa.wafer.holds import Finding, Hold, InLot, lot_holds, own_holds, program_findings
from chipqa.wafer.step import (
    RULES,
    Findings,
    Rule,
    WaferStep,
    by_cuts,
    by_plain_dpat,
    by_regression,
    departures_of,
)

_REASON_OF_RULE = {Rule.gdbn: Reason.bad_neighbourhood, Rule.regression: Reason.below_threshold}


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
    findings: list[tuple[Group, Findings]]  # each of its rejects once, under its rule
    unscreened: Flags  # accepted, though the screens could not judge them

    @cached_property
    def holds(self) -> list[Hold]:
        own = [hold for group in self.groups for hold in self.holds_of(group)]
        return own + lot_holds(self.in_lots(self.groups), self.step.holds)

    def keep_reject(self, chip: int, rule: str) -> None:
        """For a die that an earlier screening rejected. Call it before reading bins or holds."""
        if ACCEPTS[self.decisions.reasons[chip]]:
            self.decisions.reasons[chip] = _REASON_OF_RULE.get(Rule[rule], Reason.outlier)
            self.rules.codes[chip], self.unscreened[chip] = Rule[rule], False

    def holds_of(self, group: Group) -> list[Hold]:
        """Its own, without its lot's."""
        return self._own_holds[group]

    def in_lots(self, groups: Iterable[Group]) -> Iterator[InLot]:
        """One bad wafer is no reason to hold its whole lot, so a held one is left out."""
        for group in groups:
            if group.lot is not None and not self.holds_of(group):
                yield InLot(group.lot, group.step, self._tallies[group])

    @cached_property
    def _tallies(self) -> dict[Group, Tally]:
        rejected = self.rules.given
        return {g: self.chip_step.tally(g, int(rejected[g.rows].sum())) for g in self.groups}

    @cached_property
    def _own_holds(self) -> dict[Group, list[Hold]]:
        limits, holds = self.step.holds, {}
        mapped = {(group.lot, group.wafer) for group in self.groups if group.placed.any()}
        for group, tally in self._tallies.items():
            findings = [*program_findings(self.model, limits, group), *self._too_few(group)]
            if group.placed.any() or (group.wafer and (group.lot, group.wafer) in mapped):
                findings += self._off_the_map(group)
            holds[group] = own_holds(group, tally, findings, limits)
        return holds

    @cached_property
    def bins(self) -> Coded:
        return bins_of(self.groups, self.chip_step, self.decisions.accepted, self.rules)

    def _off_the_map(self, group: Group) -> Iterator[Finding]:
        """Such a reject may be a retest of a die that the map shows as good."""
        lost = group.rows[~group.placed & ~self.decisions.accepted[group.rows]]
        if len(lost):
            ids = listed(filter(None, self.chips.identity["chip_id"].take(lost).tolist()), 5)
            clause = f"its map cannot show {counted(len(lost), 'reject')} with no x and y"
            yield "unjudged", clause + f" ({ids})" * bool(ids), None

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
    chips = _with_last_scores(chips, decided.accepted)
    chip_step, groups = ChipStep.of(model, chips, decided), list(groups_of(chips))
    decisions = decided.take(np.arange(len(chips)))
    rules, findings = np.full(len(chips), NONE), []
    unscreened = decided.accepted & step.reads_scores
    for group in groups:
        if (judged := chip_step.judged[group.rows]).sum() >= FEWEST_DIES:
            unscreened[group.rows[judged]] = False
        for found in _findings_in(group, model, step, chips, chip_step):
            new = found.only(decisions.take(group.rows[found.dies]).accepted)
            _reject(decisions, group.rows[new.dies], new)
            rules[group.rows[new.dies]] = new.rule
            findings.append((group, new))
    unscreened &= decisions.accepted
    return Screening(
        model, step, chips, chip_step, groups, decisions, Coded(RULES, rules), findings, unscreened
    )


def _with_last_scores(chips: Chips, accepted: Flags) -> Chips:
    """Or an outlier would ship once it passed a retest that was not datalogged."""
    if chips.earlier is None:
        return chips
    scores = chips.scores.copy()
    for chip in np.flatnonzero(chips.earlier.given & accepted).tolist():
        scores[chip] = [chips.earlier[chip].get(test.name, nan) for test in chips.tests]
    return replace(chips, scores=scores)


def _reject(decisions: Decisions, rows: Indices, found: Findings) -> None:
    decisions.reasons[rows] = _REASON_OF_RULE.get(found.rule, Reason.outlier)
    decisions.probabilities[rows] = found.distances if found.rule == Rule.regression else nan
    decisions.failed_tests[rows] = found.tests if found.rule <= Rule.nnr else NO_TEST


def _findings_in(
    group: Group, model: Model, step: WaferStep, chips: Chips, chip_step: ChipStep
) -> Iterator[Findings]:
    """In the order of the rules. Only failed neighbours can tell against a die with no scores."""
    judged, screens = chip_step.judged[group.rows], step.screens
    if judged.sum() < FEWEST_DIES:
        return
    if step.dpat is not None:
        yield by_plain_dpat(step.dpat, step.dpat_tests, chips.scores[group.rows], judged)
    if screens is not None:
        dies = chip_step.departures(group, screens.scales, chips.scores)
        sigmas = screens.sigmas(departures_of(dies, unexplained(dies.joint_offsets, screens.basis)))
        yield from by_cuts(screens, sigmas)
        if screens.regression:
            yield by_regression(
                screens.regression, model.threshold, screens.features(sigmas), judged
            )
