"""Measures the yardstick of the alarms: how much a healthy line varies."""

from collections.abc import Sequence

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.chips import Chips
from chipqa.model.decision import Decisions
from chipqa.store.artifact import Profile
from chipqa.store.baseline import Baseline, score_baseline, standardized, worst_runs

# So many bad chips in a row were sorted by their label, or gathered for training: no line's order.
_GATHERED_RUN = 40
_POOLED_WAFERS = 2  # the weight, in wafers, that other tests' spread has in each test's own
_FEW_WAFERS_INFLATION = 4  # doubles the variance of five wafers; Student's t would allow no alarm


def baseline(
    chips: Chips, profiles: Sequence[Profile], decisions: Decisions, unseen: Flags, unmeasured: int
) -> Baseline:
    """`decisions` are on all the chips; where `unseen`, by a model that had not seen the chip."""
    from_line = ~_gathered(~chips.good)
    wafers = chips.identity.numbered_by(
        *(("lot", "wafer") if "wafer" in chips.identity else ("lot", "datalog"))
    )

    tests, variances = [], []
    for profile, column in zip(profiles, chips.scores.T, strict=True):
        standard = standardized(column, profile.mean, profile.std)
        tests.append(score_baseline(standard, standard[chips.good], standard[from_line]))
        read = from_line & ~np.isnan(standard)
        variances.append(_between_wafers(standard[read], wafers[read]))
    spreads = _widened(np.array(variances), int(wafers.max()) + 1)

    decided = unseen if unseen.any() else ~unseen
    rejected = (~decisions.accepted).astype(np.float64)
    healthy = decided & from_line & ~_excursions(rejected, wafers, decided & from_line)
    in_order = rejected[healthy]
    variance = float(in_order.var()) if len(in_order) else 0.0
    between = _between_wafers(in_order, wafers[healthy])
    return Baseline(
        chips=int(decided.sum()),
        reject_rate=float(rejected[decided].mean()),
        wafer_correlation=min(1.0, between / variance) if variance else 0.0,
        worst_runs=worst_runs(in_order),
        unmeasured_share=unmeasured / (unmeasured + len(chips.good)),
        tests=[
            test.model_copy(update={"wafer_variance": spread})
            for test, spread in zip(tests, spreads.tolist(), strict=True)
        ],
    )


def _widened(variances: Floats, wafers: int) -> Floats:
    """A few wafers may happen to be alike in one test, or in all. The more, the less is added."""
    pooled = _POOLED_WAFERS / (_POOLED_WAFERS + wafers - 1)
    borrowed = np.maximum(variances, (1 - pooled) * variances + pooled * variances.mean())
    widened: Floats = borrowed * (1 + _FEW_WAFERS_INFLATION / max(1, wafers - 1))
    return widened


def _excursions(rejected: Floats, wafers: Indices, among: Flags) -> Flags:
    """The chips of wafers that lost three sigma more than the others, as AEC-Q002 would hold.

    Such a wafer deserved an alarm, and must not excuse the next one.
    """
    sizes = np.bincount(wafers, among)
    rates = np.bincount(wafers, rejected * among) / sizes.clip(1)
    if not len(usual := rates[sizes > 0]):
        return among
    beyond: Flags = rates > usual.mean() + 3 * usual.std()
    return beyond[wafers]


def _gathered(bad: Flags) -> Flags:
    runs = np.cumsum(~bad)  # the bad chips after one good chip share a number
    gathered: Flags = bad & (np.bincount(runs, bad)[runs] >= _GATHERED_RUN)
    return gathered


def _between_wafers(values: Floats, wafers: Indices) -> float:
    """The variance of a new wafer's true mean about these wafers', by analysis of variance."""
    sizes = np.bincount(wafers)
    sums, sizes = np.bincount(wafers, values)[sizes > 0], sizes[sizes > 0]
    count, total = len(sizes), len(values)
    if count < 2 or total == count:
        return 0.0
    between = float(sizes @ (sums / sizes - values.mean()) ** 2)
    within = (total * float(values.var()) - between) / (total - count)
    typical_size = (total - float(sizes @ sizes) / total) / (count - 1)
    return max(0.0, between / (count - 1) - within) / typical_size * (1 + 1 / count)
