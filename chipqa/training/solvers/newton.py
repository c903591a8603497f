"""Damped Newton's method, proximal when there is an L1 penalty."""

from dataclasses import dataclass

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.errors import parameter
from chipqa.training.solvers.line_search import SLIGHT_GAIN, line_search
from chipqa.training.solvers.loss import Expansion, LogLoss
from chipqa.training.solvers.objective import FitError, Penalty
from chipqa.training.solvers.quadratic import Curvature, lasso_minimum

_MAX_STEPS = 300
_IDLE_STEPS = 50  # in a row, each with a gain that the cost can hardly show
_LARGE = 30_000  # chips, from which a pass over them costs more than all else

# An exact fit ends when the next step would gain less than a share of the cost, and then takes that
# step, which squares the error. The more chips, the truer is the quadratic model and the dearer is
# a pass, so the share grows with the square of their number: from below the rounding of a cost, on
# some 300 chips, to what leaves theta right to about nine digits, on a million.
_TOLERANCE_A_SQUARED_CHIP, _TOLERANCE_RANGE = 1e-22, (1e-17, 1e-10)
_CONVERGING = 20  # times less gain each step; a far chip's exponential tail gives only e times
_NO_GAIN = 1e-28  # the square of the rounding in a gradient
_DIVERGING_STEP = 0.5  # change in a logit; a separated chip's moves by about 1 with every step

_THINNING = 7  # a prime, so as not to fall in step with a tester's sites
_FEWEST_THINNED = 10  # of each class, for a guess better than the base rate
_LEAST_THINNED_LAMBDA = 1e-4  # keeps the few from being separable when the many are not


@dataclass(frozen=True)
class Solution:
    theta: Floats
    cost: float
    near: Expansion  # one last, tiny step from theta
    history: list[float]  # the cost by iteration


def newton(
    loss: LogLoss, penalty: Penalty, start: Expansion | None = None, tolerance: float | None = None
) -> Solution:
    """Find the minimum exactly, or given a `tolerance`, to within about that share of its cost."""
    exact = tolerance is None
    tolerance = tolerance or float(
        np.clip(_TOLERANCE_A_SQUARED_CHIP * loss.chips**2, *_TOLERANCE_RANGE)
    )
    here = start or _first_guess(loss, penalty)
    history: list[float] = []
    last_gain, idle_steps = np.inf, 0
    for _ in range(_MAX_STEPS):
        history.append(cost := here.loss + penalty.value(here.theta))
        if not penalty and here.loss * loss.chips < np.log(2):  # no chip is on the wrong side
            raise _separable()
        target, gain = _newton_step(here, penalty)
        # A gain that shrinks slowly is not the end: one far chip may be holding theta back.
        creeping = exact and penalty and max(last_gain / _CONVERGING, _NO_GAIN) < gain
        idle_steps = idle_steps + 1 if gain <= SLIGHT_GAIN * cost else 0
        if (gain <= tolerance * cost and not creeping) or idle_steps > _IDLE_STEPS:
            # Where only some chips separate, the cost settles while their logits march on.
            if exact and not penalty and loss.largest_logit(target - here.theta) > _DIVERGING_STEP:
                raise _separable()
            return Solution(target, cost - gain, here, [*history, cost - gain])
        if not (there := line_search(loss, penalty, here, target, gain)):
            if idle_steps:  # as low as rounding lets it go
                return Solution(here.theta, cost, here, history)
            break
        here, last_gain = there, gain
    raise FitError(
        f"the fit did not converge; use {parameter('scale', 'auto')}, a lower "
        f"{parameter('degree')} or a larger {parameter('regularization')}"
    )


def _newton_step(here: Expansion, penalty: Penalty) -> tuple[Floats, float]:
    """The minimum of the cost's quadratic model, and how much lower than here it lies."""
    if not np.isfinite(here.hessian).all():
        raise FitError(
            f"the fit diverged: its terms overflow; use {parameter('scale', 'auto')} or a lower "
            f"{parameter('degree')}"
        )
    hessian = penalty.added_to(here.hessian)
    gradient = here.gradient + penalty.gradient(here.theta)
    if not penalty.l1:
        step = -Curvature(hessian).solve(gradient)
        return here.theta + step, float(-gradient @ step / 2)
    target = lasso_minimum(hessian, gradient, here.theta, penalty.l1)
    step = target - here.theta
    kink = penalty.l1 * (np.abs(target) - np.abs(here.theta))[1:].sum()
    return target, float(-gradient @ step - step @ hessian @ step / 2 - kink)


def _first_guess(loss: LogLoss, penalty: Penalty) -> Expansion:
    """The start of Newton's method. On many chips, the early steps are taken on a few of them."""
    theta = loss.base_rate_theta()
    if loss.chips < _LARGE:
        return loss.expand(theta)
    few = loss.every(_THINNING)
    if min(np.count_nonzero(few.good), np.count_nonzero(~few.good)) < _FEWEST_THINNED:
        return loss.expand(theta)
    steadied = Penalty(max(penalty.l2, _LEAST_THINNED_LAMBDA / few.chips), penalty.l1)
    try:
        return loss.expand(newton(few, steadied, tolerance=few.size / few.chips).theta)
    except FitError:
        return loss.expand(theta)


def _separable() -> FitError:
    return FitError(
        "good and bad chips are separable, wholly or in part, so at lambda 0 theta grows without "
        f"end and the fit cannot converge; give a {parameter('regularization')} above 0, or leave "
        "it at auto"
    )
