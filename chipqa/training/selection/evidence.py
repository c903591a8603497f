"""Tuning the spline map's prior by the Laplace evidence, with its exact gradient.

The prior is a Gaussian process: a sum of curves, and a radial kernel seen through the centres
(Nystrom's approximation). Its terms X are scaled so that each weight has the prior N(0, 1). With
W = p (1 - p) and H = X' W X + I at the best weights,

    -log evidence = summed log loss + |weights|^2 / 2 + log det H / 2.

The hyperparameters are logarithms, each a shared part plus an input's own, under normal priors.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

from chipqa.core.arrays import Flags, Floats
from chipqa.training.solvers import Curvature, FitError, LogLoss, Penalty, newton, pointwise

_STEPS = 15  # of L-BFGS; more raise the evidence a little, and the held-out score no further
_FARTHEST = 4.0  # standard deviations from a hyperparameter's prior mean
_JITTER = 1e-6  # lets two centres coincide
_TOLERANCE = 1e-5  # of the cost, for the weights

# Priors, as (mean, standard deviation) of a logarithm. The shared scales are for one input, and are
# divided by the root of the number of inputs.
_OWN_SCALE, _SHAPE_SCALE = (0.0, 0.5), (-1.2, 0.8)
_OWN_NEARNESS, _SHARED_NEARNESS = (0.0, 0.5), (-0.3, 0.7)  # nearness is 1 / length
_AMPLITUDE = (1.2, 1.0)

# Centres are drawn by the labels, so very short lengths could learn them by heart. A charge for the
# kernel's variance that the centres miss (as in Titsias's bound) prevents that. In full, it would
# also forbid detail that is real.
_MISSED_VARIANCE_CHARGE = 0.2


class Tuned(NamedTuple):
    scales: Floats  # (inputs, shapes)
    lengths: Floats
    radial_basis: Floats  # from weights to the radial terms' theta
    log_prior: float


class Evidence:
    def __init__(
        self, curves: Floats, levels: Floats, centres: Floats, good: Flags, alike: bool = False
    ) -> None:
        """`curves` is (chips, inputs x shapes), and `levels` is (chips, inputs).

        Inputs that are `alike` share one length, and one scale for each shape.
        """
        self._curves, self._levels, self._centres, self._good = curves, levels, centres, good
        inputs = levels.shape[1]
        counts = [inputs, curves.shape[1] // inputs, inputs, 1, 1]
        priors = np.array([_OWN_SCALE, _SHAPE_SCALE, _OWN_NEARNESS, _SHARED_NEARNESS, _AMPLITUDE])
        priors[[1, 3], 0] -= np.log(inputs) / 2
        priors[[0, 2], 1] *= not alike
        self._means, self._spreads = np.repeat(priors, counts, axis=0).T
        self._ends = np.cumsum(counts)[:-1]
        self._logits = np.zeros(len(good))  # of the last fit, from which the next one starts
        self._best = np.inf, np.zeros(len(self._means))

    def maximise(self) -> Tuned:
        with suppress(FitError):  # the best point so far still serves
            minimize(
                self.cost,
                self._best[1],
                jac=True,
                method="L-BFGS-B",
                bounds=[(-_FARTHEST, _FARTHEST)] * len(self._means),
                options={"maxfun": _STEPS, "ftol": 1e-4},
            )
        point = self._best[1]
        scales, nearness, amplitude = self._hyperparameters(point)
        whitening = _whitening(_kernel(self._centres * nearness, self._centres * nearness))
        return Tuned(scales, 1 / nearness, amplitude * whitening.T, -float(point @ point) / 2)

    def cost(self, point: Floats) -> tuple[float, Floats]:
        """-log (evidence x prior) and its gradient, at hyperparameters in standard scores."""
        scales, nearness, amplitude = self._hyperparameters(point)
        chips, centres = self._levels * nearness, self._centres * nearness
        across, among = _kernel(chips, centres), _kernel(centres, centres)
        whitening = _whitening(among)
        radial = across @ (amplitude * whitening.T)
        terms = np.column_stack([np.ones(len(chips)), self._curves * scales.ravel(), radial])
        missed = (amplitude**2 - np.vecdot(radial, radial)).clip(0)
        cost, by_term, by_missed = self._laplace(terms, missed)

        by_radial = by_term[:, -len(centres) :] - 2 * by_missed[:, None] * radial
        overlap = radial.T @ by_radial
        by_scale = np.einsum("ij,ij->j", by_term, terms)[1 : -len(centres)].reshape(scales.shape)
        by_across = by_radial @ (amplitude * whitening)
        by_among = whitening.T @ overlap @ whitening / -2
        by_nearness = _by_nearness(by_across, across, chips, centres)
        by_nearness += _by_nearness(by_among, among, centres, centres)
        by_amplitude = overlap.trace() + 2 * amplitude**2 * by_missed.sum()
        parts = by_scale.sum(1), by_scale.sum(0), by_nearness, by_nearness.sum(), by_amplitude

        cost += float(point @ point) / 2
        if cost < self._best[0]:
            self._best = cost, point.copy()
        return cost, np.hstack(parts) * self._spreads + point

    def _laplace(self, terms: Floats, missed: Floats) -> tuple[float, Floats, Floats]:
        """-log evidence with the charge, and its gradients by `terms` and by `missed`."""
        count = len(terms)
        loss, penalty = LogLoss(None, terms, self._good), Penalty.of(1.0, 0.0, count)
        near = newton(loss, penalty, loss.expand(self._start(terms)), _TOLERANCE).near
        weights = near.theta
        logits = self._logits = terms @ weights
        summed, residuals, curvatures = pointwise(logits, self._good)
        hessian = Curvature(count * penalty.added_to(near.hessian))
        cost = summed + count * penalty.value(weights) + hessian.log_determinant() / 2
        cost += _MISSED_VARIANCE_CHARGE * np.log1p(curvatures * missed).sum() / 2

        # The best weights move with the terms, and with them W: `pull` and `drift` carry that.
        spread = terms @ hessian.inverse()
        charge = _MISSED_VARIANCE_CHARGE / (1 + curvatures * missed)
        pull = (np.vecdot(spread, terms) + charge * missed) * curvatures * np.tanh(logits / -2) / 2
        drift = pull @ spread
        spread *= curvatures[:, None]
        along = np.column_stack([residuals + pull - curvatures * (terms @ drift), -residuals])
        spread += along @ np.array([weights, drift])
        return float(cost), spread, charge * curvatures / 2

    def _start(self, terms: Floats) -> Floats:
        """A Newton step from the last logits, which hold good when the terms have changed."""
        _, residuals, curvatures = pointwise(self._logits, self._good)
        weighted = terms * np.sqrt(curvatures)[:, None]
        hessian = Curvature(Penalty(1.0).added_to(weighted.T @ weighted))
        return hessian.solve((curvatures * self._logits - residuals) @ terms)

    def _hyperparameters(self, point: Floats) -> tuple[Floats, Floats, float]:
        own_scale, shape_scale, own_nearness, shared_nearness, amplitude = np.split(
            np.exp(self._means + self._spreads * point), self._ends
        )
        return np.outer(own_scale, shape_scale), own_nearness * shared_nearness, amplitude.item()


def _kernel(points: Floats, centres: Floats) -> Floats:
    """1 / (1 + squared distance)"""
    kernel: Floats = points @ (-2 * centres.T)
    kernel += np.vecdot(points, points)[:, None]
    kernel += 1 + np.vecdot(centres, centres)
    return np.reciprocal(kernel, out=kernel)


def _whitening(kernel: Floats) -> Floats:
    """The inverse of its Cholesky factor."""
    factor = cholesky(kernel + _JITTER * np.eye(len(kernel)), lower=True, check_finite=False)
    inverse: Floats = lapack.dtrtri(factor, lower=1)[0]
    return inverse


def _by_nearness(by_kernel: Floats, kernel: Floats, points: Floats, centres: Floats) -> Floats:
    """Carries a gradient by the kernel's entries to one by each input's log nearness."""
    pulls = by_kernel * kernel * kernel
    squares = pulls.sum(axis=1) @ points**2 + pulls.sum(axis=0) @ centres**2
    gradient: Floats = 4 * np.einsum("ij,ij->j", pulls @ centres, points) - 2 * squares
    return gradient
