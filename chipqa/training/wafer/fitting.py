"""From the training chips and the chip step to the wafer step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import Geometry
from chipqa.core.specs import NO_TEST, beyond
from chipqa.core.text import percent
from chipqa.core.verdicts import Verdicts
from chipqa.model.decision import Model
from chipqa.model.limits import Limits
from chipqa.store.wafer_config import WaferConfig, wafer_config
from chipqa.training.inputs import limited, part_average_tests, passes_limits
from chipqa.training.options import Options
from chipqa.training.selection import Progress
from chipqa.training.wafer.cuts import fit_cuts
from chipqa.training.wafer.facts import hold_facts, screen_facts
from chipqa.training.wafer.hold_limits import fit_hold_limits
from chipqa.training.wafer.learning import Learnt, learn
from chipqa.training.wafer.losses import BUDGETED, LEARNT, PLAIN, Losses, Rejects
from chipqa.training.wafer.measuring import measure
from chipqa.training.wafer.steps import fit_trained_on
from chipqa.wafer.chip_step import ChipStep
from chipqa.wafer.departures import FEWEST_DIES
from chipqa.wafer.groups import Group
from chipqa.wafer.screening import Runs
from chipqa.wafer.step import RULE_OF, Rule, WaferStep, by_plain_dpat

_MOST_LOSS = 0.5  # beyond it, the step would stop the line


@dataclass(frozen=True)
class WaferFit:
    step: WaferStep
    rejected: Flags  # for each chip: whether the step rejects it when it is held out
    losses: Losses | None = None
    facts: list[tuple[str, str]] = field(default_factory=list)  # rows of the summary
    objections: list[str] = field(default_factory=list)  # to follow "Held back because"

    @property
    def config(self) -> WaferConfig:
        return wafer_config(self.step)

    @property
    def figures(self) -> dict[str, Any] | None:
        return self.losses.as_object() if self.losses else None


def taken_as_good(chips: Chips, options: Options) -> Chips:
    """Screens need no label. Without one, the chips that are in spec are the good ones."""
    if not (chips.reading.has_no_label and (options.screen or options.dpat)):
        return chips
    limits = Limits.of(chips.tests)
    bad = beyond(chips.scores, limits.low, limits.high).any(axis=1) | chips.tester.bad
    label = Verdicts(chips.measured & ~bad, bad, "none", "in spec")
    return replace(chips, label=label, reading=replace(chips.reading, unlabelled=None)).noting(
        "No column says which chips were good, so all that are in spec are taken as good."
    )


def fit_wafer_step(chips: Chips, model: Model, options: Options, progress: Progress) -> WaferFit:
    """From all the chips that were read, unmeasured and unlabelled ones too."""
    if options.screen == 0 and chips.later is None:
        raise InputError(
            f"{parameter('screen', '0')} asks only for the regression on wafers, which learns from "
            f"later verdicts; give {parameter('labels', 'FILE')}, or a share such as 0.005"
        )
    runs = Runs.of(model, WaferStep(), chips)
    chips, chip_step, groups = runs.chips, runs.chip_step, runs.groups
    named = part_average_tests(chips.tests, options.pat_tests)
    step = WaferStep(
        dpat=options.dpat,
        dpat_tests=np.flatnonzero(named & (options.dpat is not None)),
        geometry=_geometry(groups),
        trained_on=fit_trained_on(runs, options.product),
    )
    fit = WaferFit(step, np.zeros(len(chips), np.bool_))
    if options.screens_wafers:
        fit = _with_screens(fit, model, chips, chip_step, groups, options, progress)
    # A wafer that stays near the budget is not held, however little training lost.
    loss = max(fit.losses.total.value, (options.screen or 0) / 2) if fit.losses else None
    holds = fit_hold_limits(runs, loss)
    facts = [*fit.facts, *hold_facts(holds, groups)]
    return replace(fit, step=replace(fit.step, holds=holds), facts=facts)


def _with_screens(
    fit: WaferFit,
    model: Model,
    chips: Chips,
    chip_step: ChipStep,
    groups: Sequence[Group],
    options: Options,
    progress: Progress,
) -> WaferFit:
    good = chip_step.judged & ~chips.bad
    groups = [group for group in groups if good[group.rows].sum() >= FEWEST_DIES]
    if not groups:
        raise InputError(
            f"no wafer or lot has {FEWEST_DIES} good chips with scores, and "
            f"{parameter('dpat' if options.screen is None else 'screen')} needs so many to compare"
        )
    # Later failures are too few to do without those that the chip step's own fit stops.
    later = chips.bad & ~chips.own_verdicts.bad & chip_step.measured
    later[later] = passes_limits(model.limits, chips.scores[later, : len(model.tests)])
    chip_step = replace(
        chip_step, judged=chip_step.judged | later, failed=chip_step.failed & ~later
    )
    measured = measure(chips, chip_step, groups, len(model.tests), progress)
    step, rows, screens, learnt = fit.step, measured.rows, measured.screens, Learnt()
    found: list[Rejects] = []
    if step.dpat is not None:
        tests = _by_plain_dpat(step, chips, chip_step, groups)[rows]
        found.append(Rejects(PLAIN, Rule.dpat, tests != NO_TEST, tests))
    if options.screen:
        progress("setting the screens' cuts")
        cuts = fit_cuts(measured, options.screen)
        screens = replace(screens, cuts=cuts.cuts)
        for name, row in cuts.unseen.items():
            found.append(Rejects(BUDGETED, RULE_OF[name], row >= 0, screens.tests_of(name)[row]))
    if options.screen is not None and chips.later is not None:
        learnt = learn(measured, chips.truth.given[rows], progress)
        screens = replace(screens, regression=learnt.regression)
    if learnt.unseen is not None:
        untested = np.full(len(rows), NO_TEST)
        found.append(Rejects(LEARNT, Rule.regression, learnt.unseen < model.threshold, untested))

    for each in found:
        fit.rejected[rows[each.dies]] = True
    losses = Losses.of(chips, measured, found, options.screen or 0)
    step = replace(step, screens=screens if screens.cuts or screens.regression else None)
    facts = list(screen_facts(losses, options, measured, learnt, model))
    return WaferFit(
        step, fit.rejected, losses, facts, list(_objections(losses, options, step, model))
    )


def _by_plain_dpat(
    step: WaferStep, chips: Chips, chip_step: ChipStep, groups: Sequence[Group]
) -> Indices:
    tests = np.full(len(chips), NO_TEST)
    for rows in (group.rows for group in groups):
        found = by_plain_dpat(
            step.dpat or 0, step.dpat_tests, chips.scores[rows], chip_step.judged[rows]
        )
        tests[rows[found.dies]] = found.tests
    return tests


def _geometry(groups: Sequence[Group]) -> Geometry:
    """All that the datalogs agree on."""
    stated = [vars(datalog.geometry) for group in groups for datalog in group.datalogs]
    known = {name: {each[name] for each in stated} - {None} for name in vars(Geometry())}
    return Geometry(**{name: values.pop() for name, values in known.items() if len(values) == 1})


def _objections(losses: Losses, options: Options, step: WaferStep, model: Model) -> Iterator[str]:
    if options.screen and step.screens is None:
        yield f"no test varies within a wafer or lot, so {parameter('screen')} has nothing to judge"
    elif not (step.reads_scores or model.fitted or options.pat or limited(model.limits).any()):
        yield f"it has no limits and learnt nothing; try {parameter('screen', '0.005')}"
    if losses.total.value > _MOST_LOSS:
        yield (
            f"its wafer step rejects {percent(losses.total.value)} of the good dies, so it would "
            f"stop the line; lower the threshold, or widen {parameter('dpat')}"
        )
