"""Training from end to end: chips and options in, an artifact out."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
from pydantic import JsonValue
from threadpoolctl import threadpool_limits

from service.errors import InputError
from service.model.arrays import Flags
from service.store.artifact import Artifact, Evaluation, Training, model_sections
from service.store.section import pack
from service.tables.chips import LeftOut, TrainingChips
from service.text import counted, listed
from service.training import evaluation, screening
from service.training.attempts import Attempt, NothingToFitError, limits_only, with_regression
from service.training.builder import Builder
from service.training.inheritance import Parent
from service.training.options import Options
from service.training.selection import Progress, Selection

MAX_TESTS = 5_000
FEWEST_BAD_CHIPS = 10  # in spec, for a fit that nobody asked for


@dataclass(frozen=True)
class TrainingRun:
    artifact: Artifact
    options: Options
    selection: Selection | None  # None for a model that is only its limits
    fitted: Flags  # the chips that the regression learnt from
    outliers: Flags
    left_out: list[LeftOut]  # of the fit, for a gap
    held_out: int  # bad chips kept for --max-escape-rate
    unseen: evaluation.Unseen | None  # what the evaluation was made from
    objections: list[str]  # why it should not go live unasked, to follow "Held back because"

    @property
    def objection(self) -> str | None:
        return "; and because ".join(self.objections) or None


def train(
    chips: TrainingChips,
    options: Options,
    progress: Progress = lambda _: None,
    parent: Parent | None = None,
) -> TrainingRun:
    if len(chips.tests) > MAX_TESTS:
        raise InputError(
            f"there are {len(chips.tests):,} tests, and the limit is {MAX_TESTS:,}; choose some "
            "with --tests or --exclude"
        )
    options = replace(options, fits_all_tests=bool(chips.named))
    limits = screening.spec_limits(chips)
    limits = parent.passed_on(limits, chips) if parent else limits
    builder = Builder(chips, options, limits, screening.passes_limits(limits, chips.scores), parent)
    # Sums split over threads round differently, and the version must not depend on the cores.
    with threadpool_limits(1):
        return _finish(builder, _best_attempt(builder, progress))


def _best_attempt(builder: Builder, progress: Progress) -> Attempt:
    """A regression behind the limits, if the chips that they let through have a lesson."""
    chips, options = builder.chips, builder.options
    bad = np.count_nonzero(builder.in_spec & ~chips.good)
    if chips.good.all() and not builder.has_limits:
        raise InputError(
            f"no chip is bad: {chips.accept!r} in the label {chips.label!r} means good. Training "
            "needs chips of both kinds, or limits; check --label and --accept, or give --limits "
            "or --pat"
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
    note = (
        f"The model is only its limits, because {why}. To give it something to learn, train with "
        "--labels on later verdicts, such as burn-in failures or returns."
    )
    return replace(limits_only(builder, progress), notes=[note])


def _lack_of_skill(attempt: Attempt, among: Flags) -> str | None:
    if not attempt.model.fitted:
        return "no test foretells the label"
    if attempt.unseen is None:
        return "it could not be checked on unseen chips"
    return evaluation.lack_of_skill(*attempt.unseen.among(among | attempt.held))


def _finish(builder: Builder, attempt: Attempt) -> TrainingRun:
    chips, options, model = builder.chips, builder.options, attempt.model
    fit, unseen = attempt.selection and attempt.selection.fit, attempt.unseen
    own, figures = model.decide(chips.scores), _figures(attempt)
    broken = list(screening.broken_limits(builder.limits, chips))
    yield_in_spec = float(np.nanmax(own.probabilities, initial=0.5))
    in_spec = builder.in_spec if builder.in_spec.any() else ~builder.in_spec
    profiles = evaluation.profiles(chips, ~attempt.outliers & (in_spec | chips.good))
    decided = (unseen.decisions, unseen.rows) if unseen else (own, np.zeros_like(in_spec))
    artifact = Artifact(
        **model_sections(model),
        covariance=pack(fit.covariance if fit else builder.constant_variance()),
        profiles=profiles,
        ranking=evaluation.rank_tests(chips, model, own, attempt.fitted),
        evaluation=figures,
        baseline=evaluation.baseline(chips, profiles, *decided),
        training=Training(
            sources=chips.sources,
            options=_as_named(options),
            label=chips.label,
            accept=chips.accept,
            label_position=chips.label_position,
            chips=len(chips.good),
            good=int(chips.good.sum()),
            regularization=fit.regularization if fit else 0.0,
            cost=fit.cost if fit else evaluation.log_loss(yield_in_spec, chips.good[in_spec]),
            accuracy=float((own.accepted == chips.good).mean()),
            notes=[*chips.notes, *_limit_notes(builder, broken), *attempt.notes],
        ),
        sample=evaluation.sample(chips, model.limits.required, ~attempt.outliers),
    )
    # That the guard stops the outliers is no credit to the fit.
    unskilled = None if builder.has_limits else _lack_of_skill(attempt, ~attempt.outliers)
    objections = [*chips.objections, *evaluation.limit_objections(chips, broken)]
    objections = objections or list(evaluation.risk_objections(model, options, figures, unskilled))
    return TrainingRun(
        artifact,
        options,
        attempt.selection,
        attempt.fitted,
        attempt.outliers,
        attempt.left_out,
        int(attempt.held.sum()),
        unseen,
        objections,
    )


def _figures(attempt: Attempt) -> Evaluation | None:
    unseen, selection, held = attempt.unseen, attempt.selection, attempt.held
    if unseen is None:
        return None
    method, groups = unseen.method, unseen.folds.groups
    if selection and selection.paths:
        method += ", search " + (
            "repeated in each fold" if selection.repeats_search else "not repeated in folds"
        )
    method += "; escapes on the held-out bad chips" * bool(held.any())
    witnesses = (held if held.any() else ~unseen.good)[unseen.rows]
    return evaluation.evaluate(method, *unseen.among(), witnesses, groups)


def _limit_notes(builder: Builder, broken: list[screening.BrokenLimit]) -> Iterator[str]:
    chips = builder.chips
    if broken:
        each = (
            f"the {side} limit {limit:g} of {test} ({counted(count, 'chip')})"
            for test, side, limit, count in broken
        )
        yield f"Good chips break {listed(each, 50)}."
    if builder.options.pat is not None:
        coarse = np.flatnonzero(screening.too_coarse_for_pat(chips.scores, chips.good))
        if names := listed(chips.tests[test].name for test in coarse):
            yield f"No part average limits for {names}: half of the good chips read alike there."


def _as_named(options: Options) -> dict[str, JsonValue]:
    named = asdict(options)
    del named["regularization"], named["fits_all_tests"]
    searched = {"degree": options.degree, "lambda": options.regularization}
    return named | {name: "auto" if value is None else value for name, value in searched.items()}
