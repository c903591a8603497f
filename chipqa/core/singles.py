"""Testers measure in single precision, and a score is the shortest decimal that such a float has.

The log stores scores by this rule, so what it gives for a float must never change.
"""

import numpy as np
from numpy.typing import NDArray

from chipqa.core.arrays import Flags, Floats

_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # all that a double holds exactly


def shortest(single: NDArray[np.float32]) -> tuple[Floats, Flags]:
    """Singles as their shortest decimals, and flags for those in range: 1e-14 to 1e6."""
    with np.errstate(all="ignore"):
        exact = single.astype(np.float64)
        places = 5 - np.floor(np.log10(np.abs(exact)))  # for the six digits that always survive
        within: Flags = (places >= 0) & (places < len(_POWERS_OF_TEN) - 3)
        scale = _POWERS_OF_TEN.take(places.astype(np.intp), mode="clip")
        found: Floats = np.rint(exact * scale) / scale
        longer = np.flatnonzero(within & (found.astype(np.float32) != single))
        for more in (10, 100, 1_000):  # nine digits tell any two apart
            finer = scale.take(longer) * more
            found[longer] = rounded = np.rint(exact.take(longer) * finer) / finer
            longer = longer[rounded.astype(np.float32) != single.take(longer)]
    np.copyto(found, exact, where=~within)
    return found, within


def are_shortest(scores: Floats, singles: NDArray[np.float32]) -> Flags:
    """Flags for (chips, tests) in both precisions: where `shortest` gives back every bit.

    A test that is written with a few decimals, as in most text, takes a quicker look.
    """
    with np.errstate(all="ignore"):
        places = 5 - np.floor(np.log10(np.fmax.reduce(np.abs(singles)).astype(np.float64)))
        scale = _POWERS_OF_TEN.take(places.astype(np.intp), mode="clip")
        scale[(places < 0) | (places > 14)] = np.nan
        is_quick = (np.rint(scores[0] * scale) / scale == scores[0]).mean() > 0.5
        same: Flags = (
            np.rint(scores * scale) / scale == scores
            if is_quick
            else np.zeros(scores.shape, np.bool_)
        )
    others = np.flatnonzero(~same) if is_quick else slice(None)
    if not same.all():
        exact = scores.ravel()[others].view(np.uint64)
        same.ravel()[others] = shortest(singles.ravel()[others])[0].view(np.uint64) == exact
    return same
