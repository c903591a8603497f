"""Why the wafer step rejected a die, and which limits it used on each wafer."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np

from chipqa.core.specs import NO_TEST
from chipqa.core.text import percent
from chipqa.wafer.departures import FEWEST_DIES, quartiles, readings_of
from chipqa.wafer.groups import Group
from chipqa.wafer.screening import Screening, findings_in
from chipqa.wafer.step import Findings, Rule, Screens, plain_limits

_EXPECTED = {"neighbours": "its neighbours' median", "others": "what its other tests foretell"}


class Why(NamedTuple):
    """The score and the medians are in the test's own unit."""

    rule: str
    distance: float  # in sigmas, negative for a low score; for the regression, its probability
    cut: float  # likewise; its threshold
    message: str
    test: str | None = None
    score: float | None = None
    wafer_median: float | None = None
    neighbours_median: float | None = None


def why(screening: Screening, chip: int) -> Why | None:
    """None unless the wafer step rejected it."""
    if screening.rules[chip] is None:
        return None
    model, chips, chip_step = screening.model, screening.chips, screening.chip_step
    group = next(group for group in screening.groups if chip in group.rows)
    die = group.rows.tolist().index(chip)
    every = findings_in(group, model, screening.step, chips, chip_step)
    found = next(each for each in every if die in each.dies)
    at = found.dies.tolist().index(die)
    sentence, test = _sentence(screening, group, found, at), found.tests[at]
    reason = found.rule.name, float(found.distances[at]), float(found.cuts[at]), sentence
    if test == NO_TEST:
        return Why(*reason)
    judged = chip_step.judged[group.rows]
    readings = readings_of(chips.scores[group.rows], np.array([test]), judged)[0]
    around = np.append(readings, nan)[group.neighbours(judged)[die]]
    medians = (float(quartiles(each)[1]) for each in (readings, around))
    wafer, neighbours = (None if np.isnan(median) else median for median in medians)
    return Why(*reason, model.tests[test], float(readings[die]), wafer, neighbours)


def _sentence(screening: Screening, group: Group, found: Findings, at: int) -> str:
    distance, cut = found.distances[at], found.cuts[at]
    if found.rule == Rule.regression:
        return (
            f"Beside its wafer and neighbours, its chance of being good is {distance:.3%}, "
            f"below the threshold of {cut:.3%}."
        )
    how_far, the_cut = f"{abs(distance):.2f} sigma", f"and the cut is {abs(cut):.2f}"
    if found.rule == Rule.gdbn:
        failed = screening.chip_step.failed[group.rows]
        around, tested = (counts[found.dies[at]] for counts in group.count_around(failed, 1))
        return (
            f"{around} of the {tested} dies around it failed, against {percent(failed.mean())} "
            f"of its wafer: that is {how_far} beyond chance, {the_cut}."
        )
    if found.measure == "distance":
        return f"Its scores together are {how_far} farther out than is usual, {the_cut}."
    whole = "its wafer's median" if group.is_wafer else "its lot's median"
    side, test = "above" if distance > 0 else "below", screening.chips.tests[found.tests[at]]
    return f"{test} is {how_far} {side} {_EXPECTED.get(found.measure or '', whole)}, {the_cut}."


class UsedLimits(NamedTuple):
    """The dynamic PAT limits of one test on one wafer, and never beyond its spec limits."""

    group: Group
    site: str | None  # None where they hold for every site
    test: str
    source: str  # the option that asked for them: `screen` or `dpat`
    dies: int  # that they were taken from
    median: float
    sigma: float  # AEC-Q001's; NaN for `screen`, whose cuts differ by test and side
    low: float
    high: float


def used_limits(screening: Screening) -> Iterator[UsedLimits]:
    step, bounds = screening.step, screening.model.limits.bounds
    for group in screening.groups:
        found: list[UsedLimits] = []
        if screening.chip_step.judged[group.rows].sum() >= FEWEST_DIES:
            found += _of_plain_dpat(screening, group, step.dpat) if step.dpat else []
            found += _of_screens(screening, group, step.screens) if step.screens else []
        for each in found:
            low, high = np.clip([each.low, each.high], *bounds[each.test]).tolist()
            yield each._replace(low=low, high=high)


def _of_plain_dpat(screening: Screening, group: Group, k: float) -> Iterator[UsedLimits]:
    tests, judged = screening.step.dpat_tests, screening.chip_step.judged[group.rows]
    readings = readings_of(screening.chips.scores[group.rows], tests, judged)
    figures = np.hstack(plain_limits(k, readings)).tolist()
    for test, count, own in zip(tests, np.isfinite(readings).sum(axis=1), figures, strict=True):
        yield UsedLimits(group, None, screening.model.tests[test], "dpat", int(count), *own)


def _of_screens(screening: Screening, group: Group, screens: Screens) -> Iterator[UsedLimits]:
    if "wafer" not in screens.cuts:
        return
    scales = screens.scales
    dies = screening.chip_step.departures(group, scales, screening.chips.scores)
    offsets, spreads = (each * scales.units[:, None] for each in dies.wafer)
    sigmas = np.maximum(spreads, (screens.floors["wafer"] * scales.units)[:, None])
    reaches = np.pad(screens.cuts["wafer"] * sigmas * [-1, 1], [(0, 0), (1, 0)])
    sites, centres = screening.chips.identity["site"].canonical, dies.readings - offsets
    for site, first in enumerate(np.unique(group.sites, return_index=True)[1]):
        own = centres[:, group.sites == site]
        name = sites[group.rows[first]] if group.sites.any() else None
        for row, levels in enumerate(quartiles(own)[1][:, None] + reaches):
            median, low, high = scales.scores(levels, row).tolist()
            test, count = screening.model.tests[scales.tests[row]], int(np.isfinite(own[row]).sum())
            yield UsedLimits(group, name, test, "screen", count, median, nan, low, high)
