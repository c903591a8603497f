"""The chip step as an artifact holds it: limits, tester's rules, guard and regression."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from chipqa.core.section import Positive, Section, pack, unpack
from chipqa.core.verdicts import KnownBins
from chipqa.model.guard import Guard
from chipqa.model.limits import Limits
from chipqa.model.polynomial import Polynomial
from chipqa.model.regression import MAX_TERMS, FeatureMap, Regression
from chipqa.model.splines import Spline, SplineMap
from chipqa.model.support import Gap, Support
from chipqa.model.tester import TesterRules, Unmeasured


class LimitConfig(Section):
    """None is an open side."""

    test: str
    required: bool = True
    low: float | None = None
    high: float | None = None
    range_low: float | None = None
    range_high: float | None = None
    good_over_range: list[float] = []  # noqa: RUF012 (pydantic copies it)


def load_limits(entries: Sequence[LimitConfig]) -> Limits:
    rows = [(each.low, each.high, each.range_low, each.range_high) for each in entries]
    bounds = np.array(rows, np.float64)
    bounds = np.where(np.isnan(bounds), [-np.inf, np.inf] * 2, bounds)
    low, high, range_low, range_high = bounds.T.copy()
    return Limits(
        tuple(each.test for each in entries),
        np.array([each.required for each in entries]),
        low,
        high,
        range_low,
        range_high,
        {at: each.good_over_range for at, each in enumerate(entries) if each.good_over_range},
    )


def limit_sections(limits: Limits) -> list[LimitConfig]:
    return [
        LimitConfig(
            test=test,
            required=bool(limits.required[at]),
            low=_finite(limits.low[at]),
            high=_finite(limits.high[at]),
            range_low=_finite(limits.range_low[at]),
            range_high=_finite(limits.range_high[at]),
            good_over_range=list(limits.good_over_range.get(at, ())),
        )
        for at, test in enumerate(limits.tests)
    ]


def _finite(bound: float) -> float | None:
    return float(bound) if np.isfinite(bound) else None


class BinsConfig(Section):
    column: str
    good: list[str]
    failing: list[str] | None


class SettledLimit(Section):
    test: str
    side: Literal["low", "high"]


class TesterConfig(Section):
    bins: BinsConfig | None
    unmeasured: Unmeasured
    settled: list[SettledLimit] | None


def load_tester(config: TesterConfig) -> TesterRules:
    bins, settled = None, None
    if stored := config.bins:
        failing = None if stored.failing is None else frozenset(stored.failing)
        bins = KnownBins(stored.column, frozenset(stored.good), failing)
    if config.settled is not None:
        settled = frozenset((limit.test, limit.side) for limit in config.settled)
    return TesterRules(bins, config.unmeasured, settled)


def tester_config(rules: TesterRules) -> TesterConfig:
    bins, settled = None, None
    if known := rules.bins:
        failing = None if known.failing is None else sorted(known.failing)
        bins = BinsConfig(column=known.column, good=sorted(known.good), failing=failing)
    if rules.settled is not None:
        pairs = ({"test": test, "side": side} for test, side in sorted(rules.settled))
        settled = list(map(SettledLimit.model_validate, pairs))
    return TesterConfig(bins=bins, unmeasured=rules.unmeasured, settled=settled)


class SupportConfig(Section):
    middle: list[float]
    widths: list[Positive]
    anchors: bytes = Field(min_length=1)
    radius: Positive


class GapConfig(Section):
    tests: list[NonNegativeInt] = Field(min_length=1)  # positions among the fitted tests
    weights: list[float]
    low: float
    high: float


class GuardConfig(Section):
    low: list[float]
    high: list[float]
    centre: list[float]
    whitening: bytes
    radius: Positive
    neighbourhood: SupportConfig | None = None  # the guard's support; None in format 1
    gaps: list[GapConfig] = []  # noqa: RUF012 (pydantic copies it)


def load_guard(config: GuardConfig, tests: int) -> Guard:
    """Raises ValueError where the parts do not fit together."""
    check_one_each(tests, config.low, config.high, config.centre)
    return Guard(
        tuple(config.low),
        tuple(config.high),
        tuple(config.centre),
        unpack(config.whitening, tests, tests),
        config.radius,
        _load_support(config.neighbourhood, tests) if config.neighbourhood else None,
        tuple(_load_gap(gap, tests) for gap in config.gaps),
    )


def guard_config(guard: Guard) -> GuardConfig:
    return GuardConfig(
        low=list(guard.low),
        high=list(guard.high),
        centre=list(guard.centre),
        whitening=pack(guard.whitening),
        radius=guard.radius,
        neighbourhood=_support_config(guard.support) if guard.support else None,
        gaps=[_gap_config(gap) for gap in guard.gaps],
    )


def check_one_each(tests: int, *lists: list[float]) -> None:
    if any(len(values) != tests for values in lists):
        raise ValueError("a list does not have one value for each fitted test")


def _load_support(config: SupportConfig, tests: int) -> Support:
    check_one_each(tests, config.middle, config.widths)
    anchors = unpack(config.anchors, -1, tests)
    return Support(np.array(config.middle), np.array(config.widths), anchors, config.radius)


def _support_config(near: Support) -> SupportConfig:
    return SupportConfig(
        middle=near.middle.tolist(),
        widths=near.widths.tolist(),
        anchors=pack(near.anchors),
        radius=near.radius,
    )


def _load_gap(config: GapConfig, tests: int) -> Gap:
    if max(config.tests) >= tests:
        raise ValueError("a gap is not in the fitted tests")
    return Gap(tuple(zip(config.tests, config.weights, strict=True)), config.low, config.high)


def _gap_config(gap: Gap) -> GapConfig:
    tests, weights = zip(*gap.weights, strict=True)
    return GapConfig(tests=list(tests), weights=list(weights), low=gap.low, high=gap.high)


class PolynomialConfig(Section):
    tests: list[str] = Field(max_length=MAX_TERMS)  # none, in a model that is only its limits
    degree: int = Field(ge=0, le=MAX_TERMS)
    centres: list[float]
    scales: list[Positive]


class SplineConfig(Section):
    """One input: a fitted test, or else a weighted sum of earlier inputs' levels."""

    test: NonNegativeInt | None
    inputs: list[NonNegativeInt]
    weights: list[float]
    knots: list[float] = Field(min_length=1)
    levels: list[float]
    length: Positive


class SplineMapConfig(Section):
    tests: list[str] = Field(min_length=1, max_length=MAX_TERMS)
    degree: None = None
    splines: list[SplineConfig] = Field(min_length=1)
    centres: bytes


FeatureMapConfig = PolynomialConfig | SplineMapConfig


def load_regression(theta: list[float], config: FeatureMapConfig, guard: GuardConfig) -> Regression:
    """Raises ValueError where the parts do not fit together."""
    features = _load_features(config)
    if len(theta) != features.size:
        raise ValueError("theta does not fit the feature map")
    return Regression(features, tuple(theta), load_guard(guard, len(features.tests)))


def regression_sections(regression: Regression) -> dict[str, Any]:
    return {
        "theta": list(regression.theta),
        "feature_map": _features_config(regression.features),
        "guard": guard_config(regression.guard),
    }


def _load_features(config: FeatureMapConfig) -> FeatureMap:
    tests = tuple(config.tests)
    if isinstance(config, PolynomialConfig):
        check_one_each(len(tests), config.centres, config.scales)
        return Polynomial(tests, config.degree, tuple(config.centres), tuple(config.scales))
    splines = tuple(_load_spline(each, at, len(tests)) for at, each in enumerate(config.splines))
    lengths = tuple(each.length for each in config.splines)
    return SplineMap(tests, splines, lengths, unpack(config.centres, -1, len(splines)))


def _load_spline(config: SplineConfig, position: int, tests: int) -> Spline:
    has_source = bool(config.inputs) if config.test is None else config.test < tests
    if not has_source or any(earlier >= position for earlier in config.inputs):
        raise ValueError("a spline is neither of a fitted test nor of earlier inputs")
    if len(config.levels) != len(config.knots) or any(a >= b for a, b in pairwise(config.knots)):
        raise ValueError("a spline's knots do not rise, each with its level")
    weights = tuple(zip(config.inputs, config.weights, strict=True))
    return Spline(config.test, weights, tuple(config.knots), tuple(config.levels))


def _features_config(features: FeatureMap) -> FeatureMapConfig:
    if isinstance(features, Polynomial):
        return PolynomialConfig(
            tests=list(features.tests),
            degree=features.degree,
            centres=list(features.centres),
            scales=list(features.scales),
        )
    splines = [
        SplineConfig(
            test=spline.test,
            inputs=[earlier for earlier, _ in spline.weights],
            weights=[weight for _, weight in spline.weights],
            knots=list(spline.knots),
            levels=list(spline.levels),
            length=length,
        )
        for spline, length in zip(features.splines, features.lengths, strict=True)
    ]
    return SplineMapConfig(
        tests=list(features.tests), splines=splines, centres=pack(features.centres)
    )
