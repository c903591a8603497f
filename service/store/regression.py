"""The regression as an artifact holds it: theta, the feature map's config, and the guard."""

from typing import Any

from pydantic import Field

from service.model.features import MAX_TERMS, FeatureMap, term_count
from service.model.guard import Guard
from service.model.regression import Regression
from service.store.section import Positive, Section, pack, unpack


class FeatureMapConfig(Section):
    tests: list[str] = Field(max_length=MAX_TERMS)  # none, in a model that is only its limits
    degree: int = Field(ge=0, le=MAX_TERMS)
    centres: list[float]
    scales: list[Positive]


class GuardConfig(Section):
    low: list[float]
    high: list[float]
    centre: list[float]
    whitening: bytes
    radius: Positive


def load_regression(
    theta: list[float], features: FeatureMapConfig, guard: GuardConfig
) -> Regression:
    """Raises ValueError where the parts do not fit together."""
    tests = len(features.tests)
    if len(theta) != term_count(tests, features.degree):
        raise ValueError("theta does not fit the feature map")
    by_test = features.centres, features.scales, guard.low, guard.high, guard.centre
    if any(len(values) != tests for values in by_test):
        raise ValueError("a list does not have one value for each fitted test")
    return Regression(
        FeatureMap(
            tuple(features.tests), features.degree, tuple(features.centres), tuple(features.scales)
        ),
        tuple(theta),
        Guard(
            tuple(guard.low),
            tuple(guard.high),
            tuple(guard.centre),
            unpack(guard.whitening, tests, tests),
            guard.radius,
        ),
    )


def regression_sections(regression: Regression) -> dict[str, Any]:
    features, guard = regression.features, regression.guard
    return {
        "theta": list(regression.theta),
        "feature_map": FeatureMapConfig(
            tests=list(features.tests),
            degree=features.degree,
            centres=list(features.centres),
            scales=list(features.scales),
        ),
        "guard": GuardConfig(
            low=list(guard.low),
            high=list(guard.high),
            centre=list(guard.centre),
            whitening=pack(guard.whitening),
            radius=guard.radius,
        ),
    }
