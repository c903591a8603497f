"""From a returned chip to its screens and its look-alikes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from chipqa.log.query import ALIKE_BY_DEFAULT, EXAMPLE_CHIP, MAX_ALIKE
from chipqa.log.results import Trace, alike_as_csv
from service.api.asking import Asking
from service.api.routes.decisions import Cursor, Text
from service.api.routes.dispositions import FileName
from service.api.schemas import Coordinate
from service.api.state import StateOf

router = APIRouter(tags=["Decision log"])


class TraceQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    chip_id: Text = Field(None, examples=[EXAMPLE_CHIP["chip_id"]])
    lot: Text = None
    wafer: Text = None
    x: Coordinate | None = None
    y: Coordinate | None = None
    file: FileName | None = Field(None, description="Its datalog, if several have such a chip.")
    cursor: Cursor | None = Field(None, description="Of one of its decisions, in place of names.")
    model: Annotated[str, Field(max_length=64)] | None = Field(None, description="Any by default.")
    limit: int = Field(ALIKE_BY_DEFAULT, ge=0, le=MAX_ALIKE, description="Of `alike`.")
    format: Literal["json", "csv"] = Field("json", description="`csv` gives only `alike`.")


@router.get("/trace", response_model=Trace, responses={200: {"content": {"text/csv": {}}}})
async def trace(
    state: StateOf, request: Request, query: Annotated[TraceQuery, Query()]
) -> Trace | Response:
    """Which screens would have stopped a chip, at what cost, and the accepted dies like it."""
    asked = Asking(state, request, ("query",)).with_every_model()
    found = await asked.in_process(asked.log.trace, **query.model_dump(exclude={"format"}))
    if query.format == "csv":
        return Response(alike_as_csv(found["alike"]), media_type="text/csv")
    return found
