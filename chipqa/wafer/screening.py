"""One model's wafer step on its chips: which more it rejects, and each chip's bin."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips, Retests
from chipqa.core.identity import NONE, Coded
from chipqa.core.runs import ends_its_run
from chipqa.core.specs import NO_TEST
from chipqa.model.datalogs import decide_chips
from chipqa.model.decision import Decisions, Model, Reason
from chipqa.wafer.bins import bins_of
from chipqa.wafer.chip_step import ChipStep
from chipqa.wafer.dispositions import Ink
from chipqa.wafer.groups import Group, groups_of
from chipqa.wafer.measures.departures import FEWEST_DIES, Departures, parts_of_distance
from chipqa.wafer.step import (
    RULES,
    Findings,
    Rule,
    WaferStep,
    by_cuts,
    by_plain_dpat,
    by_regression,
)

_NO_DECISIONS = Decisions.empty(0)
_REASON_OF_RULE = {Rule.gdbn: Reason.bad_neighbourhood, Rule.regression: Reason.below_threshold}


class Results(NamedTuple):
    """One result for each die of a group, in its order."""

    scores: Floats
    judged: Flags  # accepted on their scores
    failed: Flags
    new: Flags  # the dies whose result is in no earlier `Results` of the group


@dataclass(frozen=True, eq=False)
class Runs:
    """What one model's chip step made of some datalogs or requests."""

    model: Model
    wafer_step: WaferStep
    chips: Chips  # each once, with the model's tests first
    decided: Decisions  # the chip step's own, and never those of an earlier screening
    retests_decided: Decisions = _NO_DECISIONS
    kept: Mapping[int, str] = field(default_factory=dict)  # the rules of rejects that must stand

    @classmethod
    def of(cls, model: Model, wafer_step: WaferStep, chips: Chips) -> Self:
        """The runs for the chips of datalogs."""
        chips = as_tested(chips)
        retests = decide_chips(model, chips.retests.records) if chips.retests else _NO_DECISIONS
        return cls(model, wafer_step, chips, decide_chips(model, chips), retests)

    @cached_property
    def groups(self) -> list[Group]:
        return list(groups_of(self.chips))

    @cached_property
    def chip_step(self) -> ChipStep:
        return ChipStep.of(self.model, self.chips, self.decided)

    @cached_property
    def retests(self) -> Retests:
        return self.chips.retests_or_empty()

    @cached_property
    def of_retests(self) -> ChipStep:
        return ChipStep.of(self.model, self.retests.records, self.retests_decided)

    @cached_property
    def before_retests(self) -> ChipStep:
        """The chip step's results, with each die by its first failing result."""
        records, chips, _ = self.retests
        among, limits = self.of_retests.failed, self.wafer_step.holds
        if limits and not limits.wafers_before_retests:  # its limits are of each datalog's last
            among = among & ends_its_run(chips, records.identity)
        return self.chip_step.with_retests(self.of_retests, chips, among)

    @cached_property
    def first_results(self) -> ChipStep:
        return self.chip_step.with_retests(self.of_retests, self.retests.chips, slice(None))

    @cached_property
    def has_scores(self) -> Flags:
        """The accepted chips that have a result which was accepted on its scores."""
        scored = self.chip_step.judged.copy()
        scored[self.retests.chips[self.of_retests.judged]] = True
        return scored & self.decided.accepted

    def results(self, group: Group) -> Iterator[Results]:
        """The results that stand, and then the same with each other passing result in its place."""
        rows, chip_step = group.rows, self.chip_step
        scores, judged, failed = (
            self.chips.scores[rows],
            chip_step.judged[rows],
            chip_step.failed[rows],
        )
        yield Results(scores, judged, failed, np.ones(len(rows), np.bool_))
        if not len(group.retests):
            return
        records, chips, _ = self.retests
        order = np.argsort(rows)
        dies = order[np.searchsorted(rows, chips[group.retests], sorter=order)]
        stands = len(dies) - 1 - np.unique(dies[::-1], return_index=True)[1]
        waiting = self.of_retests.judged[group.retests]
        waiting[stands] = False
        while waiting.any():
            turn = np.flatnonzero(waiting)[np.unique(dies[waiting], return_index=True)[1]]
            waiting[turn], new, earlier = False, np.zeros(len(rows), np.bool_), scores.copy()
            new[dies[turn]], earlier[dies[turn]] = True, records.scores[group.retests[turn]]
            yield Results(earlier, judged | new, failed & ~new, new)


class Found(NamedTuple):
    group: Group
    turn: int  # which of its `Results` they were found in
    findings: Findings


@dataclass(frozen=True, eq=False)
class Screening:
    """The result of both steps. Its arrays have a place for each chip."""

    runs: Runs
    decisions: Decisions  # after both steps
    rules: Coded  # none where the wafer step changed nothing
    found: list[Found]  # each of the screens' rejects once, under its rule
    inked: Mapping[int, Ink]  # the chips that only a person rejected
    outliers: (
        Flags  # the screens' rejects, and the dies that would be among them but for a later fail
    )
    unscreened: Flags  # accepted, though the screens could not judge them

    @cached_property
    def bins(self) -> Coded:
        return bins_of(self.runs.groups, self.runs.chip_step, self.decisions.accepted, self.rules)


def as_tested(chips: Chips) -> Chips:
    """Takes any verdict in the chips' file for the tester's, as they are about to ship."""
    return chips.with_retests(lambda own: replace(own, tester=own.own_verdicts))


def screen(
    runs: Runs, inks: Sequence[Ink] = (), groups: Sequence[Group] | None = None
) -> Screening:
    """Screens these `groups`, or all. A die that is an outlier by any passing result stays one."""
    count = len(runs.chips)
    decisions, rules = runs.decided.take(np.arange(count)), np.full(count, NONE)
    found, (screened, outliers) = [], np.zeros((2, count), np.bool_)
    groups = runs.groups if groups is None else groups
    for group in groups if runs.wafer_step.reads_scores else ():
        for turn, results in enumerate(runs.results(group)):
            if results.judged.sum() < FEWEST_DIES:
                continue
            screened[group.rows[results.judged]] = True
            for findings in _findings_in(runs, group, results):
                own = findings.only(results.new[findings.dies])
                outliers[group.rows[own.dies[results.judged[own.dies]]]] = True
                new = own.only(decisions.take(group.rows[own.dies]).accepted)
                _reject(decisions, group.rows[new.dies], new)
                rules[group.rows[new.dies]] = new.rule
                found.append(Found(group, turn, new))
    accepted = decisions.accepted
    for chip, rule in runs.kept.items():
        if accepted[chip]:
            decisions.reasons[chip] = _REASON_OF_RULE.get(Rule[rule], Reason.outlier)
            rules[chip] = Rule[rule]
    unscreened = decisions.accepted & ~screened & runs.wafer_step.reads_scores
    outliers |= rules != NONE
    # Ink comes last, so that it changes no neighbour's verdict, and no count that a hold goes by.
    inked = _inked(runs.groups, inks, decisions.accepted)
    chips = list(inked)
    decisions.reasons[chips], decisions.probabilities[chips] = Reason.inked, nan
    rules[chips] = Rule.inked
    return Screening(runs, decisions, Coded(RULES, rules), found, inked, outliers, unscreened)


def _inked(groups: Sequence[Group], inks: Sequence[Ink], accepted: Flags) -> dict[int, Ink]:
    """Each accepted chip that is inked, with the first ink that has it."""
    return {
        chip: ink
        for ink in reversed(inks)
        for group in groups
        if ink.is_on(group.unit)
        for chip in group.rows[group.placed][np.isin(group.places, ink.places)].tolist()
        if accepted[chip]
    }


def _reject(decisions: Decisions, rows: Indices, found: Findings) -> None:
    decisions.reasons[rows] = _REASON_OF_RULE.get(found.rule, Reason.outlier)
    decisions.probabilities[rows] = found.distances if found.rule == Rule.regression else nan
    decisions.failed_tests[rows] = found.tests if found.rule <= Rule.nnr else NO_TEST


def _findings_in(runs: Runs, group: Group, results: Results) -> Iterator[Findings]:
    """Findings in the order of the rules. Only failed neighbours tell against an unscored die."""
    step, screens, judged = runs.wafer_step, runs.wafer_step.screens, results.judged
    if step.dpat is not None:
        yield by_plain_dpat(step.dpat, step.dpat_tests, results.scores, judged)
    if screens is not None:
        dies = Departures(group, screens.scales, results.scores, judged, results.failed)
        sigmas = screens.measure(dies)
        for found in by_cuts(screens, sigmas):
            if found.measure == "distance":
                offsets = dies.joint_offsets[:, found.dies]
                found = found._replace(parts=parts_of_distance(offsets, screens.basis).T)
            yield found
        if screens.regression:
            features = screens.features(sigmas)
            yield by_regression(screens.regression, runs.model.threshold, features, judged)
