"""Outliers: chips with a score so far from all others that it would swamp the fit."""

from typing import Any

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import OVER_RANGE

_GAP = 2.0  # in spans of the scores nearer in
_FEW_FAILED = 3  # too few to learn from
_MOST_SORTED, _TAIL = 200_000, 0.01  # of more scores, only a sample and the tails are sorted
_ACCIDENTS, _MULTIPLE = 0.005, 100  # a share of the good chips; times the median
NOISE = 1e-4  # of a coarse test's step: a smaller spread is only rounding
_FEW_GOOD = 12  # chips, among which wide gaps arise by chance
# Among many heavy-tailed tests, some chips lie far out by chance. While outliers are more than this
# share of the good chips, the gap is doubled, but at most once for each doubling of the tests.
_RARE, _FEW_TESTS = 0.002, 10


def is_a_level(beyond: Any, chips: Any, median: Any, spread: Any, jump: Any) -> Any:
    """Whether the good chips `beyond` a jump read another value of a coarse test.

    The `spread` before it is then mere rounding noise. But a few chips are accidents, and so is a
    multiple of a median that is not zero, as from a slip of the unit. It takes arrays too.
    """
    is_a_multiple = (abs(median) > spread) & (jump > _MULTIPLE * abs(median))
    return (beyond > np.maximum(1, _ACCIDENTS * chips)) & (spread < NOISE * jump) & ~is_a_multiple


def find_outliers(scores: Floats, good: Flags, reference: Flags) -> tuple[Flags, Flags]:
    """Which chips are outliers, and in which tests. The `reference` chips set what is far."""
    unread = (scores >= OVER_RANGE) | (scores <= -OVER_RANGE)
    far, tests, widening = unread.copy(order="F"), np.arange(scores.shape[1]), 1
    while len(tests):
        for test in tests:
            column, read = np.ascontiguousarray(scores[:, test]), ~unread[:, test]
            far[:, test] = ~read | _is_far(column, good, reference & read, _GAP * widening)
        widening *= 2
        is_rare = np.count_nonzero(far.any(axis=1) & reference & good) <= _RARE * good.sum()
        if is_rare or widening * _FEW_TESTS > scores.shape[1]:
            break
        tests = np.flatnonzero(far.any(axis=0))
    # Where failed chips only ever lie far out, they are what there is to learn from.
    failed_far = np.asarray(far.any(axis=1))[reference & ~good]
    if np.count_nonzero(~failed_far) < min(_FEW_FAILED, len(failed_far) / 2):
        far[~good] = unread[~good]
    return np.asarray(far.any(axis=1)), np.asarray(far.any(axis=0))


def _is_far(column: Floats, good: Flags, reference: Flags, gap: float) -> Flags:
    if (step := 1 + len(column) // _MOST_SORTED) > 1:
        low, high = np.quantile(column[::step], [_TAIL, 1 - _TAIL], method="nearest")
        kept = (column < low) | (column > high)
        kept[::step] = True
        reference = reference & kept
    low, high = _usual_range(
        np.sort(column[reference & good]), np.sort(column[reference & ~good]), gap
    )
    span = high - low  # as slack, for chips outside the reference
    far: Flags = (column < low - span) | (column > high + span)
    return far


def _usual_range(good: Floats, bad: Floats, gap: float) -> tuple[float, float]:
    """The range beyond which a score is an outlier, from the sorted scores of each class."""
    if len(good) < 3:
        return -np.inf, np.inf
    # An outlier on one side would stretch the span that the other is measured by, and hide
    # there: so first measure from inside the good chips' bulk, then from the edge so found.
    eighth = (len(good) + 4) // 8
    low, high = good[eighth], good[-1 - eighth]
    mirrored = -good[::-1], -bad[::-1]
    for _ in range(2):
        low, high = -_upper_edge(*mirrored, -high, gap), _upper_edge(good, bad, low, gap)
    return float(low), float(high)


def _upper_edge(good: Floats, bad: Floats, floor: float, gap: float) -> float:
    """Walk up from the middle good chip, and stop before the first gap that is too wide."""
    middle = good[len(good) // 2]
    chain = np.concatenate([good[len(good) // 2 :], bad[np.searchsorted(bad, middle) :]])
    chain.sort(kind="stable")  # merges the two runs in linear time
    steps, spans = np.diff(chain), chain[:-1] - floor
    for at in np.flatnonzero((steps > gap * spans) & (spans > 0)):
        good_inside = np.searchsorted(good, chain[at], side="right")
        # Good chips out there are signs of a heavy tail or a second mode, not of an accident.
        doubt = (1 + len(good) - good_inside) ** 1.5 * (1 + (_FEW_GOOD / good_inside) ** 2)
        is_own = is_a_level(len(good) - good_inside, len(good), middle, spans[at], steps[at])
        if steps[at] > gap * spans[at] * doubt and not is_own:
            return float(chain[at])
    return float(chain[-1])
