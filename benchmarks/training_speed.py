"""Training time against scikit-learn and glum, and how time and memory grow.

python -m benchmarks.training_speed peers [PROCESS]
python -m benchmarks.training_speed growth
python -m benchmarks.training_speed wide
python -m benchmarks.training_speed screen
"""

import resource
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.training_processes import PROCESSES, as_chips, draw
from chipqa.training.options import Options
from chipqa.training.selection import select
from chipqa.training.trainer import train

FIXED = Options(degree=6, regularization=1.0)


def many_chips(process, count):
    """Drawn in parts, so that drawing them does not set the peak memory."""
    random, scores, good = np.random.default_rng(0), np.empty((count, 2)), np.empty(count, bool)
    for start in range(0, count, 100_000):
        part = slice(start, start + 100_000)
        scores[part], truth = PROCESSES[process](random, 100_000)
        good[part] = random.random(100_000) < truth
    return as_chips(scores, good)


def best_time(work, repeats=3):
    times = []
    for _ in range(repeats):
        started = perf_counter()
        result = work()
        times.append(perf_counter() - started)
    return min(times), result


def ours(chips, options):
    with threadpool_limits(1):  # as in `train`; the peers may use every core
        return select(["test1", "test2"], chips.scores, chips.good, options).fit.theta


def peers(process="oval"):
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import PolynomialFeatures

    chips = many_chips(process, 1_000_000)
    scores, good = chips.scores, chips.good

    def terms():
        scaled = (scores - scores.mean(axis=0)) / (2 * scores.std(axis=0))
        return PolynomialFeatures(6, include_bias=False, order="F").fit_transform(scaled)

    def cost(theta):
        logits = theta[0] + terms() @ theta[1:]
        losses = np.logaddexp(0, np.where(good, -logits, logits))
        return (losses.sum() + theta[1:] @ theta[1:] / 2) / len(good)

    def theirs(learner):
        learner.fit(terms(), good * 1.0)
        return np.append(learner.intercept_, learner.coef_)

    least = cost(ours(chips, FIXED))
    runs = {
        "chipqa": partial(ours, chips, FIXED),
        "chipqa, the whole search": partial(ours, chips, Options()),
    }
    learners = {
        "scikit-learn": lambda tol: LogisticRegression(solver="newton-cholesky", tol=tol),
        "glum": lambda tol: GeneralizedLinearRegressor(
            family="binomial", alpha=1 / len(good), l1_ratio=0, gradient_tol=tol
        ),
    }
    for name, learner in learners.items():
        # Each peer gets the loosest tolerance at which it reaches the same cost.
        for tol in 10.0 ** -np.arange(3, 13):
            if (excess := cost(theirs(learner(tol))) - least) < 1e-10:
                break
        runs[f"{name}, tol {tol:g}, cost {excess:+.1e}"] = partial(theirs, learner(tol))
    # In turns, so that all meet the same noise.
    times = np.array([[best_time(run, 1)[0] for run in runs.values()] for _ in range(5)])
    best, median = times.min(axis=0), np.median(times, axis=0)
    for name, b, m in zip(runs, best, median, strict=True):
        print(
            f"{name}: best {b:.2f} s, {b / best[0]:.1f} x; median {m:.2f} s, {m / median[0]:.1f} x"
        )


def size(count):
    chips = many_chips("oval", int(count))
    times = (
        best_time(lambda: ours(chips, FIXED))[0],
        best_time(lambda: train(chips, FIXED), 2)[0],
        best_time(lambda: train(chips, Options()), 1)[0],
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{int(count):,}: fit %.2f s, all %.2f s, all with search %.2f s" % times, f"{peak:.2f} GB"
    )


def growth():
    for count in ("1000000", "10000000"):  # each in its own process, for its own peak memory
        subprocess.run([sys.executable, "-m", __spec__.name, "size", count], check=True)


def wide():
    for process, count in (
        ("oval", 600),
        ("window, 3 of 30 tests", 500),
        ("line, 5 of 200 tests", 1_500),
        ("window, 3 of 8 tests", 5_000),
        ("window, 3 of 30 tests", 50_000),
    ):
        chips = draw(process, 0, count)[0]
        seconds, _ = best_time(lambda: train(chips, Options()), 1)  # noqa: B023
        print(f"| {len(chips.tests)} | {count:,} | {seconds:.1f} |", flush=True)


def screen():
    """The whole command on a million dies of 200 tests: 1.6 GB of scores, in 100 Parquet files."""
    random, (x, y) = np.random.default_rng(0), np.divmod(np.arange(10_000), 100)
    loadings, names = random.normal(0, 0.3, (5, 200)), [f"t{n}" for n in range(200)]
    with TemporaryDirectory() as folder:
        Path(folder, "in").mkdir()
        for wafer in range(100):
            scores = random.normal(size=(len(x), 5)) @ loadings + random.normal(size=(len(x), 200))
            failed = np.flatnonzero(random.random(len(x)) < 0.04)
            scores[failed, random.integers(200, size=len(failed))] = 30
            dies = {"lot": f"L{wafer // 10}", "wafer": wafer % 10 + 1, "x": x, "y": y}
            dies["result"] = np.where(scores.max(axis=1) < 20, "pass", "fail")
            frame = pd.DataFrame(dies | dict(zip(names, scores.T.round(4), strict=True)))
            frame.to_parquet(Path(folder, "in", f"{wafer}.parquet"))
        limits = "".join(f"{name},-20,20\n" for name in names)
        Path(folder, "limits.csv").write_text(f"test,low,high\n{limits}")
        command = [Path(sys.executable).with_name("chipqa"), "train", "in", "--screen=0.005"]
        run = partial(subprocess.check_output, [*command, "--limits=limits.csv"], cwd=folder)
        seconds, _ = best_time(run, 1)
    print(f"{seconds:.0f} s, {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (peers, growth, size, wide, screen)}
    parts[sys.argv[1]](*sys.argv[2:])
