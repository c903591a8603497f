"""Damping: how far to go along a Newton step."""

import numpy as np

from service.model.arrays import Floats
from service.training.solvers.loss import Expansion, LogLoss
from service.training.solvers.objective import Penalty
from service.training.solvers.rim import RimModel

ROUNDING = 1e-14  # in a cost


def line_search(
    loss: LogLoss | RimModel,
    penalty: Penalty,
    here: Expansion,
    target: Floats,
    gain: float,
    hessian: Floats | None = None,
) -> Expansion | None:
    """None if no point on the way is lower. A full step keeps the `hessian`, if one is given."""
    # Only the last steps may hide in the rounding; others must show a gain, or be found stuck.
    ceiling = here.loss + penalty.value(here.theta) + ROUNDING * (gain < 1e-11)
    there = loss.expand(target, hessian)
    if there.loss + penalty.value(target) < ceiling - 1e-4 * gain:
        return there

    # Often one far chip, safe so far and so without curvature, blocks the way like a wall.
    # Bisecting until the slope levels out stops at the wall, and the next step slides along it.
    step, best = target - here.theta, None
    level = 0.5 * abs(_slope(here, penalty, step))
    low, high = 0.0, 1.0
    for _ in range(70):
        share = (low + high) / 2 if low else high / 4
        there = loss.expand(here.theta + share * step, here.hessian)
        slope, cost = _slope(there, penalty, step), there.loss + penalty.value(there.theta)
        if cost < ceiling - 1e-4 * share * gain:
            best = there
            if abs(slope) <= level:
                break
        low, high = (share, high) if slope < 0 else (low, share)
        if high - low < 1e-15 * high:
            break
    return best and loss.expand(best.theta)


def _slope(point: Expansion, penalty: Penalty, step: Floats) -> float:
    signs = np.sign(np.where(point.theta == 0, step, point.theta))
    smooth = (point.gradient + penalty.gradient(point.theta)) @ step
    return float(smooth + penalty.l1 * signs[1:] @ step[1:])
