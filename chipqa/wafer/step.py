"""The wafer step's settings, and its rules on one group of dies."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import chain
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import NonNegativeInt

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.identity import Geometry
from chipqa.core.section import (
    ByRow,
    Cuts,
    Positions,
    Positive,
    Positives,
    as_bytes,
    check_lengths,
    stored,
)
from chipqa.core.specs import NO_TEST, beyond
from chipqa.model.regression import Regression, sigmoid
from chipqa.wafer.hold_limits import HoldLimits
from chipqa.wafer.measures.departures import (
    FEWEST_DIES,
    IQR_PER_SIGMA,
    Departure,
    Departures,
    Measure,
    Scales,
    Sigmas,
    departures_of,
    quartiles,
    readings_of,
    unexplained,
)
from chipqa.wafer.product import TrainedOn


class Rule(IntEnum):
    """A die that breaks several is rejected by the first."""

    dpat = 0
    nnr = 1
    multivariate = 2
    gdbn = 3
    regression = 4
    inked = 5  # by a person


RULES = tuple(rule.name for rule in Rule)
SCREENS = RULES[: Rule.inked]

RULE_OF: dict[Measure, Rule] = {
    "wafer": Rule.dpat,
    "neighbours": Rule.nnr,
    "others": Rule.multivariate,
    "distance": Rule.multivariate,
    "failures": Rule.gdbn,
}

_FARTHEST = 8.0  # sigmas: the regression takes a die any farther out as this far


@stored
@dataclass(frozen=True, eq=False)
class Calibration:
    """What training set for one measure, with a value for each of its rows."""

    floors: Positives  # the least sigma
    tails: Positives  # how much longer than a bell curve's
    below: Cuts  # in sigmas; an infinite one rejects nothing
    above: Cuts

    def __post_init__(self) -> None:
        check_lengths(len(self.floors), self.tails, self.below, self.above)


@stored
@dataclass(frozen=True, eq=False)
class Screens:
    """What `screen` asked for."""

    scales: ByRow[Scales]
    rank: NonNegativeInt
    # See `unexplained`.
    basis: Annotated[Floats, as_bytes(lambda own: (own["scales"].joint.sum(), own["rank"]))]
    measures: Mapping[Measure, Calibration]
    regression: Regression | None = None  # on `features`; its guard is only a box to clip them to

    def __post_init__(self) -> None:
        tests, joint = len(self.scales.tests), int(self.scales.joint.sum())
        rows = {measure: len(own.floors) for measure, own in self.measures.items()}
        by_test = {"wafer": tests, "neighbours": tests, "others": joint}
        if rows != by_test | {"distance": 1, "failures": 2}:  # the failures are in two rings
            raise ValueError("a screen does not have one cut for each of its tests")
        features = range(sum(rows.values()) + len(by_test) + 1)  # see `features`
        if self.regression and not all(int(name) in features for name in self.regression.tests):
            raise ValueError("the wafer's regression has an unknown feature")

    @classmethod
    def uncut(cls, scales: Scales, basis: Floats, floors: Mapping[Measure, Floats]) -> Self:
        """Screens that measure, and reject nothing."""
        measures = {}
        for measure, own in floors.items():
            no_cut = np.full(len(own), np.inf)
            measures[measure] = Calibration(own, np.ones(len(own)), no_cut, no_cut)
        return cls(scales, basis.shape[1], basis, measures)

    def with_tails(self, tails: Mapping[Measure, Floats]) -> Self:
        measures = {name: replace(own, tails=tails[name]) for name, own in self.measures.items()}
        return replace(self, measures=measures)

    def with_cuts(self, cuts: Mapping[Measure, Floats]) -> Self:
        changed = {
            name: replace(self.measures[name], below=sides[:, 0], above=sides[:, 1])
            for name, sides in cuts.items()
        }
        return replace(self, measures={**self.measures, **changed})

    @cached_property
    def cuts(self) -> dict[Measure, Floats]:
        """The cuts of the measures that reject anything, as (rows, 2): sigmas below and above."""
        sides = {name: np.column_stack([m.below, m.above]) for name, m in self.measures.items()}
        return {name: own for name, own in sides.items() if np.isfinite(own).any()}

    def measure(self, dies: Departures, wanted: Container[Measure] = RULE_OF) -> Sigmas:
        return self.sigmas(departures_of(dies, unexplained(dies.joint_offsets, self.basis), wanted))

    def sigmas(self, departures: Mapping[Measure, Departure]) -> Sigmas:
        return {
            measure: each.sigmas(self.measures[measure].floors)
            for measure, each in departures.items()
        }

    def features(self, sigmas: Sigmas) -> Floats:
        """(features, dies): every measure's rows, the worst of the first three's, and of those.

        Returns are few, and each may stand out on another test.
        """
        rows = [
            np.nan_to_num(own) / self.measures[measure].tails[:, None].astype(own.dtype)
            for measure, own in sigmas.items()
        ]
        worst = [np.abs(each).max(axis=0, initial=0) for each in rows[:3]]
        features = np.vstack([*rows, *worst, np.max(worst, axis=0)])
        return features.clip(-_FARTHEST, _FARTHEST, out=features)

    def tests_behind(self, features: Floats) -> Indices:
        """For each of one die's `features`, the test that it comes from, or NO_TEST."""
        tests = [self.tests_of(measure) for measure in RULE_OF]
        rows = np.split(np.abs(features), np.cumsum(list(map(len, tests))))
        each = zip(tests[:3], rows, strict=False)
        worst = [own[far.argmax()] if len(own) else NO_TEST for own, far in each]
        tests[3] = np.array(worst[2:])  # the distance goes to the test that is least foretold
        return np.concatenate([*tests, worst, [worst[rows[-1][:3].argmax()]]])

    def tests_of(self, measure: Measure) -> Indices:
        """For each of its rows, a position in the model's tests, or NO_TEST."""
        if measure in ("distance", "failures"):
            return np.full(len(self.measures[measure].floors), NO_TEST)
        return self.scales.tests[self.scales.joint if measure == "others" else slice(None)]


@stored
@dataclass(frozen=True, eq=False)
class WaferStep:
    """The default rejects nothing, and has no limits for holds."""

    screens: Screens | None = None
    dpat: Positive | None = None  # AEC-Q001's K
    dpat_tests: Positions = field(default_factory=lambda: np.empty(0, np.intp))
    holds: HoldLimits | None = None
    geometry: Geometry = field(default_factory=Geometry)  # of the training wafers
    trained_on: TrainedOn = field(default_factory=TrainedOn)

    @property
    def tests_used(self) -> list[int]:
        """The positions in the model's tests of those that it screens, or keeps a level of."""
        levels = chain.from_iterable(self.holds.levels.values() if self.holds else ())
        screened = self.screens.scales.tests if self.screens else ()
        return [*self.dpat_tests, *screened, *(level.test for level in levels)]

    @property
    def reads_scores(self) -> bool:
        return self.screens is not None or self.dpat is not None

    @cached_property
    def needs_places(self) -> bool:
        return self.screens is not None and "neighbours" in self.screens.cuts


class Findings(NamedTuple):
    """The dies that one rule rejects."""

    rule: Rule
    measure: Measure | None  # None for plain dynamic PAT and the regression
    dies: Indices
    tests: Indices  # positions in the model's, or NO_TEST
    distances: Floats  # in sigmas, negative for a low score; the regression's probability
    cuts: Floats  # likewise; its threshold
    # Where no one test is to blame, a row for each die: the regression's features, or each joint
    # test's part of the squared distance.
    parts: Floats | None = None

    def only(self, dies: Flags) -> "Findings":
        return self._replace(
            dies=self.dies[dies],
            tests=self.tests[dies],
            distances=self.distances[dies],
            cuts=self.cuts[dies],
            parts=None if self.parts is None else self.parts[dies],
        )


def plain_limits(k: float, readings: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """AEC-Q001's median, robust sigma and limits, each (tests, 1). NaN where the IQR is 0."""
    first, median, third = quartiles(readings, FEWEST_DIES)[..., None]
    sigma = (third - first) / IQR_PER_SIGMA
    reach = np.where(sigma > 0, k * sigma, np.nan)
    return median, sigma, median - reach, median + reach


def by_plain_dpat(k: float, tests: Indices, scores: Floats, judged: Flags) -> Findings:
    readings = readings_of(scores, tests, judged)
    median, sigma, low, high = plain_limits(k, readings)
    broken = beyond(readings, low, high)
    sigmas = np.divide(readings - median, sigma, np.zeros_like(readings), where=broken)
    return _beyond_cuts(Rule.dpat, None, sigmas, np.full((len(tests), 2), k), tests)


def by_cuts(screens: Screens, sigmas: Sigmas) -> Iterator[Findings]:
    for measure, rule in RULE_OF.items():
        if (cuts := screens.cuts.get(measure)) is not None:
            yield _beyond_cuts(rule, measure, sigmas[measure], cuts, screens.tests_of(measure))


def _beyond_cuts(
    rule: Rule, measure: Measure | None, sigmas: Floats, cuts: Floats, tests: Indices
) -> Findings:
    """Each die by the row in which it is the most times beyond its cut."""
    dies = np.flatnonzero(((sigmas < -cuts[:, :1]) | (sigmas > cuts[:, 1:])).any(axis=0))
    own = np.nan_to_num(sigmas[:, dies])
    sides = np.where(own < 0, -cuts[:, :1], cuts[:, 1:])
    at = (own / sides).argmax(axis=0), np.arange(len(dies))
    return Findings(rule, measure, dies, tests[at[0]], own[at], sides[at])


def by_regression(
    regression: Regression, threshold: float, every: Floats, judged: Flags
) -> Findings:
    found = below_threshold(np.where(judged, probabilities_of(regression, every), 1), threshold)
    return found._replace(parts=every[:, found.dies].T)


def below_threshold(probabilities: Floats, threshold: float) -> Findings:
    dies = np.flatnonzero(probabilities < threshold)
    tests, cuts = np.full(len(dies), NO_TEST), np.full(len(dies), threshold)
    return Findings(Rule.regression, None, dies, tests, probabilities[dies], cuts)


def probabilities_of(regression: Regression, every: Floats) -> Floats:
    """Each die's chance of being good. The regression names its features by their positions."""
    own = every[list(map(int, regression.tests))].T
    probabilities: Floats = sigmoid(
        regression.logits(own.clip(regression.guard.low, regression.guard.high))
    )
    return probabilities
