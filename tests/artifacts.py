"""Models written down by formula, so that tests know their answers without training."""

import numpy as np

from chipqa.core.specs import TestSpec
from chipqa.model.decision import Model
from chipqa.model.guard import Guard
from chipqa.model.limits import Limits
from chipqa.model.polynomial import Polynomial, term_count
from chipqa.model.regression import Regression
from chipqa.store.artifact import Artifact, Profile, Sample, Training
from chipqa.store.repository import Repository


def model_of(theta, tests=("test1", "test2"), degree=2, limits=None, **settings):
    """Unscaled, and guarded by the box -2..2 and the ball of radius 2.5."""
    count = len(tests)
    features = Polynomial(tuple(tests), degree, (0.0,) * count, (1.0,) * count)
    guard = Guard((-2.0,) * count, (2.0,) * count, (0.0,) * count, np.eye(count), 2.5)
    return Model(
        limits or Limits.of([TestSpec(name) for name in tests]),
        Regression(tuple(map(float, theta)), features, guard),
        **settings,
    )


def disc_model(intercept=2.0, **settings):
    """logit = intercept - 4 test1^2 - 4 test2^2"""
    return model_of([intercept, 0, 0, -4, 0, -4], **settings)


def limited_model(**settings):
    """`disc_model` between two other tests: `idd`, required, and `leak`, which some chips skip.

    idd is held to 0.1..0.9, test1 to at most 1.5, and leak to at most 10, with a range from -5.
    """
    inf = np.inf
    limits = Limits(
        tests=("idd", "test1", "test2", "leak"),
        required=np.array([True, True, True, False]),
        low=np.array([0.1, -inf, -inf, -inf]),
        high=np.array([0.9, 1.5, inf, 10.0]),
        range_low=np.array([-inf, -inf, -inf, -5.0]),
        range_high=np.full(4, inf),
        good_over_range=((),) * 4,
    )
    return disc_model(limits=limits, **settings)


def random_model(tests, degree, seed=0, **settings):
    theta = np.random.default_rng(seed).normal(size=term_count(tests, degree))
    return model_of(theta, [f"test{n + 1}" for n in range(tests)], degree, **settings)


def side(limit):
    return limit if np.isfinite(limit) else None


def artifact_of(model):
    middle = np.clip(0.0, model.limits.low, model.limits.high)[model.limits.required].tolist()
    spread = {"min": -1.0, "max": 1.0, "mean": 0.0, "std": 0.5, "good_median": 0.0}
    return Artifact.of(
        model,
        covariance=0.01 * np.eye(len(model.regression.theta)),
        profiles=[
            Profile(name=test, unit="V", low_limit=side(low), high_limit=side(high), **spread)
            for test, (low, high) in model.limits.bounds.items()
        ],
        evaluation=None,
        training=Training(
            sources=[],
            options={},
            label="result",
            accept="pass",
            chips=2,
            good=1,
            regularization=1.0,
            cost=0.5,
            accuracy=1.0,
            notes=[],
        ),
        sample=Sample(scores=[middle, [1.0] * len(middle)], good=[True, False]),
    )


def publish(models_dir, model, name="default", live=True):
    """Save a model, and return its version."""
    artifact, repository = artifact_of(model), Repository(models_dir, name)
    repository.save(artifact)
    if live:
        repository.promote(artifact.version)
    return artifact.version


def decide_one(model, scores):
    """A chip's reason, probability and failed test, when it is decided alone."""
    return model.decide(np.array([scores], float)).of_chip(0)
