"""The log loss for two tests, with no design matrix at all.

Every entry of the gradient and the Hessian is a weighted sum of x^a y^b, and many entries are
the same sum. At degree 6 the Hessian takes 91 dot products, where its terms would take 406.
"""

from itertools import pairwise

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.model.polynomial import Polynomial
from chipqa.training.solvers.objective import pointwise

_BLOCK_CHIPS = 8_192  # few enough for the processor's cache


class PairMoments:
    def __init__(self, features: Polynomial, scores: Floats, good: Flags) -> None:
        self._degree, self._good = features.degree, good
        self._scaled = np.subtract(scores.T, np.array(features.centres)[:, None], order="C")
        self._scaled /= np.array(features.scales)[:, None]
        self._a = np.array([monomial.count(0) for monomial in features.monomials])
        self._b = np.array([monomial.count(1) for monomial in features.monomials])

    def sums(self, theta: Floats, with_hessian: bool) -> tuple[float, Floats, Floats]:
        """The loss, the gradient and the Hessian (zeros unless asked for), summed over chips."""
        a, b, low = self._a, self._b, self._degree + 1
        coefficients = np.zeros((low, low))
        coefficients[a, b] = theta
        loss, first, second = 0.0, np.zeros((low, low)), np.zeros((2 * low - 1,) * 2)
        table = np.ones((low + (len(second) if with_hessian else low), _BLOCK_CHIPS))
        for start in range(0, len(self._good), _BLOCK_CHIPS):
            block = slice(start, start + _BLOCK_CHIPS)
            x, y = self._scaled[:, block]
            by_power_of_x, powers_of_y = table[:low, : len(x)], table[low:, : len(x)]
            for lower, higher in pairwise(powers_of_y):
                np.multiply(lower, y, out=higher)
            np.matmul(coefficients, powers_of_y[:low], out=by_power_of_x)
            chips = pointwise(_horner(by_power_of_x, x), self._good[block])
            loss += chips.loss
            _add_moments(first, chips.residuals, x, powers_of_y)
            if with_hessian:
                _add_moments(second, chips.curvatures, x, powers_of_y)
        return loss, first[a, b], second[np.add.outer(a, a), np.add.outer(b, b)]


def _add_moments(moments: Floats, weights: Floats, x: Floats, powers_of_y: Floats) -> None:
    """Add sum(weights x^a y^b) to moments[a, b], above the antidiagonal. Spends `weights`."""
    for a, row in enumerate(moments):
        if a:
            weights *= x
        row[: len(row) - a] += np.vecdot(powers_of_y[: len(row) - a], weights)


def _horner(coefficients: Floats, x: Floats) -> Floats:
    total: Floats = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total *= x
        total += coefficient
    return total
