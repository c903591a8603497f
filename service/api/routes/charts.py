"""The data of the console's charts. The log's modules are imported late, in the query process."""

import asyncio
from datetime import datetime
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json
from typing_extensions import TypedDict

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.core.text import listed
from chipqa.log.query import DecisionQuery
from chipqa.store.artifact import Artifact, Histogram
from service.api.errors import invalid
from service.api.routes.decisions import ChipsQuery, Text, log_url, model_for, reading
from service.api.state import StateOf

router = APIRouter(tags=["Charts"])

_SAMPLE_BINS = 30  # for a sample of at most 600 chips


class LotsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Annotated[str, Field(max_length=64)] | None = None


class WaferQuery(LotsQuery):
    lot: Text = None
    wafer: Text = None
    test: str | None = Field(None, description="Give each die's score on this test.")


class HistogramQuery(ChipsQuery):
    test: str


LotYield = TypedDict(
    "LotYield",
    {
        "lot": str,
        "end": datetime,
        "chips": int,
        "accepted": int,
        "yield": float,
        "first_pass_yield": float,
    },
)


class Lots(TypedDict):
    lots: list[str]
    yields: Annotated[list[LotYield], Field(description="Of the same lots, in the same order.")]


class Dies(TypedDict):
    x: list[int]
    y: list[int]
    chip_id: list[str | None]
    reason: list[str]
    failed_test: list[str | None]
    score: list[float | None]
    cursor: Annotated[list[str], Field(description="For `/decisions`, whose page it then starts.")]
    bin: list[str | None]


class WaferMap(TypedDict):
    lot: str | None
    wafer: str | None
    dies: Dies
    geometry: Annotated[Geometry, Field(description="As the newest die's datalog states it.")]


class Counts(Histogram):
    """`good` and `bad` are training's chips; `accepted` and `rejected` are the line's."""

    accepted: list[int]
    rejected: list[int]
    unmeasured: int = Field(description="The line's chips that have no score on the test.")


@router.get("/lots", response_model=Lots)
async def lots(state: StateOf, query: Annotated[LotsQuery, Query()]) -> Response:
    """The lots that a model has decided lately, the newest first, with their yields."""
    url, served = log_url(state), await state.registry.choose(query.model, None)
    body = await asyncio.to_thread(render_lots, url, served.decider.model)
    return Response(body, media_type="application/json")


def render_lots(url: str, model: str) -> bytes:
    from chipqa.log.lots import newest_lots

    with reading(url) as connection:
        found = newest_lots(connection, model)
    return to_json({"lots": [each["lot"] for each in found], "yields": found})


@router.get("/wafer-map", response_model=WaferMap)
async def wafer_map(
    state: StateOf, request: Request, query: Annotated[WaferQuery, Query()]
) -> Response:
    """The newest wafer that matches, as lists with an entry for each die's last decision."""
    url, served = log_url(state), await state.registry.choose(query.model, None)
    if query.test is not None:
        _position(served.artifact, query.test)
    chips = DecisionQuery(model=served.decider.model, lot=query.lot, wafer=query.wafer)
    body = await state.query_process.run_for(request, render_wafer_map, url, chips, query.test)
    return Response(body, media_type="application/json")


def render_wafer_map(url: str, query: DecisionQuery, test: str | None) -> bytes:
    from chipqa.monitoring.charts import wafer_map

    try:
        with reading(url) as connection:
            return orjson.dumps(wafer_map(connection, query, test))  # NaN and infinity become null
    except InputError as error:
        raise invalid(str(error), "query", "wafer") from None


@router.get("/histogram", response_model=Counts)
async def histogram(
    state: StateOf, request: Request, query: Annotated[HistogramQuery, Query()]
) -> Response:
    """One test's scores on the line and in training, in the same bins."""
    served = await model_for(state, query)
    trained = _training_histogram(served.artifact, _position(served.artifact, query.test))
    url, chips = state.settings.decision_log, query.query(served.decider.model)
    if url is None:
        nothing = [0] * len(trained.good)
        line = {"accepted": nothing, "rejected": nothing, "unmeasured": 0}
    else:
        edges = _edges(trained.low, trained.high, len(trained.good) - 2)
        arguments = url, chips, query.last_or_default, query.test, edges
        line = await state.query_process.run_for(request, count_line, *arguments)
    return Response(orjson.dumps(dict(trained) | line), media_type="application/json")


def count_line(url: str, query: DecisionQuery, last: int | None, test: str, edges: Floats) -> Any:
    from chipqa.monitoring.charts import histogram

    try:
        with reading(url) as connection:
            return histogram(connection, query, last, test, edges)
    except InputError as error:
        raise invalid(str(error), "query", "last") from None


def _position(artifact: Artifact, test: str) -> int:
    if test not in artifact.model.tests:
        raise invalid(f"the model's tests are {listed(artifact.model.tests)}", "query", "test")
    return artifact.model.tests.index(test)


def _edges(low: float, high: float, bins: int) -> Floats:
    """Of equal bins, after one for all lower scores and before one for all higher."""
    return np.array([-np.inf, *np.linspace(low, high, bins + 1), np.inf])


def _training_histogram(artifact: Artifact, test: int) -> Histogram:
    """An artifact of format 1 has none, and its sample of chips stands in."""
    profile = artifact.profiles[test]
    if profile.histogram:
        return profile.histogram
    margin = (profile.max - profile.min) / 10 or abs(profile.min) / 10 or 1.0
    low, high = profile.min - margin, profile.max + margin
    edges = _edges(low, high, _SAMPLE_BINS)
    scores, is_good = artifact.sample_scores[:, test], np.array(artifact.sample.good)
    good, bad = (np.histogram(scores[some], edges)[0].tolist() for some in (is_good, ~is_good))
    return Histogram(low=low, high=high, good=good, bad=bad)
