"""Folds for cross-validation, of whole lots or wafers where there are enough."""

from dataclasses import dataclass

import numpy as np

from service.model.arrays import Flags, Indices
from service.tables.chips import TrainingChips

_FEWEST_GROUPS = 3
_FEW_CHIPS = 400  # below it ten folds, as five would train on much less than the model does


@dataclass(frozen=True)
class Folds:
    of_chip: Indices
    count: int
    held_out: str | None  # "lots", "wafers" or "files"; None for single chips
    groups: Indices | None  # each chip's lot, wafer or file


def deal_folds(chips: TrainingChips, rare: Flags) -> Folds:
    """Every fold gets its share of the `rare` chips: the bad ones that the fit learns from."""
    most, units = 10 if len(chips.good) < _FEW_CHIPS else 5, _same_chip(chips)
    for held_out, fields in (("lots", ["lot"]), ("wafers", ["lot", "wafer"]), ("files", ["file"])):
        groups = chips.numbered_by(*fields)
        if groups.max() + 1 >= _FEWEST_GROUPS and not _sorted_by_verdict(groups, chips.good):
            first = groups[np.unique(units, return_index=True)[1]][units]
            # A few ids seen in an earlier file are retests; where most are, the ids restart.
            if np.count_nonzero(first != groups) < np.count_nonzero(groups != groups[0]) / 2:
                groups = np.unique(first, return_inverse=True)[1]
            count = min(most, int(groups.max()) + 1)
            return Folds(_dealt(groups, count, rare, chips.good), count, held_out, groups)
    count = min(most, (int(units.max()) + 1) // 2)
    return Folds(_dealt(units, max(count, 1), rare, chips.good), count, None, None)


def _same_chip(chips: TrainingChips) -> Indices:
    """A number for each row, shared by a chip's retests."""
    fields = ["chip_id"] if "chip_id" in chips.identity else ["x", "y"]
    rows = np.arange(len(chips.good))
    if not all(field in chips.identity for field in fields):
        return rows
    numbers = chips.numbered_by("lot", "wafer", *fields)
    if numbers.max() + 1 < min(10, len(rows) / 2):  # a product's name or a placeholder
        return rows
    unknown = np.any([np.asarray(chips.identity[field].is_null()) for field in fields], axis=0)
    return np.unique(np.where(unknown, len(rows) + rows, numbers), return_inverse=True)[1]


def _sorted_by_verdict(groups: Indices, good: Flags) -> bool:
    """As with a file of passed chips and a file of failed ones, which are no wafers."""
    without_good = np.bincount(groups, good) == 0
    return bool(np.count_nonzero(without_good[groups]) > np.count_nonzero(~good) / 2)


def _dealt(groups: Indices, count: int, rare: Flags, good: Flags) -> Indices:
    """Groups are shuffled, and dealt round from those with the most bad chips."""
    shuffled = np.random.default_rng(0).permutation(groups.max() + 1)
    bad = np.bincount(groups, rare) * len(good) + np.bincount(groups, ~good)
    folds = np.empty_like(shuffled)
    folds[shuffled[np.argsort(-bad[shuffled], kind="stable")]] = np.arange(len(folds)) % count
    return folds[groups]
