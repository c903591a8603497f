"""What an artifact holds. Released formats must stay readable: see docs/artifact.md."""

import hashlib
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from service.model.arrays import Floats
from service.model.decision import Model
from service.model.features import MAX_TERMS, FeatureMap, term_count
from service.model.guard import Guard

FORMAT = 1

Positive = Annotated[float, Field(gt=0)]


def pack(matrix: Floats) -> bytes:
    """Large matrices are stored as bytes, since checking a pickle takes time for each number."""
    return matrix.astype("<f8").tobytes()


def _unpack(packed: bytes, size: int) -> Floats:
    return np.frombuffer(packed, "<f8").astype(np.float64).reshape(size, size)


class _Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


class FeatureMapConfig(_Section):
    tests: list[str] = Field(min_length=1, max_length=MAX_TERMS)
    degree: int = Field(ge=1, le=MAX_TERMS)
    centres: list[float]
    scales: list[Positive]


class GuardConfig(_Section):
    low: list[float]
    high: list[float]
    centre: list[float]
    whitening: bytes
    radius: Positive


class Profile(_Section):
    """One test as training saw it, wild chips aside."""

    name: str
    unit: str | None
    low_limit: float | None
    high_limit: float | None
    min: float
    max: float
    mean: float
    std: float
    good_median: float


class Estimate(_Section):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class CalibrationBin(_Section):
    predicted: float
    observed: float
    chips: int


class Evaluation(_Section):
    """Out-of-sample figures, through the whole decision path."""

    method: str
    good: int
    bad: int
    escape_rate: Estimate
    overkill: Estimate
    dppm: Estimate | None  # None when no chip was accepted
    reject_rate: Estimate
    log_loss: float
    baseline_log_loss: float
    auc: float
    calibration: list[CalibrationBin]


class Source(_Section):
    name: str
    sha256: str


class Training(_Section):
    sources: list[Source]
    options: dict[str, JsonValue]
    label: str
    accept: str
    chips: int
    good: int
    regularization: float  # lambda
    cost: float
    accuracy: float
    notes: list[str]


class Sample(_Section):
    """Some of the training chips, for pictures."""

    scores: list[list[float]]
    good: list[bool]


class Artifact(_Section):
    format: Literal[1] = 1
    theta: list[float] = Field(max_length=MAX_TERMS)
    feature_map: FeatureMapConfig
    threshold: float = Field(gt=0, le=1)
    retest_band: float = Field(ge=0, lt=1)
    guard: GuardConfig
    covariance: bytes  # of theta, by the Laplace approximation
    profiles: list[Profile]
    evaluation: Evaluation | None  # None when there are too few chips to hold any out
    training: Training
    sample: Sample

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        features, guard = self.feature_map, self.guard
        tests = len(features.tests)
        if len(self.theta) != term_count(tests, features.degree):
            raise ValueError("theta does not fit the feature map")
        if [p.name for p in self.profiles] != features.tests or len(set(features.tests)) < tests:
            raise ValueError("the tests are not named once each")
        by_test = features.centres, features.scales, guard.low, guard.high, guard.centre
        if any(len(values) != tests for values in (*by_test, *self.sample.scores)):
            raise ValueError("a list does not have one value for each test")
        for matrix in (self.model.guard.whitening, self.theta_covariance):
            if not np.isfinite(matrix).all():
                raise ValueError("a matrix is not finite")
        return self

    @cached_property
    def version(self) -> str:
        """A hash of all but the training files' names, bytes and notes: those make no model."""
        content = self.model_dump(exclude={"training": {"sources", "notes"}})
        return hashlib.sha256(orjson.dumps(content, default=_digest)).hexdigest()[:12]

    @cached_property
    def model(self) -> Model:
        features, guard = self.feature_map, self.guard
        return Model(
            FeatureMap(
                tuple(features.tests),
                features.degree,
                tuple(features.centres),
                tuple(features.scales),
            ),
            tuple(self.theta),
            Guard(
                tuple(guard.low),
                tuple(guard.high),
                tuple(guard.centre),
                _unpack(guard.whitening, len(features.tests)),
                guard.radius,
            ),
            self.threshold,
            self.retest_band,
        )

    @cached_property
    def theta_covariance(self) -> Floats:
        return _unpack(self.covariance, len(self.theta))

    @cached_property
    def typical_scores(self) -> Floats:
        return np.array([profile.good_median for profile in self.profiles])


def model_sections(model: Model) -> dict[str, Any]:
    """The fields of an `Artifact` whose `.model` is this one."""
    features, guard = model.features, model.guard
    return {
        "theta": list(model.theta),
        "feature_map": FeatureMapConfig(
            tests=list(features.tests),
            degree=features.degree,
            centres=list(features.centres),
            scales=list(features.scales),
        ),
        "threshold": model.threshold,
        "retest_band": model.retest_band,
        "guard": GuardConfig(
            low=list(guard.low),
            high=list(guard.high),
            centre=list(guard.centre),
            whitening=pack(guard.whitening),
            radius=guard.radius,
        ),
    }


def _digest(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()
