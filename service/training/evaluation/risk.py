"""Risk figures from decisions on chips that the deciding model had not seen."""

import numpy as np
from scipy.special import betaincinv

from service.model.arrays import Flags, Floats
from service.model.decision import Decisions
from service.store.artifact import CalibrationBin, Estimate, Evaluation

_CLIP = 1e-6
# Finer at the ends, where a line of high yield has nearly all its chips.
_BIN_EDGES = np.array([0.02, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.98])


def proportion(count: float, total: float, per: float = 1.0) -> Estimate:
    """With the Clopper-Pearson interval, which holds even when the count is 0."""
    low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
    return Estimate(value=float(per * count / total), low=float(per * low), high=float(per * high))


def ranked(decisions: Decisions) -> Floats:
    """The probabilities, with 0 for a chip that the guard stopped."""
    return np.nan_to_num(decisions.probabilities, nan=0.0)


def log_loss(probabilities: Floats, good: Flags) -> float:
    right = np.where(good, probabilities, 1 - probabilities)
    return float(-np.log(right.clip(_CLIP, 1 - _CLIP)).mean())


def auc(probabilities: Floats, good: Flags) -> float:
    """The chance that a good chip ranks above a bad one; a tie counts half."""
    passed, failed = np.sort(probabilities[good]), np.sort(probabilities[~good])
    below = np.searchsorted(failed, passed, "left") + np.searchsorted(failed, passed, "right")
    return float(below.mean() / 2 / len(failed))


def calibration(probabilities: Floats, good: Flags) -> list[CalibrationBin]:
    bins = np.digitize(probabilities, _BIN_EDGES)
    sums = np.bincount(bins), np.bincount(bins, probabilities), np.bincount(bins, good)
    return [
        CalibrationBin(
            predicted=float(predicted / chips), observed=float(observed / chips), chips=int(chips)
        )
        for chips, predicted, observed in zip(*sums, strict=True)
        if chips
    ]


def evaluate(method: str, decisions: Decisions, good: Flags, witnesses: Flags) -> Evaluation:
    """`witnesses` are the bad chips that escapes are counted on; they stand for all bad chips."""
    probabilities, accepted = ranked(decisions), decisions.accepted
    passed, failed = int(good.sum()), int((~good).sum())
    escapes, kept = int(accepted[witnesses].sum()), int(accepted[good].sum())
    share = witnesses.sum() / failed
    return Evaluation(
        method=method,
        good=passed,
        bad=failed,
        escape_rate=proportion(escapes, witnesses.sum()),
        overkill=proportion(passed - kept, passed),
        dppm=proportion(escapes, escapes + kept * share, 1e6) if escapes + kept else None,
        reject_rate=proportion((~accepted).sum(), len(good)),
        log_loss=log_loss(probabilities, good),
        baseline_log_loss=log_loss(np.full(len(good), good.mean()), good),
        auc=auc(probabilities, good),
        calibration=calibration(probabilities, good),
    )
