"""Batch gradient descent from theta = 0, proximal when there is an L1 penalty."""

import numpy as np

from chipqa.core.errors import parameter
from chipqa.training.solvers.loss import LogLoss
from chipqa.training.solvers.newton import Solution
from chipqa.training.solvers.objective import FitError, Penalty

_SETTLED = 1e-10  # the largest slope at which to stop early
_NEAR_ENOUGH = 1e-8  # above the least cost, when the steps run out


def gradient_descent(
    loss: LogLoss, penalty: Penalty, alpha: float | None, iters: int, least_cost: float
) -> Solution:
    """`least_cost`, from Newton's method, tells a fit that has arrived from one that crawls."""
    here = loss.expand(np.zeros(loss.size))
    if alpha is None:
        # The cost is nowhere more curved than at 0, so this step can never overshoot.
        alpha = 1 / float(np.linalg.eigvalsh(penalty.added_to(here.hessian))[-1])
    history = [here.loss]
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(iters):
            theta = here.theta - alpha * (here.gradient + penalty.gradient(here.theta))
            theta[1:] -= np.clip(theta[1:], -alpha * penalty.l1, alpha * penalty.l1)
            slope = np.abs(theta - here.theta).max() / alpha
            here = loss.expand(theta, here.hessian)
            history.append(here.loss + penalty.value(theta))
            if slope < _SETTLED or not np.isfinite(history[-1]):
                break
    cost, steps = history[-1], len(history) - 1
    if not cost <= history[0] + _NEAR_ENOUGH:
        raise FitError(
            f"gradient descent diverged: the cost rose from {history[0]:.4g} to {cost:.4g}; "
            f"use an {parameter('alpha')} below {alpha:.3g}, or {parameter('solver', 'newton')}"
        )
    if cost - least_cost > _NEAR_ENOUGH:
        swinging = (np.diff(history[-10:]) > 0).any()
        mend = (
            f"an {parameter('alpha')} below {alpha:.3g}"
            if swinging
            else f"more {parameter('iters')}, a larger {parameter('alpha')}"
        )
        raise FitError(
            f"gradient descent did not converge in {steps:,} steps: the cost is still "
            f"{cost - least_cost:.2g} above its minimum; use {mend}, or "
            f"{parameter('solver', 'newton')}"
        )
    return Solution(here.theta, cost, loss.expand(here.theta), history)
