"""What people decide about wafers, lots and files, and the record of it."""

from typing import Annotated, NotRequired

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, with_config
from starlette.types import Scope

from chipqa.log.query import EXAMPLE_CHIP
from chipqa.log.results import Action, Disposed, History
from service.api.access import Headers
from service.api.asking import Asking, as_reply
from service.api.errors import Reply
from service.api.routes.decisions import Text
from service.api.routes.screening import Id, Signed, read_signed
from service.api.schemas import STRICT, Coordinate, ModelQuery, parse_query
from service.api.state import State, StateOf

router = APIRouter(tags=["Wafers"])

FileName = Annotated[str, Field(max_length=4_096)]
Die = Annotated[list[Coordinate], Field(min_length=2, max_length=2)]


@with_config(STRICT)
class DispositionRequest(Signed):
    """A lot with no wafer stands for all of it."""

    action: Action
    dies: NotRequired[Annotated[list[Die], Field(description="For ink: each die's x and y.")]]
    file: NotRequired[Annotated[FileName | None, Field(description="Its path, name or checksum.")]]
    id: NotRequired[Annotated[Id | None, Field(description="For undo: the disposition's.")]]


class HistoryQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    lot: Text = Field(None, examples=[EXAMPLE_CHIP["lot"]])
    wafer: Text = None
    file: FileName | None = None
    model: Annotated[str, Field(max_length=64)] | None = Field(None, description="All by default.")
    limits: bool = Field(True, description="Give each screening's dynamic limits.")


DISPOSE, _DISPOSED = TypeAdapter(DispositionRequest), TypeAdapter(Disposed)


async def dispose(state: State, scope: Scope, headers: Headers, body: bytes) -> Reply:
    query = parse_query(ModelQuery, scope["query_string"])
    request = read_signed(DISPOSE, state, scope, headers, body)
    asked = Asking(state, blamed=("body",)).to_write().with_every_model()
    # A hold or a scrap judges no wafer, and so need not wait behind a screening.
    run = asked.in_thread if request["action"] in ("hold", "scrap") else asked.in_process
    return as_reply(_DISPOSED, await run(asked.log.dispose, model=query.model, **request))


@router.get("/history")
async def history(
    state: StateOf, request: Request, query: Annotated[HistoryQuery, Query()]
) -> History:
    """A lot's or a wafer's files, screenings, holds, dispositions and maps."""
    asked = Asking(state, request, ("query", "lot"))
    return await asked.in_process(asked.log.history, **dict(query))
