"""What ordinary wafers and lots look like, so that others can be held."""

from collections.abc import Iterable, Sequence
from itertools import compress
from math import sqrt

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.chips import Chips
from chipqa.core.revisions import in_production
from chipqa.model.decision import Model
from chipqa.wafer.chip_step import ChipStep, Tally
from chipqa.wafer.groups import Group, by_lot
from chipqa.wafer.hold_limits import RARE, HoldLimits, Program, Rate, Rates, changes_in
from chipqa.wafer.levels import Level
from chipqa.wafer.measures.departures import IQR_PER_SIGMA
from chipqa.wafer.screening import Runs

FEWEST_LOTS = 6  # as AEC-Q002 asks
_EXCURSION_SIGMAS, _EXCURSION_SHARE = 8, 0.1  # beyond the median by both, a wafer sets no limit
# As shares of the mean: the least that any rate varies by, and what a screen's loss does.
_LEAST_VARIATION, _SCREEN_VARIATION = 0.15, 0.75


def fit_hold_limits(
    runs: Runs, groups: Sequence[Group], loss: float | None, levels: dict[str, list[Level]]
) -> HoldLimits:
    """Fits the limits to these groups. `loss` is what any screens are expected to reject."""
    screened = None if loss is None else screen_rate(loss)
    lots = by_lot(groups)

    def rates(tallies: Sequence[Tally]) -> Rates:
        bins = sorted({name for each in tallies for name in each.bins})
        tests = sorted({name for each in tallies for name in each.tests})
        of_bins = {
            name: fit_rate((each.bins[name], each.dies) for each in tallies) for name in bins
        }
        return Rates(
            rejects=fit_rate((each.rejects, each.dies) for each in tallies),
            bins=of_bins if runs.chip_step.bins.given.any() else None,
            tests={name: fit_rate((e.tests[name], e.measured) for e in tallies) for name in tests},
            screened=screened,
        )

    def of_wafers_and_lots(results: ChipStep) -> tuple[Rates, Rates]:
        tallies = {group: results.tally(group) for group in groups}
        wafers = list(tallies.values())
        totals = [Tally.total(tallies[group] for group in own) for own in lots]
        return rates(wafers), rates(totals if len(totals) >= FEWEST_LOTS else wafers)

    of_wafers, of_lots = first_of_wafers, first_of_lots = of_wafers_and_lots(runs.chip_step)
    if runs.chips.retests:
        first_of_wafers, first_of_lots = of_wafers_and_lots(runs.before_retests)
    grades = list(map(runs.chip_step.grades, groups))
    of_grades = {
        name: fit_rate((each[name], each.total()) for each in grades)
        for name in sorted({name for each in grades for name in each})
    }
    return HoldLimits(
        wafers=of_wafers,
        lots=of_lots,
        program=_program(runs.model, runs.chips, runs.chip_step.judged, runs.groups, len(lots)),
        wafers_before_retests=first_of_wafers,
        lots_before_retests=first_of_lots,
        levels=levels,
        grades=of_grades or None,
    )


def screen_rate(loss: float) -> Rate:
    return _floored(loss, _SCREEN_VARIATION * min(loss, 1 - loss))


def fit_rate(counted: Iterable[tuple[int, int]]) -> Rate:
    """Fits a rate by the method of moments, with each wafer or lot weighted by its dies."""
    pairs = np.array([pair for pair in counted if pair[1]], np.float64)
    if not len(pairs):
        return RARE
    shares, sizes = np.minimum(pairs[:, 0] / pairs[:, 1], 1), pairs[:, 1]
    usual = ~_are_excursions(shares, sizes)
    shares, sizes = shares[usual], sizes[usual]
    count, total = len(sizes), sizes.sum()

    mean = float(shares @ sizes / total)
    chance = mean * (1 - mean)
    freedom = total - sizes @ sizes / total
    between = ((shares - mean) ** 2 @ sizes - (count - 1) * chance) / freedom if count > 1 else 0.0
    # Few wafers show little of how wafers differ, and give the mean itself only roughly.
    variance = max(
        between * (1 + 3 / count), (_LEAST_VARIATION**2 + 0.1 / count) * min(mean, 1 - mean) ** 2
    )
    return _floored(mean, sqrt(variance + max(chance, 1 / total) / total))


def _are_excursions(shares: Floats, sizes: Floats) -> Flags:
    """The spread is that of the better half, which a whole bad lot does not widen."""
    first, median = np.quantile(shares, [0.25, 0.5])
    sigmas = np.maximum(2 * (median - first) / IQR_PER_SIGMA, np.sqrt(median / sizes))
    beyond: Flags = shares > median + np.maximum(_EXCURSION_SIGMAS * sigmas, _EXCURSION_SHARE)
    return beyond


def of_low_yield(runs: Runs, groups: Sequence[Group]) -> list[Group]:
    """The groups of too low a yield to set a limit. A file of only failed chips is no wafer."""
    tallies = {group: runs.chip_step.tally(group) for group in groups}
    counts = {g: (t.rejects, t.dies) for g, t in tallies.items() if t.dies > t.rejects}
    if not counts:
        return []
    rejects, dies = np.array(list(counts.values()), np.float64).T
    return list(compress(counts, _are_excursions(rejects / dies, dies)))


def _floored(mean: float, sigma: float) -> Rate:
    return Rate(mean=min(max(mean, RARE.mean), 1 - RARE.mean), sigma=max(sigma, RARE.sigma))


def _program(
    model: Model, chips: Chips, judged: Flags, groups: Sequence[Group], lots: int
) -> Program:
    datalogs = in_production(dict.fromkeys(d for group in groups for d in group.datalogs))

    def settled(names: Iterable[str | None]) -> list[str]:
        """The distinct names; none if nearly each lot has its own, as with a date in it."""
        distinct = sorted({name for name in names if name})
        return distinct if len(distinct) <= max(2, lots / 2) else []

    counts = np.count_nonzero(
        ~np.isnan(chips.scores[:, : len(model.tests)]) & judged[:, None], axis=0
    )
    usual = [
        test
        for test, count in zip(model.tests, counts, strict=True)
        if count > judged.sum() / 2 and all(test in datalog.tests for datalog in datalogs)
    ]
    return Program(
        names=settled(datalog.program for datalog in datalogs),
        revisions=settled(datalog.revision for datalog in datalogs),
        modes=sorted({datalog.mode for datalog in datalogs if datalog.mode}),
        usual_tests=usual,
        variations=sorted({change for each in datalogs for change in changes_in(model, each)}),
    )
