"""Minimises the regularized log loss."""

from service.training.solvers.descent import gradient_descent
from service.training.solvers.loss import LogLoss
from service.training.solvers.newton import Solution, newton
from service.training.solvers.objective import WORST_LOSS, FitError, Penalty, pointwise
from service.training.solvers.quadratic import Curvature

__all__ = [
    "WORST_LOSS",
    "Curvature",
    "FitError",
    "LogLoss",
    "Penalty",
    "Solution",
    "gradient_descent",
    "newton",
    "pointwise",
]
