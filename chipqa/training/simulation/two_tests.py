"""Simulated chips for the demo: two tests with limits, and a curved region of good chips."""

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.chips import Chips
from chipqa.core.specs import TestSpec
from chipqa.core.verdicts import Verdicts
from chipqa.model.regression import sigmoid


def true_probability(scores: Floats) -> Floats:
    """The chance that a chip is good: high inside a tilted, bent oval."""
    x, y = scores.T
    along, across = 0.8 * x - 0.6 * y + 0.05, 0.6 * x + 0.8 * y - 0.2
    probability: Floats = sigmoid(
        7 * (1 - (along / 0.85) ** 2 - ((across + 0.45 * along**2 - 0.05) / 0.6) ** 2)
    )
    return probability


def simulated_chips(count: int = 600, seed: int = 0) -> Chips:
    random = np.random.default_rng(seed)
    scores = 2.3 * random.beta(2.2, 2.2, size=(count, 2)) - 1.15
    good = (random.random(count) < true_probability(scores)) & (np.abs(scores) <= 1).all(axis=1)
    tests = [TestSpec(name, None, -1.0, 1.0) for name in ("test1", "test2")]
    chips = Chips.of(tests, scores, label=Verdicts(good, ~good, "result", "pass"))
    return chips.noting("These chips are simulated.")
