"""Measures a model on unseen chips, and says whether it may go live."""

from service.training.evaluation.baseline import baseline
from service.training.evaluation.cross_validation import Unseen, cross_validate
from service.training.evaluation.guarantee import check_without_threshold, guaranteed, hold_out
from service.training.evaluation.profiles import profiles, sample, sample_rows
from service.training.evaluation.promotion_checks import (
    lack_of_skill,
    limit_objections,
    risk_objections,
)
from service.training.evaluation.ranking import rank_tests, shuffle_gains
from service.training.evaluation.risk import evaluate, log_loss, proportion, ranked

__all__ = [
    "Unseen",
    "baseline",
    "check_without_threshold",
    "cross_validate",
    "evaluate",
    "guaranteed",
    "hold_out",
    "lack_of_skill",
    "limit_objections",
    "log_loss",
    "profiles",
    "proportion",
    "rank_tests",
    "ranked",
    "risk_objections",
    "sample",
    "sample_rows",
    "shuffle_gains",
]
