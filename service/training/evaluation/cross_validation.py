"""Decisions on each chip by a model that was made without it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from service.model.arrays import Flags
from service.model.decision import Decisions, Model
from service.tables.chips import TrainingChips
from service.training.evaluation.folds import Folds, deal_folds
from service.training.selection import Progress

_PLENTY = 20_000  # chips of each class, after which more folds tell nothing new


@dataclass(frozen=True)
class Unseen:
    method: str
    folds: Folds
    rows: Flags  # the chips that were decided
    decisions: Decisions  # for all chips; meaningful in `rows`
    good: Flags

    def among(self, chips: Flags | bool = True) -> tuple[Decisions, Flags]:
        """Decisions and labels."""
        return self.decisions.take(self.rows & chips), self.good[self.rows & chips]


def cross_validate(
    chips: TrainingChips,
    fitted: Flags,
    held: Flags,
    own: Decisions,
    model_from: Callable[[Flags], Model],
    progress: Progress,
) -> Unseen | None:
    """None for too few chips. No fit saw the `held` ones, so the model's `own` decisions count."""
    good = chips.good
    folds = deal_folds(chips, fitted & ~good)
    if folds.count < 2:
        return None
    rarer = min(np.count_nonzero(fitted & good), np.count_nonzero(fitted & ~good))
    decisions, done = own.take(np.arange(len(good))), 0
    while done < folds.count and (folds.held_out or rarer * done / folds.count < _PLENTY):
        progress(f"checking on unseen chips, fold {done + 1} of {folds.count}")
        unseen = (folds.of_chip == done) & ~held
        found = model_from(~(unseen | held)).decide(chips.scores[unseen])
        decisions.reasons[unseen], decisions.probabilities[unseen] = found[:2]
        decisions.failed_tests[unseen] = found.failed_tests
        done += 1

    method = f"{folds.count}-fold cross-validation"
    method += f", holding out whole {folds.held_out}" if folds.held_out else ""
    method += f", first {done} only" if done < folds.count else ""
    return Unseen(method, folds, folds.of_chip < done, decisions, good)
