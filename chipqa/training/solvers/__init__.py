"""Minimises the regularized log loss."""

from chipqa.training.solvers.descent import gradient_descent
from chipqa.training.solvers.loss import LogLoss
from chipqa.training.solvers.newton import Solution, newton
from chipqa.training.solvers.objective import WORST_LOSS, FitError, Penalty, pointwise
from chipqa.training.solvers.quadratic import Curvature
