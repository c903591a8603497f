"""Whether a model may go live unasked, and what to try when it may not."""

from math import sqrt

import numpy as np

from service.model.arrays import Flags
from service.model.decision import Decisions, Model
from service.training.evaluation.risk import auc, ranked
from service.training.options import Options

_SURE = 2.33  # standard errors of the AUC above chance: one in a hundred by luck


def objection(
    model: Model, options: Options, unseen: tuple[Decisions, Flags] | None, seen: Flags, good: Flags
) -> str | None:
    """`seen` says which training chips the model accepts.

    Wild chips are in neither set: that the guard stops them is no credit to the model.
    """
    if unseen is None:
        return (
            "it could not be checked on unseen chips, as there are too few of one class for "
            "these options; train on more chips, both good and bad"
        )
    decisions, labels = unseen
    passed, failed = np.count_nonzero(labels), np.count_nonzero(~labels)
    area = auc(ranked(decisions), labels)
    if area - 0.5 < _SURE * sqrt((passed + failed + 1) / (12 * passed * failed)):
        fixed = options.degree is not None or options.regularization is not None
        return (
            f"it shows no skill: on unseen chips its AUC of {area:.2f} is no better than chance; "
            f"try {'--degree auto --lambda auto, ' if fixed else ''}more chips or other --tests, "
            "and check --label and --accept"
        )
    if decisions.accepted[~labels].all() or seen[~good].all():
        return (
            f"it stops no bad chip: at a yield of {good.mean():.1%}, the threshold "
            f"{model.threshold:.4g} accepts them all; raise it with --escape-cost (try "
            f"{max(10, round(good.sum() / (~good).sum()))}) or --max-escape-rate"
        )
    if not (decisions.accepted[labels].any() and seen[good].any()):
        return (
            f"it accepts no good chip at the threshold {model.threshold:.4g}, so it would stop "
            "the line; lower the threshold, narrow the --retest-band, or check the spec limits"
        )
    return None
