"""The regression as an artifact holds it: theta, the feature map's config, and the guard."""

from itertools import pairwise
from typing import Any

from pydantic import Field, NonNegativeInt

from service.model.features import MAX_TERMS, FeatureMap
from service.model.polynomial import Polynomial
from service.model.regression import Regression
from service.model.splines import Spline, SplineMap
from service.store.guard import GuardConfig, check_one_each, guard_config, load_guard
from service.store.section import Positive, Section, pack, unpack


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
