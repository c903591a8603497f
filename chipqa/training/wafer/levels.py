"""How far a wafer's or a site's readings may move before it is held."""

from collections.abc import Mapping, Sequence

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.wafer.groups import Group, by_lot
from chipqa.wafer.levels import Level, Readings, shifts
from chipqa.wafer.measures.departures import IQR_PER_SIGMA, quartiles, readings_of
from chipqa.wafer.measures.scales import resolutions
from chipqa.wafer.screening import Runs

# Real lots lie up to 8 sigma from three others, and 16 from one. So few lots get more room.
_SIGMAS = 10
_ROOM = 1.5  # beyond the farthest ordinary wafer
_STUCK_RANGE = 0.05  # of a sigma
_FINE = 3  # steps of the resolution in an IQR: on a coarser test, a site's dies may all read alike
_MAVERICK = 2  # times a limit
_SAMPLE_DIES = 2_000


class LevelFit:
    """The levels of one test step's groups."""

    def __init__(self, runs: Runs, groups: Sequence[Group]) -> None:
        scores, judged = runs.chips.scores, runs.chip_step.judged
        tests = np.arange(len(runs.model.tests))
        self._readings = {group: Readings.of(group, scores, tests, judged) for group in groups}
        rows = np.concatenate([group.rows for group in groups])
        rows = rows[:: len(rows) // _SAMPLE_DIES + 1]
        self._steps = resolutions(readings_of(scores[rows], tests, judged[rows]))

    def mavericks(self) -> dict[Group, int]:
        """The groups far beyond limits that most of them set, each with its farthest test."""
        levels, found = self._levels(self._readings, covering=False), dict[Group, int]()
        tests = [level.test for level in levels]
        for group, readings in self._readings.items() if levels else ():
            own = shifts(levels, readings.on(tests))
            worst = max(own, key=lambda shift: shift.excess, default=None)
            if worst and worst.excess > _MAVERICK:
                found[group] = worst.level.test
        return found if 2 * len(found) < len(self._readings) else {}

    def levels(self, ordinary: Sequence[Group]) -> list[Level]:
        """Levels that are wide enough to hold none of these groups."""
        own = {group: self._readings[group] for group in ordinary if group in self._readings}
        return self._levels(own, covering=True) if own else []

    def _levels(self, groups: Mapping[Group, Readings], *, covering: bool) -> list[Level]:
        first, medians, third = np.stack([each.quartiles for each in groups.values()], axis=1)
        ranges = np.vstack([each.site_ranges for each in groups.values()])
        apart = np.array([each.sites_apart for each in groups.values()])
        median, iqr, usually_apart = _median(medians), _median(third - first), _median(apart)
        between = 2 * _median(np.abs(medians - median))  # as an IQR
        sigma = np.fmax(np.hypot(iqr, between) / IQR_PER_SIGMA, self._steps)
        site_sigma = np.fmax(iqr / IQR_PER_SIGMA, self._steps)

        # A site that is switched off moves a wafer's level by up to the sites' difference.
        reach = _SIGMAS * (1 + 1 / len(by_lot(groups))) * sigma + np.nan_to_num(usually_apart)
        site_reach = _SIGMAS * site_sigma + 2 * np.nan_to_num(usually_apart)
        least_range = np.where(iqr > _FINE * self._steps, _STUCK_RANGE * site_sigma, 0)
        if covering:
            farthest = np.fmax.reduce([each.apart_from(median) for each in groups.values()])
            reach = np.fmax(reach, _ROOM * farthest)
            site_reach = np.fmax(site_reach, _ROOM * np.fmax.reduce(apart))
            least_range = np.fmin(least_range, np.fmin.reduce(ranges) / _ROOM)
        columns = {"median": median, "sigma": sigma, "reach": reach, "site_reach": site_reach}
        columns["least_range"] = least_range
        # A test that never varies within a wafer is a setting or a name, and has no sigma.
        varies = (np.fmax(np.fmax.reduce(ranges), iqr) > 0) & (site_sigma > 0) & ~np.isnan(median)
        return [
            Level(test=test, **{name: own.item(test) for name, own in columns.items()})
            for test in np.flatnonzero(varies).tolist()
        ]


def _median(rows: Floats) -> Floats:
    median: Floats = quartiles(rows.T)[1]
    return median
