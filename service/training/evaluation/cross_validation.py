"""Decisions on each chip by a model and a guard that were fitted without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from service.model.arrays import Flags, Floats
from service.model.decision import Decisions, Model
from service.model.regression import Regression
from service.tables.chips import TestSpec
from service.training.options import Options
from service.training.screening.guard_fitting import fit_guard
from service.training.selection.choice import Selection
from service.training.selection.search import Progress
from service.training.solvers.objective import FitError

_PLENTY = 20_000  # chips of each class, after which more folds tell nothing new


@dataclass(frozen=True)
class Unseen:
    method: str
    rows: Flags  # the chips that were decided
    decisions: Decisions  # for all chips; meaningful in `rows`
    good: Flags

    def among(self, chips: Flags | bool = True) -> tuple[Decisions, Flags]:
        """Decisions and labels."""
        return self.decisions.take(self.rows & chips), self.good[self.rows & chips]

    def with_unfitted(self, fitted: Flags, own: Decisions, good: Flags) -> Self:
        """Add wild and held-out chips. The model never saw them, so its `own` decisions count."""
        # Where the folds stopped early, take the same share of these.
        rows = np.random.default_rng(0).random(len(good), np.float32) < self.rows.mean()
        rows[fitted] = self.rows
        merged = own.take(np.arange(len(good)))
        merged.reasons[fitted], merged.probabilities[fitted] = self.decisions[:2]
        return replace(self, rows=rows, decisions=merged, good=good)


def cross_validate(
    tests: Sequence[TestSpec],
    scores: Floats,
    good: Flags,
    options: Options,
    selection: Selection,
    model: Model,
    progress: Progress,
) -> Unseen | None:
    """Each fold's model differs from `model` only in the chips it saw. None for too few chips."""
    rarer = min(np.count_nonzero(good), np.count_nonzero(~good))
    if rarer < 2:
        return None
    count = min(len(good) // 2, 10 if len(good) < 400 and selection.work < 1e10 else 5)
    chosen, names = selection.fit, [test.name for test in tests]
    folds, done = _stratified_folds(good, count), 0
    decisions = Decisions.empty(len(good))
    while done < count and rarer * done / count < _PLENTY:
        progress(f"checking on unseen chips, fold {done + 1} of {count}")
        unseen = folds == done
        seen = scores[~unseen], good[~unseen]
        try:
            part = selection.refit(names, *seen)
        except FitError:
            return None
        part.theta[0] += (
            model.regression.theta[0] - chosen.theta[0]
        )  # for bad chips that were held out
        twin = replace(
            model,
            regression=Regression(part.features, tuple(part.theta.tolist()), fit_guard(*seen)),
        )
        decisions.reasons[unseen], decisions.probabilities[unseen] = twin.decide(scores[unseen])[:2]
        done += 1

    method = f"{count}-fold cross-validation" + (f", first {done} only" if done < count else "")
    if selection.paths:
        method += ", search " + (
            "repeated in each fold" if selection.repeats_search else "not repeated in folds"
        )
    return Unseen(method, folds < done, decisions, good)


def _stratified_folds(good: Flags, count: int) -> np.ndarray:
    """Chips are dealt round, the bad ones first, so that every fold has its share of each class."""
    turns = (np.arange(len(good), dtype=np.uint32) % count).astype(np.uint8)
    folds, random, bad = np.empty_like(turns), np.random.default_rng(0), np.count_nonzero(~good)
    folds[~good], folds[good] = random.permutation(turns[:bad]), random.permutation(turns[bad:])
    return folds
