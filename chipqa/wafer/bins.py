"""Each die's final bin: the tester's where its verdict stands, and otherwise one of ours."""

from collections.abc import Container, Sequence
from itertools import count

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.identity import NONE, Coded
from chipqa.wafer.chip_step import ChipStep
from chipqa.wafer.groups import Group

PASSED = 1  # for an accepted die that has no bin
CHIP_STEP = 230  # for its reject of a die that is in no failing bin; the rules' bins follow


def bins_of(groups: Sequence[Group], chip_step: ChipStep, accepted: Flags, rules: Coded) -> Coded:
    """Each die's final bin. No bin of a wafer holds both accepted and rejected dies."""
    own = chip_step.bins
    names, codes = list(own.values), own.codes.copy()
    ours = np.where(accepted, PASSED, CHIP_STEP + 1 + rules.codes)
    for group in groups:
        rows = group.rows
        good = own.codes[rows[accepted[rows]]]
        stands = accepted[rows] | (chip_step.tester_failed[rows] & ~np.isin(own.codes[rows], good))
        stands &= own.codes[rows] != NONE
        taken = {own.values[code] for code in np.unique(own.codes[rows]) if code != NONE}
        for number in np.unique(ours[rows[~stands]]).tolist():
            is_shared = number == PASSED and str(PASSED) in map(names.__getitem__, {*good} - {NONE})
            name = str(PASSED) if is_shared else _free(number, taken)
            if name not in names:
                names.append(name)
            codes[rows[~stands & (ours[rows] == number)]] = names.index(name)
    return Coded(names, codes)


def _free(number: int, taken: Container[str]) -> str:
    """One of our bins. Where the tester uses one of our numbers, ours moves up by ten."""
    return next(name for name in map(str, count(number, 10)) if name not in taken)
