"""How far to go along a Newton step."""

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.training.solvers.loss import Expansion, LogLoss
from chipqa.training.solvers.objective import Penalty

_ROUNDING = 1e-14  # in a cost
SLIGHT_GAIN = 1e-11  # one that the rounding of a cost may hide

_ARMIJO = 1e-4  # the share of its promised gain that a step must make good: the usual value
_LEVEL = 0.5  # of the first slope, at which a step has gone far enough (Wolfe's condition)
_MAX_BISECTIONS, _NARROWEST = 70, 1e-15  # both reach the rounding of a step's length


def line_search(
    loss: LogLoss, penalty: Penalty, here: Expansion, target: Floats, gain: float
) -> Expansion | None:
    """The point to step to, or None if no point on the way is lower."""
    # Only the last steps may hide in the rounding; others must show a gain, or be found stuck.
    ceiling = here.loss + penalty.value(here.theta)
    if gain < SLIGHT_GAIN:
        ceiling += _ROUNDING
    there = loss.expand(target)
    if there.loss + penalty.value(target) < ceiling - _ARMIJO * gain:
        return there

    # Often one far chip, safe so far and so without curvature, blocks the way like a wall.
    # Bisecting until the slope levels out stops at the wall, and the next step slides along it.
    step, best = target - here.theta, None
    level = _LEVEL * abs(_slope(here, penalty, step))
    low, high = 0.0, 1.0
    for _ in range(_MAX_BISECTIONS):
        share = (low + high) / 2 if low else high / 4
        there = loss.expand(here.theta + share * step, here.hessian)
        slope, cost = _slope(there, penalty, step), there.loss + penalty.value(there.theta)
        if cost < ceiling - _ARMIJO * share * gain:
            best = there
            if abs(slope) <= level:
                break
        low, high = (share, high) if slope < 0 else (low, share)
        if high - low < _NARROWEST * high:
            break
    return best and loss.expand(best.theta)


def _slope(point: Expansion, penalty: Penalty, step: Floats) -> float:
    signs = np.sign(np.where(point.theta == 0, step, point.theta))
    smooth = (point.gradient + penalty.gradient(point.theta)) @ step
    return float(smooth + penalty.l1 * signs[1:] @ step[1:])
