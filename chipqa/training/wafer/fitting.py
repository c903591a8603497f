"""From the training chips and the chip step to the wafer step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.identity import NONE, Geometry
from chipqa.core.specs import beyond
from chipqa.core.text import percent
from chipqa.core.verdicts import Verdicts
from chipqa.model.decision import Model
from chipqa.model.limits import Limits
from chipqa.training.inputs import limited, part_average_tests, passes_limits
from chipqa.training.options import Options
from chipqa.training.selection import Progress
from chipqa.training.wafer.cuts import fit_cuts
from chipqa.training.wafer.facts import Returns, Sizes, holds_in_words, screen_facts
from chipqa.training.wafer.hold_limits import fit_hold_limits, of_low_yield
from chipqa.training.wafer.learning import Learnt, learn
from chipqa.training.wafer.levels import LevelFit
from chipqa.training.wafer.losses import BUDGETED, LEARNT, PLAIN, Losses
from chipqa.training.wafer.mavericks import note_on, with_many_outliers
from chipqa.training.wafer.measuring import Measured, batches, measure
from chipqa.training.wafer.steps import fit_trained_on
from chipqa.wafer.groups import Group
from chipqa.wafer.measures.departures import FEWEST_DIES
from chipqa.wafer.screening import Runs, screen
from chipqa.wafer.step import Findings, WaferStep, below_threshold, by_plain_dpat

_MOST_LOSS = 0.5  # beyond it, the step would stop the line


@dataclass(frozen=True)
class WaferFit:
    step: WaferStep
    # For each chip, when it is held out: whether the step rejects it; and its regression's
    # probability, which is 1 where that does not judge it and 0 where another rule rejects it.
    rejected: Flags
    probabilities: Floats | None = None
    losses: Losses | None = None
    returns: Returns = field(default_factory=Returns)
    mavericks: Mapping[Group, str] = field(default_factory=dict)  # with what is wrong with each
    sizes: Sizes | None = None  # None where the holds are another version's
    facts: list[tuple[str, str]] = field(default_factory=list)  # rows of the summary
    notes: list[str] = field(default_factory=list)
    objections: list[str] = field(default_factory=list)  # to follow "Held back because"

    @property
    def figures(self) -> dict[str, Any] | None:
        if self.losses is None:
            return None
        return self.losses.as_object() | {
            "bad": self.returns.known,
            "stopped": self.returns.stopped,
        }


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
    """Fits the wafer step to all the chips that were read, unmeasured and unlabelled ones too."""
    if options.screen == 0 and chips.later is None:
        raise InputError(
            f"{parameter('screen', '0')} asks only for the regression on wafers, which learns from "
            f"later verdicts; give {parameter('labels', 'FILE')}, or a share such as 0.005"
        )
    runs = Runs.of(model, WaferStep(), chips)
    chips, groups = runs.chips, runs.groups
    named = options.dpat is not None and part_average_tests(chips, options.pat_tests)
    step = WaferStep(
        dpat=options.dpat,
        dpat_tests=np.flatnonzero(named),
        geometry=_geometry(groups),
        trained_on=fit_trained_on(runs, options.product),
    )
    levels, moved = dict[str, LevelFit](), dict[Group, str]()
    for stated in dict.fromkeys(group.stated_step for group in groups):
        own = [group for group in groups if group.stated_step == stated]
        levels[stated or ""] = level = LevelFit(runs, own)
        moved |= {group: f"{chips.tests[t]} has shifted" for group, t in level.mavericks().items()}
        moved |= dict.fromkeys(of_low_yield(runs, own), "its yield is far below the others'")
    if options.screens_wafers:
        fit = _with_screens(step, runs, moved, options, progress)
    else:
        fit = WaferFit(step, np.zeros(len(chips), np.bool_), mavericks=moved)

    ordinary = [group for group in groups if group not in fit.mavericks]
    # A wafer that stays near the budget is not held, however little training lost.
    loss = max(fit.losses.total.value, (options.screen or 0) / 2) if fit.losses else None
    of_steps = {name: levels[name].levels(ordinary) for name in sorted(levels)}
    holds, sizes = fit_hold_limits(runs, ordinary, loss, of_steps), Sizes.of(ordinary)
    return replace(
        fit,
        step=replace(fit.step, holds=holds),
        sizes=sizes,
        facts=[*fit.facts, ("Holds", holds_in_words(holds, sizes))],
        notes=[note_on(fit.mavericks, groups)] if fit.mavericks else [],
    )


def _with_screens(
    step: WaferStep, runs: Runs, moved: Mapping[Group, str], options: Options, progress: Progress
) -> WaferFit:
    chips, model = runs.chips, runs.model
    progress("measuring each die against its wafer")
    measured, mavericks = _measured(runs, moved, options)
    rows, screens, learnt = measured.rows, measured.screens, Learnt()
    found, cuts = dict[str, list[Findings]](), None
    if step.dpat is not None:
        found[PLAIN] = list(_by_plain_dpat(step, runs, measured))
    if options.screen:
        progress("setting the screens' cuts")
        cuts = fit_cuts(measured, options.screen)
        screens, found[BUDGETED] = screens.with_cuts(cuts.cuts), cuts.unseen
    if options.screen is not None and chips.later is not None:
        learnt = learn(measured, chips.truth.given[rows], progress)
        screens = replace(screens, regression=learnt.regression)
    if learnt.unseen is not None:
        found[LEARNT] = [below_threshold(learnt.unseen, model.threshold)]
    step = replace(step, screens=screens if screens.cuts or screens.regression else None)

    rejected, stopped, probabilities = _outcomes(step, runs, measured, found, learnt)
    returns = Returns(known=int((~measured.good).sum()), stopped=stopped)
    if cuts:
        traced, with_cuts = cuts.for_returns.traced, len(cuts.for_returns.cuts)
        returns = returns._replace(traced=traced, with_cuts=with_cuts)
    losses = Losses.of(chips, measured, {part: own for part, own in found.items() if own})
    return WaferFit(
        step,
        rejected,
        probabilities=probabilities,
        losses=losses,
        returns=returns,
        mavericks=mavericks,
        facts=list(screen_facts(losses, returns, options, measured, learnt, model)),
        objections=list(_objections(losses, options, step, model)),
    )


def _measured(
    runs: Runs, moved: Mapping[Group, str], options: Options
) -> tuple[Measured, dict[Group, str]]:
    """Measures all but the mavericks, and returns those too: the `moved`, and any that it finds."""
    chips, chip_step, model = runs.chips, runs.chip_step, runs.model
    good = chip_step.judged & ~chips.bad
    groups = [group for group in runs.groups if good[group.rows].sum() >= FEWEST_DIES]
    if all(group in moved for group in groups):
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
    tests, mavericks = len(model.tests), dict(moved)
    # A sample of a wafer's dies does not show whether it is a maverick, but a batch keeps them all.
    dealt = batches(groups, moved, chip_step.judged, tests)
    for batch in dealt:
        measured = measure(chips, chip_step, batch, moved, tests)
        mavericks = with_many_outliers(measured, moved) | mavericks
        if len(dealt) == 1 and mavericks == moved:
            return measured, mavericks
        del measured  # it may take gigabytes
    return measure(chips, chip_step, groups, mavericks, tests), mavericks


def _outcomes(
    step: WaferStep,
    runs: Runs,
    measured: Measured,
    found: Mapping[str, Sequence[Findings]],
    learnt: Learnt,
) -> tuple[Flags, int, Floats | None]:
    """A `WaferFit`'s `rejected`, the returns that the saved step stops, and its `probabilities`.

    The saved step has the last word on a return, and the only one on the dies not measured.
    """
    rows = measured.rows
    is_return, is_measured = np.zeros((2, len(runs.chips)), np.bool_)
    is_return[rows], is_measured[rows] = ~measured.good, True
    saved = _rejects_of(step, runs, is_return | (runs.decided.accepted & ~is_measured))
    missed, stopped = is_return & ~saved, int((is_return & saved).sum())

    by_rules = saved & ~is_measured
    for each in chain(found.get(PLAIN, ()), found.get(BUDGETED, ())):
        by_rules[rows[each.dies]] = True
    if learnt.unseen is None:
        return by_rules & ~missed, stopped, None
    probabilities, threshold = np.ones(len(runs.chips)), runs.model.threshold
    probabilities[rows] = learnt.unseen
    probabilities[by_rules] = 0
    probabilities[missed] = probabilities[missed].clip(threshold)
    return probabilities < threshold, stopped, probabilities


def _rejects_of(step: WaferStep, runs: Runs, wanted: Flags) -> Flags:
    """The rejects of both steps, as on the line; only on the wafers that have a `wanted` chip."""
    groups = [group for group in runs.groups if wanted[group.rows].any()]
    return wanted & ~screen(replace(runs, wafer_step=step), groups=groups).decisions.accepted


def _by_plain_dpat(step: WaferStep, runs: Runs, measured: Measured) -> Iterator[Findings]:
    """Plain dynamic PAT's rejects, among the measured dies."""
    places = np.full(len(runs.chips), NONE)
    places[measured.rows] = np.arange(len(measured.rows))
    for rows in (group.rows for group in measured.dies):
        scores, judged = runs.chips.scores[rows], runs.chip_step.judged[rows]
        found = by_plain_dpat(step.dpat or 0, step.dpat_tests, scores, judged)
        dies = places[rows[found.dies]]
        yield found._replace(dies=dies).only(dies != NONE)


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
