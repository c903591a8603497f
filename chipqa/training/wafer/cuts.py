"""A cut for each rule, test and side, which together lose no more good dies than the budget.

A tail is one side of one row of a measure. Its length is how much farther out than a bell curve's
its rarer dies lie, and its cut is that length times one factor that all tails share. The factor
is a quantile of held-out dies: each is measured by the tails that the other folds show. Beyond
its farthest die a tail's cut widens more slowly, so that wild tests do not blind the steady ones.

No cut is below a least one, which the dies of a bell curve hardly ever pass, so a budget that is
not needed is not used. But known returns come first, and their cuts may be anywhere.
"""

from collections.abc import Iterable, Iterator
from math import sqrt
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.training.wafer.measuring import Measured
from chipqa.training.wafer.returns import ForReturns, ReturnCut, cuts_for_returns
from chipqa.wafer.measures.departures import Measure
from chipqa.wafer.measures.scales import quantiles
from chipqa.wafer.step import Findings, by_cuts

# The least cut loses this share of the budget on a bell curve, and is at least so many sigmas.
_ORDINARY_SHARE, _LEAST_CUT = 0.03, 4.0
# The same for failed neighbours, and for the long side of a test that is judged by its logarithm.
# There, 3.5 sigma is often beyond AEC-Q001's limit of 6.
_TELLING_SHARE, _LEAST_TELLING_CUT = 0.1, 3.5
# A length is taken where this share of the dies lie beyond it, or the budget's if that is less.
# Outliers that are rarer do not move it, so they do not hide their like.
RARE_SHARE = 0.005
_SAMPLE_DIES = 50_000
_END_FACTOR = 4.0  # no cut is beyond its farthest die times the root of the factor over this
# These have one cut each, which the long tails of single tests must not widen. So each may take a
# share of what is left of the budget, before the tests do.
_OF_WHOLE_DIES, _OWN_SHARE = ("distance", "failures"), 1 / 3
_TAIL_INDEX = 3  # beyond all dies that were seen, a tail is taken to fall as this power
_CLEAR = 1.001  # so that rounding cannot put the die that set a cut beyond it

Sides = dict[Measure, Floats]  # each (rows, 2): below and above


class Tails(NamedTuple):
    least: Sides
    lengths: Sides
    ends: Sides  # where the farthest die is, or else the least cut

    @classmethod
    def of(cls, measured: Measured, least: Sides, among: Flags, share: float) -> Self:
        ends = Sides()
        for name, cuts in least.items():
            low, high = (
                farthest.reduce(measured.sigmas[name], axis=1, where=among, initial=0)
                for farthest in (np.fmin, np.fmax)
            )
            ends[name] = np.maximum(cuts, np.transpose([-low, high]))
        return cls(least, tail_lengths(measured, least, np.flatnonzero(among), share), ends)

    def cuts(self, factor: float) -> Sides:
        slowly = sqrt(max(factor, 1) / _END_FACTOR)
        return {
            name: np.minimum(factor * self.lengths[name], slowly * self.ends[name]).clip(least)
            for name, least in self.least.items()
        }

    def factors(self, measured: Measured, dies: Indices) -> Floats:
        """For each die, the least factor at which no cut rejects it."""
        factors = np.zeros(len(dies))
        for name, least in self.least.items():
            sigmas = measured.sigmas[name].take(dies, axis=1)
            rows, far = np.nonzero((sigmas < -least[:, :1]) | (sigmas > least[:, 1:]))
            sizes, tails = (
                np.abs(sigmas[rows, far]),
                (rows, (sigmas[rows, far] > 0).astype(np.intp)),
            )
            beyond_end = _END_FACTOR * (sizes / self.ends[name][tails]) ** 2
            np.maximum.at(factors, far, np.maximum(sizes / self.lengths[name][tails], beyond_end))
        return factors


class Cuts(NamedTuple):
    cuts: Sides
    unseen: list[Findings]  # of each fold, by cuts that were set without it
    for_returns: ForReturns


def fit_cuts(measured: Measured, budget: float) -> Cuts:
    good, share = measured.good, min(budget, RARE_SHARE)
    least, known = least_cuts(measured, budget), cuts_for_returns(measured, budget)
    # The next die is as likely to be in any place among these, so it counts as one of them.
    affordable, lost, fixed = budget * (good.sum() + 1), known.lost, Sides()
    for name in [name for name in least if name in _OF_WHOLE_DIES]:
        cut = fixed[name] = least.pop(name)
        sigmas = np.nan_to_num(measured.sigmas[name][0])
        own_cut = least_factor(sigmas[good & ~lost], _OWN_SHARE * (affordable - lost.sum()))
        cut[0, 1] = max(cut[0, 1], own_cut)
        lost = lost | (good & (sigmas > cut[0, 1]))

    folds = [measured.folds.of_chip == fold for fold in range(measured.folds.count)]
    without = [Tails.of(measured, least, good & ~own, share) for own in folds]
    factors = np.zeros(len(good))
    for own, tails in zip(folds, without, strict=True):
        factors[own] = tails.factors(measured, np.flatnonzero(own))
    factor = least_factor(factors[good & ~lost], affordable - lost.sum())

    def cuts(tails: Tails, for_returns: Iterable[ReturnCut]) -> Sides:
        found = tails.cuts(factor) | {name: own.copy() for name, own in fixed.items()}
        for cut in for_returns:
            tail = cut.row, int(cut.sigmas > 0)
            found[cut.measure][tail] = min(found[cut.measure][tail], abs(cut.sigmas))
        return found

    unseen = list[Findings]()
    for own, tails in zip(folds, without, strict=True):
        # A return's own cut says nothing of the next return, but does cost good dies.
        others = [cut for cut in known.cuts if not own[cut.die]]
        unseen += _findings(measured, cuts(tails, known.cuts), own & good)
        unseen += _findings(measured, cuts(tails, others), own & ~good)
    of_all = Tails.of(measured, least, good, share)
    return Cuts(cuts(of_all, known.cuts), sorted(unseen, key=lambda each: each.rule), known)


def least_cuts(measured: Measured, budget: float) -> Sides:
    """The least cuts of the measures that apply; infinite for a tail that rejects nothing."""
    scales, found = measured.screens.scales, Sides()
    applies: dict[Measure, object] = {
        "wafer": len(scales.tests),
        "neighbours": len(scales.tests) and measured.has_places,
        "others": scales.joint.any(),
        "distance": scales.joint.any(),
        "failures": measured.has_places,
    }
    for name in filter(applies.get, applies):
        cuts = found[name] = np.full((len(measured.sigmas[name]), 2), np.inf)
        if name == "failures":
            cuts[0, 1] = max(_LEAST_TELLING_CUT, -ndtri(_TELLING_SHARE * budget))
        elif name == "distance":
            cuts[0, 1] = max(_LEAST_CUT, -ndtri(_ORDINARY_SHARE * budget))
        else:
            cuts[:] = max(_LEAST_CUT, -ndtri(_ORDINARY_SHARE * budget / cuts.size))
    if len(logs := np.flatnonzero(scales.knees)):
        least = max(_LEAST_TELLING_CUT, -ndtri(_TELLING_SHARE * budget / len(logs)))
        found["wafer"][logs, (scales.knees[logs] > 0).astype(np.intp)] = least
    return found


def tail_lengths(
    measured: Measured, names: Iterable[Measure], dies: Indices, share: float
) -> Sides:
    """Each tail's length, 1 for a bell curve, at the point with this share of these dies beyond."""
    sample, found = dies[:: len(dies) // _SAMPLE_DIES + 1], Sides()
    for name in names:
        sigmas = measured.sigmas[name].take(sample, axis=1)
        ends = np.nan_to_num(quantiles(sigmas, share, 1 - share)).T if len(dies) else np.zeros(2)
        found[name] = np.broadcast_to(ends / ndtri([share, 1 - share]), (len(sigmas), 2)).clip(1)
    return found


def least_factor(factors: Floats, affordable: float) -> float:
    """The least factor that rejects fewer than `affordable` of the dies."""
    if affordable >= 1:
        return _CLEAR * float(np.sort(factors)[-int(affordable)])
    return _CLEAR * float(factors.max() / max(affordable, 0.01) ** (1 / _TAIL_INDEX))


def _findings(measured: Measured, cuts: Sides, among: Flags) -> Iterator[Findings]:
    dies = np.flatnonzero(among)
    sigmas = {name: measured.sigmas[name].take(dies, axis=1) for name in cuts}
    for found in by_cuts(measured.screens.with_cuts(cuts), sigmas):
        yield found._replace(dies=dies[found.dies])
