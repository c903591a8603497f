"""Measures a model on unseen chips, and says whether it may go live."""

from chipqa.training.evaluation.baseline import baseline
from chipqa.training.evaluation.cross_validation import (
    Folds,
    Unseen,
    cross_validate,
    deal_folds,
    with_outliers,
)
from chipqa.training.evaluation.guarantee import check_without_threshold, guaranteed, hold_out
from chipqa.training.evaluation.part_average import (
    MOST_OVERKILL,
    part_average_cost,
    part_average_loss,
    part_average_objections,
)
from chipqa.training.evaluation.profiles import profiles, sample, sample_rows
from chipqa.training.evaluation.promotion_checks import (
    lack_of_skill,
    limit_objections,
    raise_the_threshold,
    risk_objections,
    stops_a_useful_share,
)
from chipqa.training.evaluation.ranking import catching_tests, rank_tests, shuffle_gains
from chipqa.training.evaluation.risk import (
    design_effect,
    evaluate,
    latent_figures,
    log_loss,
    ranked,
)
