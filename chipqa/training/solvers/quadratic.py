"""Minimising a quadratic, with or without an L1 penalty: the inner step of Newton's method."""

import numpy as np
from scipy.linalg import blas, lapack

from chipqa.core.arrays import Floats
from chipqa.training.solvers.objective import FitError

_JITTERS = (1e-15, 1e-13, 1e-11, 1e-9)  # the least that lets it factor; more would bend the step
_SPARE_SWEEPS = 100  # beyond one a weight, for weights that join, leave and join again
_CLEARLY_ABOVE = 1 + 1e-9  # lest rounding make a weight join and leave for ever


class Curvature:
    """A factored Hessian. It may be singular, as when lambda is 0 and two tests are the same."""

    def __init__(self, hessian: Floats) -> None:
        diagonal = hessian.diagonal()
        # A unit diagonal makes the jitter mean the same for terms of any size.
        self._scale = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
        balanced = hessian * self._scale * self._scale[:, None]
        for jitter in _JITTERS:
            balanced.flat[:: len(balanced) + 1] = 1 + jitter
            self._factor, failed = lapack.dpotrf(balanced.T)
            if not failed:
                return
        raise FitError("the fit did not converge: its terms are too alike to tell apart")

    def solve(self, vector: Floats) -> Floats:
        solution: Floats = lapack.dpotrs(self._factor, vector * self._scale)[0] * self._scale
        return solution

    def inverse(self) -> Floats:
        upper = np.triu(lapack.dpotri(self._factor)[0])
        inverse: Floats = (upper + np.triu(upper, 1).T) * self._scale * self._scale[:, None]
        return inverse

    def variances(self, rows: Floats) -> Floats:
        """row' inverse row, for each row."""
        white = blas.dtrsm(1.0, self._factor, rows * self._scale, side=1, overwrite_b=1)
        variances: Floats = np.einsum("ij,ij->i", white, white)
        return variances

    def log_determinant(self) -> float:
        return 2 * float(np.log(self._factor.diagonal() / self._scale).sum())


def lasso_minimum(hessian: Floats, gradient: Floats, start: Floats, l1: float) -> Floats:
    """Minimise gradient . d + d' hessian d / 2 + l1 sum |theta_j|, where d = theta - start.

    Coordinate descent finds which weights are zero, and a linear solve settles the others,
    which coordinate descent alone would take thousands of sweeps to do on collinear terms.
    """
    theta = start.copy()
    for _ in range(_SPARE_SWEEPS + len(theta)):
        _settle_nonzero(hessian, gradient, start, l1, theta)
        slope = gradient + hessian @ (theta - start)
        wanted = np.flatnonzero((theta == 0) & (np.abs(slope) > l1 * _CLEARLY_ABOVE))
        if not len(wanted):
            break
        for j in wanted[np.argsort(-np.abs(slope[wanted]))]:
            theta[j] = -np.sign(slope[j]) * max(abs(slope[j]) - l1, 0.0) / hessian[j, j]
            slope += theta[j] * hessian[j]
    return theta


def _settle_nonzero(
    hessian: Floats, gradient: Floats, start: Floats, l1: float, theta: Floats
) -> None:
    """Move theta to the minimum that keeps its signs, dropping weights that reach zero."""
    while True:
        signs = np.sign(theta)
        signs[0] = 0.0
        free = np.append(0, np.flatnonzero(signs))
        slope = gradient + hessian @ (theta - start) + l1 * signs
        step = -Curvature(hessian[np.ix_(free, free)]).solve(slope[free])
        crossing = (theta[free] + step) * signs[free] < 0
        if not crossing.any():
            theta[free] += step
            return
        shares = -theta[free][crossing] / step[crossing]
        theta[free] += shares.min() * step
        theta[free[crossing][shares.argmin()]] = 0.0
