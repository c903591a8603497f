"""What an artifact holds. Released formats must stay readable: see docs/models.md."""

import hashlib
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import orjson
from pydantic import Field, JsonValue, model_validator

from chipqa.core.arrays import Floats
from chipqa.core.binomial import Estimate
from chipqa.core.capability import Side
from chipqa.core.section import ByRow, Section, as_bytes
from chipqa.core.specs import TestSpec
from chipqa.model.decision import Model
from chipqa.model.guard import Guard
from chipqa.model.limits import Limits
from chipqa.model.polynomial import MAX_TERMS
from chipqa.model.regression import FeatureMap, Regression
from chipqa.model.tester import TesterRules
from chipqa.store.baseline import Baseline
from chipqa.wafer.step import WaferStep

FORMAT = 4


class Histogram(Section):
    """Counts of chips in equal bins from `low` to `high`, after one below and before one above."""

    low: float
    high: float
    good: list[int]
    bad: list[int]


class Profile(Section):
    """One known test as training saw it, outliers aside."""

    name: str
    title: str | None = None  # what an STDF file calls the test, whose name is its number
    unit: str | None
    low_limit: float | None
    high_limit: float | None
    min: float
    max: float
    mean: float
    std: float
    good_median: float
    histogram: Histogram | None = None  # None in format 1

    @property
    def spec(self) -> TestSpec:
        return TestSpec(self.name, self.unit, self.low_limit, self.high_limit, self.title)


class Rank(Section):
    """How useful one test was on the training chips."""

    test: str
    caught: int  # bad chips that broke its limit first, or that it failed without a reading
    gain: float | None  # its share of the fit's gain in log loss; None unless it is fitted
    cpk: float | None  # see `capability`. Format 2 has that of the good chips alone, and no side
    cpk_side: Side | None = None


class PartAverageLimits(Section):
    """The static limits of one test, and never beyond its spec limits."""

    test: str
    low: float
    high: float
    widened: bool  # beyond the formula, for a coarse resolution
    overkill: float  # the share of unseen good chips that break them


class PartAverageCost(Section):
    lots: int  # that have enough good chips to count
    overkill: float  # of all the tests together
    tests: list[PartAverageLimits]  # the costliest first
    too_coarse: list[str]  # the tests that have none


class CalibrationBin(Section):
    predicted: float
    observed: float
    chips: int


class Latent(Section):
    """The chips that the tester passed and that failed later. The wafer step counts here too."""

    chips: int
    stopped: int
    in_fit: int  # more of them, not counted: under a guarantee, only those held out are
    escape_rate: Estimate | None  # None when there are none
    overkill: Estimate
    dppm: Estimate | None
    auc: float | None
    stopped_by_wafer_step: int  # of those `stopped`
    stopped_by_limits: int  # what the spec limits would do alone
    overkill_by_limits: float


class Evaluation(Section):
    """Out-of-sample figures of the chip step, over all bad chips."""

    method: str
    good: int
    bad: int
    escape_rate: Estimate | None  # None when no chip was bad
    overkill: Estimate
    dppm: Estimate | None  # None when no chip was accepted, or none was bad
    reject_rate: Estimate
    log_loss: float
    baseline_log_loss: float
    auc: float | None  # None when no chip was bad
    calibration: list[CalibrationBin]
    latent: Latent | None = None  # None without later verdicts
    unexplained: int | None = None  # bad chips, latent ones aside, that no known test accounts for
    stopped_by_gaps: int | None = None  # those of them that were rejected only for a missing score
    # Good chips with no score at all, which are in no figure above; and those that it rejects.
    unmeasured: int = 0
    unmeasured_lost: int = 0

    def on_the_line(self, overkill: Estimate) -> Estimate:
        """An overkill of the chips that have scores, with the good ones lost for having none."""
        if not self.unmeasured_lost:
            return overkill
        lost, every = self.unmeasured_lost, self.good + self.unmeasured
        return Estimate(**{end: (share * self.good + lost) / every for end, share in overkill})


class Source(Section):
    name: str
    sha256: str


class Training(Section):
    sources: list[Source]
    options: dict[str, JsonValue]
    label: str
    accept: str
    label_position: int | None = None  # in a file with no header, from 0
    layout: dict[str, JsonValue] | None = None  # what the user stated of the files' layout
    found_layout: dict[str, JsonValue] | None = None  # the rest of it. None before format 4
    chips: int
    good: int
    regularization: float  # lambda
    cost: float
    accuracy: float
    notes: list[str]


class Sample(Section):
    """Some of the training chips, for pictures: their scores on the required tests."""

    scores: list[list[float | None]]
    good: list[bool]


class Artifact(Section):
    format: Literal[4] = 4
    theta: list[float] = Field(max_length=MAX_TERMS)
    feature_map: FeatureMap
    threshold: float = Field(gt=0, le=1)
    retest_band: float = Field(ge=0, lt=1)
    limits: ByRow[Limits]
    tester: TesterRules
    guard: Guard
    # Of theta, by the Laplace approximation.
    covariance: Annotated[Floats, as_bytes(lambda own: (len(own["theta"]), len(own["theta"])))]
    profiles: list[Profile]
    ranking: list[Rank] = []  # noqa: RUF012 (pydantic copies it)
    part_average: PartAverageCost | None = None
    evaluation: Evaluation | None  # None when there are too few chips to hold any out
    baseline: Baseline | None = None  # None in format 1
    wafer: WaferStep | None = None  # None in formats 1 and 2
    training: Training
    sample: Sample
    migrated_from: str | None = None  # the version that an earlier format gave it, which it keeps

    @classmethod
    def of(cls, model: Model, **fields: Any) -> Self:
        """The artifact of this model, checked and rounded as it will be when it is loaded."""
        unchecked = cls.model_construct(
            theta=list(model.regression.theta),
            feature_map=model.regression.features,
            guard=model.regression.guard,
            limits=model.limits,
            tester=model.tester,
            threshold=model.threshold,
            retest_band=model.retest_band,
            **fields,
        )
        return cls.model_validate(unchecked.model_dump())

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        tests, fitted = self.model.tests, self.feature_map.tests
        if tuple(p.name for p in self.profiles) != tests or len(set(tests)) < len(tests):
            raise ValueError("the tests are not named once each")
        if len(set(fitted).intersection(self.model.required)) < len(fitted):
            raise ValueError("a fitted test is not required, or is named twice")
        if any(len(chip) != len(self.model.required) for chip in self.sample.scores):
            raise ValueError("the sample does not have one score for each required test")
        if self.baseline and len(self.baseline.tests) != len(tests):
            raise ValueError("the baseline does not have one entry for each test")
        if max(self.wafer_step.tests_used, default=0) >= len(tests):
            raise ValueError("a screened test is not among the model's")
        return self

    @cached_property
    def version(self) -> str:
        return self.migrated_from or version_of(self.model_dump())

    @cached_property
    def model(self) -> Model:
        regression = Regression(tuple(self.theta), self.feature_map, self.guard)
        return Model(self.limits, regression, self.threshold, self.retest_band, self.tester)

    @property
    def only_agrees(self) -> bool:
        """Whether it is only limits, which gave the very verdicts that it was checked against."""
        if self.model.fitted or self.evaluation is None or self.evaluation.latent:
            return False
        return self.evaluation.escape_rate is not None and not self.evaluation.escape_rate.value

    @cached_property
    def promised(self) -> Evaluation | None:
        """The `evaluation` to show. That limits agree with the tester says nothing of escapes."""
        if self.evaluation and self.only_agrees:
            return self.evaluation.model_copy(update={"escape_rate": None, "dppm": None})
        return self.evaluation

    @cached_property
    def wafer_step(self) -> WaferStep:
        return self.wafer or WaferStep()

    @cached_property
    def tests(self) -> list[TestSpec]:
        return [profile.spec for profile in self.profiles]

    @cached_property
    def sample_scores(self) -> Floats:
        """The sample on all known tests, with NaN for those that are not required."""
        scores = np.full((len(self.sample.good), len(self.tests)), np.nan)
        scores[:, self.model.limits.required] = np.array(self.sample.scores, np.float64)
        return scores

    @cached_property
    def typical_scores(self) -> Floats:
        """A real good chip near the medians, which together may be a chip unlike any seen."""
        scores, decisions = self.sample_scores, self.model.decide(self.sample_scores)
        medians, spreads = np.transpose([(p.good_median, p.std or 1.0) for p in self.profiles])
        with np.errstate(over="ignore"):
            offsets = np.abs(scores - medians) / spreads
        distances = np.nansum(offsets[:, self.model.fitted or slice(None)], axis=1)
        is_bad, unscored = np.logical_not(self.sample.good), np.isnan(decisions.probabilities)
        typical: Floats = scores[np.lexsort((distances, ~decisions.accepted, unscored, is_bad))[0]]
        return typical


def version_of(content: dict[str, Any]) -> str:
    """A hash of all but the training files' names, bytes, form and notes: those make no model."""
    of_files = "sources", "found_layout", "notes"
    training = {k: v for k, v in content["training"].items() if k not in of_files}
    text = orjson.dumps(content | {"training": training}, default=_digest)
    return hashlib.sha256(text).hexdigest()[:12]


def _digest(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()
