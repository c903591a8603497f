"""Training from end to end: chips and options in, an artifact out."""

from dataclasses import asdict, dataclass, replace
from itertools import compress

import numpy as np
from pydantic import JsonValue
from threadpoolctl import threadpool_limits

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.errors import InputError, parameter
from chipqa.core.text import counted, listed
from chipqa.model.decision import Model
from chipqa.model.tester import TesterRules
from chipqa.store.artifact import Artifact, Source, Training
from chipqa.training import evaluation, inputs
from chipqa.training.attempts import Attempt, NothingToFitError, limits_only, with_regression
from chipqa.training.builder import Builder
from chipqa.training.inheritance import Parent
from chipqa.training.inputs import LeftOut
from chipqa.training.options import Options
from chipqa.training.risk_figures import risk_figures
from chipqa.training.selection import Progress, Selection
from chipqa.training.wafer import WaferFit, fit_wafer_step, taken_as_good

MAX_TESTS = 5_000
FEWEST_BAD_CHIPS = 10  # in spec, for a fit that nobody asked for


@dataclass(frozen=True)
class TrainingRun:
    artifact: Artifact
    options: Options
    given: Chips  # all that were read
    chips: Chips  # those that have a label and any score
    no_outcome: list[LeftOut]
    selection: Selection | None  # None for a model that is only its limits
    fitted: Flags  # the chips that the regression learnt from
    outliers: Flags
    left_out: list[LeftOut]  # of the fit, for a gap
    latent: Flags | None  # None without later verdicts
    held: Flags  # bad chips kept from the fit for `max_escape_rate`
    unseen: evaluation.Unseen | None  # the chip step's decisions, as they were counted
    wafer: WaferFit
    objections: list[str]  # why it should not go live unasked, to follow "Held back because"

    @property
    def unmeasured(self) -> int:
        return int(np.count_nonzero(~self.given.measured))

    @property
    def held_out(self) -> int:
        return int(self.held.sum())

    @property
    def counted_bad(self) -> Flags:
        """The bad chips that the leading figures are about."""
        if self.held.any():
            return self.held
        return ~self.chips.good if self.latent is None else self.latent

    @property
    def counted_name(self) -> str:
        kind = "bad chips" if self.latent is None else "latent failures"
        return f"held-out {kind}" if self.held.any() else kind

    @property
    def objection(self) -> str | None:
        return "; and because ".join(self.objections) or None


def train(
    chips: Chips,
    options: Options,
    progress: Progress = lambda _: None,
    parent: Parent | None = None,
) -> TrainingRun:
    if len(chips.tests) > MAX_TESTS:
        raise InputError(
            f"there are {len(chips.tests):,} tests, and the limit is {MAX_TESTS:,}; choose some "
            f"with {parameter('tests')} or {parameter('exclude')}"
        )
    if parent is None:
        inputs.check_steps(chips)
    chips = taken_as_good(chips, options)
    given, (chips, no_outcome) = chips, inputs.usable(chips)
    options = replace(options, fits_all_tests=bool(chips.reading.named))
    if options.pat_tests:
        named = compress(chips.tests, inputs.part_average_tests(chips, options.pat_tests))
        options = replace(options, pat_tests=[test.name for test in named])
    limits = inputs.spec_limits(chips)
    limits = parent.passed_on(limits, chips) if parent else limits
    builder = Builder(chips, options, limits, inputs.passes_limits(limits, chips.scores), parent)
    if chips.good.all() and given.bad.any() and not builder.has_limits:
        raise InputError(
            f"none of the {counted(int(given.bad.sum()), 'bad chip')} has a score on these tests, "
            f"so only the tester stops them; check {parameter('tests')} and {parameter('exclude')}"
        )
    # Sums split over threads round differently, and the version must not depend on the cores.
    with threadpool_limits(1):
        run = _finish(builder, _best_attempt(builder, progress), given, no_outcome, progress)
        if note := _why_the_wafer_step_is_enough(builder, run):
            attempt = replace(limits_only(builder, progress), notes=[note])
            run = _finish(builder, attempt, given, no_outcome, progress)
        return run


def _why_the_wafer_step_is_enough(builder: Builder, run: TrainingRun) -> str | None:
    """Why to drop a fit to a few returns, if its guard costs more than it stops, as lots shift."""
    options, model = builder.options, run.artifact.model
    is_wanted = builder.needs_a_fit or options.asks_for_a_fit or options.max_escape_rate
    if (
        is_wanted
        or run.latent is None
        or not (model.fitted and run.wafer.step.screens and run.unseen)
    ):
        return None
    more = run.unseen.rows & builder.in_spec & ~run.unseen.decisions.accepted
    more &= ~run.wafer.rejected[inputs.is_usable(run.given)]
    lost, stopped = int((more & run.chips.good).sum()), int((more & run.chips.bad).sum())
    if lost * (1 - model.threshold) <= stopped * model.threshold:
        return None
    return (
        "The chip step is only its limits. Beside the wafer step, a fit to the scores alone would "
        f"stop {counted(stopped, 'more bad chip')}, and lose {counted(lost, 'good one')}."
    )


def _best_attempt(builder: Builder, progress: Progress) -> Attempt:
    """A regression behind the limits, if the chips that they let through have a lesson."""
    chips, options = builder.chips, builder.options
    bad = np.count_nonzero(builder.in_spec & ~chips.good)
    if chips.good.all() and not builder.has_limits:
        raise InputError(
            f"no chip is bad: {chips.truth.accept!r} in the label {chips.truth.column!r} means "
            f"good. Training needs chips of both kinds, or limits; check {parameter('label')} and "
            f"{parameter('accept')}, or give {parameter('limits')} or {parameter('pat')}"
        )
    if builder.needs_a_fit or (options.asks_for_a_fit and bad):
        return with_regression(builder, progress)

    why = f"{counted(int(bad), 'bad chip')} passed them, and a fit needs {FEWEST_BAD_CHIPS}"
    if bad >= FEWEST_BAD_CHIPS:
        try:
            attempt = with_regression(builder, progress)
        except NothingToFitError as error:
            why = str(error)
        else:
            if not (unskilled := _lack_of_skill(attempt, attempt.fitted)):
                return attempt
            why = f"a fit to the {bad:,} bad chips that pass them shows no skill: {unskilled}"
    note = f"The model is only its limits, because {why}."
    if chips.later is None:
        note += (
            f" To give it something to learn, train with {parameter('labels')} on later verdicts, "
            "such as burn-in failures or returns."
        )
    elif not options.screens_wafers:
        note += (
            f" {parameter('screen', '0.005')} rejects outliers, and needs no failure to learn from."
        )
    return replace(limits_only(builder, progress), notes=[note])


def _lack_of_skill(attempt: Attempt, among: Flags) -> str | None:
    if not attempt.model.fitted:
        return "no test foretells the label"
    if attempt.unseen is None:
        return "it could not be checked on unseen chips"
    return evaluation.lack_of_skill(*attempt.unseen.among(among | attempt.held))


def _finish(
    builder: Builder, attempt: Attempt, given: Chips, no_outcome: list[LeftOut], progress: Progress
) -> TrainingRun:
    chips, options, reading = builder.chips, builder.options, builder.chips.reading
    model = replace(attempt.model, tester=_tester_rules(builder, attempt.model, given))
    label = chips.label if chips.label.column else chips.truth
    fit, unseen = attempt.selection and attempt.selection.fit, attempt.unseen
    own = model.decide(chips.scores)
    part_average = None
    if options.pat is not None:
        part_average = evaluation.part_average_cost(
            chips, builder.in_spec, builder.pat_tests, options.pat, unseen
        )
    broken = list(inputs.broken_limits(builder.limits, chips))
    yield_in_spec = float(np.nanmax(own.probabilities, initial=0.5))
    in_spec = builder.in_spec if builder.in_spec.any() else ~builder.in_spec
    profiles = evaluation.profiles(chips, ~attempt.outliers & (in_spec | chips.good))
    decided = (unseen.decisions, unseen.rows) if unseen else (own, np.zeros_like(in_spec))
    wafer = _wafer_fit(builder, given, model, progress)
    screened = wafer.rejected[inputs.is_usable(given)]
    figures = risk_figures(builder, attempt, screened, own, given, model)
    artifact = Artifact.of(
        model,
        covariance=fit.covariance if fit else builder.constant_variance(),
        profiles=profiles,
        ranking=evaluation.rank_tests(chips, model, own, attempt.fitted, given.scores),
        part_average=part_average,
        evaluation=figures,
        baseline=evaluation.baseline(chips, profiles, *decided, int((~given.measured).sum())),
        wafer=wafer.step,
        training=Training(
            sources=[Source(name=name, sha256=digest) for name, digest in reading.files],
            options=_as_named(options),
            label=label.column,
            accept=label.accept,
            label_position=reading.label_position,
            layout=None if reading.layout is None else dict(reading.layout),
            found_layout=None if reading.found_layout is None else dict(reading.found_layout),
            chips=len(chips.good),
            good=int(chips.good.sum()),
            regularization=fit.regularization if fit else 0.0,
            cost=fit.cost if fit else evaluation.log_loss(yield_in_spec, chips.good[in_spec]),
            accuracy=float((own.accepted == chips.good).mean()),
            notes=[*reading.notes, *_limit_notes(broken), *attempt.notes, *wafer.notes],
        ),
        sample=evaluation.sample(chips, model.limits.required, ~attempt.outliers),
    )
    # That the guard stops the outliers is no credit to the fit.
    unskilled = None if builder.has_limits else _lack_of_skill(attempt, ~attempt.outliers)
    objections = [*reading.objections, *evaluation.limit_objections(chips, broken)]
    objections = objections or list(evaluation.risk_objections(model, options, figures, unskilled))
    objections += evaluation.part_average_objections(part_average, figures) if part_average else ()
    return TrainingRun(
        artifact=artifact,
        options=options,
        given=given,
        chips=chips,
        no_outcome=no_outcome,
        selection=attempt.selection,
        fitted=attempt.fitted,
        outliers=attempt.outliers,
        left_out=attempt.left_out,
        latent=builder.latent,
        held=attempt.held,
        unseen=unseen,
        wafer=wafer,
        objections=[*objections, *wafer.objections],
    )


def _wafer_fit(builder: Builder, given: Chips, model: Model, progress: Progress) -> WaferFit:
    parent, options = builder.parent, builder.options
    # A parent of format 1 or 2 has no wafer step to pass on.
    if parent and parent.wafer_step.holds and not options.screens_wafers:
        fit = parent.wafer_fit(given)
    else:
        fit = fit_wafer_step(given, model, options, progress)
    return parent.of_its_product(fit, options.product) if parent else fit


def _tester_rules(builder: Builder, model: Model, given: Chips) -> TesterRules:
    """The tester's rules. Only a model that asks no more than the tester takes its word."""
    options, parent = builder.options, builder.parent
    rules = parent.model.tester if parent else inputs.tester_rules(given)
    asks_more = bool(model.fitted) or options.pat is not None
    by_default = "reject" if asks_more and rules.unmeasured != "accept" else rules.unmeasured
    return replace(rules, unmeasured=options.unmeasured or by_default)


def _limit_notes(broken: list[inputs.BrokenLimit]) -> list[str]:
    each = (
        f"the {side} limit {limit:g} of {test} ({counted(count, 'chip')})"
        for test, side, limit, count in broken
    )
    return [f"Good chips break {listed(each, 50)}."] if broken else []


def _as_named(options: Options) -> dict[str, JsonValue]:
    named = asdict(options)
    del named["regularization"], named["fits_all_tests"], named["product"]
    searched = {"degree": options.degree, "lambda": options.regularization}
    return named | {name: "auto" if value is None else value for name, value in searched.items()}
