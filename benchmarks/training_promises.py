"""Whether training keeps its promises, on simulated processes whose truth is known.

python -m benchmarks.training_promises guarantee fewest | many | ties | search
python -m benchmarks.training_promises risk | interval | guard | corners | skill
"""

import sys
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from benchmarks.training_processes import as_chips, draw
from chipqa.model.regression import explain
from chipqa.training.inputs import find_outliers, fit_guard
from chipqa.training.options import Options
from chipqa.training.simulation import true_probability
from chipqa.training.trainer import train


def true_rates(model, fresh, truth):
    accepted = model.decide(fresh).accepted
    return np.average(accepted, weights=1 - truth), np.average(~accepted, weights=truth)


def guarantee(case):
    """How often the saved model's true escape rate is above the one promised."""
    quick = Options(degree=3, regularization=0.1)
    count, rate, options, runs, step = {
        "fewest": (140, 0.1, quick, 1_000, 0),
        "many": (1_500, 0.05, quick, 1_000, 0),
        "ties": (600, 0.1, quick, 1_000, 0.25),
        "search": (400, 0.1, Options(), 100, 0),
    }[case]
    escapes = []
    for seed in range(runs):
        chips, fresh, truth = draw("oval", seed, count, fresh=60_000)
        if step:
            chips = replace(chips, scores=(chips.scores / step).round() * step)
            fresh = (fresh / step).round() * step
        model = train(chips, replace(options, max_escape_rate=rate)).artifact.model
        escapes.append(true_rates(model, fresh, truth)[0])
    broken = np.mean(np.greater(escapes, rate))
    print(f"{case}: broken in {broken:.1%} of {runs:,}, mean escape rate {np.mean(escapes):.1%}")


def risk():
    """How often the stated 95% intervals hold the saved model's true escape rate and overkill."""
    for process, count in (("oval", 200), ("leakage", 300), ("high yield", 2_000)):
        held = []
        for seed in range(40):
            chips, fresh, truth = draw(process, seed, count, fresh=200_000)
            artifact = train(chips, Options()).artifact
            stated = artifact.evaluation.escape_rate, artifact.evaluation.overkill
            rates = true_rates(artifact.model, fresh, truth)
            held.append([e.low <= rate <= e.high for e, rate in zip(stated, rates, strict=True)])
        print(f"{process}, {count:,} chips: escape rate, overkill {np.mean(held, axis=0)}")


def interval():
    """How often a chip's 95% interval holds its true probability."""
    for process, count in (
        ("line", 200),
        ("high yield", 2_000),
        ("oval", 200),
        ("oval", 2_000),
        ("wave", 400),
        ("leakage", 400),
    ):
        held, close = [], []
        for seed in range(20):
            chips, fresh, truth = draw(process, seed, count, fresh=300)
            artifact = train(chips, Options()).artifact
            known = artifact.model.regression, artifact.covariance, artifact.typical_scores
            inside = np.isfinite(artifact.model.decide(fresh).probabilities)
            for scores, probability in zip(fresh[inside], truth[inside], strict=True):
                low, high = explain(*known, scores).interval
                held.append(low <= probability <= high)
                close.append(0.05 < probability < 0.95)
        print(
            f"{process}, {count:,} chips: {np.mean(held):.1%} of all, "
            f"{np.mean(held, where=close):.1%} of those between 0.05 and 0.95"
        )


def guard():
    """The share of fresh good chips outside a guard fitted to 1,000 chips of 70% yield."""

    def correlated(random, shape):
        return random.normal(size=(shape[0], 1)) + 0.1 * random.normal(size=shape)

    shapes = {
        "normal": lambda random, shape: random.normal(size=shape),
        "correlated at 0.99": correlated,
        "log-normal": lambda random, shape: random.lognormal(size=shape),
        "correlated log-normal": lambda random, shape: np.exp(correlated(random, shape)),
        "Student's t, 3 degrees": lambda random, shape: random.standard_t(3, shape),
        "a count, 0 in 98%": lambda random, shape: random.poisson(0.02, shape) * 1.0,
        "Cauchy": lambda random, shape: random.standard_cauchy(shape),
    }
    for name, scores_of in shapes.items():
        cells = []
        for tests in (2, 10, 50, 200):
            outside = []
            for random in map(np.random.default_rng, range(10)):
                chips = as_chips(scores_of(random, (1_000, tests)), random.random(1_000) < 0.7)
                usual = ~find_outliers(chips.scores, chips.good, np.ones(1_000, bool))[0]
                region = fit_guard(chips.scores[usual], chips.good[usual])
                outside.append(1 - region.contains(scores_of(random, (10_000, tests))).mean())
            cells.append(f"{np.mean(outside):.2%} ({max(outside):.2%})")
        print(f"| {name} |", " | ".join(cells), "|")


def corners():
    """The share of the accepted area in which a chip is almost surely bad, and its reach."""
    grid = np.random.default_rng(0).uniform(-3, 3, size=(200_000, 2))
    for count in (100, 400, 1_000):
        shares, farthest, outside = [], [], []
        for seed in range(20):
            chips, fresh, _ = draw("oval", seed, count)
            model = train(chips, Options()).artifact.model
            accepted = grid[model.decide(grid).accepted]
            shares.append(np.mean(true_probability(accepted) < 0.001))
            farthest.append(KDTree(chips.scores).query(accepted)[0].max() / chips.scores.std())
            outside.append(np.isnan(model.decide(fresh).probabilities).mean())
        print(
            f"| {count:,} | {np.mean(shares):.1%} ({max(shares):.1%}) | {np.mean(farthest):.2f} "
            f"({max(farthest):.2f}) | {np.mean(outside):.1%} ({max(outside):.1%}) |"
        )


def skill():
    """How often a model trained on noise would go live."""
    for count in (60, 300):
        outcomes = (train(draw("no signal", seed, count)[0], Options()) for seed in range(60))
        print(f"{count} chips: {sum(outcome.objection is None for outcome in outcomes)} of 60")


if __name__ == "__main__":
    checks = guarantee, risk, interval, guard, corners, skill
    with threadpool_limits(1):
        {check.__name__: check for check in checks}[sys.argv[1]](*sys.argv[2:])
