"""What a chip must pass before the regression: limits, required tests and the guard."""

from service.training.screening.guard_fitting import fit_guard, tail_range
from service.training.screening.outliers import find_outliers

__all__ = ["find_outliers", "fit_guard", "tail_range"]
