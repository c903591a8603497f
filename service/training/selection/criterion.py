"""How well a fitted candidate should do on new chips, in nats: higher is better.

Laplace evidence and approximate leave-one-out err in different ways: the first is too fond of a
sharp boundary through few chips, and the second is noisy. Their mean measures better than either.
"""

import numpy as np

from service.model.arrays import Floats
from service.training.selection.candidates import MANY_CHIPS
from service.training.solvers import WORST_LOSS, Curvature, LogLoss, Penalty, Solution, pointwise

_LEAST_SHARE = 1e-6  # of the curvature that the other chips give, where one chip gives nearly all


def criterion(loss: LogLoss, penalty: Penalty, solution: Solution) -> float:
    chips, theta = loss.chips, solution.theta
    free = np.append(0, 1 + np.flatnonzero(theta[1:])) if penalty.l1 else np.arange(len(theta))
    information = chips * solution.near.hessian[np.ix_(free, free)]
    curvature = Curvature(Penalty(chips * penalty.l2).added_to(information))
    if chips < MANY_CHIPS:
        left_out = _leave_one_out(loss, theta, free, curvature)
    else:  # its limit on many chips: the loss, plus the effective number of weights
        fitted = chips * (solution.cost - penalty.value(theta))
        left_out = fitted + float(np.vdot(curvature.inverse(), information))
    if penalty.l1 or not penalty.l2:  # only a Gaussian prior has this evidence
        return -left_out
    prior_volume = (len(theta) - 1) / 2 * np.log(chips * penalty.l2)
    evidence = -chips * solution.cost + prior_volume - curvature.log_determinant() / 2
    return float(evidence - left_out) / 2


def _leave_one_out(loss: LogLoss, theta: Floats, free: np.ndarray, curvature: Curvature) -> float:
    """The summed log loss, with each chip's pull on theta undone by one Newton step."""
    total = 0.0
    for terms, good in loss.blocks():
        logits = terms @ theta
        chips = pointwise(logits, good)
        variances = curvature.variances(terms if len(free) == len(theta) else terms[:, free])
        logits += (
            variances * chips.residuals / (1 - variances * chips.curvatures).clip(_LEAST_SHARE)
        )
        total += np.logaddexp(0, np.where(good, -logits, logits)).clip(max=WORST_LOSS).sum()
    return float(total)
