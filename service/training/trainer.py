"""Training from end to end: chips and options in, an artifact out."""

from dataclasses import asdict, dataclass, replace

import numpy as np
from pydantic import JsonValue
from threadpoolctl import threadpool_limits

from service.errors import InputError
from service.model.arrays import Flags, Floats
from service.model.decision import Decisions, Model
from service.store.artifact import Artifact, Evaluation, Training, model_sections, pack
from service.tables.chips import TrainingChips
from service.training.descent import gradient_descent
from service.training.evaluation import evaluate
from service.training.fitness import objection
from service.training.guarantee import guaranteed_threshold, hold_out
from service.training.loss import LogLoss
from service.training.objective import Penalty
from service.training.options import DEFAULT_ITERS, Options
from service.training.portrait import profiles, sample
from service.training.region import fit_guard
from service.training.search import Progress
from service.training.selection import Selection, select
from service.training.validation import Unseen, cross_validate
from service.training.wild import find_wild


@dataclass(frozen=True)
class Outcome:
    artifact: Artifact
    options: Options
    selection: Selection
    wild: Flags
    held_out: int  # bad chips kept for --max-escape-rate
    unseen: tuple[Decisions, Flags] | None  # what the evaluation was made from, with the labels
    objection: str | None  # why it should not go live unasked


def train(chips: TrainingChips, options: Options, progress: Progress = lambda _: None) -> Outcome:
    options.check_term_count(len(chips.tests))
    # Sums split over threads round differently, and the version must not depend on the cores.
    with threadpool_limits(1):
        return _train(chips, options, progress)


def _train(chips: TrainingChips, options: Options, progress: Progress) -> Outcome:
    rate = options.max_escape_rate
    held = np.zeros_like(chips.good) if rate is None else hold_out(chips.good, rate)
    wild, wild_tests = find_wild(chips.scores, chips.good, judges=~held)
    fitted = ~(held | wild)
    scores, good = _rows(chips.scores, fitted), chips.good[fitted]
    wild_names = ", ".join(chips.tests[test].name for test in np.flatnonzero(wild_tests))
    if good.all() or not good.any():
        raise InputError(
            f"every {'bad' if good.any() else 'good'} chip has a wild score, or no reading, in "
            f"{wild_names}; choose other --tests"
        )

    selection = select([test.name for test in chips.tests], scores, good, options, progress)
    if options.solver == "gd":
        progress("descending the gradient")
        selection = _by_descent(selection, scores, good, options)
    fit = selection.fit
    theta = fit.theta.copy()
    # Holding out only bad chips multiplied the odds of a good one by a known factor.
    theta[0] -= np.log1p(np.count_nonzero(held) / np.count_nonzero(~chips.good & ~held))
    guard = fit_guard(scores, good, chips.tests)
    model = Model(
        fit.features, tuple(theta.tolist()), guard, options.stated_threshold, options.retest_band
    )
    if rate is not None:
        model = _with_guarantee(model, options, rate, chips.scores[held], scores[good])

    decisions = model.decide(chips.scores)
    checked = cross_validate(chips.tests, scores, good, options, selection, model, progress)
    evaluation, unseen, tame_unseen = _evaluate(checked, decisions, chips.good, fitted, held, wild)
    tame_scores, tame_good = (scores, good) if rate is None else _tame(chips, wild)
    artifact = Artifact(
        **model_sections(model),
        covariance=pack(fit.covariance),
        profiles=profiles(chips.tests, tame_scores, tame_good),
        evaluation=evaluation,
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
            notes=[*chips.notes, *_wild_note(wild, chips.good, wild_names)],
        ),
        sample=sample(tame_scores, tame_good),
    )
    reason = objection(model, options, tame_unseen, decisions.accepted[~wild], tame_good)
    return Outcome(artifact, options, selection, wild, int(held.sum()), unseen, reason)


def _rows(scores: Floats, among: Flags) -> Floats:
    return scores if among.all() else scores[among]


def _tame(chips: TrainingChips, wild: Flags) -> tuple[Floats, Flags]:
    return _rows(chips.scores, ~wild), chips.good[~wild]


def _by_descent(selection: Selection, scores: Floats, good: Flags, options: Options) -> Selection:
    fit = selection.fit
    solution = gradient_descent(
        LogLoss(fit.features, scores, good),
        Penalty.of(fit.regularization, options.l1_ratio, len(good)),
        options.alpha,
        options.iters or DEFAULT_ITERS,
        least_cost=fit.cost,
    )
    fit = replace(fit, theta=solution.theta, cost=solution.cost, history=solution.history)
    return replace(selection, fit=fit)


def _with_guarantee(
    model: Model, options: Options, rate: float, held_out: Floats, passed: Floats
) -> Model:
    lowest_good = np.fmin.reduce(model.decide(passed).probabilities, initial=1.0)
    threshold = guaranteed_threshold(model.decide(held_out).probabilities, rate, float(lowest_good))
    options.check_room_above(threshold)
    return replace(model, threshold=threshold)


def _evaluate(
    checked: Unseen | None, own: Decisions, good: Flags, fitted: Flags, held: Flags, wild: Flags
) -> tuple[Evaluation | None, tuple[Decisions, Flags] | None, tuple[Decisions, Flags] | None]:
    """Chips that were never fitted are unseen by the model itself, so its `own` decisions count."""
    if checked is None:
        return None, None, None
    # Where the folds stopped early, take the same share of the others.
    rows = np.random.default_rng(0).random(len(good), np.float32) < checked.rows.mean()
    rows[fitted] = checked.rows
    merged = Decisions(own.reasons.copy(), own.probabilities.copy())
    merged.reasons[fitted], merged.probabilities[fitted] = checked.decisions

    def among(flags: Flags) -> tuple[Decisions, Flags]:
        return Decisions(merged.reasons[flags], merged.probabilities[flags]), good[flags]

    method = checked.method + ("; escapes on the held-out bad chips" if held.any() else "")
    witnesses = held if held.any() else ~good
    return evaluate(method, *among(rows), witnesses[rows]), among(rows), among(rows & ~wild)


def _as_named(options: Options) -> dict[str, JsonValue]:
    named = {name: value for name, value in asdict(options).items() if name != "regularization"}
    searched = {"degree": options.degree, "lambda": options.regularization}
    return named | {name: "auto" if value is None else value for name, value in searched.items()}


def _wild_note(wild: Flags, good: Flags, tests: str) -> list[str]:
    count, passed = int(wild.sum()), int((wild & good).sum())
    note = (
        f"{count:,} wild chip{'s' * (count > 1)} ({passed:,} good, {count - passed:,} bad), with a "
        f"score far from all others in {tests}, took no part in the scaling, the fit or the guard."
    )
    return [note] if count else []
