"""From tables to the chips to train on or to score, and to their later verdicts."""

from chipqa.files.datasets.dies import dies_by_wafer
from chipqa.files.datasets.given_limits import limits_of_mapping, parse_limits
from chipqa.files.datasets.join import joined
from chipqa.files.datasets.outcomes import later_verdicts
from chipqa.files.datasets.scoring import chips_to_decide
from chipqa.files.datasets.training import chips_to_train_on
