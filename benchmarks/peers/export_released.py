"""Publishes each NAME.model.json here as an artifact of 0.2.0. Run with its source on the path."""

import json
from pathlib import Path

import numpy as np
from service.model.decision import Model
from service.model.guard import Guard
from service.model.limits import Limits
from service.model.neighbourhood import Gap, Neighbourhood
from service.model.polynomial import Polynomial
from service.model.regression import Regression

from tests.artifacts import publish


def arrays(part, *names):
    return [np.array(part[name], float) for name in names]


def guard_of(guard):
    support = guard["support"]
    return Guard(
        *(tuple(guard[name]) for name in ("low", "high", "centre")),
        np.array(guard["whitening"]),
        guard["radius"],
        Neighbourhood(*arrays(support, "middle", "widths", "anchors"), support["radius"]),
        tuple(Gap(**gap) for gap in guard["gaps"]),
    )


for file in Path().glob("*.model.json"):
    numbers = json.loads(file.read_text())
    limits, regression = numbers["limits"], numbers["regression"]
    bounds = arrays(limits, "low", "high", "range_low", "range_high")
    features = Polynomial(**regression["features"])
    model = Model(
        Limits(tuple(limits["tests"]), np.array(limits["required"]), *bounds),
        Regression(features, tuple(regression["theta"]), guard_of(regression["guard"])),
    )
    publish(Path("released_artifacts"), model, file.name.partition(".")[0])
