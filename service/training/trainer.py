"""Training from end to end: chips and options in, an artifact out."""

from dataclasses import asdict, dataclass

import numpy as np
from pydantic import JsonValue
from threadpoolctl import threadpool_limits

from service.errors import InputError
from service.model.arrays import Flags, Floats
from service.model.decision import Model
from service.model.limits import Limits
from service.model.regression import Regression
from service.store.artifact import Artifact, Evaluation, Training, model_sections
from service.store.section import pack
from service.tables.chips import TrainingChips
from service.training.evaluation.cross_validation import Unseen, cross_validate
from service.training.evaluation.guarantee import guaranteed, hold_out
from service.training.evaluation.profiles import profiles, sample
from service.training.evaluation.promotion_checks import objection
from service.training.evaluation.risk import evaluate
from service.training.options import Options
from service.training.screening.guard_fitting import fit_guard
from service.training.screening.outliers import find_outliers
from service.training.selection.choice import Selection, select
from service.training.selection.search import Progress


@dataclass(frozen=True)
class TrainingRun:
    artifact: Artifact
    options: Options
    selection: Selection
    wild: Flags
    held_out: int  # bad chips kept for --max-escape-rate
    unseen: Unseen | None  # what the evaluation was made from
    objection: str | None  # why it should not go live unasked


def train(
    chips: TrainingChips, options: Options, progress: Progress = lambda _: None
) -> TrainingRun:
    # Sums split over threads round differently, and the version must not depend on the cores.
    with threadpool_limits(1):
        return _train(chips, options, progress)


def _train(chips: TrainingChips, options: Options, progress: Progress) -> TrainingRun:
    rate = options.max_escape_rate
    held = np.zeros_like(chips.good) if rate is None else hold_out(chips.good, rate)
    wild, notes = _wild_chips(chips, held)
    fitted = ~(held | wild)
    scores, good = _among(chips, fitted)

    selection = select([test.name for test in chips.tests], scores, good, options, progress)
    fit, guard = selection.fit, fit_guard(scores, good)
    model = Model(
        Limits.unlimited([test.name for test in chips.tests]),
        Regression(fit.features, tuple(fit.theta.tolist()), guard),
        options.stated_threshold,
        options.retest_band,
    )
    if rate is not None:
        model = guaranteed(model, rate, chips.scores, chips.good, held)
        options.check_room_above(model.threshold)

    decisions = model.decide(chips.scores)
    unseen = cross_validate(chips.tests, scores, good, options, selection, model, progress)
    unseen = unseen and unseen.with_unfitted(fitted, decisions, chips.good)
    if held.any():
        scores, good = _among(chips, ~wild)
    artifact = Artifact(
        **model_sections(model),
        covariance=pack(fit.covariance),
        profiles=profiles(chips.tests, scores, good),
        evaluation=_evaluation(unseen, held) if unseen else None,
        training=Training(
            sources=chips.sources,
            options=_as_named(options),
            label=chips.label,
            accept=chips.accept,
            chips=len(chips.good),
            good=int(chips.good.sum()),
            regularization=fit.regularization,
            cost=fit.cost,
            accuracy=float((decisions.accepted == chips.good).mean()),
            notes=[*chips.notes, *notes],
        ),
        sample=sample(scores, good),
    )
    tame_unseen = unseen.among(~wild) if unseen else None
    reason = objection(model, options, tame_unseen, decisions.accepted[~wild], good)
    return TrainingRun(artifact, options, selection, wild, int(held.sum()), unseen, reason)


def _wild_chips(chips: TrainingChips, held: Flags) -> tuple[Flags, list[str]]:
    """Which chips are wild, and a note of them."""
    wild, in_tests = find_outliers(chips.scores, chips.good, judges=~held)
    tests = ", ".join(chips.tests[test].name for test in np.flatnonzero(in_tests))
    left = chips.good[~(wild | held)]
    if left.all() or not left.any():
        raise InputError(
            f"every {'bad' if left.any() else 'good'} chip has a wild score, or no reading, in "
            f"{tests}; choose other --tests"
        )
    count, passed = int(wild.sum()), int((wild & chips.good).sum())
    note = (
        f"{count:,} wild chip{'s' * (count > 1)} ({passed:,} good, {count - passed:,} bad), with a "
        f"score far from all others in {tests}, took no part in the scaling, the fit or the guard."
    )
    return wild, [note] if count else []


def _among(chips: TrainingChips, rows: Flags) -> tuple[Floats, Flags]:
    return chips.scores if rows.all() else chips.scores[rows], chips.good[rows]


def _evaluation(unseen: Unseen, held: Flags) -> Evaluation:
    if not held.any():
        return evaluate(unseen.method, *unseen.among(), ~unseen.good[unseen.rows])
    method = f"{unseen.method}; escapes on the held-out bad chips"
    return evaluate(method, *unseen.among(), held[unseen.rows])


def _as_named(options: Options) -> dict[str, JsonValue]:
    named = {name: value for name, value in asdict(options).items() if name != "regularization"}
    searched = {"degree": options.degree, "lambda": options.regularization}
    return named | {name: "auto" if value is None else value for name, value in searched.items()}
