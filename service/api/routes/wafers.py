"""Lots, their wafers and their maps. The log's modules are imported late, in the query process."""

import asyncio
from datetime import datetime
from typing import Annotated, Literal

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from pydantic_core import to_json
from typing_extensions import TypedDict

from chipqa.core.errors import InputError
from chipqa.core.identity import Geometry
from chipqa.log.query import DecisionQuery
from chipqa.wafer.maps import MapFormat
from service.api.errors import ApiError, invalid
from service.api.limits import MAX_IDENTIFIER
from service.api.routes.charts import position_of
from service.api.routes.decisions import Text, log_url, model_for, reading
from service.api.schemas import ModelQuery
from service.api.state import StateOf

router = APIRouter(tags=["Wafers"])

_MEDIA_TYPES = {"sinf": "text/plain", "g85": "application/xml"}


class WaferQuery(ModelQuery):
    lot: Text = None
    wafer: Text = None
    test: str | None = Field(None, description="Give each die's score on this test.")
    format: MapFormat | None = Field(None, description="The file for the assembly house.")


class WafersQuery(ModelQuery):
    lot: Annotated[str, Field(max_length=MAX_IDENTIFIER)]


LotYield = TypedDict(
    "LotYield",
    {
        "lot": str,
        "end": datetime,
        "chips": int,
        "accepted": int,
        "yield": float,
        "first_pass_yield": float,
        "screened": Annotated[int, Field(description="Rejected by the wafer step.")],
        "holds": Annotated[int, Field(description="The open ones, on it and on its wafers.")],
    },
)


class Lots(TypedDict):
    lots: list[str]
    yields: Annotated[list[LotYield], Field(description="Of the same lots, in the same order.")]


class Wafer(TypedDict):
    lot: str
    wafer: str | None
    chips: int
    accepted: int
    screened: Annotated[int, Field(description="Rejected by the wafer step.")]
    unscreened: Annotated[int, Field(description="Accepted, though no screen could judge them.")]
    state: Literal["unscreened", "held", "released"]
    no_map: Annotated[str | None, Field(description="Why its map cannot be downloaded.")]


class Wafers(TypedDict):
    wafers: list[Wafer]


class Dies(TypedDict):
    x: list[int]
    y: list[int]
    column: Annotated[list[int], Field(description="`x` in dies, from the lowest.")]
    row: Annotated[list[int], Field(description="`y` in dies, from the lowest.")]
    chip_id: list[str | None]
    reason: list[str]
    failed_test: list[str | None]
    score: list[float | None]
    cursor: Annotated[list[str], Field(description="For `/decisions`, whose page it then starts.")]
    bin: list[str | None]
    rule: list[str | None]


class WaferMap(TypedDict):
    lot: str | None
    wafer: str | None
    dies: Dies
    geometry: Annotated[Geometry, Field(description="As the newest die's datalog states it.")]


@router.get("/lots", response_model=Lots)
async def lots(state: StateOf, query: Annotated[ModelQuery, Query()]) -> Response:
    """The lots that a model has decided lately, the newest first, with their yields."""
    url, served = log_url(state), await state.registry.choose(query.model, None)
    body = await asyncio.to_thread(render_lots, url, served.decider.model)
    return Response(body, media_type="application/json")


def render_lots(url: str, model: str) -> bytes:
    from chipqa.log.lots import newest_lots

    with reading(url) as connection:
        found = newest_lots(connection, model)
    return to_json({"lots": [each["lot"] for each in found], "yields": found})


@router.get("/wafers", response_model=Wafers)
async def wafers(
    state: StateOf, request: Request, query: Annotated[WafersQuery, Query()]
) -> Response:
    """A lot's wafers, with their yields, and whether each may ship."""
    url, served = log_url(state), await model_for(state, query)
    arguments = url, served.decider.model, query.lot
    body = await state.query_process.run_for(request, render_wafers, *arguments)
    return Response(body, media_type="application/json")


def render_wafers(url: str, model: str, lot: str) -> bytes:
    from chipqa.monitoring.wafers import wafers_of_lot

    try:
        with reading(url) as connection:
            return to_json({"wafers": wafers_of_lot(connection, model, lot)})
    except InputError as error:
        raise invalid(str(error), "query", "lot") from None


@router.get(
    "/wafer-map",
    response_model=WaferMap,
    responses={200: {"content": {media: {} for media in _MEDIA_TYPES.values()}}},
)
async def wafer_map(
    state: StateOf, request: Request, query: Annotated[WaferQuery, Query()]
) -> Response:
    """The newest wafer that matches, as lists with an entry for each die's last decision.

    With `format`, it is the map to ship from. A wafer that is held or not screened has none.
    """
    url, served = log_url(state), await model_for(state, query)
    if query.format:
        return await asyncio.to_thread(_map_file, url, served.decider.model, query, query.format)
    if query.test is not None:
        position_of(served.artifact, query.test)
    chips = DecisionQuery(model=served.decider.model, lot=query.lot, wafer=query.wafer)
    arguments = url, chips, query.test, served.artifact.wafer_step.geometry
    body = await state.query_process.run_for(request, render_wafer_map, *arguments)
    return Response(body, media_type="application/json")


def render_wafer_map(url: str, query: DecisionQuery, test: str | None, usual: Geometry) -> bytes:
    from chipqa.monitoring.wafers import wafer_map

    try:
        with reading(url) as connection:
            found = wafer_map(connection, query, test, usual)
        return orjson.dumps(found)  # NaN and infinity become null
    except InputError as error:
        raise invalid(str(error), "query", "wafer") from None


def _map_file(url: str, model: str, query: WaferQuery, map_format: MapFormat) -> Response:
    from chipqa.monitoring.wafers import NoMapError, shipping_map

    if query.lot is None and query.wafer is None:
        raise invalid("name the lot and the wafer whose map is wanted", "query", "lot")
    try:
        with reading(url) as connection:
            drawn = shipping_map(connection, model, query.lot or "", query.wafer or "")
    except NoMapError as error:
        raise ApiError(409, str(error)) from None
    if drawn is None:
        raise ApiError(404, "the log has no such wafer; name both its lot and the wafer")
    attachment = {"content-disposition": f'attachment; filename="{drawn.file_name(map_format)}"'}
    return Response(drawn.content(map_format), 200, attachment, _MEDIA_TYPES[map_format])
