"""Why the wafer step rejected a die, and which limits it used on each wafer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from math import floor, isnan, nan
from typing import Any, NamedTuple

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.identity import NONE
from chipqa.core.specs import NO_TEST, TestSpec
from chipqa.core.text import listed, percent
from chipqa.wafer.groups import Group
from chipqa.wafer.measures.departures import FEWEST_DIES, Measure, quartiles, readings_of
from chipqa.wafer.screening import Results, Runs, Screening
from chipqa.wafer.step import Findings, Rule, Screens, plain_limits

_EXPECTED = {"neighbours": "its neighbours' median", "others": "what its other tests foretell"}
_FAILURES = "the failures around it"
_MOST_BLAMED, _LEAST_SHARE = 3, 0.25  # the second is of the greatest one's part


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
    tests: tuple[str, ...] = ()  # that made it a reject, the weightiest first


def whys(screening: Screening) -> dict[int, Why]:
    """The reason for each chip that the wafer step rejected, by its position."""
    runs = screening.runs
    reasons = {c: Why(Rule.inked.name, nan, nan, ink.message) for c, ink in screening.inked.items()}
    for group, turn, found in screening.found:
        if len(found.dies):
            results = next(islice(runs.results(group), turn, None))
            sentences = _sentences(runs, group, results, found)
            tests = _tests(runs, group, results, found)
            for at, chip in enumerate(group.rows[found.dies].tolist()):
                blamed, message = _blamed(runs.wafer_step.screens, found, at), sentences[at]
                if found.parts is not None and blamed:
                    names = (
                        _FAILURES if t == NO_TEST else str(runs.chips.tests[t]) for t in blamed
                    )
                    message += f" That comes most from {listed(names)}."
                message += " That was in an earlier result." if turn else ""
                figures = found.distances.item(at), found.cuts.item(at)
                why = Why(found.rule.name, *figures, message, *tests[at])
                own = tuple(runs.model.tests[test] for test in blamed if test != NO_TEST)
                reasons[chip] = why._replace(tests=own)
    return reasons


def _blamed(screens: Screens | None, found: Findings, die: int) -> list[int]:
    """The tests that did most to reject a die. NO_TEST stands for the failures around it."""
    if screens is None or found.parts is None:
        return [test] if (test := found.tests.item(die)) != NO_TEST else []
    own = found.parts[die]
    if found.rule == Rule.regression and (regression := screens.regression):
        used, guard = list(map(int, regression.tests)), regression.guard
        usual, seen = (
            each.clip(guard.low, guard.high) for each in (np.zeros(len(used)), own[used])
        )
        tests = screens.tests_behind(own)[used]
        parts = -regression.features.contributions(np.array(regression.theta), usual, seen)
    else:
        tests, parts = screens.tests_of("others"), own
    by_test: dict[int, float] = defaultdict(float)
    for test, part in zip(tests.tolist(), np.nan_to_num(parts).tolist(), strict=True):
        by_test[test] += part
    most = sorted(by_test, key=by_test.__getitem__, reverse=True)[:_MOST_BLAMED]
    return [test for test in most if by_test[test] > max(0, _LEAST_SHARE * by_test[most[0]])]


def _tests(runs: Runs, group: Group, results: Results, found: Findings) -> list[tuple[Any, ...]]:
    """For each die: the test to blame, if any, with its score and the two medians."""
    if (found.tests == NO_TEST).any():
        return [()] * len(found.dies)
    tests, of_die = np.unique(found.tests, return_inverse=True)
    readings = readings_of(results.scores, tests, results.judged)
    neighbours = group.neighbours(results.judged, found.dies)
    around = np.where(neighbours == NONE, nan, readings[of_die[:, None], neighbours])
    figures = readings[of_die, found.dies], quartiles(readings)[1][of_die], quartiles(around)[1]
    return [
        (runs.model.tests[test], *(None if isnan(figure) else figure for figure in own))
        for test, own in zip(found.tests, np.transpose(figures).tolist(), strict=True)
    ]


def _sentences(runs: Runs, group: Group, results: Results, found: Findings) -> list[str]:
    if found.rule == Rule.regression:
        return [
            f"Beside its wafer and neighbours, its chance of being good is {_chance_text(chance)}, "
            f"below the threshold of {100 * threshold:.7g}%."
            for chance, threshold in zip(found.distances, found.cuts, strict=True)
        ]
    tests = [runs.chips.tests[test] for test in found.tests]
    measure, distances = found.measure or "wafer", found.distances.tolist()
    clauses = how_far(measure, group, results.failed, found.dies.tolist(), tests, distances)
    return [
        f"{clause}, and the cut is {abs(cut):.2f}."
        for clause, cut in zip(clauses, found.cuts, strict=True)
    ]


def how_far(
    measure: Measure,
    group: Group,
    failed: Flags,
    dies: list[int],
    tests: Sequence[TestSpec],
    distances: Sequence[float],
) -> list[str]:
    """A clause for each die. Each has its test, where the measure goes by test."""
    if measure == "failures":
        counts = (each[dies] for each in group.count_around(failed, 1))
        usual = percent(failed.mean())
        starts = [
            f"{around} of the {tested} dies around it failed, against {usual} of its wafer: that is"
            for around, tested in zip(*counts, strict=True)
        ]
        ends = ["beyond chance"] * len(dies)
    elif measure == "distance":
        starts = ["Its scores together are"] * len(dies)
        ends = ["farther out than is usual"] * len(dies)
    else:
        whole = "its wafer's median" if group.unit.is_wafer else "its lot's median"
        expected = _EXPECTED.get(measure, whole)
        starts = [f"{test} is" for test in tests]
        ends = [f"{'above' if far > 0 else 'below'} {expected}" for far in distances]
    return [
        f"{start} {abs(distance):.2f} sigma {end}"
        for start, end, distance in zip(starts, ends, distances, strict=True)
    ]


def _chance_text(chance: float) -> str:
    """Rounded down, so never onto its threshold; but not to 0%."""
    return f"{floor(chance * 1e5) / 1e5:.3%}" if chance >= 1e-5 else "under 0.001%"


class UsedLimits(NamedTuple):
    """The dynamic PAT limits of one test on one wafer, and never beyond its spec limits."""

    group: Group
    step: str | None
    site: str | None  # None where they hold for every site
    test: str
    source: str  # the option that asked for them: `screen` or `dpat`
    dies: int  # that they were taken from
    median: float
    sigma: float  # AEC-Q001's; NaN for `screen`, whose cuts differ by test and side
    low: float
    high: float


def used_limits(runs: Runs) -> Iterator[UsedLimits]:
    step, bounds = runs.wafer_step, runs.model.limits.bounds
    for group in runs.groups:
        found: list[UsedLimits] = []
        if runs.chip_step.judged[group.rows].sum() >= FEWEST_DIES:
            found += _of_plain_dpat(runs, group, step.dpat) if step.dpat else []
            found += _of_screens(runs, group, step.screens) if step.screens else []
        for each in found:
            low, high = np.clip([each.low, each.high], *bounds[each.test]).tolist()
            yield each._replace(
                step=step.trained_on.step_name(group.stated_step), low=low, high=high
            )


def _of_plain_dpat(runs: Runs, group: Group, k: float) -> Iterator[UsedLimits]:
    tests, judged = runs.wafer_step.dpat_tests, runs.chip_step.judged[group.rows]
    readings = readings_of(runs.chips.scores[group.rows], tests, judged)
    figures = np.hstack(plain_limits(k, readings)).tolist()
    for test, count, own in zip(tests, np.isfinite(readings).sum(axis=1), figures, strict=True):
        yield UsedLimits(group, None, None, runs.model.tests[test], "dpat", int(count), *own)


def _of_screens(runs: Runs, group: Group, screens: Screens) -> Iterator[UsedLimits]:
    if "wafer" not in screens.cuts:
        return
    scales = screens.scales
    dies = runs.chip_step.departures(group, scales, runs.chips.scores)
    offsets, spreads = (each * scales.units[:, None] for each in dies.wafer)
    sigmas = np.maximum(spreads, (screens.measures["wafer"].floors * scales.units)[:, None])
    reaches = np.pad(screens.cuts["wafer"] * sigmas * [-1, 1], [(0, 0), (1, 0)])
    sites, centres = runs.chips.identity["site"].canonical, dies.readings - offsets
    for site, first in enumerate(np.unique(group.sites, return_index=True)[1]):
        own = centres[:, group.sites == site]
        name = sites[group.rows[first]] if group.sites.any() else None
        for row, levels in enumerate(quartiles(own)[1][:, None] + reaches):
            median, low, high = scales.scores(levels, row).tolist()
            test, count = runs.model.tests[scales.tests[row]], int(np.isfinite(own[row]).sum())
            yield UsedLimits(group, None, name, test, "screen", count, median, nan, low, high)
