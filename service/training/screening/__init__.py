"""What a chip must pass before the regression: limits, required tests and the guard."""

from service.training.screening.fit_input import fit_input
from service.training.screening.guard_fitting import fit_guard
from service.training.screening.outliers import find_outliers
from service.training.screening.ranges import too_coarse_for_pat, with_ranges
from service.training.screening.spec_limits import (
    REQUIRED_SHARE,
    BrokenLimit,
    broken_limits,
    coverage,
    limited,
    over_range,
    passes_limits,
    spec_limits,
)

__all__ = [
    "REQUIRED_SHARE",
    "BrokenLimit",
    "broken_limits",
    "coverage",
    "find_outliers",
    "fit_guard",
    "fit_input",
    "limited",
    "over_range",
    "passes_limits",
    "spec_limits",
    "too_coarse_for_pat",
    "with_ranges",
]
