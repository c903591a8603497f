"""Damped Newton's method, proximal when there is an L1 penalty."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from service.model.arrays import Floats
from service.training.loss import Expansion, LogLoss
from service.training.objective import FitError, Penalty
from service.training.quadratic import Curvature, lasso_minimum
from service.training.rim import RimModel

_MAX_STEPS = 300
_LARGE = 30_000  # chips, from which a pass over them costs more than all else
_THINNING = 7  # a prime, so as not to fall in step with a tester's sites
_ROUNDING = 1e-14  # what a cost may rise by without being worse


@dataclass(frozen=True)
class Solution:
    theta: Floats
    cost: float
    near: Expansion  # one last, tiny step from theta
    history: list[float]  # the cost by iteration


def newton(
    loss: LogLoss, penalty: Penalty, start: Expansion | None = None, tolerance: float | None = None
) -> Solution:
    """Step until the next step would lower the cost by under `tolerance` of it, and take that."""
    large = loss.chips >= _LARGE
    if tolerance is None:
        tolerance = 1e-10 if large else 1e-17
    here = start or _first_guess(loss, penalty)
    history: list[float] = []
    last_gain = np.inf
    for _ in range(_MAX_STEPS):
        cost = here.loss + penalty.value(here.theta)
        history.append(cost)
        if not penalty and here.loss * loss.chips < np.log(2):  # no chip is on the wrong side
            raise _separable()
        target, gain = newton_step(here, penalty)
        at_rounding_floor = last_gain <= gain <= 1e-11 * cost
        if gain <= tolerance * cost or at_rounding_floor:
            # Where only some chips separate, the cost settles while their logits march on.
            if not penalty and tolerance < 1e-9 and loss.largest_logit(target - here.theta) > 0.5:
                raise _separable()
            return Solution(target, cost - gain, here, [*history, cost - gain])
        near = here
        if large and penalty:  # with no penalty, the rim alone might be separable
            target, near = _refined(RimModel(loss, here), penalty, here, gain * gain / cost)
        reuse_hessian = large and gain < min(1e-5 * cost, last_gain / 100)
        here = _line_search(
            loss, penalty, here, target, gain, near.hessian if reuse_hessian else None
        )
        last_gain = gain
    raise _not_converged()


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


def _refined(
    model: RimModel, penalty: Penalty, here: Expansion, enough: float
) -> tuple[Floats, Expansion]:
    """The model's minimum, and its expansion one small step from there."""
    with suppress(FitError):
        for _ in range(20):
            target, gain = newton_step(here, penalty)
            if gain <= max(enough, _ROUNDING):
                return target, here
            here = _line_search(model, penalty, here, target, gain)
    return here.theta, here


def _line_search(
    loss: LogLoss | RimModel,
    penalty: Penalty,
    here: Expansion,
    target: Floats,
    gain: float,
    hessian: Floats | None = None,
) -> Expansion:
    """Go as far towards `target` as pays. A full step keeps the `hessian`, if one is given."""
    cost = here.loss + penalty.value(here.theta)
    share, theta = 1.0, target
    for _ in range(60):
        there = loss.expand(theta, hessian if share == 1 else here.hessian)
        if there.loss + penalty.value(theta) <= cost + _ROUNDING - 1e-4 * share * gain:
            return there if share == 1 else loss.expand(theta)
        share /= 3
        theta = here.theta + share * (target - here.theta)
    raise _not_converged()


def _not_converged() -> FitError:
    return FitError(
        "the fit did not converge; use --scale auto, a lower --degree or a larger --lambda"
    )


def _separable() -> FitError:
    return FitError(
        "good and bad chips are separable, wholly or in part, so at lambda 0 theta grows without "
        "end and the fit cannot converge; give a --lambda above 0, or leave it at auto"
    )
