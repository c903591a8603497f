"""Screening a logged wafer, and the holds that come of it."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, with_config
from pydantic_core import to_json
from starlette.types import Scope
from typing_extensions import TypedDict

from chipqa.core.errors import InputError
from chipqa.log.errors import LogUnavailableError
from chipqa.log.query import EXAMPLE_CHIP
from chipqa.store.products import LiveModels
from chipqa.wafer.holds import Cause
from service.api.access import Headers
from service.api.deciding.documents import parse, refuse_repeats
from service.api.errors import JSON, ApiError, Reply, invalid
from service.api.routes.decisions import Text, log_url, opened, reading
from service.api.schemas import STRICT, Identifier, ModelQuery, parse_query
from service.api.state import State, StateOf

router = APIRouter(tags=["Wafers"])

_MAX_REASON, _MAX_IDS = 2_000, 1_000


@with_config(STRICT)
class ScreenRequest(TypedDict, total=False):
    """With no wafer, it is of all the lot's wafers and packaged parts."""

    lot: Identifier | None
    wafer: Identifier | None


@with_config(STRICT)
class ReleaseRequest(TypedDict):
    """It names holds by their `ids`, or by lot and wafer. A lot alone means the lot's own."""

    reason: Annotated[str, Field(max_length=_MAX_REASON)]
    lot: NotRequired[Identifier | None]
    wafer: NotRequired[Identifier | None]
    every_wafer: NotRequired[Annotated[bool, Field(description="Those of all its wafers too.")]]
    ids: NotRequired[
        Annotated[list[Annotated[int, Field(ge=1, lt=2**63)]], Field(max_length=_MAX_IDS)]
    ]


class Hold(TypedDict):
    id: int
    time: datetime
    model: str
    lot: str | None
    wafer: str | None
    by_lot: Annotated[bool, Field(description="It is the lot's own, and holds all its wafers.")]
    file: Annotated[str | None, Field(description="Where the lot and wafer do not say which.")]
    cause: Cause
    subject: Annotated[str | None, Field(description="The bin, the test or the axis.")]
    message: str
    released: datetime | None
    reason: Annotated[str | None, Field(description="For its release.")]


class Holds(TypedDict):
    holds: list[Hold]


class Released(TypedDict):
    released: list[Hold]


class Reject(TypedDict):
    lot: str | None
    wafer: str | None
    chip_id: str | None
    x: int | None
    y: int | None
    reason: str
    rule: str | None
    failed_test: str | None
    distance: float | None


class Screened(TypedDict):
    model: str
    version: str
    chips: int
    accepted: int
    screened: Annotated[int, Field(description="Rejected by the wafer step.")]
    unscreened: Annotated[int, Field(description="Accepted, though no screen could judge them.")]
    rejects: Annotated[list[Reject], Field(description="The wafer step's.")]
    holds: Annotated[list[Hold], Field(description="The open ones.")]


class HoldsQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Annotated[str, Field(max_length=64)] | None = Field(None, description="All by default.")
    lot: Text = None
    released: bool = Field(False, description="Those that were released, and not the open ones.")


SCREEN, RELEASE = TypeAdapter(ScreenRequest), TypeAdapter(ReleaseRequest)


async def screen(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    """Always by the live version, as it decides what ships."""
    query, request = parse_query(ModelQuery, scope["query_string"]), parse(SCREEN, body)
    refuse_repeats(body, keys_read=len(request))
    lot, wafer = _text(request.get("lot")), _text(request.get("wafer"))
    if lot is None and wafer is None:
        raise invalid("name the lot, and the wafer if there is one", "body", "lot")
    url, served = _writable_log(state), await state.registry.choose(query.model, None)
    model, artifacts = served.decider.model, {n: s.artifact for n, s in state.registry.live.items()}
    live = LiveModels(artifacts | {model: served.artifact}, model)
    own = LiveModels({name: live.artifacts[name] for name in live.wanted}, model)
    arguments = url, model, own, lot, wafer
    return await state.outcome_process.run(screen_logged, *arguments), JSON


def screen_logged(
    url: str, model: str, models: LiveModels, lot: str | None, wafer: str | None
) -> bytes:
    from chipqa.log.wafers.screening import StillTestingError, screen_lot
    from chipqa.monitoring.wafers import screened

    with opened(url) as database:
        try:
            scopes = screen_lot(database, model, models, lot, wafer)
        except StillTestingError as error:
            raise ApiError(409, str(error)) from None
        except InputError as error:
            raise invalid(str(error), "body", "lot") from None
        if not scopes and lot != EXAMPLE_CHIP["lot"]:
            raise ApiError(404, f"model {model} has decided no chip of that lot and wafer")
        with database.reading() as connection:
            found = screened(connection, model, scopes)
    return to_json({"model": model, "version": models.artifacts[model].version, **found})


@router.get("/holds", response_model=Holds)
async def holds(state: StateOf, query: Annotated[HoldsQuery, Query()]) -> Response:
    """The open holds on wafers and lots, newest first: of every model, unless one is named."""
    body = await asyncio.to_thread(_render_holds, log_url(state), query)
    return Response(body, media_type="application/json")


def _render_holds(url: str, query: HoldsQuery) -> bytes:
    from chipqa.log.wafers.holds import find

    with reading(url) as connection:
        return to_json({"holds": find(connection, **dict(query))})


async def release(state: State, scope: Scope, _headers: Headers, body: bytes) -> Reply:
    query, request = parse_query(ModelQuery, scope["query_string"]), parse(RELEASE, body)
    refuse_repeats(body, keys_read=len(request))
    return await asyncio.to_thread(_release, _writable_log(state), query.model, request), JSON


def _release(url: str, model: str | None, request: ReleaseRequest) -> bytes:
    from chipqa.log.wafers.holds import NoHoldError, release

    named: dict[str, Any] = {**request}
    named |= {name: _text(named.get(name)) for name in ("lot", "wafer")}
    try:
        with opened(url) as database, database.writing() as connection:
            return to_json({"released": release(connection, model=model, **named)})
    except NoHoldError as error:
        if named["lot"] == EXAMPLE_CHIP["lot"]:
            return to_json({"released": []})
        raise ApiError(404, str(error)) from None
    except InputError as error:
        raise invalid(str(error), "body") from None


def _writable_log(state: State) -> str:
    if state.log and state.log.failure:
        raise LogUnavailableError(state.log.failure)
    return log_url(state)


def _text(name: object) -> str | None:
    return None if name is None else str(name)
