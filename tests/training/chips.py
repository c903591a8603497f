"""Seeded chips for the training tests."""

import numpy as np
from scipy.special import expit

from service.tables.chips import TestSpec, TrainingChips
from service.training.options import Options
from service.training.trainer import train


def chips_of(scores, good, tests=None):
    tests = tests or [TestSpec(f"test{n + 1}") for n in range(scores.shape[1])]
    return TrainingChips(tests, scores, np.asarray(good, dtype=bool), "result", "pass")


def ring(count=300, tests=2, seed=0, level=4.0):
    """Normal scores, good near the middle of the first two tests; and the true probabilities."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(count, tests))
    truth = expit(level - 2 * (scores[:, :2] ** 2).sum(axis=1))
    return scores, random.random(count) < truth, truth


def trained(scores, good, tests=None, **options):
    """Quick: degree 2 and lambda 0.1 unless told otherwise."""
    settings = Options(**{"degree": 2, "regularization": 0.1} | options)
    return train(chips_of(scores, good, tests), settings)
