"""Where a wafer's passing dies read, as a whole and site by site, against where training's did.

The screens judge a die by its own wafer and site, so they cannot see either of those move.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.section import Positive, Section
from chipqa.wafer.groups import Group
from chipqa.wafer.holds import Check
from chipqa.wafer.measures.departures import FEWEST_ON_A_SITE, quartiles, readings_of

_FEWEST_DIES, _MOST_DIES = 10, 200  # that a median is taken from
_QUARTILE_REACHES = 2  # that a quarter of the dies may be from training's median


class Level(Section):
    """The usual level of one test, in its own unit."""

    test: NonNegativeInt  # its position in the model's
    median: float
    sigma: Positive  # within a site, and between wafers
    reach: Positive  # how far from that median a wafer's may be
    site_reach: Positive  # how far apart its sites' medians may be
    least_range: NonNegativeFloat  # of a site's readings; 0 where they may all be alike


class Readings(NamedTuple):
    """A group's passing dies' readings. The last axis is the tests, with NaN for too few dies."""

    quartiles: Floats  # all three, of its median site, as sites may differ by far more than dies
    site_medians: Floats  # a row for each site
    site_ranges: Floats

    @classmethod
    def of(cls, group: Group, scores: Floats, tests: Indices, judged: Flags) -> Self:
        """`scores` and `judged` are of all the chips."""

        def sampled(among: Flags) -> Floats:
            rows = group.rows[among & judged[group.rows]]
            rows = rows[:: len(rows) // _MOST_DIES + 1]
            own = readings_of(scores[rows], tests, judged[rows])
            return own if len(rows) else np.full((len(tests), 1), np.nan)

        sites = [sampled(group.sites == site) for site in range(group.sites.max() + 1)]
        of_sites = np.stack([quartiles(own, _FEWEST_DIES) for own in sites], axis=-1)
        whole, medians = quartiles(of_sites)[1], of_sites[1].T
        lows, highs = (
            np.array([end.reduce(own, 1) for own in sites]) for end in (np.fmin, np.fmax)
        )
        is_small = np.isnan(medians)
        if len(sites) > 1 and is_small.any():
            whole = np.where(
                is_small.all(0), quartiles(sampled(group.sites >= 0), _FEWEST_DIES), whole
            )
            # The screens centre even a small site on itself. It is as far out as its nearest die.
            counts = np.array([np.isfinite(own).sum(axis=1) for own in sites])
            nearest = np.where(counts >= FEWEST_ON_A_SITE, np.clip(whole[1], lows, highs), np.nan)
            medians = np.where(is_small, nearest, medians)
        return cls(whole, medians, np.where(is_small, np.nan, highs - lows))

    def apart_from(self, usual: Floats) -> Floats:
        """How far it has moved: by its median or, if only part has, by a share of a quartile."""
        shares = np.array([[1 / _QUARTILE_REACHES], [1], [1 / _QUARTILE_REACHES]])
        apart: Floats = (np.abs(self.quartiles - usual) * shares).max(axis=0)
        return apart

    def on(self, tests: Sequence[int]) -> Self:
        return type(self)(**{name: own[..., tests] for name, own in self._asdict().items()})

    @property
    def sites_apart(self) -> Floats:
        apart: Floats = np.fmax.reduce(self.site_medians) - np.fmin.reduce(self.site_medians)
        return apart


class Shift(NamedTuple):
    check: Check
    level: Level
    site: int | None  # None for the whole group
    median: float  # or the quartile, where only part has moved
    expected: float
    excess: float  # how many times its limit; infinite for a test that is stuck


def shifts(levels: Sequence[Level], readings: Readings) -> Iterator[Shift]:
    """The shifts in the readings of these levels' tests: for each test, only the plainest."""
    usual, reach, site_reach, least_range = np.transpose(
        [(each.median, each.reach, each.site_reach, each.least_range) for each in levels]
    )
    stuck = readings.site_ranges < least_range
    moved, apart = readings.apart_from(usual) / reach, readings.sites_apart / site_reach
    for at in np.flatnonzero(stuck.any(axis=0) | (moved > 1) | (apart > 1)).tolist():
        level, median = levels[at], readings.quartiles.item(1, at)
        of_sites = readings.site_medians[:, at]
        if (stuck[:, at] == ~np.isnan(of_sites)).all() and stuck[:, at].any():
            yield Shift(Check.stuck, level, None, median, level.median, np.inf)
        elif stuck[:, at].any():
            for site in np.flatnonzero(stuck[:, at]).tolist():
                yield Shift(Check.stuck, level, site, of_sites.item(site), level.median, np.inf)
        elif apart[at] > max(1, moved[at]):
            # Of two sites, the one to blame is the farther from training.
            centre = np.nanmedian(np.append(of_sites, level.median))
            site = int(np.nanargmax(np.abs(of_sites - centre)))
            others = float(np.nanmedian(np.delete(of_sites, site)))
            yield Shift(Check.site_moved, level, site, of_sites.item(site), others, apart.item(at))
        elif abs(median - level.median) > level.reach:
            yield Shift(Check.moved, level, None, median, level.median, moved.item(at))
        else:
            quartile = max(readings.quartiles[:, at].tolist(), key=lambda q: abs(q - level.median))
            yield Shift(Check.partly_moved, level, None, quartile, level.median, moved.item(at))
