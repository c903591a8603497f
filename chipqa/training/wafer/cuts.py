"""A cut for each rule, test and side, which together lose no more good dies than the budget.

Each measure has a ladder of ever wider cuts. No cut is below `least`, which ordinary dies of a
bell curve hardly ever pass, so a budget that is not needed is not used. From there:

1. The cuts of long-tailed tests widen, each as its own shoulder foretells. A few outliers do not
   move a shoulder, so they do not hide themselves.
2. The cuts that still cost the most widen, until none costs anything.
3. All cuts widen, and those of tests that have shown no outlier the slowest.

A ladder is built without each fold in turn, to count what each rung loses of that fold. All
measures then get the same allowance, the largest at which they together keep within the budget.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import ndtr, ndtri

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.training.wafer.measuring import Measured
from chipqa.wafer.step import Measure

_LEAST_CUT = 3.5  # sigmas
_ORDINARY_SHARE = 0.05  # of the budget: what one measure may lose of a bell curve's dies
_SHOULDER_DIES = 20_000
_RATIO_ERROR = 3.7  # over the root of the dies: the standard error of a shoulder's ratio
_TAIL_RUNGS = 12
_COSTS = np.append(0.87 ** np.arange(40), 0)  # in budgets, of each cut
_WIDENINGS = np.exp(np.linspace(0.1, 4, 80) ** 2)
_STRAY = 1.3  # times the least cut: a test with a good die so far out is an irregular one
_REGULAR_PACE = 0.25
_ALLOWANCES = np.append(0.95 ** np.arange(100), 0)  # in budgets, of each measure
_ONE_SIDED = ("distance", "failures")


@dataclass(frozen=True, eq=False)
class Cuts:
    cuts: dict[Measure, Floats]
    unseen: dict[Measure, Indices]  # for each die, the row that rejects it when held out, or -1


class _Tails:
    """One measure's dies beyond the least cut. A tail is one side of one row."""

    def __init__(self, name: Measure, measured: Measured, budget: float) -> None:
        self._sigmas, self._budget = measured.sigmas[name], budget
        self._used = np.ones((len(self._sigmas), 2), np.bool_)
        if name in _ONE_SIDED:
            self._used[:, 0] = self._used[1:] = False
        self._least = max(_LEAST_CUT, -ndtri(_ORDINARY_SHARE * budget / self._used.sum()))
        rows, self.dies = np.nonzero(np.abs(self._sigmas) > self._least)
        values = self._sigmas[rows, self.dies].astype(np.float64)
        tails, sizes = 2 * rows + (values > 0), np.abs(values)
        order = np.lexsort((-sizes, tails))
        order = order[self._used.ravel()[tails[order]]]
        self.dies, self.tails, self.sizes = self.dies[order], tails[order], sizes[order]

    def ladder(self, seen: Flags) -> Floats:
        """(rungs, tails)."""
        least = self._least
        start = min(least, -ndtri(self._budget))
        levels = np.append(np.linspace(start, least, _TAIL_RUNGS), [least] * len(_COSTS))
        cuts = np.maximum(least, self._foretold(seen, levels))

        tails, sizes = self.tails[seen[self.dies]], self.sizes[seen[self.dies]]
        every = np.arange(self._used.size)
        first, end = np.searchsorted(tails, every), np.searchsorted(tails, every, "right")
        kept = first + (_COSTS[:, None] * self._budget * seen.sum()).astype(np.intp)
        # A little beyond the die, whose sigmas have been through a 32-bit float.
        beyond_kept = 1.001 * np.append(sizes, 0)[np.where(kept < end, kept, -1)]
        cuts[_TAIL_RUNGS:] = np.maximum(cuts[_TAIL_RUNGS:], beyond_kept)
        is_irregular = np.isin(every // 2, tails[sizes > _STRAY * least] // 2)
        paces = np.where(is_irregular, 1, _REGULAR_PACE)
        cuts = np.vstack([cuts, cuts[-1] * _WIDENINGS[:, None] ** paces])
        return np.where(self._used.ravel(), cuts, np.inf)

    def _foretold(self, seen: Flags, levels: Floats) -> Floats:
        """(levels, tails): where each tail is as rare as a bell curve is at so many sigmas.

        It goes on as Tukey's g distribution does, in which each sigma is `ratio` times as long as
        the one before: 1 for a bell curve, and more for a log-normal one.
        """
        dies = np.flatnonzero(seen)
        ordered = np.sort(self._sigmas[:, dies[:: len(dies) // _SHOULDER_DIES + 1]])
        counts = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True).clip(1)
        ranks = ((counts - 1) * ndtr(np.array([-1, 1, -2, 2]))).round().astype(np.intp)
        shoulders = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1)) * [-1, 1, -1, 1]
        one, two = shoulders[:, :2].clip(1), shoulders[:, 2:]
        ratio = (two / one - 1 - _RATIO_ERROR / np.sqrt(counts)).clip(1 + 1e-6, 1e3).ravel()
        foretold: Floats = one.ravel() * (ratio ** levels[:, None] - 1) / (ratio - 1)
        return foretold

    def depths(self, ladder: Floats, among: Flags) -> Indices:
        """For each of its entries, on how many rungs that is beyond the cut; 0 for other dies."""
        depths, own = np.zeros(len(self.dies), np.intp), np.flatnonzero(among[self.dies])
        for cuts in ladder:
            own = own[self.sizes[own] > cuts[self.tails[own]]]
            depths[own] += 1
        return depths


def fit_cuts(measured: Measured, budget: float) -> Cuts:
    good, folds = measured.good, measured.folds
    names = [name for name, sigmas in measured.sigmas.items() if _applies(name, sigmas, measured)]
    tails = {name: _Tails(name, measured, budget) for name in names}
    ladders = {name: each.ladder(good) for name, each in tails.items()}
    seen = {name: each.depths(ladders[name], good) for name, each in tails.items()}
    held_out = [folds.of_chip == fold for fold in range(folds.count)]
    unseen = {
        name: sum((each.depths(each.ladder(good & ~own), own) for own in held_out), seen[name] * 0)
        for name, each in tails.items()
    }
    sizes = np.bincount(folds.of_chip[good], minlength=folds.count)

    def loss(rungs: dict[Measure, int]) -> float:
        """What the cuts lose of the dies that set them, or of unseen ones, whichever is more."""
        own, others = (
            np.unique(np.concatenate([tails[n].dies[d[n] > rung] for n, rung in rungs.items()]))
            for d in (seen, unseen)
        )
        lost = np.bincount(folds.of_chip[others[good[others]]], minlength=folds.count)
        return max(len(own) / good.sum(), _bound(lost, sizes, budget, bool(folds.held_out)))

    alone = {n: np.array([loss({n: rung}) for rung in range(len(ladders[n]))]) for n in names}
    rungs: dict[Measure, int] = {}
    for allowance in budget * _ALLOWANCES if names else ():
        rungs = {n: int(np.argmax(each <= max(allowance, each.min()))) for n, each in alone.items()}
        if loss(rungs) <= budget:
            break
    for name in names:  # what is left of the budget
        lower = (r for r in range(rungs[name]) if loss(rungs | {name: r}) <= budget)
        rungs[name] = next(lower, rungs[name])

    rejected = {}
    for name, rung in rungs.items():
        own, rejected[name] = tails[name], np.full(len(good), -1)
        order = np.argsort(unseen[name], kind="stable")
        order = order[unseen[name][order] > rung]
        rejected[name][own.dies[order]] = own.tails[order] // 2  # the farthest out is written last
    return Cuts({n: ladders[n][rung].reshape(-1, 2) for n, rung in rungs.items()}, rejected)


def _applies(name: Measure, sigmas: Floats, measured: Measured) -> bool:
    if name in ("neighbours", "failures"):
        return measured.has_places
    return bool(len(measured.sigmas["others"] if name == "distance" else sigmas))


def _bound(lost: Indices, sizes: Indices, budget: float, are_groups: bool) -> float:
    """The share lost over the folds, plus its standard error.

    One lot or wafer that is unlike all others is a matter for a hold. No cut could allow for it
    without going blind, so it counts only as much as the next worst, or the budget.
    """
    shares, total = lost / sizes.clip(1), sizes.sum()
    if are_groups:
        shares = shares.clip(max=max(np.sort(shares)[-2], budget))
    mean = float(shares @ sizes / total)
    between = float((shares - mean) ** 2 @ sizes / total / (len(sizes) - 1)) * are_groups
    return mean + sqrt(max(mean / total, between))
