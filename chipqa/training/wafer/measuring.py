"""Every training die as the screens would see it if its lot, its wafer or itself were new."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.training.evaluation import Folds, deal_folds
from chipqa.wafer.chip_step import ChipStep
from chipqa.wafer.groups import Group
from chipqa.wafer.measures.departures import (
    Departure,
    Departures,
    Measure,
    Sigmas,
    departures_of,
    unexplained,
)
from chipqa.wafer.measures.scales import fit_basis, fit_floors, fit_scales, tail_ratios
from chipqa.wafer.step import Screens

# The scales and the correlations come from a sample of the groups, with about so many scores. It
# has a dozen groups if that is not too many scores, and always a few.
_SAMPLE_SCORES, _MOST_SAMPLE_SCORES = 2_000_000, 8_000_000
_SAMPLE_GROUPS, _FEWEST_GROUPS = 12, 4
_MOST_SCORES = 25_000_000  # that are kept: each takes 12 bytes, and as many again to learn from


@dataclass(frozen=True, eq=False)
class Measured:
    """The training dies in sigmas. Its arrays have a place for each die that the screens judge."""

    screens: Screens  # with no cuts yet
    rows: Indices  # positions among the chips
    good: Flags  # or not known to be bad
    folds: Folds
    sigmas: Sigmas
    has_places: bool
    dies: dict[Group, Indices]  # each group's, as positions here
    # Of the dies that are not good: the nearer of `sigmas`, and of what the saved screens will see.
    returns: Sigmas
    good_share: float  # of the good dies that it has: of very many, it is a sample


def batches(
    groups: Sequence[Group], mavericks: Container[Group], judged: Flags, tests: int
) -> list[Sequence[Group]]:
    """The groups, dealt into batches that `measure` can keep whole, but of a dozen at least."""
    ordinary = [group for group in groups if group not in mavericks]
    count = min(ceil(1 / _share(ordinary, judged, tests)), len(ordinary) // _SAMPLE_GROUPS)
    return [ordinary[start::count] for start in range(count)] if count > 1 else [groups]


def _share(groups: Sequence[Group], judged: Flags, tests: int) -> float:
    dies = sum(int(np.count_nonzero(judged[group.rows])) for group in groups)
    return min(1.0, _MOST_SCORES / (dies * tests))


def measure(
    chips: Chips,
    chip_step: ChipStep,
    groups: Sequence[Group],
    mavericks: Container[Group],
    tests: int,
) -> Measured:
    """Measures groups that each have enough dies. Of the `mavericks`, it keeps only bad dies."""
    judged = chip_step.judged
    share = _share(groups, judged, tests)
    drawn = np.random.default_rng(0).random(len(chips)) < share
    of_mavericks, of_others = judged & chips.bad, judged & (chips.bad | drawn)
    kept = {g: (of_mavericks if g in mavericks else of_others)[g.rows] for g in groups}
    kept = {group: own for group, own in kept.items() if own.any()}
    groups = [group for group in groups if group not in mavericks]
    rows = np.concatenate([group.rows[own] for group, own in kept.items()])
    folds = deal_folds(chips.take(rows), chips.bad[rows])
    fold_of = np.zeros(len(chips), np.intp)
    fold_of[rows] = folds.of_chip

    of_a_group = len(rows) * tests / (share * len(groups))
    most = max(_FEWEST_GROUPS, _MOST_SAMPLE_SCORES / of_a_group)
    count = int(min(max(_SAMPLE_GROUPS, _SAMPLE_SCORES / of_a_group), most))
    sample = [groups[at] for at in np.random.default_rng(0).permutation(len(groups))[:count]]
    scales, steps = fit_scales([(g, chips.scores[g.rows, :tests], judged[g.rows]) for g in sample])

    dies_of = partial(chip_step.departures, scales=scales, scores=chips.scores)
    sampled = {group: dies_of(group) for group in sample}
    offsets = np.hstack([dies.joint_offsets for dies in sampled.values()])
    in_sample = np.concatenate([group.rows for group in sample])
    good = ~chips.bad[in_sample]
    bases = [fit_basis(offsets[:, good & (fold_of[in_sample] != k)]) for k in range(folds.count)]

    def unseen(dies: Departures) -> dict[Measure, Departure]:
        offsets, own = dies.joint_offsets, fold_of[dies.group.rows]
        left = np.empty((len(offsets) + 1, len(own)), offsets.dtype)
        for fold in np.unique(own):
            left[:, own == fold] = unexplained(offsets[:, own == fold], bases[fold])
        return departures_of(dies, left)

    known = {group: unseen(dies) for group, dies in sampled.items()}
    floors = fit_floors(list(known.values()), scales, steps)
    screens = Screens.uncut(scales, fit_basis(offsets[:, good]), floors)

    sigmas: dict[Measure, Any] = {
        name: np.empty((len(own), len(rows)), np.float32) for name, own in floors.items()
    }
    returns: dict[Measure, list[Any]] = {
        name: [np.empty((len(own), 0), np.float32)] for name, own in floors.items()
    }
    start, places = 0, dict[Group, Indices]()
    for group, own in kept.items():
        dies = sampled.pop(group, None) or dies_of(group)
        held_out = screens.sigmas(known.pop(group) if group in known else unseen(dies))
        places[group] = np.arange(start, end := start + own.sum())
        for name, values in held_out.items():
            sigmas[name][:, start:end] = values[:, own]
        if (bad := own & chips.bad[group.rows]).any():
            for name, values in screens.measure(dies).items():
                returns[name].append(_nearer_to_zero(values[:, bad], held_out[name][:, bad]))
        start = end
    good = ~chips.bad[rows]
    # The rarest good dies lie out by about the square of that ratio.
    tails = {name: tail_ratios(own, good, 0.01) ** 2 for name, own in sigmas.items()}
    return Measured(
        screens.with_tails(tails),
        rows,
        good,
        folds,
        sigmas,
        has_places=not np.isnan(sigmas["neighbours"]).all(),
        dies=places,
        returns={name: np.hstack(own) for name, own in returns.items()},
        good_share=share,
    )


def _nearer_to_zero(some: Floats, others: Floats) -> Floats:
    """Of each pair the value that is nearer to 0, and 0 where their signs differ."""
    return np.median([some, others, np.zeros_like(some)], axis=0)
