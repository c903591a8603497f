"""Decisions on each chip by a model that was made without it, or without its whole lot or wafer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from chipqa.core.arrays import Flags, Indices
from chipqa.core.chips import Chips
from chipqa.core.same_chip import chip_names
from chipqa.model.decision import Decisions, Model, Reason
from chipqa.training.selection import Progress

_FEWEST_GROUPS = 3
_FEW_CHIPS = 400  # below it ten folds, as five would train on much less than the model does


@dataclass(frozen=True)
class Folds:
    of_chip: Indices
    count: int
    held_out: str | None  # "lots", "wafers" or "files"; None for single chips
    groups: Indices | None  # each chip's lot, wafer or file


def deal_folds(chips: Chips, rare: Flags) -> Folds:
    """Every fold gets its share of the `rare` chips: the bad ones that the fit learns from."""
    most = 10 if len(chips) < _FEW_CHIPS else 5
    units = chip_names(chips.identity, chips.own_verdicts.bad)  # which stay in one fold
    lots, wafers = chips.identity.numbered_by("lot"), chips.identity.numbered_by("lot", "wafer")
    # Some testers add the time to a lot's name, so that each wafer seems to be a lot.
    lots_are_wafers = "wafer" in chips.identity and lots.max() == wafers.max()
    for held_out, groups in (
        ("wafers" if lots_are_wafers else "lots", lots),
        ("wafers", wafers),
        ("files", chips.identity.numbered_by("datalog")),
    ):
        if groups.max() + 1 >= _FEWEST_GROUPS and not _sorted_by_verdict(groups, chips.good):
            first = groups[np.unique(units, return_index=True)[1]][units]
            # A few ids seen in an earlier file are retests; where most are, the ids restart.
            if np.count_nonzero(first != groups) < np.count_nonzero(groups != groups[0]) / 2:
                groups = np.unique(first, return_inverse=True)[1]
            count = min(most, int(groups.max()) + 1)
            return Folds(_dealt(groups, count, rare, chips.good), count, held_out, groups)
    count = min(most, (int(units.max()) + 1) // 2)
    return Folds(_dealt(units, max(count, 1), rare, chips.good), count, None, None)


def _sorted_by_verdict(groups: Indices, good: Flags) -> bool:
    """Whether the groups only split passed chips from failed ones, and are no wafers."""
    without_good = np.bincount(groups, good) == 0
    return bool(np.count_nonzero(without_good[groups]) > np.count_nonzero(~good) / 2)


def _dealt(groups: Indices, count: int, rare: Flags, good: Flags) -> Indices:
    """Groups are shuffled, and dealt round from those with the most bad chips."""
    shuffled = np.random.default_rng(0).permutation(groups.max() + 1)
    bad = np.bincount(groups, rare) * len(good) + np.bincount(groups, ~good)
    folds = np.empty_like(shuffled)
    folds[shuffled[np.argsort(-bad[shuffled], kind="stable")]] = np.arange(len(folds)) % count
    return folds[groups]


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


def with_outliers(chip_step: Decisions, rejected: Flags) -> Decisions:
    """The decisions as the wafer step leaves them, which rejects these chips too."""
    decisions = chip_step.take(np.arange(len(rejected)))
    more = rejected & decisions.accepted
    decisions.reasons[more], decisions.probabilities[more] = Reason.outlier, np.nan
    return decisions


def cross_validate(
    chips: Chips,
    fitted: Flags,
    held: Flags,
    own: Decisions,
    model_from: Callable[[Flags], Model],
    progress: Progress,
) -> Unseen | None:
    """Decides chips unseen; None for too few. The model's `own` decisions count for the `held`."""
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
