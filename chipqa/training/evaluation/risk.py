"""Risk figures from decisions on chips that the deciding model had not seen."""

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.binomial import Estimate, proportion
from chipqa.model.decision import Decisions, Reason
from chipqa.store.artifact import CalibrationBin, Evaluation, Latent

_CLIP = 1e-6
# Finer at the ends, where a line of high yield has nearly all its chips.
_BIN_EDGES = np.array([0.02, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.98])


def ranked(decisions: Decisions) -> Floats:
    """The probabilities, with 0 for a chip that was stopped before the regression."""
    return np.nan_to_num(decisions.probabilities, nan=0.0)


def forecasts(decisions: Decisions, good: Flags) -> Floats:
    """The probabilities. A chip out of spec has 0; on any other reject the model abstains."""
    unscored = np.where(decisions.reasons == Reason.out_of_spec, 0.0, good.mean())
    return np.where(np.isnan(decisions.probabilities), unscored, decisions.probabilities)


def log_loss(probabilities: Floats | float, good: Flags) -> float:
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


def evaluate(
    method: str,
    decisions: Decisions,
    good: Flags,
    held: Flags,
    in_fit: Flags,
    groups: Indices | None = None,
) -> Evaluation:
    """The risk figures. Under a guarantee, the `held` bad chips also stand for those `in_fit`.

    Intervals widen by as much as the `groups`, lots or wafers, differ beyond chance.
    """
    accepted, scored = decisions.accepted, ~np.isnan(decisions.probabilities)
    passed, failed = int(good.sum()), int((~good).sum())
    # All the other chips are scaled down to match, so that the intervals are not too narrow.
    share = held.sum() / (held | in_fit).sum() if held.any() else 1.0
    escapes = (accepted & held).sum() + share * (accepted & ~(good | held | in_fit)).sum()
    kept = share * accepted[good].sum()

    escape_rate = dppm = None
    if failed:
        effect = design_effect(accepted, ~(good | in_fit), groups)
        escape_rate = proportion(escapes / effect, share * failed / effect)
    if failed and escapes + kept:
        effect = design_effect(~good, accepted, groups)
        dppm = proportion(escapes / effect, (escapes + kept) / effect, 1e6)
    return Evaluation(
        method=method,
        good=passed,
        bad=failed,
        escape_rate=escape_rate,
        overkill=rate(~accepted, good, groups),
        dppm=dppm,
        reject_rate=rate(~accepted, np.ones_like(good), groups),
        log_loss=log_loss(forecasts(decisions, good), good),
        baseline_log_loss=log_loss(good.mean(), good),
        auc=auc(ranked(decisions), good) if failed else None,
        calibration=calibration(decisions.probabilities[scored], good[scored]),
    )


def latent_figures(
    decisions: Decisions,
    good: Flags,
    latent: Flags,
    held: Flags,
    in_fit: Flags,
    groups: Indices | None,
) -> Latent:
    counted, out_of_spec = latent & ~in_fit, decisions.reasons == Reason.out_of_spec
    among, whole = good | counted, evaluate("", decisions, good, held, in_fit, groups)
    return Latent(
        chips=int(counted.sum()),
        stopped=int((counted & ~decisions.accepted).sum()),
        in_fit=int(in_fit.sum()),
        escape_rate=rate(decisions.accepted, counted, groups) if counted.any() else None,
        overkill=whole.overkill,
        dppm=whole.dppm,
        auc=auc(ranked(decisions)[among], good[among]) if counted.any() else None,
        stopped_by_wafer_step=int((counted & (decisions.reasons == Reason.outlier)).sum()),
        stopped_by_limits=int((counted & out_of_spec).sum()),
        overkill_by_limits=float(out_of_spec[good].mean()),
    )


def rate(events: Flags, among: Flags, groups: Indices | None) -> Estimate:
    effect = design_effect(events, among, groups)
    return proportion((events & among).sum() / effect, among.sum() / effect)


def design_effect(events: Flags, among: Flags, groups: Indices | None) -> float:
    """How many chips tell as much of a rate as one independent chip would (Kish)."""
    count, total = int((events & among).sum()), int(among.sum())
    if groups is None or count in (0, total):
        return 1.0
    sizes, rate = np.bincount(groups, among), count / total
    residuals = np.bincount(groups, events & among) - rate * sizes
    others = max(int(np.count_nonzero(sizes)) - 1, 1)
    return max(1.0, float(residuals @ residuals) * (1 + 1 / others) / (count * (1 - rate)))
