"""The log loss for two tests, with no design matrix at all.

Every entry of the gradient and the Hessian is a weighted sum of x^a y^b. One small product of
two tables of powers gives them all: 13 x 13 at degree 6, where the terms would need 28 x 28.
"""

from itertools import pairwise

import numpy as np

from service.model.arrays import Flags, Floats
from service.model.features import FeatureMap
from service.training.objective import pointwise

_BLOCK_CHIPS = 4_096  # keeps both tables in the processor's cache


class PairMoments:
    def __init__(self, features: FeatureMap, scores: Floats, good: Flags) -> None:
        self._features, self._scores, self._good = features, scores, good
        self._a = np.array([monomial.count(0) for monomial in features.monomials])
        self._b = np.array([monomial.count(1) for monomial in features.monomials])

    def sums(self, theta: Floats, with_hessian: bool) -> tuple[float, Floats, Floats]:
        """The loss, the gradient and the Hessian (zeros unless asked for), summed over chips."""
        a, b, low = self._a, self._b, self._features.degree + 1
        high = 2 * low - 1
        coefficients = np.zeros((low, low))
        coefficients[a, b] = theta
        loss, first, second = 0.0, np.zeros((low, low)), np.zeros((high, high))
        tables = np.empty((2, high, _BLOCK_CHIPS))
        for start in range(0, len(self._good), _BLOCK_CHIPS):
            block = slice(start, start + _BLOCK_CHIPS)
            x, y = self._features.scaled(list(self._scores[block].T))
            xs, ys = tables[:, :, : len(x)]
            _powers(1.0, y, out=ys if with_hessian else ys[:low])
            by_power_of_x = np.matmul(coefficients, ys[:low], out=xs[:low])
            chips = pointwise(_horner(by_power_of_x, x), self._good[block])
            loss += chips.loss
            first += _powers(chips.residuals, x, out=xs[:low]) @ ys[:low].T
            if with_hessian:
                second += _powers(chips.curvatures, x, out=xs) @ ys.T
        return loss, first[a, b], second[np.add.outer(a, a), np.add.outer(b, b)]


def _powers(weight: Floats | float, x: Floats, out: Floats) -> Floats:
    """Row k becomes weight x^k."""
    out[0] = weight
    for lower, higher in pairwise(out):
        np.multiply(lower, x, out=higher)
    return out


def _horner(coefficients: Floats, x: Floats) -> Floats:
    total: Floats = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total *= x
        total += coefficient
    return total
