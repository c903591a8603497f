"""Simulated production processes whose true probability of a good chip is known."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from chipqa.core.chips import Chips
from chipqa.core.specs import TestSpec
from chipqa.core.verdicts import Verdicts
from chipqa.training.simulation import simulated_chips, true_probability


def normal(tests, logit):
    def draw(random, count):
        scores = random.normal(size=(count, tests))
        return scores, expit(logit(scores))

    return draw


def oval(random, count):
    scores = simulated_chips(count, random.integers(2**32)).scores
    return scores, true_probability(scores)


def wave(random, count):
    scores = random.uniform(-1, 1, size=(count, 2))
    return scores, expit(5 * (scores[:, 1] - 0.6 * np.sin(4 * scores[:, 0])))


def clusters(random, count):
    centres = random.normal(size=(16, 2)) + np.repeat(np.eye(2), 8, axis=0)
    scores = centres[random.integers(16, size=count)] + 0.45 * random.normal(size=(count, 2))
    density = np.exp(-cdist(scores, centres, "sqeuclidean") / (2 * 0.45**2))
    return scores, density[:, :8].sum(axis=1) / density.sum(axis=1)


def leakage(random, count):
    level, leak, noise = random.normal(size=(3, count))
    scores = np.column_stack([1.2 + 0.01 * level, 1e-9 * np.exp(leak), noise])
    return scores, expit(4 - 1.5 * level**2 - 2 * leak)


def mismatch(random, count):
    scores = random.normal(size=(count, 1)) + 0.2 * random.normal(size=(count, 4))
    return scores, expit(4 - 30 * (scores[:, 0] - scores[:, 1]) ** 2)


def off_the_line(random, count):
    """Of 200 skewed tests, half move together; only the distance between two others matters."""
    levels, apart = random.normal(size=(count, 200)), random.normal(size=count)
    levels[:, 100:] = 0.6 * levels[:, 100:] + random.normal(size=(count, 1))
    levels[:, 1] = levels[:, 0] + 0.05 * apart
    return np.exp(0.7 * levels), expit(8 - apart**2)


def window(scores):
    return 5 * (1.7 - np.abs(scores[:, :3]).max(axis=1))


PROCESSES = {
    "line": normal(2, lambda x: 1 + 2 * x[:, 0] - x[:, 1]),
    "oval": oval,
    "wave": wave,
    "clusters": clusters,
    "high yield": normal(2, lambda x: 10 - 1.1 * (x**2).sum(axis=1)),
    "no signal": normal(2, lambda x: np.ones(len(x))),
    "leakage": leakage,
    "mismatch": mismatch,
    "window, 3 of 8 tests": normal(8, window),
    "window, 3 of 30 tests": normal(30, window),
    "off a correlation, 2 of 200 tests": off_the_line,
    "product, 2 of 100 tests": normal(100, lambda x: 3 + 2 * x[:, 0] * x[:, 1]),
    "squares, 5 of 1,000 tests": normal(1_000, lambda x: 9 - (x[:, :5] ** 2).sum(axis=1)),
    "line, all 30 tests": normal(30, lambda x: 1 + 0.5 * x.sum(axis=1)),
    "line, 5 of 200 tests": normal(200, lambda x: 1 + 1.2 * x[:, :5].sum(axis=1)),
}


def as_chips(scores, good):
    tests = [TestSpec(f"test{n + 1}") for n in range(scores.shape[1])]
    return Chips.of(tests, scores, label=Verdicts(good, ~good, "result", "pass"))


def draw(process, seed, count, fresh=4_000):
    """Labelled training chips, then fresh scores with their true probabilities."""
    random = np.random.default_rng([seed, count, 2026])
    scores, truth = PROCESSES[process](random, count + fresh)
    chips = as_chips(scores[:count], random.random(count) < truth[:count])
    return chips, scores[count:], truth[count:]
