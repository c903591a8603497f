"""Screening a logged wafer, and the holds that come of it."""

from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, with_config
from starlette.types import Scope
from typing_extensions import TypedDict

from chipqa.log.query import EXAMPLE_CHIP
from chipqa.log.results import Hold, ScreenResult
from service.api.access import Headers
from service.api.asking import Asking, as_reply
from service.api.deciding.documents import parse, refuse_repeats
from service.api.errors import ApiError, Reply
from service.api.routes.decisions import Text
from service.api.schemas import STRICT, Identifier, ModelQuery, parse_query
from service.api.state import State, StateOf

router = APIRouter(tags=["Wafers"])

_MAX_REASON, _MAX_IDS = 2_000, 1_000


@with_config(STRICT)
class ScreenRequest(TypedDict, total=False):
    """What to screen. With no wafer, it is of all the lot's wafers and packaged parts."""

    lot: Identifier | None
    wafer: Identifier | None


Id = Annotated[int, Field(ge=1, lt=2**63)]


class Signed(TypedDict):
    reason: Annotated[str, Field(max_length=_MAX_REASON)]
    by: NotRequired[
        Annotated[str | None, Field(description="Who decided. The key is recorded too.")]
    ]
    lot: NotRequired[Identifier | None]
    wafer: NotRequired[Identifier | None]


@with_config(STRICT)
class ReleaseRequest(Signed):
    """Holds to release: by `ids`, or by lot and wafer. A lot alone means the lot's own."""

    every_wafer: NotRequired[Annotated[bool, Field(description="Those of all its wafers too.")]]
    ids: NotRequired[Annotated[list[Id], Field(max_length=_MAX_IDS)]]


class Holds(TypedDict):
    holds: list[Hold]


class Released(TypedDict):
    released: list[Hold]


class HoldsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Annotated[str, Field(max_length=64)] | None = Field(None, description="All by default.")
    lot: Text = None
    released: bool = Field(False, description="Those that were released, and not the open ones.")


SCREEN, RELEASE = TypeAdapter(ScreenRequest), TypeAdapter(ReleaseRequest)
_SCREENED, _RELEASED = TypeAdapter(ScreenResult), TypeAdapter(Released)


async def screen(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    """Screens a wafer or a lot, always by the live version, as it decides what ships."""
    query, request = parse_query(ModelQuery, scope["query_string"]), parse(SCREEN, body)
    refuse_repeats(body, keys_read=len(request))
    lot, wafer = _text(request.get("lot")), _text(request.get("wafer"))
    asked = await Asking(state, blamed=("body", "lot")).to_write().about(query.model)
    return as_reply(_SCREENED, await asked.in_process(asked.log.screen, lot, wafer, asked.model))


@router.get("/holds")
async def holds(state: StateOf, query: Annotated[HoldsQuery, Query()]) -> Holds:
    """The open holds on wafers and lots, newest first: of every model, unless one is named."""
    asked = Asking(state)
    return {"holds": await asked.in_thread(asked.log.holds, **dict(query))}


def read_signed(
    schema: TypeAdapter[Any], state: State, scope: Scope, headers: Headers, body: bytes
) -> dict[str, Any]:
    """Reads a signed request as the log's methods take it, with the caller's account."""
    request: dict[str, Any] = parse(schema, body)
    refuse_repeats(body, keys_read=len(request))
    request |= {name: _text(request.get(name)) for name in ("lot", "wafer")}
    return request | {"account": state.access.account(scope, headers)}


async def release(state: State, scope: Scope, headers: Headers, body: bytes) -> Reply:
    query = parse_query(ModelQuery, scope["query_string"])
    named = read_signed(RELEASE, state, scope, headers, body)
    asked = Asking(state, blamed=("body",)).to_write()
    try:
        released = await asked.in_thread(asked.log.release, model=query.model, **named)
    except ApiError as error:
        if error.status != 404 or named["lot"] != EXAMPLE_CHIP["lot"]:
            raise
        released = []
    return as_reply(_RELEASED, {"released": released})


def _text(name: object) -> str | None:
    return None if name is None else str(name)
