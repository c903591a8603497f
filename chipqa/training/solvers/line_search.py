"""How far to go from a Newton step: by damping, and by a quick stand-in for the loss."""

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.training.solvers.loss import Expansion, LogLoss
from chipqa.training.solvers.objective import Penalty


class SurrogateLoss:
    """A quick stand-in for the log loss: exact on the chips farthest out, quadratic on the rest.

    Among many chips, Newton's method is slowed by the few farthest out, whose high powers are huge.
    Minimising this between passes over all chips saves a quarter or more of a large fit's time.
    """

    def __init__(self, loss: LogLoss, here: Expansion) -> None:
        self._far, self._share = loss.far_chips, loss.far_chips.chips / loss.chips
        far = self._far.expand(here.theta)
        self._core = Expansion(
            here.theta,
            here.loss - self._share * far.loss,
            here.gradient - self._share * far.gradient,
            here.hessian - self._share * far.hessian,
        )

    def expand(self, theta: Floats, hessian: Floats | None = None) -> Expansion:
        core, far = self._core, self._far.expand(theta, hessian)
        step = theta - core.theta
        bend = core.hessian @ step
        return Expansion(
            theta,
            core.loss + float((core.gradient + bend / 2) @ step) + self._share * far.loss,
            core.gradient + bend + self._share * far.gradient,
            core.hessian + self._share * far.hessian if hessian is None else hessian,
        )


ROUNDING = 1e-14  # in a cost
SLIGHT_GAIN = 1e-11  # one that the rounding of a cost may hide

_ARMIJO = 1e-4  # the share of its promised gain that a step must make good: the usual value
_LEVEL = 0.5  # of the first slope, at which a step has gone far enough (Wolfe's condition)
_MAX_BISECTIONS, _NARROWEST = 70, 1e-15  # both reach the rounding of a step's length


def line_search(
    loss: LogLoss | SurrogateLoss,
    penalty: Penalty,
    here: Expansion,
    target: Floats,
    gain: float,
    hessian: Floats | None = None,
) -> Expansion | None:
    """None if no point on the way is lower. A full step keeps the `hessian`, if one is given."""
    # Only the last steps may hide in the rounding; others must show a gain, or be found stuck.
    ceiling = here.loss + penalty.value(here.theta) + ROUNDING * (gain < SLIGHT_GAIN)
    there = loss.expand(target, hessian)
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
