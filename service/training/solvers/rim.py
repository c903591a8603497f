"""A model of the log loss that is much truer than a quadratic, and nearly as cheap.

Among many chips, Newton's method is slowed by the few farthest out, whose high powers are huge.
So those are kept exact, and only the others are replaced by their quadratic.
"""

from service.model.arrays import Floats
from service.training.solvers.loss import Expansion, LogLoss


class RimModel:
    def __init__(self, loss: LogLoss, here: Expansion) -> None:
        self._rim, self._share = loss.rim, loss.rim.chips / loss.chips
        rim = self._rim.expand(here.theta)
        self._core = Expansion(
            here.theta,
            here.loss - self._share * rim.loss,
            here.gradient - self._share * rim.gradient,
            here.hessian - self._share * rim.hessian,
        )

    def expand(self, theta: Floats, hessian: Floats | None = None) -> Expansion:
        core, rim = self._core, self._rim.expand(theta, hessian)
        step = theta - core.theta
        bend = core.hessian @ step
        return Expansion(
            theta,
            core.loss + float((core.gradient + bend / 2) @ step) + self._share * rim.loss,
            core.gradient + bend + self._share * rim.gradient,
            core.hessian + self._share * rim.hessian if hessian is None else hessian,
        )
