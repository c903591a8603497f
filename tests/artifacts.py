"""Models written down by formula, so that tests know their answers without training."""

import numpy as np

from service.model.decision import Model
from service.model.features import FeatureMap, term_count
from service.model.guard import Guard
from service.store.artifact import Artifact, Profile, Sample, Training, model_sections, pack
from service.store.repository import Repository


def model_of(theta, tests=("test1", "test2"), degree=2, **settings):
    """Unscaled, and guarded by the box -2..2 and the ball of radius 2.5."""
    count = len(tests)
    features = FeatureMap(tuple(tests), degree, (0.0,) * count, (1.0,) * count)
    guard = Guard((-2.0,) * count, (2.0,) * count, (0.0,) * count, np.eye(count), 2.5)
    return Model(features, tuple(map(float, theta)), guard, **settings)


def disc_model(intercept=2.0, **settings):
    """logit = intercept - 4 test1^2 - 4 test2^2"""
    return model_of([intercept, 0, 0, -4, 0, -4], **settings)


def random_model(tests, degree, seed=0, **settings):
    theta = np.random.default_rng(seed).normal(size=term_count(tests, degree))
    return model_of(theta, [f"test{n + 1}" for n in range(tests)], degree, **settings)


def artifact_of(model):
    tests = model.features.tests
    limits = {"unit": "V", "low_limit": None, "high_limit": None}
    spread = {"min": -1.0, "max": 1.0, "mean": 0.0, "std": 0.5, "good_median": 0.0}
    return Artifact(
        **model_sections(model),
        covariance=pack(0.01 * np.eye(len(model.theta))),
        profiles=[Profile(name=test, **limits, **spread) for test in tests],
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
        sample=Sample(scores=[[0.0] * len(tests), [1.0] * len(tests)], good=[True, False]),
    )


def publish(models_dir, model, name="default", live=True):
    """Save a model, and return its version."""
    artifact, repository = artifact_of(model), Repository(models_dir, name)
    repository.save(artifact)
    if live:
        repository.promote(artifact.version)
    return artifact.version
