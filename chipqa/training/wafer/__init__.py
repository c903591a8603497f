"""Sets the wafer step's cuts, its regression and the limits of holds."""

from chipqa.training.wafer.fitting import WaferFit, fit_wafer_step, taken_as_good
from chipqa.training.wafer.losses import BUDGETED, LEARNT, PLAIN
