"""From tables to the chips to train on or to score, and to their later verdicts."""

from service.tables.datasets.given_limits import GivenLimits, parse_limits
from service.tables.datasets.outcomes import outcome_set
from service.tables.datasets.scoring_set import scoring_set
from service.tables.datasets.training_set import training_set

__all__ = ["GivenLimits", "outcome_set", "parse_limits", "scoring_set", "training_set"]
