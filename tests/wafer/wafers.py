"""Small simulated wafers, built without chipqa's own simulator."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import chipqa
from chipqa.core.chips import Chips
from chipqa.core.identity import Coded, Datalog, Geometry, Identity
from chipqa.core.specs import TestSpec
from chipqa.core.verdicts import Verdicts
from chipqa.wafer.screening import Runs, screen

# Two tests that follow each other, a log-normal one, a bowl, and one that its sites read apart.
TESTS = [TestSpec(name, None, -1e4, 1e4) for name in ("speed", "twin", "leak", "bowl", "sited")]
FIELDS = "lot", "wafer", "x", "y", "site"
UPRIGHT = Geometry("right", "down", "down")
# Neither simulated files nor the public MOSFET lots state their axes. These are an assumption.
AXES = '[wafer]\nx_grows = "right"\ny_grows = "down"\nflat = "down"\n'


def wafers(lots=("A",), count=1, radius=10, seed=0, failing=0.02, geometry=UPRIGHT):
    random, parts = np.random.default_rng(seed), []
    x, y = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    x, y = (axis[np.hypot(x, y) <= radius + 0.4] for axis in (x, y))
    site = x % 2
    for lot in lots:
        level = random.normal(size=5)
        for wafer in range(count):
            scores = random.normal(size=(len(x), 5))
            scores[:, :2] += 10 * (random.normal(size=(len(x), 1)) + level[0])
            scores[:, 2] = np.exp(0.4 * scores[:, 2] + level[2])
            scores[:, 3] += 30 * (x**2 + y**2) / radius**2
            scores[:, 4] += 12 * site
            names = [lot] * len(x), [str(wafer + 1)] * len(x)
            parts.append((scores, *names, x, y, site.astype(str)))
    scores, *columns = map(np.concatenate, zip(*parts, strict=True))
    fields = zip(FIELDS, columns, strict=True)
    identity = Identity.of(len(scores), **{name: cells.tolist() for name, cells in fields})
    datalog = Datalog("sort.csv", geometry=geometry, tests={t.name: t.bounds for t in TESTS})
    identity = identity.with_fields(datalog=Coded.repeated(datalog, len(scores)))
    chips = Chips.of(TESTS, scores, identity=identity, bins=Coded.repeated("1", len(scores)))
    return failed(chips, random.random(len(scores)) < failing, test=0)


def failed(chips, dies, name="4", test=None):
    """With these dies failed by the tester too, in this bin, and perhaps beyond a test's limit."""
    bad, scores = chips.label.bad.copy(), chips.scores.copy()
    bad[dies] = True
    bins = np.array(chips.bins.tolist(), object)
    bins[dies] = name
    if test is not None:
        scores[dies, test], scores[dies, test + 1 :] = 2e4, np.nan
    verdicts = Verdicts(~bad, bad, "result", "pass")
    return replace(chips, scores=scores, bins=Coded.of(bins), label=verdicts, tester=verdicts)


def with_fields(chips, **fields):
    """None removes a field, and a function maps it."""
    for name, change in fields.items():
        cells = (
            Coded.repeated(None, len(chips)) if change is None else chips.identity[name].map(change)
        )
        chips = replace(chips, identity=chips.identity.with_fields(**{name: cells}))
    return chips


def at(chips, x, y):
    """The first die there."""
    here = (chips.identity["x"].numbers() == x) & (chips.identity["y"].numbers() == y)
    return int(np.flatnonzero(here)[0])


@cache
def trained(radius=10, **options):
    return chipqa.train(wafers(tuple("PQRSTU"), 3, radius, seed=1), **options)


def screened(chips, model=None):
    artifact = (model or trained(screen=0.005)).artifact
    return screen(Runs.of(artifact.model, artifact.wafer_step, chips))


def judged(chips, model=None):
    (judgement,) = (model or trained(screen=0.005)).screening(chips).judgements
    return judgement


def write_datalog(path, chips):
    fields = [field for field in (*FIELDS, "chip_id") if field in chips.identity]
    lines = [",".join([*fields, *(test.name for test in TESTS), "result"])]
    for die, scores in enumerate(chips.scores.tolist()):
        cells = [*(chips.identity[field][die] for field in fields), *scores]
        cells = [*map(str, cells), "fail" if chips.bad[die] else "pass"]
        lines.append(",".join(cells).replace("nan", ""))
    Path(path).write_text("\n".join(lines) + "\n")
