"""Wild chips: those with a score so far from all others that it would swamp the fit."""

import numpy as np

from service.model.arrays import Flags, Floats

_NO_READING = 9e37  # instruments write 9.9e37 for overload and 9.91e37 for no reading
_GAP = 2.0  # in spans of the scores nearer in
_FEW_FAILED = 3
_CROWD = 200_000


def find_outliers(scores: Floats, good: Flags, judges: Flags) -> tuple[Flags, Flags]:
    """Which chips are wild, and in which tests. Only the `judges` set what counts as far."""
    unread = (scores >= _NO_READING) | (scores <= -_NO_READING)
    wild = unread.copy(order="F")
    for test, column in enumerate(scores.T):
        read = judges & ~unread[:, test] & _telling(column)
        low, high = _tame_range(np.sort(column[read & good]), np.sort(column[read & ~good]))
        span = high - low  # as slack, for chips that are not judges
        wild[:, test] |= (column < low - span) | (column > high + span)
    # Where failed chips only ever lie far out, they are what there is to learn from.
    failed_wild = np.asarray(wild.any(axis=1))[judges & ~good]
    if np.count_nonzero(~failed_wild) < min(_FEW_FAILED, len(failed_wild) / 2):
        wild[~good] = unread[~good]
    return np.asarray(wild.any(axis=1)), np.asarray(wild.any(axis=0))


def _telling(column: Floats) -> Flags:
    """Of very many scores, both tails and a sample of the crowd between, to save sorting all."""
    step = 1 + len(column) // _CROWD
    low, high = np.quantile(column[::step], [0.01, 0.99], method="nearest")
    telling: Flags = (column < low) | (column > high)
    telling[::step] = True
    return telling


def _tame_range(good: Floats, bad: Floats) -> tuple[float, float]:
    """From the sorted scores of each class."""
    if len(good) < 3:
        return -np.inf, np.inf
    # A wild score on one side would stretch the span that the other is measured by, and hide
    # there: so first measure from inside the good chips' bulk, then from the edge so found.
    eighth = (len(good) + 4) // 8
    low, high = good[eighth], good[-1 - eighth]
    mirrored = -good[::-1], -bad[::-1]
    for _ in range(2):
        low, high = -_upper_edge(*mirrored, -high), _upper_edge(good, bad, low)
    return float(low), float(high)


def _upper_edge(good: Floats, bad: Floats, floor: float) -> float:
    """Walk up from the middle good chip, and stop before the first gap that is too wide."""
    middle = good[len(good) // 2]
    chain = np.concatenate([good[len(good) // 2 :], bad[np.searchsorted(bad, middle) :]])
    chain.sort(kind="stable")  # merges the two runs in linear time
    gaps, spans = np.diff(chain), chain[:-1] - floor
    for at in np.flatnonzero((gaps > _GAP * spans) & (spans > 0)):
        good_inside = np.searchsorted(good, chain[at], side="right")
        # Good chips out there are signs of a heavy tail or a second mode, not of an accident;
        # and among few chips, wide gaps arise by chance.
        doubt = (1 + len(good) - good_inside) ** 1.5 * (1 + (12 / good_inside) ** 2)
        if gaps[at] > _GAP * spans[at] * doubt:
            return float(chain[at])
    return float(chain[-1])
