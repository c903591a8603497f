"""A quick stand-in for the log loss: exact on the chips farthest out, and quadratic on the rest.

Among many chips, Newton's method is slowed by the few farthest out, whose high powers are huge.
Minimising this between passes over all chips saves a quarter or more of a large fit's time.
"""

from service.model.arrays import Floats
from service.training.solvers.loss import Expansion, LogLoss


class SurrogateLoss:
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
