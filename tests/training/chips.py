"""Seeded chips for the training tests."""

import numpy as np
from scipy.special import expit

from chipqa.core.chips import Chips, Reading
from chipqa.core.identity import Datalog, Identity
from chipqa.core.specs import TestSpec
from chipqa.core.verdicts import Verdicts
from chipqa.model.decision import REASONS
from chipqa.training.options import Options
from chipqa.training.summary import as_text
from chipqa.training.trainer import train
from tests.artifacts import decide_one

AUTO = {"degree": None, "regularization": None}


def chips_of(scores, good, tests=None, identity=None, **fields):
    tests = tests or [TestSpec(f"test{n + 1}") for n in range(scores.shape[1])]
    columns = {name: np.asarray(values).tolist() for name, values in (identity or {}).items()}
    if "file" in columns:
        datalogs = {name: Datalog(name) for name in columns["file"]}
        columns["datalog"] = map(datalogs.get, columns.pop("file"))
    good = np.asarray(good, dtype=bool)
    return Chips.of(
        tests,
        scores,
        label=Verdicts(good, ~good, "result", "pass"),
        identity=Identity.of(len(good), **columns),
        reading=Reading(**fields),
    )


def ring(count=300, tests=2, seed=0, level=4.0):
    """Normal scores, good near the middle of the first two tests; and the true probabilities."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(count, tests))
    truth = expit(level - 2 * (scores[:, :2] ** 2).sum(axis=1))
    return scores, random.random(count) < truth, truth


def stop_on_fail(count=500, tests=4, seed=0, limit=2.3):
    """Normal scores held to +-limit, with none after the first failure; labels; and the specs."""
    scores = np.random.default_rng(seed).normal(size=(count, tests))
    failed = np.abs(scores) > limit
    scores[np.cumsum(failed, axis=1) > failed] = np.nan
    specs = [TestSpec(f"test{n + 1}", None, -limit, limit) for n in range(tests)]
    return scores, ~failed.any(axis=1), specs


def trained(scores, good, tests=None, **options):
    """Quick: degree 2 and lambda 0.1 unless told otherwise."""
    settings = Options(**{"degree": 2, "regularization": 0.1} | options)
    return train(chips_of(scores, good, tests), settings)


def summary_of(run):
    """On one line."""
    return " ".join(as_text(run.artifact, run).split())


def why(model, *scores):
    """A chip's reason and failed test."""
    reason, _, failed = decide_one(model, [float(score) for score in scores])
    return REASONS[reason], model.tests[failed] if failed >= 0 else None
