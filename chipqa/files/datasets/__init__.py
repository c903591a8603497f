"""From tables to the chips to train on or to score, and to their later verdicts."""

from chipqa.files.datasets.dies import dies_by_wafer
from chipqa.files.datasets.given_limits import limits_of_mapping, parse_limits
from chipqa.files.datasets.join import joined
from chipqa.files.datasets.outcomes import outcome_set
from chipqa.files.datasets.scoring_set import scoring_set
from chipqa.files.datasets.training_set import training_set

__all__ = [
    "dies_by_wafer",
    "joined",
    "limits_of_mapping",
    "outcome_set",
    "parse_limits",
    "scoring_set",
    "training_set",
]
