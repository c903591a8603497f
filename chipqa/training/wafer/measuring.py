"""Every training die as the screens would see it if its lot, its wafer or itself were new."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.training.evaluation import Folds, deal_folds
from chipqa.training.selection import Progress
from chipqa.training.wafer.scales import fit_basis, fit_scales, floors, tail_lengths
from chipqa.wafer.chip_step import ChipStep
from chipqa.wafer.departures import Departure, Departures, unexplained
from chipqa.wafer.groups import Group
from chipqa.wafer.step import RULE_OF, Measure, Screens, Sigmas, departures_of

_SAMPLE_SCORES, _FEWEST_SAMPLED = 2_000_000, 12  # and groups, for the scales and correlations


@dataclass(frozen=True, eq=False)
class Measured:
    """Its arrays have a place for each die that the screens judge."""

    screens: Screens  # with no cuts yet
    rows: Indices  # positions among the chips
    good: Flags  # or not known to be bad
    folds: Folds
    sigmas: Sigmas
    has_places: bool


def measure(
    chips: Chips, chip_step: ChipStep, groups: Sequence[Group], tests: int, progress: Progress
) -> Measured:
    """For groups that each have enough dies."""
    progress("measuring each die against its wafer")
    judged = chip_step.judged
    rows = np.concatenate([group.rows[judged[group.rows]] for group in groups])
    folds = deal_folds(chips.take(rows), chips.bad[rows])
    fold_of = np.zeros(len(chips), np.intp)
    fold_of[rows] = folds.of_chip

    count = max(_FEWEST_SAMPLED, len(groups) * _SAMPLE_SCORES // (len(rows) * tests))
    sample = [groups[at] for at in np.random.default_rng(0).permutation(len(groups))[:count]]
    scales, steps = fit_scales(sample, chips.scores, judged, tests)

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
    resolutions: dict[Measure, Floats] = {
        "wafer": steps,
        "neighbours": steps,
        "others": steps[scales.joint],
        "distance": np.zeros(1),
    }
    least: dict[Measure, Floats] = {"failures": np.ones(2)}
    for name, resolution in resolutions.items():
        found = floors([each[name] for each in known.values()], resolution)
        least[name] = np.where(found > 0, found, 1.0)
    screens = Screens(scales, fit_basis(offsets[:, good]), {n: least[n] for n in RULE_OF}, {}, {})

    sigmas: dict[Measure, Any] = {
        name: np.empty((len(least[name]), len(rows)), np.float32) for name in RULE_OF
    }
    start = 0
    for group in groups:
        own = judged[group.rows]
        departures = known.pop(group) if group in known else unseen(dies_of(group))
        for name, values in screens.sigmas(departures).items():
            sigmas[name][:, start : start + own.sum()] = values[:, own]
        start += own.sum()
    tails = {name: tail_lengths(each, ~chips.bad[rows]) for name, each in sigmas.items()}
    has_places = not np.isnan(sigmas["neighbours"]).all()
    return Measured(
        replace(screens, tails=tails), rows, ~chips.bad[rows], folds, sigmas, has_places
    )
