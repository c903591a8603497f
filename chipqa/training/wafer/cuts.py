"""A cut for each rule, test and side, which together lose no more good dies than the budget.

Each measure has a ladder of ever wider cuts. On its first rung none is below a least cut, which
the dies of a bell curve hardly ever pass, so a budget that is not needed is not used. From there:

1. The least cut rises a little, and the cuts of long-tailed tests widen as their shoulders
   foretell. A few outliers do not move a shoulder, so they do not hide themselves.
2. The cuts that still cost the most widen, until none costs more than a few dies. Those may be
   gross outliers, and a cut beyond them would be blind.
3. All cuts widen, and those of tests that have shown no outlier the slowest.

The ladder is built without each fold in turn, to count what each rung loses of that fold. The
measures climb the first stage together, and if that is not enough, each as far as an equal
allowance demands.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import ndtr, ndtri

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.identity import NONE
from chipqa.training.wafer.measuring import Measured
from chipqa.training.wafer.scales import quantiles
from chipqa.wafer.step import Measure

# The least cut loses this share of the budget on a bell curve, and is at least so many sigmas.
_ORDINARY_SHARE, _LEAST_CUT = 0.03, 4.0
# The same for failed neighbours, and for the long side of a test that is judged by its logarithm.
# There, 3.5 sigma is often beyond AEC-Q001's limit of 6.
_TELLING_SHARE, _LEAST_TELLING_CUT = 0.1, 3.5
_SHOULDER_DIES = 20_000
_RATIO_ERROR = 3.7  # over the root of the dies: the standard error of a shoulder's ratio
_OUTRUN = 10  # sigmas of level, for each unit of the ratio above 1
_SHARES = np.linspace(0, 1, 21)[:, None]  # of the first stage
_RISE = 0.6  # of the least cut, in sigmas, mostly late in that stage
_COSTS = 0.87 ** np.arange(24)  # in budgets, of each cut
_WIDENINGS = np.exp(np.linspace(0.1, 4, 80) ** 2)
_STRAY = 1.3  # times the least cut: a test with a good die so far out has shown an outlier
_REGULAR_PACE = 0.25
_ALLOWANCES = np.append(0.95 ** np.arange(100), 0)  # in budgets, of each measure
_DISTANCE_ALLOWANCES = 2  # as its one cut stands for every test, and shares its rejects with theirs
_TAIL_INDEX = 3  # beyond all dies that were seen, a tail is taken to fall as this power

Rungs = dict[Measure, int]


@dataclass(frozen=True, eq=False)
class Cuts:
    cuts: dict[Measure, Floats]
    unseen: dict[Measure, Indices]  # for each die, the row that rejects it when held out, or NONE


class _Tails:
    """One measure's dies beyond the least cut. A tail is one side of one row."""

    def __init__(self, name: Measure, measured: Measured, budget: float) -> None:
        self._sigmas, self._budget = measured.sigmas[name], budget
        self._least = _least_cuts(name, measured, budget)
        beyond = (self._sigmas < -self._least[::2, None]) | (self._sigmas > self._least[1::2, None])
        rows, dies = np.nonzero(beyond)
        values = self._sigmas[rows, dies].astype(np.float64)
        tails, sizes = 2 * rows + (values > 0), np.abs(values)
        order = np.lexsort((-sizes, tails))
        self.dies, self.tails, self._sizes = dies[order], tails[order], sizes[order]

        good, folds = measured.good, measured.folds
        self.ladder = self._ladder(good)
        # For each entry, on how many rungs it is rejected: by these cuts, and by its fold's.
        self.seen, self.unseen = self._depths(self.ladder, good), np.zeros(len(dies), np.intp)
        for own in (folds.of_chip == fold for fold in range(folds.count)):
            self.unseen += self._depths(self._ladder(good & ~own), own)

    def _ladder(self, seen: Flags) -> Floats:
        """(rungs, tails)."""
        least, every = self._least, np.arange(len(self._least))
        tails, sizes = self.tails[seen[self.dies]], self._sizes[seen[self.dies]]
        affordable = self._budget * seen.sum()  # dies
        ranks = np.ceil(np.append(0, _COSTS * affordable)).astype(np.intp)
        ranked = np.searchsorted(tails, every) + ranks[:, None]
        ranked[ranked >= np.searchsorted(tails, every, "right")] = NONE
        farthest, *farthest_kept = 1.001 * np.append(sizes, 0)[ranked]

        # Where dies are many, a tail that ends sooner than its shoulder foretells is believed.
        ends = least * (farthest / least).clip(1) ** (1 + _SHARES)
        foretold = np.minimum(self._foretold(seen), ends * (1 + 3 / max(affordable, 1)))
        first = np.maximum(least + _RISE * _SHARES**3, foretold)
        second = np.maximum(first[-1], farthest_kept)
        has_outliers = np.isin(every // 2, tails[sizes > _STRAY * least[tails]] // 2)
        third = second[-1] * _WIDENINGS[:, None] ** np.where(has_outliers, 1, _REGULAR_PACE)
        return np.vstack([first, second, third])

    def _foretold(self, seen: Flags) -> Floats:
        """For each rung of the first stage: where each tail is as rare as a bell curve's level.

        It goes on as Tukey's g distribution does, in which each sigma is `ratio` times as long as
        the one before: 1 for a bell curve, and more for a log-normal one.
        """
        dies = np.flatnonzero(seen)
        sample = self._sigmas[:, dies[:: len(dies) // _SHOULDER_DIES + 1]].astype(np.float64)
        sigmas = np.array([-1, 1, -2, 2])
        shoulders = np.nan_to_num(quantiles(sample, *ndtr(sigmas))).T * np.sign(sigmas)
        one, two = shoulders[:, :2].clip(1), shoulders[:, 2:]
        error = _RATIO_ERROR / np.sqrt(np.isfinite(sample).sum(axis=1, keepdims=True).clip(1))
        ratio = (two / one - 1 - error).clip(1 + 1e-6, 1e3).ravel()
        # Real tails outrun even that, so long ones are taken to a rarer level.
        top = np.nan_to_num(self._least, posinf=0) + (_OUTRUN * (ratio - 1)).clip(max=2)
        start = np.minimum(-ndtri(self._budget), top)
        foretold: Floats = (
            one.ravel() * (ratio ** (start + (top - start) * _SHARES) - 1) / (ratio - 1)
        )
        return foretold

    def _depths(self, ladder: Floats, among: Flags) -> Indices:
        depths, own = np.zeros(len(self.dies), np.intp), np.flatnonzero(among[self.dies])
        for cuts in ladder:
            own = own[self._sizes[own] > cuts[self.tails[own]]]
            depths[own] += 1
        return depths

    def rejecting_rows(self, rung: int) -> Indices:
        rows, order = np.full(self._sigmas.shape[1], NONE), np.argsort(self.unseen, kind="stable")
        order = order[self.unseen[order] > rung]
        rows[self.dies[order]] = self.tails[order] // 2  # the farthest out is written last
        return rows


def _least_cuts(name: Measure, measured: Measured, budget: float) -> Floats:
    """For each tail; infinite for one that rejects nothing."""
    cuts, scales = np.full((len(measured.sigmas[name]), 2), np.inf), measured.screens.scales
    if name == "failures":
        cuts[0, 1] = max(_LEAST_TELLING_CUT, -ndtri(_TELLING_SHARE * budget))
    elif name == "distance":
        cuts[0, 1] = max(_LEAST_CUT, -ndtri(_ORDINARY_SHARE * budget))
    else:
        cuts[:] = max(_LEAST_CUT, -ndtri(_ORDINARY_SHARE * budget / cuts.size))
    if name == "wafer" and len(logs := np.flatnonzero(scales.knees)):
        least = max(_LEAST_TELLING_CUT, -ndtri(_TELLING_SHARE * budget / len(logs)))
        cuts[logs, (scales.knees[logs] > 0).astype(np.intp)] = least
    return cuts.ravel()


def fit_cuts(measured: Measured, budget: float) -> Cuts:
    good, folds = measured.good, measured.folds
    tails = {name: _Tails(name, measured, budget) for name in _usable(measured)}
    sizes = np.bincount(folds.of_chip[good], minlength=folds.count)

    def lost(rungs: Rungs) -> tuple[Flags, Flags]:
        """The good dies that these cuts reject: of those that set them, and when held out."""
        seen, unseen = np.zeros((2, len(good)), np.bool_)
        for name, rung in rungs.items():
            own = tails[name]
            seen[own.dies[own.seen > rung]], unseen[own.dies[own.unseen > rung]] = True, True
        return seen, unseen & good

    def loss(rungs: Rungs) -> float:
        seen, unseen = lost(rungs)
        by_fold = np.bincount(folds.of_chip[unseen], minlength=folds.count)
        return max(seen.sum() / sizes.sum(), _bound(by_fold, sizes, budget, bool(folds.held_out)))

    def climb() -> Iterator[Rungs]:
        yield from (dict.fromkeys(tails, rung) for rung in range(len(_SHARES)))
        alone = {
            name: np.array([loss({name: rung}) for rung in range(len(each.ladder))])
            / (_DISTANCE_ALLOWANCES if name == "distance" else 1)
            for name, each in tails.items()
        }
        for allowance in budget * _ALLOWANCES:
            yield {
                n: int(np.argmax(each <= max(allowance, each.min()))) for n, each in alone.items()
            }

    for rungs in climb():
        if loss(rungs) <= budget:
            break
    # A cut that was set just beyond some dies is passed by about one more in as many fresh ones.
    # That matters only where the whole budget is a few dies.
    affordable, fitted = budget * sizes.sum(), sum(rung > 0 for rung in rungs.values())
    expected = min(lost(rungs)[1].sum(), affordable - sqrt(affordable) / 2) + fitted
    widening = max(1, expected / affordable) ** (1 / _TAIL_INDEX)
    return Cuts(
        {n: tails[n].ladder[r].reshape(-1, 2) * (widening if r else 1) for n, r in rungs.items()},
        {name: tails[name].rejecting_rows(rung) for name, rung in rungs.items()},
    )


def _usable(measured: Measured) -> Iterator[Measure]:
    scales = measured.screens.scales
    usable: dict[Measure, object] = {
        "wafer": len(scales.tests),
        "neighbours": len(scales.tests) and measured.has_places,
        "others": scales.joint.any(),
        "distance": scales.joint.any(),
        "failures": measured.has_places,
    }
    return filter(usable.get, usable)


def _bound(lost: Indices, sizes: Indices, budget: float, are_groups: bool) -> float:
    """The share lost over the folds, plus its standard error.

    One lot or wafer that is unlike all others is a matter for a hold. No cut could allow for it
    without going blind, so it counts only as much as the next worst.
    """
    shares, total = lost / sizes.clip(1), sizes.sum()
    *_, second, worst = np.sort(shares)
    if are_groups and worst > 2 * max(second, budget) + 3 * sqrt(budget / sizes.mean()):
        shares = shares.clip(max=second)
    mean = float(shares @ sizes / total)
    between = float((shares - mean) ** 2 @ sizes / total / (len(sizes) - 1)) * are_groups
    return mean + sqrt(max(mean / total, between))
