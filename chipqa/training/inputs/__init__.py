"""What a chip must pass before the regression: limits, required tests and the guard."""

from chipqa.training.inputs.fit_input import LeftOut, fit_input, is_usable, usable
from chipqa.training.inputs.guard_fitting import fit_guard
from chipqa.training.inputs.outliers import find_outliers
from chipqa.training.inputs.part_average import PartAverage, part_average_tests
from chipqa.training.inputs.programs import SeveralStepsError, check_steps
from chipqa.training.inputs.ranges import with_ranges
from chipqa.training.inputs.spec_limits import (
    BrokenLimit,
    broken_limits,
    coverage,
    limited,
    over_range,
    passes_limits,
    spec_limits,
)
from chipqa.training.inputs.tester import tester_rules
