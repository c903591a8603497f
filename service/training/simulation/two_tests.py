"""Simulated chips for the demo: two tests with limits, and a curved region of good chips."""

import numpy as np

from service.model.arrays import Floats
from service.model.regression import sigmoid
from service.tables.chips import TestSpec, TrainingChips


def true_probability(scores: Floats) -> Floats:
    """The chance that a chip is good: high inside a tilted, bent oval."""
    x, y = scores.T
    along, across = 0.8 * x - 0.6 * y + 0.05, 0.6 * x + 0.8 * y - 0.2
    probability: Floats = sigmoid(
        7 * (1 - (along / 0.85) ** 2 - ((across + 0.45 * along**2 - 0.05) / 0.6) ** 2)
    )
    return probability


def simulated_chips(count: int = 600, seed: int = 0) -> TrainingChips:
    random = np.random.default_rng(seed)
    scores = 2.3 * random.beta(2.2, 2.2, size=(count, 2)) - 1.15
    return TrainingChips(
        tests=[TestSpec(name, None, -1.0, 1.0) for name in ("test1", "test2")],
        scores=scores,
        good=(random.random(count) < true_probability(scores)) & (np.abs(scores) <= 1).all(axis=1),
        label="result",
        accept="pass",
        notes=["These chips are simulated."],
    )
