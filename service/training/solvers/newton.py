"""Damped Newton's method, proximal when there is an L1 penalty."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from service.model.arrays import Floats
from service.training.solvers.line_search import ROUNDING, line_search
from service.training.solvers.loss import Expansion, LogLoss
from service.training.solvers.objective import FitError, Penalty
from service.training.solvers.quadratic import Curvature, lasso_minimum
from service.training.solvers.rim import RimModel

_MAX_STEPS = 300
_IDLE_STEPS = 50  # in a row, each with a gain that the cost can hardly show
_LARGE = 30_000  # chips, from which a pass over them costs more than all else
_THINNING = 7  # a prime, so as not to fall in step with a tester's sites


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
    large, exact = loss.chips >= _LARGE, tolerance is None
    # The more chips, the nearer to exact is the last step, and the dearer is another.
    tolerance = tolerance or float(np.clip(1e-22 * loss.chips**2, 1e-17, 1e-10))
    here = start or _first_guess(loss, penalty)
    history: list[float] = []
    last_gain, idle_steps = np.inf, 0
    for _ in range(_MAX_STEPS):
        history.append(cost := here.loss + penalty.value(here.theta))
        if not penalty and here.loss * loss.chips < np.log(2):  # no chip is on the wrong side
            raise _separable()
        target, gain = newton_step(here, penalty)
        # A gain that shrinks slowly is not the end: one far chip may be holding theta back.
        creeping = exact and penalty and max(last_gain / 20, 1e-28) < gain
        idle_steps = idle_steps + 1 if gain <= 1e-11 * cost else 0
        if (gain <= tolerance * cost and not creeping) or idle_steps > _IDLE_STEPS:
            # Where only some chips separate, the cost settles while their logits march on.
            if exact and not penalty and loss.largest_logit(target - here.theta) > 0.5:
                raise _separable()
            return Solution(target, cost - gain, here, [*history, cost - gain])
        there = None
        if large and penalty:  # with no penalty, the rim alone might be separable
            there = _rim_step(loss, penalty, here, gain, gain < min(1e-5 * cost, last_gain / 100))
        if not (there := there or line_search(loss, penalty, here, target, gain)):
            if idle_steps:  # as low as rounding lets it go
                return Solution(here.theta, cost, here, history)
            break
        here, last_gain = there, gain
    raise FitError(
        "the fit did not converge; use --scale auto, a lower --degree or a larger --lambda"
    )


def newton_step(here: Expansion, penalty: Penalty) -> tuple[Floats, float]:
    """The minimum of the cost's quadratic model, and how much lower than here it lies."""
    if not np.isfinite(here.hessian).all():
        raise FitError("the fit diverged: its terms overflow; use --scale auto or a lower --degree")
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
    """On many chips, the early steps are taken on a few of them."""
    theta = loss.base_rate_theta()
    if loss.chips < _LARGE:
        return loss.expand(theta)
    few = loss.every(_THINNING)
    if min(np.count_nonzero(few.good), np.count_nonzero(~few.good)) < 10:
        return loss.expand(theta)
    # The floor keeps the few from being separable when the many are not.
    steadied = Penalty(max(penalty.l2, 1e-4 / few.chips), penalty.l1)
    try:
        return loss.expand(newton(few, steadied, tolerance=few.size / few.chips).theta)
    except FitError:
        return loss.expand(theta)


def _rim_step(
    loss: LogLoss, penalty: Penalty, here: Expansion, gain: float, reuse_hessian: bool
) -> Expansion | None:
    """Step to the minimum of the rim model, which takes no pass over all chips to find."""
    model, ahead = RimModel(loss, here), here
    cost = here.loss + penalty.value(here.theta)
    enough = max(min(gain / cost, 0.01) * gain, ROUNDING)
    with suppress(FitError):  # the point reached so far is still a gain
        for _ in range(30):
            target, gain = newton_step(ahead, penalty)
            there = line_search(model, penalty, ahead, target, gain)
            ahead = there or ahead
            if there is None or gain <= enough:
                break
    promised = cost - ahead.loss - penalty.value(ahead.theta)
    hessian = ahead.hessian if reuse_hessian else None
    return (
        line_search(loss, penalty, here, ahead.theta, promised, hessian) if promised > 0 else None
    )


def _separable() -> FitError:
    return FitError(
        "good and bad chips are separable, wholly or in part, so at lambda 0 theta grows without "
        "end and the fit cannot converge; give a --lambda above 0, or leave it at auto"
    )
