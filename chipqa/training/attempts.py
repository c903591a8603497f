"""The two kinds of model, each made and then checked on unseen chips."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.errors import InputError, parameter
from chipqa.core.text import counted, listed
from chipqa.model.decision import Model
from chipqa.training.builder import Builder
from chipqa.training.evaluation import (
    Unseen,
    check_without_threshold,
    cross_validate,
    guaranteed,
    hold_out,
)
from chipqa.training.gaps import offered_tests
from chipqa.training.inputs import LeftOut, find_outliers, fit_input
from chipqa.training.selection import Progress, Selection, select
from chipqa.training.solvers import FitError


class NothingToFitError(InputError):
    """The chips give a regression nothing to learn from."""


@dataclass(frozen=True)
class Attempt:
    model: Model
    unseen: Unseen | None  # None for too few chips
    fitted: Flags  # the chips that the regression learnt from
    outliers: Flags
    held: Flags  # bad chips kept from the fit for `max_escape_rate`
    selection: Selection | None = None  # None for a model that is only its limits
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def limits_only(builder: Builder, progress: Progress) -> Attempt:
    chips, nobody = builder.chips, np.zeros_like(builder.in_spec)
    model = builder.limits_only(~nobody)
    own = model.decide(chips.scores)
    unseen = cross_validate(chips, nobody, nobody, own, builder.limits_only, progress)
    if (rate := builder.options.max_escape_rate) is not None:
        accepted = (unseen.decisions if unseen else own).accepted[builder.targets]
        check_without_threshold(rate, int(accepted.sum()), len(accepted), builder.target_name)
    return Attempt(model, unseen, fitted=nobody, outliers=nobody, held=nobody)


def with_regression(builder: Builder, progress: Progress) -> Attempt:
    chips, options, rate = builder.chips, builder.options, builder.options.max_escape_rate
    good, held = chips.good, np.zeros_like(chips.good)
    if rate is not None:
        held = hold_out(builder.targets, rate, builder.target_name)
    given = fit_input(chips, offered_tests(builder, progress), builder.in_spec)
    if not given.tests:
        raise NothingToFitError("no test that the chips have in common tells them apart")
    outliers, notes = _outliers(builder, given.tests, given.rows, held)
    fitted = given.rows & ~(held | outliers)
    # Holding out only bad chips multiplies the odds of a good one by a known factor.
    shift = -log(
        np.count_nonzero(given.rows & ~good) / np.count_nonzero(given.rows & ~good & ~held)
    )

    scores, labels = builder.scores(fitted, given.tests), good[fitted]
    stopped = builder.parent.examples(given.tests) if builder.parent else scores[:0]
    if len(stopped):
        scores, labels = np.vstack([scores, stopped]), np.pad(labels, (0, len(stopped)))
    selection = select(given.tests, scores, labels, options, progress)
    model = builder.around(builder.fitted(selection.fit, fitted, shift), ~held)
    if rate is not None:
        model = guaranteed(model, rate, chips.scores, good, held)
    if builder.parent:
        model = replace(model, threshold=builder.parent.threshold_for(model))
    options.check_room_above(model.threshold)

    def model_from(seen: Flags) -> Model:
        rows = seen & fitted
        if good[rows].all() or not good[rows].any():  # one wafer may hold all of a class
            regression = builder.constant(seen)
        else:
            used = np.pad(seen[fitted], (0, len(stopped)), constant_values=True)
            fit = selection.refit(given.tests, scores[used], labels[used])
            regression = builder.fitted(fit, rows, shift)
        return replace(builder.around(regression, seen), threshold=model.threshold)

    unseen = None
    if min(np.count_nonzero(fitted & good), np.count_nonzero(fitted & ~good)) > 1:
        with suppress(FitError):
            own = model.decide(chips.scores)
            unseen = cross_validate(chips, fitted, held, own, model_from, progress)
    notes = given.notes + notes
    return Attempt(model, unseen, fitted, outliers, held, selection, given.left_out, notes)


def _outliers(
    builder: Builder, tests: tuple[str, ...], rows: Flags, held: Flags
) -> tuple[Flags, list[str]]:
    """Which of these chips are outliers, and a note of them."""
    good, outliers = builder.chips.good, np.zeros_like(rows)
    if good[rows & ~held].all() or not good[rows & ~held].any():
        raise NothingToFitError("the chips in spec that are left to fit are all of one class")
    outliers[rows], in_tests = find_outliers(builder.scores(rows, tests), good[rows], ~held[rows])
    names = listed(tests[test] for test in np.flatnonzero(in_tests))
    left = good[rows & ~(outliers | held)]
    if left.all() or not left.any():
        raise NothingToFitError(
            f"every {'bad' if left.any() else 'good'} chip is an outlier, or has no reading, in "
            f"{names}; choose other {parameter('tests')}"
        )
    count, passed = int(outliers.sum()), int((outliers & good).sum())
    note = (
        f"{counted(count, 'outlier')} ({passed:,} good, {count - passed:,} bad), with a score far "
        f"from all others in {names}, took no part in the scaling, the fit or the guard."
    )
    return outliers, [note] if count else []
