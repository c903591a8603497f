"""Testers measure in single precision, and a score is the shortest decimal that such a float has.

The log stores scores by this rule, so what it gives for a float must never change.
"""

import numpy as np
from numpy.typing import NDArray

from chipqa.core.arrays import Flags, Floats

_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # all that a double holds exactly


def shortest(single: NDArray[np.float32]) -> tuple[Floats, Flags]:
    """As doubles, and which of them are so. The others, beyond 1e-14 to 1e6, are only widened."""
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
