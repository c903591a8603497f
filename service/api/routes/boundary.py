"""`GET /boundary`: the decisions over a plane of two tests."""

from math import isfinite, nan
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from chipqa.core.arrays import Floats
from chipqa.core.text import listed
from chipqa.model.boundary import boundary
from chipqa.model.decision import Model
from chipqa.store.artifact import Artifact
from service.api.errors import invalid
from service.api.limits import MAX_RESOLUTION
from service.api.schemas import ModelChoice
from service.api.state import StateOf

router = APIRouter(tags=["Models"])

_INLINE_PRODUCTS = 500_000  # points times terms and tests: a few milliseconds
Edge = Annotated[float, Field(ge=-1e300, le=1e300)] | None


class BoundaryQuery(ModelChoice):
    resolution: int = Field(100, ge=2, le=MAX_RESOLUTION, description="Points along each axis.")
    x: str | None = Field(None, description="The test along x; the first by default.")
    y: str | None = Field(None, description="The test along y; the next by default.")
    x_min: Edge = None
    x_max: Edge = None
    y_min: Edge = None
    y_max: Edge = None
    fixed: list[str] = Field(
        [], description="`TEST:SCORE` for another test; a typical good chip's by default."
    )


class Axis(TypedDict):
    test: str | None
    values: list[float]


class Plane(TypedDict):
    model: str
    version: str
    x: Axis
    y: Axis
    probability: Annotated[list[list[float | None]], Field(description="Rows by y.")]
    accept: list[list[bool]]
    contours: list[list[tuple[float, float]]]
    threshold: float
    fixed: dict[str, float]


@router.get("/boundary", response_model=Plane)
async def decision_boundary(
    state: StateOf, request: Request, query: Annotated[BoundaryQuery, Query()]
) -> Response:
    """A model of one test gives a single row, and `y.test` is null."""
    served = await state.registry.choose(query.model, query.version)
    artifact, tests = served.artifact, served.decider.tests
    x, y = _axes(query, served.model)
    xs = _values(artifact, x, "x", query.x_min, query.x_max, query.resolution)
    ys = np.zeros(1)
    if y is not None:
        ys = _values(artifact, y, "y", query.y_min, query.y_max, query.resolution)
    held = {
        tests[at]: s for at, s in enumerate(artifact.typical_scores.tolist()) if at not in (x, y)
    }
    head = {
        "model": served.decider.model,
        "version": served.decider.version,
        "x": {"test": tests[x], "values": xs},
        "y": {"test": None if y is None else tests[y], "values": ys},
        "threshold": artifact.threshold,
        "fixed": _with_given(held, query.fixed),
    }
    arguments = served.model, head, x, y
    if xs.size * ys.size * (len(artifact.theta) + len(tests)) <= _INLINE_PRODUCTS:
        body = render(*arguments)
    else:
        body = await state.query_process.run_for(request, render, *arguments)
    return Response(body, media_type="application/json")


def render(model: Model, head: dict[str, Any], x: int, y: int | None) -> bytes:
    fixed = np.array([head["fixed"].get(test, nan) for test in model.tests])
    plane = boundary(model, fixed, x, head["x"]["values"], y, head["y"]["values"])
    return orjson.dumps(head | vars(plane), option=orjson.OPT_SERIALIZE_NUMPY)


def _axes(query: BoundaryQuery, model: Model) -> tuple[int, int | None]:
    tests = model.tests
    for axis, test in (("x", query.x), ("y", query.y)):
        if test is not None and test not in tests:
            raise invalid(f"the model's tests are {listed(tests)}", "query", axis)
    spare = (
        test for test in dict.fromkeys(model.required + tests) if test not in (query.x, query.y)
    )
    x, y = query.x or next(spare, None), query.y or next(spare, None)
    if x is None or x == y:
        raise invalid("x and y must be different tests", "query", "y")
    return tests.index(x), None if y is None else tests.index(y)


def _values(
    artifact: Artifact, test: int, axis: str, low: float | None, high: float | None, count: int
) -> Floats:
    profile = artifact.profiles[test]
    margin = 0.0 if profile.min < profile.max else abs(profile.min) / 100 or 1.0
    low = profile.min - margin if low is None else low
    high = profile.max + margin if high is None else high
    if not low < high:
        message = f"{axis}_min ({low:g}) must be below {axis}_max ({high:g})"
        raise invalid(message, "query", f"{axis}_min")
    return np.linspace(low, high, count)


def _with_given(held: dict[str, float], given: list[str]) -> dict[str, float]:
    for pair in given:
        test, _, text = pair.rpartition(":")
        try:
            score = float(text)
        except ValueError:
            score = nan
        if test not in held or not isfinite(score):
            message = f"give TEST:SCORE for a test that is on neither axis, not {pair[:100]!r}"
            raise invalid(message, "query", "fixed")
        held[test] = score
    return {
        test: score for test, score in held.items() if isfinite(score)
    }  # optional ones go unsent
