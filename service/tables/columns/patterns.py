"""Patterns in a column's values that no measurement has."""

import numpy as np

from service.model.arrays import Floats, Indices
from service.tables.chips import Labels

SAMPLE_CHIPS = 2_000  # enough to see a pattern

_ENOUGH_STEPS = 20  # fewer values may rise or differ by chance
_UNIX_TIMES = (1e9, 4.3e9)  # in seconds: from 2001 until 32 bits run out


def is_whole(values: Floats) -> bool:
    """Whether the finite ones are whole numbers."""
    return not any((np.floor(part) < part).any() for part in (values[:10], values))


def counts_chips(values: Floats, fewest: int = 5) -> bool:
    """Serial numbers in any order, or sites in turn."""
    values = values[:SAMPLE_CHIPS]
    if len(values) < fewest or not is_whole(values):
        return False
    steps = np.diff(values)
    if (steps == 1).all() and (len(steps) or values[0] > 0):
        return True
    if len(values) < _ENOUGH_STEPS:
        return False
    distinct = len(np.unique(values))
    return bool(
        max(np.mean(steps == 1), np.mean(steps == -1)) > 0.6
        or (distinct == len(values) and np.ptp(values) < 1.5 * len(values))
        or (steps[0] != 0 and (steps == steps[0]).all())
    )


def keeps_rising(values: Floats) -> bool:
    """As a clock does, though sites and retests may put a few chips out of order."""
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if len(values) < _ENOUGH_STEPS or not rises:
        return False
    return bool(falls <= rises / 10)


def could_be_unix_times(values: Floats) -> bool:
    """In seconds, or in their thousandths, millionths or billionths."""
    first, last = _UNIX_TIMES
    return len(values) > 0 and any(
        first < values[0] / per_second < last and np.ptp(values) < values[0] / 50
        for per_second in (1, 1e3, 1e6, 1e9)
    )


def restates_label(values: Floats, labels: Labels) -> bool:
    """As a bin does: all good chips have one value, and no bad chip has it."""
    good, bad = values[labels.good], values[labels.bad]
    if not (len(good) > 2 and np.isfinite(bad).any()):
        return False
    return bool((good == good[0]).all() and (bad != good[0]).all())


def flags_failures(values: Floats, labels: Labels) -> bool:
    """Zeros and ones, of which only bad chips have the ones."""
    raised = values == 1
    binary = (raised | (values == 0) | np.isnan(values)).all()
    return bool(binary and raised[labels.bad].any() and not raised[labels.good].any())


def counts_tests(values: Floats, scores_by_chip: Indices) -> bool:
    """Whether it follows the number of scores that each chip has, this one aside."""
    present = np.isfinite(values)
    counts, others = values[present], scores_by_chip[present] - 1
    if not len(counts) or counts.min() < 0 or counts.min() == counts.max():
        return False
    if others.min() == others.max():  # the tests that were not run are filled in, as with zeros
        return bool(counts.max() == np.median(counts) == others[0] > 1)
    return bool(np.corrcoef(counts, others)[0, 1] > 0.95)
