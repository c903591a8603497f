"""Lots, their wafers and their maps. The log's modules are imported late, in the query process."""

import asyncio
from datetime import datetime
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json
from typing_extensions import TypedDict

from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.log.query import DecisionQuery
from service.api.errors import invalid
from service.api.routes.charts import position_of
from service.api.routes.decisions import Text, log_url, reading
from service.api.state import StateOf

router = APIRouter(tags=["Wafers"])


class LotsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Annotated[str, Field(max_length=64)] | None = None


class WaferQuery(LotsQuery):
    lot: Text = None
    wafer: Text = None
    test: str | None = Field(None, description="Give each die's score on this test.")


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
        position_of(served.artifact, query.test)
    chips = DecisionQuery(model=served.decider.model, lot=query.lot, wafer=query.wafer)
    body = await state.query_process.run_for(request, render_wafer_map, url, chips, query.test)
    return Response(body, media_type="application/json")


def render_wafer_map(url: str, query: DecisionQuery, test: str | None) -> bytes:
    from chipqa.monitoring.wafers import wafer_map

    try:
        with reading(url) as connection:
            return orjson.dumps(wafer_map(connection, query, test))  # NaN and infinity become null
    except InputError as error:
        raise invalid(str(error), "query", "wafer") from None
