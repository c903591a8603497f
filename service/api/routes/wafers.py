"""Lots, their wafers and their maps."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from typing_extensions import TypedDict

from chipqa.log.results import LotYield, Wafer, WaferDies
from chipqa.wafer.maps import MapFormat
from service.api.asking import Asking, check_test
from service.api.errors import invalid
from service.api.limits import MAX_IDENTIFIER
from service.api.routes.decisions import Text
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


class Lots(TypedDict):
    lots: list[str]
    yields: Annotated[list[LotYield], Field(description="Of the same lots, in the same order.")]


class Wafers(TypedDict):
    wafers: list[Wafer]


@router.get("/lots")
async def lots(state: StateOf, query: Annotated[ModelQuery, Query()]) -> Lots:
    """The lots that a model has decided lately, the newest first, with their yields."""
    asked = await Asking(state).about(query.model)
    found = await asked.in_process(asked.log.lots)
    return {"lots": [each["lot"] for each in found], "yields": found}


@router.get("/wafers")
async def wafers(state: StateOf, query: Annotated[WafersQuery, Query()]) -> Wafers:
    """A lot's wafers, with their yields, and whether each may ship."""
    asked = await Asking(state, blamed=("query", "lot")).about(query.model, query.lot)
    return {"wafers": await asked.in_thread(asked.log.wafers, query.lot, asked.model)}


@router.get(
    "/wafer-map",
    response_model=WaferDies,
    responses={200: {"content": {media: {} for media in _MEDIA_TYPES.values()}}},
)
async def wafer_map(
    state: StateOf, request: Request, query: Annotated[WaferQuery, Query()]
) -> WaferDies | Response:
    """The newest wafer that matches, as lists with an entry for each die's last decision.

    With `format`, it is the map to ship from. A wafer that is held or not screened has none.
    """
    asked = await Asking(state, request, ("query", "wafer")).about(query.model, query.lot)
    if not query.format:
        check_test(asked.artifact, query.test)
        dies = asked.in_process(
            asked.log.dies, query.lot, query.wafer, test=query.test, model=asked.model
        )
        return await dies
    if query.lot is None and query.wafer is None:
        raise invalid("name the lot and the wafer whose map is wanted", "query", "lot")
    account = state.access.account(request.scope, dict(request.scope["headers"]))
    name, content = await asked.to_write().in_thread(
        asked.log.wafer_map,
        query.lot or "",
        query.wafer or "",
        query.format,
        model=asked.model,
        account=account,
    )
    attachment = {"content-disposition": f'attachment; filename="{name}"'}
    return Response(content, 200, attachment, _MEDIA_TYPES[query.format])
