"""Held-out log loss of the automatic search, beside other learners.

python -m benchmarks.training_selection public [FOLDER]
python -m benchmarks.training_selection simulated
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.training_processes import as_chips, draw
from service.training.options import Options
from service.training.screening.guard_fitting import fit_guard
from service.training.selection.choice import select

SIMULATED = [
    *((name, chips) for name in ("line", "oval", "wave", "clusters") for chips in (100, 400)),
    ("high yield", 1_500),
    *((name, 300) for name in ("no signal", "leakage", "mismatch", "window, 3 of 8 tests")),
    ("window, 3 of 30 tests", 500),
    ("line, all 30 tests", 500),
    ("line, 5 of 200 tests", 1_500),
]


def chipqa(chips, fresh, **options):
    names = [test.name for test in chips.tests]
    fit = select(names, chips.scores, chips.good, Options(**options)).fit
    return expit(fit.features.terms(fresh) @ fit.theta)


def peer(classifier, chips, fresh):
    pipeline = make_pipeline(StandardScaler(), classifier).fit(chips.scores, chips.good)
    return pipeline.predict_proba(fresh)[:, 1]


def predictions(chips, fresh):
    searched = chipqa(chips, fresh)
    inside = fit_guard(chips.scores, chips.good).contains(fresh)
    found = {"chipqa": searched, "With the guard": searched * inside}
    few = len(chips.tests) <= 4
    found["Degree 6, lambda 1"] = chipqa(chips, fresh, degree=6, regularization=1) if few else None
    process = GaussianProcessClassifier(1.0 * RBF(len(chips.tests) ** 0.5))
    found["Gaussian process"] = peer(process, chips, fresh) if len(chips.good) <= 500 else None
    found["Random forest"] = peer(RandomForestClassifier(random_state=0), chips, fresh)
    return found


def log_loss(probabilities, truth):
    if probabilities is None:
        return np.nan
    p = probabilities.clip(1e-6, 1 - 1e-6)
    return -np.mean(truth * np.log(p) + (1 - truth) * np.log1p(-p))


def table(rows, with_truth=False):
    for number, (name, splits) in enumerate(rows):
        losses = []
        for chips, fresh, truth in splits:
            found = ({"Truth": truth} if with_truth else {}) | predictions(chips, fresh)
            losses.append([log_loss(p, truth) for p in found.values()])
        if number == 0:
            print("| Data |", " | ".join(found), "|\n|" + " --- |" * (len(found) + 1))
        cells = ("" if np.isnan(loss) else f"{loss:.3f}" for loss in np.mean(losses, axis=0))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


def public(folder):
    def split(seen, unseen):
        return as_chips(seen[:, :-1], seen[:, -1] > 0), unseen[:, :-1], unseen[:, -1]

    def folds(name, splitter, **reading):
        rows = np.loadtxt(folder / name, delimiter=",", **reading)
        return name, (split(rows[a], rows[b]) for a, b in splitter.split(rows, rows[:, -1]))

    synth = (np.loadtxt(folder / name, skiprows=1) for name in ("synth.tr", "synth.te"))
    yield folds("ex2data2.txt", RepeatedStratifiedKFold(n_splits=10, n_repeats=3, random_state=0))
    yield "synth.tr to synth.te", [split(*synth)]
    yield folds("esl_mixture.txt", StratifiedKFold(5, shuffle=True, random_state=0), skiprows=1)


def simulated():
    for name, count in SIMULATED:
        yield f"{name}, {count:,} chips", (draw(name, seed, count) for seed in range(5))


if __name__ == "__main__":
    with threadpool_limits(1):
        if sys.argv[1] == "public":
            table(public(Path(sys.argv[2] if len(sys.argv) > 2 else "../shared/data")))
        else:
            table(simulated(), with_truth=True)
